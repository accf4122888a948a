"""A study's table: mean ± deviation over seeds, as Markdown, LaTeX or CSV."""

import csv
import io
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from sgccca.io.runs import Run
from sgccca.metrics.names import FAMILY_OF, LABELS, LOWER_IS_BETTER
from sgccca.metrics.paper_results import QUOTED_NOTE, quoted_clustering
from sgccca.report.text import markdown_table
from sgccca.study.groups import Group, Summary, choose_metrics, gather, group_runs, summarise

_DEFAULT = ("ap", "fpr95", "acc", "cluster_acc", "ari", "ami", "v_measure", "group_f1")
_DEFAULT_TRACKING = ("idf1", "hota")
_NO_RATES = ("threshold", "id_switches")
_LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, these two would belong to the line break before it
    "*": "{*}",
    "↓": r"$\downarrow$",
}


@dataclass(frozen=True)
class Row:
    setup: str
    over: list[str]  # the setups that it stands for
    group: Group  # for a mean over setups, the first of them
    seeds: list[str]  # none for a row that is quoted from a paper
    cells: dict[str, Summary | None]


class StudyTable:
    """One row for each setup, method and swept value, then each one's mean over the setups."""

    def __init__(self, runs: Sequence[Run], metrics: Sequence[str] = ()) -> None:
        groups = group_runs(runs)
        self.keys = choose_metrics(groups, metrics, _DEFAULT + _DEFAULT_TRACKING)
        self.rows = [
            Row(g.setup, [g.setup], g, list(g.runs), {key: g.summary(key) for key in self.keys})
            for g in groups
        ]
        self.rows += _means_over_setups(groups, self.keys)

    def to_json(self) -> dict[str, Any]:
        """Unscaled and unrounded."""
        rows = [
            {"setup": row.setup}
            | {key: row.group.settings.get(key) for key in ("method", "features", "protocol")}
            | {"settings": row.group.variant, "seeds": row.seeds}
            | {"metrics": {key: cell and cell._asdict() for key, cell in row.cells.items()}}
            for row in self.rows
        ]
        return {"metrics": self.keys, "rows": rows}

    def csv(self) -> str:
        """Unscaled and unrounded, with a column for each swept key."""
        swept = list(dict.fromkeys(key for row in self.rows for key in row.group.variant))
        about = ["method", "features", "protocol", *swept]
        parts = [f"{key}_{part}" for key in self.keys for part in ("mean", "deviation")]
        lines: list[list[Any]] = [["setup", *about, "seeds", *parts]]
        for row in self.rows:
            numbers = [n for cell in row.cells.values() for n in (cell or (None, None))[:2]]
            lines.append([row.setup, *map(row.group.settings.get, about), len(row.seeds), *numbers])
        text = io.StringIO()
        # Quoted, since a spreadsheet may also split cells at a semicolon.
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerows(map(_no_formula, line) for line in lines)
        return text.getvalue()

    def markdown(self) -> str:
        headings, blocks, notes = self._printed()
        headings += map(heading, self.keys)
        rows = [[*map(markdown_text, row)] for block in blocks for row in block]
        table = markdown_table([*map(markdown_text, headings)], rows)
        return f"{table}\n" + "".join(f"{markdown_text(note)}\n" for note in notes)

    def latex(self) -> str:
        """A tabular that needs only booktabs. The notes for its caption are comments."""
        headings, blocks, notes = self._printed()
        families, rules, start = [""] * len(headings), [], len(headings) + 1
        for family, keys in groupby(self.keys, lambda key: FAMILY_OF.get(key, "other")):
            width = len(list(keys))
            families.append(rf"\multicolumn{{{width}}}{{c}}{{{family.capitalize()}}}")
            rules.append(rf"\cmidrule(lr){{{start}-{start + width - 1}}}")
            start += width
        labels = [_latex(heading(key)) for key in self.keys]
        lines = [
            *(f"% {' '.join(note.split())}" for note in [r"Needs \usepackage{booktabs}.", *notes]),
            r"{\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\begin{{tabular}}{{{'l' * (len(headings) - 1)}{'c' * (len(labels) + 1)}}}",
            r"\toprule",
            " & ".join(families) + r" \\",
            " ".join(rules),
            " & ".join([*headings, *labels]) + r" \\",
        ]
        for block in blocks:
            lines += [r"\midrule", *(" & ".join(map(_latex, row)) + r" \\" for row in block)]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", ""])

    def _printed(self) -> tuple[list[str], list[list[list[str]]], list[str]]:
        """The headings before the metrics, the rows of each setup, and the notes."""
        rows = [*self.rows, *self._quoted()]
        notes = ["Test metrics, as mean ± sample deviation over seeds; rates are × 100."]
        columns = []
        for key in ("features", "protocol"):
            values = {row.group.settings.get(key) for row in self.rows}
            if len(values) > 1:
                columns.append(key)
            elif value := values.pop():
                notes[0] += f" {key.capitalize()}: {value}."
        if {"acc", "cluster_acc"} <= set(self.keys):
            notes.append("ACC judges the pair scores; ACC of clusters judges the method's answer.")
        if any(0 < c.seeds < len(row.seeds) for row in rows for c in row.cells.values() if c):
            notes.append("A number in brackets counts the seeds that have that metric.")
        if len(rows) > len(self.rows):
            notes.append(QUOTED_NOTE)
        blocks = gather(rows, lambda row: row.setup).values()
        headings = ["Setup", "Method", *map(str.capitalize, columns), "Seeds"]
        return headings, [[_texts(row, columns) for row in block] for block in blocks], notes

    def _quoted(self) -> Iterator[Row]:
        for alike in gather(self.rows, lambda r: (r.setup, r.group.settings["method"])).values():
            row = alike[0]
            quoted = [quoted_clustering(row.group.settings["method"], name) for name in row.over]
            keys = [key for key in self.keys if all(key in figures for figures in quoted)]
            means = {k: Summary(statistics.fmean(q[k] for q in quoted), None, 0) for k in keys}
            if means:
                yield replace(row, seeds=[], cells=dict.fromkeys(self.keys) | means)


def study_table(runs: Sequence[Run], swept: Sequence[str]) -> str:
    """The table that ends a sweep. A `swept` key is shown even if one value alone has finished."""
    table = StudyTable(runs)
    for group in (row.group for row in table.rows):
        for key in (key for key in swept if "." in key and key not in group.swept):
            group.variant |= {key: group.settings[key]} if key in group.settings else {}
    return table.markdown()


def heading(key: str) -> str:
    return LABELS.get(key, key) + " ↓" * (key in LOWER_IS_BETTER)


def is_rate(key: str) -> bool:
    return key in LABELS and key not in _NO_RATES


def mean_and_deviation(fractions: Sequence[float]) -> str:
    """In percent; one value has no deviation."""
    return _number("ari", summarise(fractions))


def _means_over_setups(groups: Sequence[Group], keys: Sequence[str]) -> Iterator[Row]:
    """Each seed's mean over the setups, for the seeds that they all have."""
    every = {group.setup for group in groups}
    variants = gather(groups, lambda g: (g.name, *map(g.settings.get, ("features", "protocol"))))
    for alike in variants.values():
        seeds = [seed for seed in alike[0].runs if all(seed in group.runs for group in alike)]
        places = {(group.test_set.setup, group.settings.get("data.rig")) for group in alike}
        if not 1 < len(places) == len(alike) or not seeds:  # no mean over versions of one setup
            continue
        cells = {}
        for key in keys:
            values = [group.values(key) for group in alike]
            whole = [seed for seed in seeds if all(seed in by_seed for by_seed in values)]
            cells[key] = summarise(statistics.fmean(v[seed] for v in values) for seed in whole)
        over = [group.setup for group in alike]
        name = "mean" if set(over) == every else f"mean of {', '.join(over)}"
        yield Row(name, over, alike[0], seeds, cells)


def _texts(row: Row, columns: Sequence[str]) -> list[str]:
    settings = row.group.settings
    about = [row.group.name, *(settings.get(key, "") for key in columns), str(len(row.seeds))]
    if not row.seeds:
        about = [f"{settings['method']} (quoted)", *[""] * len(columns), ""]
    cells = [
        _number(key, cell) + (f" ({cell.seeds})" if cell and cell.seeds < len(row.seeds) else "")
        for key, cell in row.cells.items()
    ]
    return [row.setup, *about, *cells]


def _number(key: str, summary: Summary | None) -> str:
    if summary is None:
        return "–"
    values = [value for value in summary[:2] if value is not None]
    style = ".1f" if key == "id_switches" else ".3g"
    return " ± ".join(f"{100 * v:.1f}" if is_rate(key) else format(v, style) for v in values)


def markdown_text(text: str) -> str:
    # An underscore within a word is no markup.
    return re.sub(r"[\\`*\[<|&~$]|(?<![^\W_])_", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", " ".join(text.split()).translate(str.maketrans(_LATEX)))
    return re.sub(r" ± ([\d.]+)", r"{\\scriptsize$\\pm$\1}", escaped).replace("–", "--")


def _no_formula(cell: Any) -> Any:
    """An apostrophe goes before text that a spreadsheet would run."""
    runs = isinstance(cell, str) and re.match(r"\s*(?![-+][\d.]+(e[-+]?\d+)?\Z)[-=+@]", cell)
    return f"'{cell}" if runs else cell
