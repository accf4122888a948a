"""A study's table for a paper: methods down the side, and setups across."""

import re
from collections.abc import Iterator, Mapping, Sequence

from sgccca.errors import require_choice
from sgccca.metrics.names import LABELS, LOWER_IS_BETTER
from sgccca.report.study_table import figures, heading, notes, seed_count, stages_of, varying
from sgccca.study.naming import with_settings
from sgccca.study.settings import gather
from sgccca.study.table import Row, StudyTable, row_key

PAPER_METRICS = ("ap", "cluster_acc", "ari", "group_f1", "idf1", "hota")
_MOST_COLUMNS = {"test": 8, "val": 8, "transformed": 6}  # of figures, across a two-column page
DISPLAY_NAMES = {
    "appearance": "Appearance",
    "appearance_esc": "Appearance + ESC",
    "distance": "Distance",
    "geometry_appearance": "Geometry + appearance",
    "gnn_cca": "GNN-CCA",
    "iterated_hungarian": "Iterated Hungarian",
    "mvmhat": "MvMHAT",
    "raylink": "RayLink",
    "self_mva": "Self-MVA",
    "sgc": "SGC-CCA",
    "sgc_plus": "SGC-CCA+",
    "cmc": "CMC",
    "mean": "Mean",
    "mvor": "MVOR",
    "sim": "Simulated",
    "wildtrack": "WILDTRACK",
}
_ESCAPES = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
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

_Line = dict[str, Row]  # one variant's rows, by setup


class LatexTable:
    """A tabular that needs only booktabs. The notes for its caption are comments.

    Args:
        names: What to call a method, a whole row or a setup, by its name in other tables.
    """

    def __init__(self, table: StudyTable, names: Mapping[str, str]) -> None:
        known = [n for g in table.groups for n in (g.settings["method"], g.name, g.setup)]
        for name in names:
            require_choice("--name", name, [*known, *(row.setup for row in table.rows)])
        self.table, self.names, self.about = table, {**DISPLAY_NAMES, **names}, varying(table)
        self.untested: dict[str, list[str]] = {}  # metrics by the reason
        own = gather(table.rows, lambda row: row_key(row.group)).values()
        quoted = gather(table.quoted, lambda row: row.group.settings["method"]).values()
        lines = [{row.setup: row for row in rows} for rows in (*own, *quoted)]
        # Only rows between two rules compete.
        self.blocks = list(gather(lines, lambda line: _first(line).protocols).values())

    def text(self) -> str:
        bands = list(self._bands())
        width = max((len(setups) * len(keys) for setups, keys in bands), default=0)
        body = [line for band in bands for line in (r"\midrule", *self._band(*band))]
        lines = [
            *(f"% {' '.join(note.split())}" for note in self._notes()),
            r"{\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\begin{{tabular}}{{{'l' * (1 + len(self.about))}{'c' * width}}}",
            r"\toprule",
            *body[1:],
        ]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", ""])

    def _bands(self) -> Iterator[tuple[list[str], list[str]]]:
        """(setups, metrics) that fit side by side. The rest go on below."""
        setups = list(dict.fromkeys(row.setup for row in self.table.rows))
        most = _MOST_COLUMNS[self.table.part]
        for some in _chunks(setups, most):
            yield from ((some, keys) for keys in _chunks(self.table.keys, most // len(some)))

    def _band(self, setups: list[str], keys: list[str]) -> Iterator[str]:
        side, span = 1 + len(self.about), len(keys)
        titles = [_escaped(self.names.get(setup, setup)) for setup in setups]
        yield _line([*[""] * side, *(rf"\multicolumn{{{span}}}{{c}}{{{t}}}" for t in titles)])
        starts = range(side + 1, side + 1 + span * len(setups), span)
        yield " ".join(rf"\cmidrule(lr){{{start}-{start + span - 1}}}" for start in starts)
        labels = [_stacked(_escaped(heading(key))) for key in keys] * len(setups)
        yield _line(["Method", *map(str.capitalize, self.about), *labels])
        for block in self.blocks:
            yield r"\midrule"
            for line in block:
                row = _first(line)
                about = [row.group.settings.get(k, "") if row.seeds else "" for k in self.about]
                cells = [self._cell(line.get(setup), key) for setup in setups for key in keys]
                yield _line([*map(_escaped, [self._name(row), *about]), *cells])

    def _name(self, row: Row) -> str:
        method = row.group.settings["method"]
        shown = self.names.get(method, method)
        if not row.seeds:
            return f"{shown} (quoted)"
        settings = with_settings("", row.group.variant).replace(" method.", " ")
        return self.names.get(row.group.name) or shown + settings

    def _cell(self, row: Row | None, key: str) -> str:
        if row is None or row.cells[key] is None:
            return "--"
        if not row.seeds:
            return figures(key, row.cells[key])[0]
        rivals = [stages_of(rival) for rival in self.table.rivals(row, key)]
        means, best = [], False
        for place, stage in enumerate(stages_of(row)):
            best = _is_best(stage, [rival[place] for rival in rivals], key)
            mean = _escaped(figures(key, stage.cells[key])[0])
            means.append(rf"\textbf{{{mean}}}" if best else mean)
        if len(means) > 1:
            text = r"$\rightarrow$".join(means) + r"$^{\dagger}$" * row.is_moved(key)
        else:
            deviation = [rf"{{\scriptsize$\pm${d}}}" for d in figures(key, row.cells[key])[1:]]
            text = "".join([*means, *deviation]) + "$^{*}$" * (best and self._leads(row, key))
        return text + seed_count(row, key)

    def _leads(self, row: Row, key: str) -> bool:
        found = self.table.verdicts(row, key)
        for one in (one for one in found if one["verdict"] not in ("better", "worse", "unclear")):
            reason = one.get("reason", "a trained method has one seed")
            self.untested.setdefault(reason, []).append(LABELS.get(key, key))
        return {one["verdict"] for one in found} == {"better"}

    def _notes(self) -> Iterator[str]:
        yield r"Needs \usepackage{booktabs}."
        yield from notes(self.table)
        yield "Bold: the best of a column, among rows of one protocol."
        if self.table.part == "test":
            yield "*: ahead of each of the others at 95%, given the luck of frames and seeds."
        elif self.table.part == "transformed":
            yield "Dagger: the rise or fall is significant at 95% in every run."
        for reason, labels in self.untested.items():
            yield f"Not tested for {', '.join(dict.fromkeys(labels))}: {reason}."
        for count, rows in gather(self.table.rows, lambda row: len(row.seeds)).items():
            yield f"Seeds: {count} for {', '.join(dict.fromkeys(map(self._name, rows)))}."
        for row in (row for row in self.table.rows if row.chosen):
            yield f"Chosen for {self._name(row)} on {row.setup}:{with_settings('', row.chosen)}"


def _is_best(row: Row, rivals: Sequence[Row], key: str) -> bool:
    """As printed, so that equal figures look alike. A threshold has no best."""
    sign = -1 if key in LOWER_IS_BETTER else 1
    merits = [sign * float(figures(key, r.cells[key])[0]) for r in (row, *rivals) if r.cells[key]]
    return bool(row.cells[key] and merits[1:]) and key != "threshold" and merits[0] == max(merits)


def _first(line: _Line) -> Row:
    return next(iter(line.values()))


def _chunks(items: list[str], most: int) -> list[list[str]]:
    return [items[start : start + most] for start in range(0, len(items), most)]


def _stacked(label: str) -> str:
    """A heading that is wider than its figures takes two lines."""
    first, _, rest = label.partition(" of " if " of " in label else " ")
    if len(label) < 14 or rest.startswith("$"):
        return label
    return rf"\shortstack{{{first}\\{label[len(first) + 1 :]}}}"


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    escaped = " ".join(text.split()).translate(str.maketrans(_ESCAPES))
    return re.sub("-(?=-)", "-{}", escaped).replace("–", "--")
