"""Tables as the commands print them."""

from collections.abc import Mapping, Sequence
from typing import Any

from sgccca.metrics.names import FAMILY_OF, PAPER_COLUMNS

PROTOCOL_NOTES = {
    "val_to_test": "chosen on validation (val-to-test)",
    "test_to_test": "chosen on the test data itself (test-to-test)",
    "given": "given",
}


def plain_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], names: int = 1, style: str = "simple"
) -> str:
    """The first `names` columns are set left, the others right. No cell is read as a number."""
    from tabulate import tabulate  # it would double the time of --help

    sides = ["left" if column < names else "right" for column in range(len(headings))]
    return tabulate(rows, headings, style, disable_numparse=True, colalign=sides if rows else None)


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return plain_table(headings, rows, len(headings), "github") + "\n"


def metric_table(columns: Mapping[str, Mapping[str, Any]]) -> str:
    """One row for each key of the first column, by family. Empty columns are left out."""
    columns = {title: cells for title, cells in columns.items() if cells}
    rows, last_family = [], None
    for key in next(iter(columns.values()), {}):
        family = FAMILY_OF.get(key, "other")
        cells = [_cell(values[key]) if key in values else "" for values in columns.values()]
        rows.append(["" if family == last_family else family, key, *cells])
        last_family = family
    return plain_table(["family", "metric", *columns], rows, names=2)


def variant_table(title: str, rows: Mapping[str, Mapping[str, Any]], keys: Sequence[str]) -> str:
    """One row for each named variant, and one column for each key."""
    cells = [[name, *(_cell(values[key]) for key in keys)] for name, values in rows.items()]
    return plain_table([title, *keys], cells)


def ablation_table(ablations: Mapping[str, Mapping[str, Any]]) -> str:
    return variant_table("variant", ablations, ("tau", "gamma", *PAPER_COLUMNS))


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


def _cell(value: Any) -> str:
    if value is None:
        return "undefined"
    if isinstance(value, list):
        return " to ".join(map(_cell, value))
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def unit_note(units_per_metre: float) -> str:
    return (
        f"From the people's heights, a metre is {units_per_metre:.4g} ground units; "
        "if you know better, set units_per_metre in rig.yaml."
    )
