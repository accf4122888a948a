"""The output table: the user's rows, with the answers in new columns."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sgccca.errors import warn
from sgccca.io.tables import Table
from sgccca.io.tables.table import column_key
from sgccca.pipeline.answers import ANSWER


def added_columns(found: np.ndarray, instant: np.ndarray | None) -> dict[str, np.ndarray]:
    added = {name: found[name] for name in ANSWER.names or ()}
    return added if instant is None else {"instant": instant} | added


def make_way(headings: Sequence[str]) -> list[str]:
    """The user's headings, with those renamed that would be taken for an added column.

    `instant` is one even where it is not added, because `score` and `report` group by it.
    """
    reserved = {column_key(name) for name in ("instant", *(ANSWER.names or ()))}
    taken = {column_key(heading) for heading in headings}
    kept = list(headings)
    for index, heading in enumerate(headings):
        if column_key(heading) in reserved:
            while column_key(kept[index]) in taken:
                kept[index] = f"input_{kept[index].strip()}"
            warn(f"the input's column {heading.strip()} comes out as {kept[index]}")
    return kept


class OutputRows:
    """Lays the rows of all of a rig's files under one header."""

    def __init__(self, heads: Sequence[Table], renumbers: bool) -> None:
        self._renumbers = renumbers
        self._fields: dict[tuple[str, int], pa.Field] = {}
        for head in heads:
            for key, field in zip(_keys(head), head.cells.schema, strict=True):
                if self._fields.setdefault(key, field).type != field.type:
                    self._fields[key] = self._fields[key].with_type(pa.string())
        added = self._added(np.empty(0, ANSWER), np.arange(0))
        own = make_way([field.name for field in self._fields.values()])
        self._headings = [*own, *added]

    def __call__(self, table: Table, found: np.ndarray, instant: np.ndarray) -> pa.Table:
        cells = dict(zip(_keys(table), table.cells.columns, strict=True))
        own = [
            cells.get(key, pa.nulls(len(table))).cast(field.type)
            for key, field in self._fields.items()
        ]
        added = [pa.array(v, from_pandas=True) for v in self._added(found, instant).values()]
        return pa.table([*own, *added], names=self._headings)

    def _added(self, found: np.ndarray, instant: np.ndarray) -> dict[str, np.ndarray]:
        return added_columns(found, instant if self._renumbers else None)


def _keys(table: Table) -> list[tuple[str, int]]:
    """Each column's key, and how many with that key there are up to it."""
    seen: Counter[str] = Counter()
    keys = []
    for key in map(column_key, table.cells.column_names):
        seen[key] += 1
        keys.append((key, seen[key]))
    return keys
