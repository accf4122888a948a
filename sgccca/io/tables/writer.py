"""Writes CSV or Parquet, whole or not at all."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from sgccca.utils.files import atomic, flush_to_disk, protect_inputs, writing

_Rows: TypeAlias = pa.Table | pd.DataFrame | Mapping[str, Any]


def write_table(path: Path, rows: _Rows, inputs: Iterable[Path] = ()) -> None:
    with table_writer(path, inputs) as write:
        write(rows)


@contextmanager
def table_writer(path: Path, inputs: Iterable[Path] = ()) -> Iterator["_Appender"]:
    """Yield a function that appends rows, to be called at least once. NaN is written as empty.

    The file is Parquet if it is named so, else comma-separated UTF-8. In CSV, text that a
    spreadsheet would run as a formula gets an apostrophe, which `Table.labels` takes off again.
    """
    protect_inputs(path, inputs)
    with atomic(path) as file, ExitStack() as closing:
        yield _Appender(path, file, closing)


class _Appender:
    def __init__(self, path: Path, file: BinaryIO, closing: ExitStack) -> None:
        self._path, self._file, self._closing = path, file, closing
        self._parquet: pyarrow.parquet.ParquetWriter | None = None

    def __call__(self, rows: _Rows) -> None:
        cells, file = _as_arrow(rows), self._file
        with writing(self._path):  # and not another output that is open meanwhile
            if self._path.suffix.lower() in (".parquet", ".pq"):
                self._parquet = self._parquet or self._closing.enter_context(
                    pyarrow.parquet.ParquetWriter(file, cells.schema)
                )
                self._parquet.write_table(cells)
                return
            if file.tell() == 0:
                _write_lines(file, [pa.array([name]) for name in cells.column_names])
            _write_lines(file, [column.combine_chunks() for column in cells.columns])

    def finish(self) -> None:
        """Meet a full disk now, before an output that belongs with this one replaces its file."""
        with writing(self._path):
            self._closing.close()
            flush_to_disk(self._file)


def _as_arrow(rows: _Rows) -> pa.Table:
    if isinstance(rows, pa.Table):
        return rows
    return pa.table({str(name): pa.array(cells, from_pandas=True) for name, cells in rows.items()})


def _write_lines(file: BinaryIO, columns: list[pa.Array]) -> None:
    if len(columns[0]):
        lines = pc.binary_join_element_wise(*map(_as_cells, columns), ",")
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
        file.write(text[0].as_buffer())
        file.write(b"\n")


def _as_cells(column: pa.Array) -> pa.Array:
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:  # Parquet's lists and records
        text = pa.array([None if c is None else str(c) for c in column.to_pylist()], pa.string())
    text = pc.fill_null(text, "")
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return text
    # One search through the column's bytes spares most columns the work on each cell.
    content = text.buffers()[2].to_pybytes()
    if any(mark in content for mark in b"-=+@"):
        formula = pc.and_not(
            pc.match_substring_regex(text, r"^\s*[-=+@]"),
            pc.match_substring_regex(text, r"^\s*[-+][\d.,]*([eE][-+]?\d+)?\s*$"),
        )
        text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    if any(mark in content for mark in b',;\t"\n\r'):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(pc.match_substring_regex(text, r'[,;\t"\n\r]'), quoted, text)
    return text
