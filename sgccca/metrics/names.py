"""What each metric is called, which way is better, and when it is undefined."""

import math
from collections.abc import Mapping
from typing import SupportsFloat

from sgccca.errors import warn

_ASSIGNMENT = {
    "precision": "Precision",
    "recall": "Recall",
    "acc": "ACC",
    "ipaa80": "IPAA-80",
    "ipaa90": "IPAA-90",
    "ipaa100": "IPAA-100",
}
FAMILIES = {
    "ranking": {"ap": "AP", "fpr95": "FPR-95"},
    "assignment": _ASSIGNMENT
    | {"threshold": "Threshold"}
    | {f"cluster_{key}": f"{label} of clusters" for key, label in _ASSIGNMENT.items()},
    "clustering": {
        "ari": "ARI",
        "ami": "AMI",
        "homogeneity": "Homogeneity",
        "completeness": "Completeness",
        "v_measure": "V-measure",
    },
    "global": {
        "cycle_consistency": "Cycle consistency",
        "conflict_rate": "Conflict rate",
        "group_f1": "Group F1",
        "scene_accuracy": "Scene accuracy",
        "cluster_conflict_rate": "Conflict rate of clusters",
    },
    "tracking": {
        "idf1": "IDF1",
        "hota": "HOTA",
        "deta": "DetA",
        "assa": "AssA",
        "mota": "MOTA",
        "id_switches": "ID switches",
    },
}
LABELS = {key: label for labels in FAMILIES.values() for key, label in labels.items()}
FAMILY_OF = {key: family for family, labels in FAMILIES.items() for key in labels}
LOWER_IS_BETTER = frozenset({"fpr95", "conflict_rate", "cluster_conflict_rate", "id_switches"})

# The metric that speaks for each family, and the columns of the paper's Table 1.
HEADLINES = dict(zip(FAMILIES, ("ap", "acc", "ari", "group_f1", "idf1"), strict=True))
PAPER_COLUMNS = ("ap", "fpr95", "acc", "ipaa80", "ipaa100")

_WHY_UNDEFINED = {
    "no person is seen by two cameras at once, so there is no true pair": (
        "ap",
        "recall",
        "cluster_recall",
    ),
    "it needs both a true and a false pair": ("fpr95",),
    "no two boxes are matched": ("precision", "conflict_rate"),
    "no cluster joins two cameras": ("cluster_precision", "cluster_conflict_rate"),
    "no path of matches runs through three cameras": ("cycle_consistency",),
    "there is no true identity to track": tuple(FAMILIES["tracking"]),
    "no scene has boxes in two cameras": tuple(
        prefix + key
        for prefix in ("", "cluster_")
        for key in ("acc", "ipaa80", "ipaa90", "ipaa100")
    ),
}


def as_stored(values: Mapping[str, SupportsFloat | None]) -> dict[str, float | None]:
    """Numbers as files hold them, in the families' order: None where undefined."""
    ordered = [key for key in LABELS if key in values] + [k for k in values if k not in LABELS]
    stored: dict[str, float | None] = dict.fromkeys(ordered)
    for key, value in values.items():
        if value is not None and not math.isnan(value):
            stored[key] = round(float(value)) if key == "id_switches" else float(value)
    return stored


def warn_undefined(values: Mapping[str, float | None], data: str) -> None:
    """One warning for each reason why some of the metrics on `data` are None."""
    reason = {key: why for why, keys in _WHY_UNDEFINED.items() for key in keys}
    undefined: dict[str, list[str]] = {}
    for key in (key for key, value in values.items() if value is None):
        undefined.setdefault(reason.get(key, "there is nothing to count"), []).append(key)
    for why, keys in undefined.items():
        warn(f"{data}: {', '.join(keys)} {'is' if len(keys) == 1 else 'are'} undefined: {why}")
