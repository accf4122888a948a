"""Metrics as a plain table, family by family."""

from collections.abc import Mapping
from typing import Any

from sgccca.metrics.names import FAMILY_OF

PROTOCOL_NOTES = {
    "val_to_test": "chosen on validation (val-to-test)",
    "test_to_test": "chosen on the test data itself (test-to-test)",
    "given": "given",
}


def metric_table(columns: Mapping[str, Mapping[str, Any]]) -> str:
    """One row for each key of the first column. Empty columns are left out."""
    columns = {title: cells for title, cells in columns.items() if cells}
    rows, last_family = [["family", "metric", *columns]], None
    for key in next(iter(columns.values()), {}):
        family = FAMILY_OF.get(key, "other")
        cells = [cell(values[key]) if key in values else "" for values in columns.values()]
        rows.append(["" if family == last_family else family, key, *cells])
        last_family = family
    return aligned(rows, names=2)


def aligned(rows: list[list[str]], names: int = 1) -> str:
    """A header and its rows. The first `names` columns are set left, the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(
        "  ".join(
            text.ljust(width) if place < names else text.rjust(width)
            for place, (text, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in ruled
    )


def cell(value: Any) -> str:
    if isinstance(value, list):
        return " to ".join(map(cell, value))
    return (
        "undefined" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
    )


def change_columns(change: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """The columns for a `paired_difference`."""
    return {
        "change": {key: f"{found['difference']:+.4f}" for key, found in change.items()},
        "95% interval": {k: found["interval"] for k, found in change.items() if found["interval"]},
        "verdict": {key: found["verdict"] for key, found in change.items()},
    }


def stress_heading(stress: Mapping[str, Any]) -> str:
    chosen = [f"{name} {stress[name]:.4g}" for name in ("tau", "gamma") if stress[name] is not None]
    return (
        f"Stress test with {stress['transform']}: {', '.join([*chosen, 'thresholds'])} "
        f"{PROTOCOL_NOTES[stress['protocol']]}"
    )
