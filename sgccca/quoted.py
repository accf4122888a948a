"""Figures quoted from the papers, as fractions. None of them was made by this project."""

from sgccca.metrics.clustering import CLUSTERING_KEYS

# SGC-CCA, Tables 3 and 4, in the order of CLUSTERING_KEYS. They were made with ResNet50-fc256
# features of the pictures, and Table 3 selected its models on the test environment.
_SGC_CCA_PERCENT = {
    "sgc": {
        "S1": (85.69, 88.49, 93.60, 93.04, 93.17),
        "S2": (88.05, 90.46, 94.52, 94.43, 94.42),
        "S3": (90.42, 92.28, 95.69, 95.14, 95.33),
        "BLT": (85.33, 88.43, 93.72, 92.66, 93.05),
        "BTL": (85.84, 88.65, 93.84, 92.19, 92.85),
        "LBT": (87.11, 89.86, 94.39, 93.82, 94.03),
        "LTB": (81.78, 85.86, 92.77, 91.00, 91.69),
        "TBL": (89.86, 91.93, 95.57, 94.80, 95.07),
        "TLB": (84.86, 88.02, 93.62, 92.44, 92.86),
    },
    "gnn_cca": {  # the row that its own authors reported
        "S1": (82.99, 85.12, 94.23, 89.97, 91.94),
        "S2": (83.07, 86.77, 93.59, 92.03, 92.66),
        "S3": (88.24, 91.07, 93.63, 95.59, 94.42),
    },
    "geometry_appearance": {
        "S1": (51.65, 56.94, 85.55, 74.41, 79.23),
        "S2": (44.17, 50.62, 78.79, 71.33, 73.04),
        "S3": (73.25, 75.27, 94.40, 82.33, 87.31),
    },
}


def quoted_clustering(method: str, setup: str) -> dict[str, float]:
    """The SGC-CCA paper's clustering metrics; empty where it has none."""
    percent = _SGC_CCA_PERCENT.get(method, {}).get(setup, ())
    return {key: value / 100 for key, value in zip(CLUSTERING_KEYS, percent, strict=False)}
