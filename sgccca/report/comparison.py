"""What `sgccca compare` prints for two studies."""

from typing import Any

from sgccca.metrics.bootstrap import NOT_TESTED
from sgccca.metrics.names import LABELS
from sgccca.report.text import change_columns, metric_table, variant_table
from sgccca.study.comparison import SIDES, StudyComparison
from sgccca.study.significance import TOO_FEW_SEEDS

_SENTENCES = {
    "better": "the second is better, beyond the luck of frames and seeds.",
    "worse": "the second is worse, beyond the luck of frames and seeds.",
    "unclear": "unclear; the difference may be luck.",
    TOO_FEW_SEEDS: "too few seeds; it is beyond the luck of the frames, but may be a seed's.",
    NOT_TESTED: "not tested.",
}


def comparison_text(found: StudyComparison) -> str:
    label, overall = LABELS.get(found.metric, found.metric), found.overall[found.metric]
    rows = {}
    for pair, change in zip(found.pairs, found.by_setup, strict=True):
        row = {title: cells.get(found.metric, "") for title, cells in _columns(change).items()}
        rows[pair[0].setup] = {"seeds": " and ".join(str(len(g.runs)) for g in pair)} | row
    verdict = f"{label} {overall['difference']:+.4f}: {_SENTENCES[overall['verdict']]}"
    parts = [
        f"Means over the seeds and over {', '.join(rows)}:",
        metric_table(_columns(found.overall)),
        f"{label} on each setup:",
        variant_table("setup", rows, list(next(iter(rows.values())))),
        "\n".join([f"Verdict on {verdict}", *found.notes()]),
    ]
    return "\n\n".join(parts)


def _columns(change: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    means = {side: {key: found[side] for key, found in change.items()} for side in SIDES}
    return means | change_columns(change)
