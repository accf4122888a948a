"""A study's table as numbers: means over seeds and over setups, and which lead is significant."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from sgccca.metrics.names import PAPER_COLUMNS
from sgccca.metrics.paper_results import quoted_clustering
from sgccca.study.groups import Group, Summary, choose_metrics, require_figures, summarise
from sgccca.study.settings import gather

_OF_INSTANTS = ("ap", "fpr95", "acc", "cluster_acc", "ari", "ami", "v_measure", "group_f1")
DEFAULT_METRICS = (*_OF_INSTANTS, "idf1", "hota", "deta", "assa")


@dataclass(frozen=True, eq=False)
class Row:
    setup: str
    groups: list[Group]  # one, or one for each setup of a mean
    seeds: list[str]  # none for a row that is quoted from a paper
    cells: dict[str, Summary | None]

    @classmethod
    def of(cls, setup: str, groups: list[Group], keys: Sequence[str]) -> Self:
        """Each seed's mean over the groups, for the seeds that they all have."""
        seeds = [seed for seed in groups[0].runs if all(seed in group.runs for group in groups)]
        cells = {}
        for key in keys:
            values = [group.values(key) for group in groups]
            whole = [seed for seed in seeds if all(seed in by_seed for by_seed in values)]
            cells[key] = summarise(statistics.fmean(v[seed] for v in values) for seed in whole)
        return cls(setup, groups, seeds, cells)

    @property
    def group(self) -> Group:
        return self.groups[0]

    @property
    def protocols(self) -> tuple[str | None, ...] | None:
        """How much of the test labels it has seen. A quoted row is like no other."""
        keys = ("protocol", "pair_protocol")
        return tuple(map(self.group.settings.get, keys)) if self.seeds else None

    @property
    def raw(self) -> "Row":
        """A row of the stress test, before the transform."""
        return Row.of(self.setup, [replace(g, part="raw") for g in self.groups], list(self.cells))

    @property
    def chosen(self) -> dict[str, str]:
        choice = self.group.choice
        return choice.settings if choice and self.seeds and len(self.groups) == 1 else {}

    def is_moved(self, key: str) -> bool:
        """Whether the stress test moves a metric beyond chance, the same way in every run."""
        runs = [run for group in self.groups for run in group.runs.values()]
        changes = [(run.metrics.get("stress") or {}).get("change", {}).get(key) for run in runs]
        return {change and change["verdict"] for change in changes} in ({"better"}, {"worse"})


class StudyTable:
    """One row for each setup, method and swept value, then each one's mean over the setups."""

    def __init__(
        self,
        groups: Sequence[Group],
        metrics: Sequence[str] = (),
        default: Sequence[str] = DEFAULT_METRICS,
        left_out: Sequence[str] = (),
    ) -> None:
        self.groups, self.part, self.left_out = groups, groups[0].part, left_out
        require_figures(groups)
        default = PAPER_COLUMNS if self.part == "transformed" else default
        self.keys = choose_metrics(groups, metrics, default)
        self.rows = [Row.of(group.setup, [group], self.keys) for group in groups]
        self.rows += self._means()
        self.quoted = list(self._quoted()) if self.part == "test" else []

    def to_json(self) -> dict[str, Any]:
        """Unscaled and unrounded."""

        def cells(row: Row) -> dict[str, Any]:
            return {key: cell and cell._asdict() for key, cell in row.cells.items()}

        rows = [
            {"setup": row.setup, "name": row.group.name}
            | {key: row.group.settings.get(key) for key in ("method", "features", "protocol")}
            | {"settings": row.group.variant | row.chosen, "seeds": row.seeds}
            | {"metrics": cells(row)}
            | ({"raw": cells(row.raw)} if self.part == "transformed" else {})
            for row in self.rows
        ]
        split = "val" if self.part == "val" else "test"
        return {"split": split, "metrics": self.keys, "rows": rows}

    def rivals(self, row: Row, key: str) -> list[Row]:
        """The other rows with that metric on its test set, which saw as much of the test labels."""
        terms = row.setup, row.protocols
        others = (other for other in self.rows if other is not row and other.cells[key])
        return [other for other in others if (other.setup, other.protocols) == terms]

    def verdicts(self, row: Row, key: str) -> list[dict[str, Any]]:
        """The row's `difference` from each rival. Only the test has blocks to resample."""
        from sgccca.study.significance import difference  # torch, which most tables do not need

        rivals = self.rivals(row, key) if self.part == "test" else []
        return [difference(list(zip(r.groups, row.groups, strict=True)), key) for r in rivals]

    def _means(self) -> Iterator[Row]:
        every = {group.setup for group in self.groups}
        variants = gather(self.groups, row_key)
        for alike in variants.values():
            places = {(group.test_set.setup, group.settings.get("data.rig")) for group in alike}
            over = [group.setup for group in alike]
            row = Row.of(
                "mean" if {*over} == every else f"mean of {', '.join(over)}", alike, self.keys
            )
            if 1 < len(places) == len(alike) and row.seeds:  # no mean over versions of one setup
                yield row

    def _quoted(self) -> Iterator[Row]:
        for alike in gather(self.rows, lambda r: (r.setup, r.group.settings["method"])).values():
            row = alike[0]
            quoted = [quoted_clustering(g.settings["method"], g.setup) for g in row.groups]
            keys = [key for key in self.keys if all(key in figures for figures in quoted)]
            means = {k: Summary(statistics.fmean(q[k] for q in quoted), None, 0) for k in keys}
            if means:
                yield replace(row, seeds=[], cells=dict.fromkeys(self.keys) | means)


def row_key(group: Group) -> tuple[str | None, ...]:
    """What a variant has in common over the setups."""
    return group.name, group.settings.get("features"), group.settings.get("protocol")
