"""A study's table: mean ± deviation over seeds, as Markdown or CSV."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

from sgccca.metrics.names import FAMILIES, LABELS, LOWER_IS_BETTER
from sgccca.metrics.paper_results import QUOTED_NOTE
from sgccca.report.text import markdown_table
from sgccca.study.groups import Summary, qualifications, summarise
from sgccca.study.naming import with_settings
from sgccca.study.settings import gather
from sgccca.study.table import Row, StudyTable

_NO_RATES = ("threshold", "id_switches")
_SHOWS = {
    "test": "Test metrics, as mean ± sample deviation over seeds",
    "val": "Validation metrics, as mean ± sample deviation over seeds",
    "transformed": "Test metrics before → after the stress test, as means over seeds",
}


def as_markdown(table: StudyTable) -> str:
    columns, has_choices = varying(table), any(row.chosen for row in table.rows)
    headings = ["Setup", "Method", *map(str.capitalize, columns), *["Chosen"] * has_choices]
    headings += ["Seeds", *map(heading, table.keys)]
    lines = []
    for block in gather([*table.rows, *table.quoted], lambda row: row.setup).values():
        for row in block:
            settings = row.group.settings if row.seeds else {}
            name = row.group.name if row.seeds else f"{row.group.settings['method']} (quoted)"
            about = [row.setup, name, *(settings.get(key, "") for key in columns)]
            about += [with_settings("", row.chosen)] * has_choices
            lines.append([*about, str(len(row.seeds) or ""), *_cells(row)])
    escaped = [[*map(markdown_text, line)] for line in [headings, *lines]]
    said = "".join(f"{markdown_text(note)}\n" for note in notes(table))
    return f"{markdown_table(escaped[0], escaped[1:])}\n{said}"


def as_csv(table: StudyTable) -> str:
    """Unscaled and unrounded, with a column for each swept key."""
    swept = dict.fromkeys(key for row in table.rows for key in row.group.variant | row.chosen)
    about = ["method", "features", "protocol", *swept]
    stages = ["_raw", "_transformed"] if table.part == "transformed" else [""]
    parts = [f"{k}{s}_{part}" for s in stages for k in table.keys for part in ("mean", "deviation")]
    lines: list[list[Any]] = [["setup", *about, "seeds", *parts, "warnings"]]
    for row in table.rows:
        cells = [cell for stage in stages_of(row) for cell in stage.cells.values()]
        numbers = [number for cell in cells for number in (cell or (None, None))[:2]]
        values = [{group.settings.get(key) for group in row.groups} for key in about]
        shared = [found.pop() if len(found) == 1 else None for found in values]
        warnings = " ".join(qualifications(row.groups))
        lines.append([row.setup, *shared, len(row.seeds), *numbers, warnings])
    text = io.StringIO()
    # Quoted, since a spreadsheet may also split cells at a semicolon.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(_no_formula, line) for line in lines)
    return text.getvalue()


def varying(table: StudyTable) -> list[str]:
    """Which of features and protocol need a column. The notes give the others."""
    keys = ("features", "protocol")
    return [key for key in keys if len({group.settings.get(key) for group in table.groups}) > 1]


def notes(table: StudyTable) -> Iterator[str]:
    settings = table.groups[0].settings
    shared = [k for k in ("features", "protocol") if k in settings and k not in varying(table)]
    about = [f"{key.capitalize()}: {settings[key]}." for key in shared]
    yield " ".join([f"{_SHOWS[table.part]}; rates are × 100.", *about])
    choices = [group.choice for group in table.groups if group.choice]
    for metric in dict.fromkeys(choice.metric for choice in choices if choice.metric):
        most = max(choice.among for choice in choices if choice.metric == metric)
        label = LABELS.get(metric, metric)
        yield f"On each setup, validation {label} chose among up to {most} variants of a method."
    on_test = any(group.settings.get("protocol") == "paper" for group in table.groups)
    if on_test and (choices or table.part == "val"):
        yield "Under protocol paper, the validation frames are the test frames."
    if "features" in varying(table):
        yield "Features are what a method read: the boxes, their position or their appearance."
    if "cluster_acc" in table.keys:
        yield "ACC judges the pair scores; ACC of clusters judges the method's answer."
    if set(table.keys) & set(FAMILIES["tracking"]):
        yield from _tracking_note(table)
    if any(seed_count(row, key) for row in table.rows for key in table.keys):
        yield "A number in brackets counts the seeds that have that metric."
    if table.quoted:
        yield QUOTED_NOTE
    yield from qualifications(table.groups)
    yield from table.left_out


def _tracking_note(table: StudyTable) -> Iterator[str]:
    """Why a training run's figures are no benchmark's. Those of `sgccca score` may be."""
    runs = [group for group in table.groups if "metrics.tracking._target_" in group.settings]
    if trackers := dict.fromkeys(g.settings["tracker"] for g in runs if "tracker" in g.settings):
        yield f"Tracker: {', '.join(trackers)}. Tracks are judged on the given boxes alone."
    absences = dict.fromkeys(g.settings.get("metrics.tracking.new_after") for g in runs)
    for seconds in filter(None, absences):
        yield f"Without appearance features, someone who is away for over {seconds} s is new."


def stages_of(row: Row) -> list[Row]:
    return [row.raw, row] if row.group.part == "transformed" else [row]


def seed_count(row: Row, key: str) -> str:
    cell = row.cells[key]
    return f" ({cell.seeds})" if cell and cell.seeds < len(row.seeds) else ""


def _cells(row: Row) -> Iterator[str]:
    stages = stages_of(row)
    for key, cell in row.cells.items():
        means = [figures(key, stage.cells[key])[0] for stage in stages]
        text = " → ".join(means) if len(stages) > 1 else " ± ".join(figures(key, cell))
        yield text + seed_count(row, key)


def heading(key: str) -> str:
    return LABELS.get(key, key) + " ↓" * (key in LOWER_IS_BETTER)


def is_rate(key: str) -> bool:
    return key in LABELS and key not in _NO_RATES


def mean_and_deviation(fractions: Sequence[float]) -> str:
    """In percent; one value has no deviation."""
    return " ± ".join(figures("ari", summarise(fractions)))


def figures(key: str, summary: Summary | None) -> list[str]:
    """The mean, and the deviation if there is one."""
    if summary is None:
        return ["–"]
    values = [value for value in summary[:2] if value is not None]
    style = ".1f" if key == "id_switches" else ".3g"
    return [f"{100 * v:.1f}" if is_rate(key) else format(v, style) for v in values]


def markdown_text(text: str) -> str:
    # An underscore within a word is no markup.
    return re.sub(r"[\\`*\[<|&~$]|(?<![^\W_])_", r"\\\g<0>", " ".join(text.split()))


def _no_formula(cell: Any) -> Any:
    """An apostrophe goes before text that a spreadsheet would run."""
    runs = isinstance(cell, str) and re.match(r"\s*(?![-+][\d.]+(e[-+]?\d+)?\Z)[-=+@]", cell)
    return f"'{cell}" if runs else cell
