"""Figures quoted from the papers, as fractions. None of them was made by this project."""

from sgccca.metrics.clustering import CLUSTERING_KEYS

QUOTED_NOTE = (
    "Quoted figures are the SGC-CCA paper's, made with ReID features of the pictures; on S1 to S3 "
    "its own model was selected on the test environment."
)

# SGC-CCA, Tables 3 and 4, in the order of CLUSTERING_KEYS. They were made with ResNet50-fc256
# features of the pictures, and Table 3 selected its models on the test environment. The text
# of its section 3.4.1 spells BTL out in another order; the rows here follow the initials.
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


# "Ranking vs. Assignment", Table 1b (val-to-test): (raw, transformed) in the order of
# PAPER_COLUMNS. Each method ran on pictures, with its authors' checkpoint.
_WILDTRACK = {
    "OSNet": [(0.167, 0.300), (0.919, 0.779), (0.429, 0.455), (0.074, 0.105), (0.004, 0.002)],
    "MvMHAT": [(0.237, 0.311), (0.928, 0.779), (0.437, 0.479), (0.075, 0.104), (0.004, 0.005)],
    "GNN-CCA": [(0.493, 0.555), (0.833, 0.447), (0.615, 0.623), (0.2, 0.214), (0.008, 0.010)],
    "ReText": [(0.528, 0.692), (0.755, 0.376), (0.659, 0.674), (0.271, 0.295), (0.020, 0.011)],
    "Self-MVA": [(0.567, 0.953), (0.112, 0.01), (0.917, 0.901), (0.867, 0.835), (0.475, 0.463)],
    "OSNet + ESC": [(0.595, 0.809), (0.127, 0.069), (0.834, 0.824), (0.687, 0.658), (0.276, 0.279)],
}
_MVOR = {
    "OSNet": [(0.605, 0.797), (0.801, 0.453), (0.698, 0.664), (0.435, 0.441), (0.435, 0.441)],
    "MvMHAT": [(0.561, 0.799), (0.832, 0.480), (0.688, 0.676), (0.521, 0.521), (0.516, 0.516)],
    "ReText": [(0.718, 0.894), (0.629, 0.224), (0.696, 0.661), (0.676, 0.695), (0.676, 0.695)],
    "Self-MVA": [(0.84, 0.94), (0.492, 0.175), (0.830, 0.806), (0.708, 0.685), (0.703, 0.681)],
    "OSNet + ESC": [(0.763, 0.884), (0.399, 0.268), (0.795, 0.79), (0.714, 0.695), (0.714, 0.695)],
}
STRESS_TEST = {"wildtrack": _WILDTRACK, "mvor": _MVOR}

# Its Tables 2 to 4, for Self-MVA on WILDTRACK (test-to-test), by the names of `stress.ABLATIONS`.
ABLATION_COLUMNS = ("ap", "fpr95", "acc", "ipaa100")
STRESS_ABLATIONS = {
    "raw": (0.567, 0.112, 0.921, 0.471),
    "no_dustbin": (0.767, 0.142, 0.790, 0.165),
    "tau_only": (0.803, 0.117, 0.798, 0.175),
    "gamma_only": (0.946, 0.018, 0.904, 0.435),
    "drift_loss_only": (0.774, 0.150, 0.765, 0.174),
    "rank_loss_only": (0.944, 0.020, 0.906, 0.432),
    "transformed": (0.955, 0.011, 0.911, 0.485),
}
