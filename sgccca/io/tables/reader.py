"""Reads a table a block at a time."""

import csv
import io
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from sgccca.errors import InputError
from sgccca.io.tables.layout import Layout, cell_reader, count_numbers, find_layout
from sgccca.io.tables.numerals import Numerals
from sgccca.io.tables.table import Table
from sgccca.io.text import open_text
from sgccca.utils.files import reading

_CHUNK_CHARACTERS = 1 << 22
_CHARACTERS_PER_ROW = 32  # sizes Parquet's chunks like those of CSV


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """A whole CSV or Parquet file. See `read_chunks`."""
    return Table.concatenate(list(read_chunks(path, required, optional)))


def read_chunks(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), headless: Sequence[str] = ()
) -> Generator[Table, None, None]:
    """The rows in order, without blank ones, in at least one chunk.

    The header is the line that names most of the columns `required` and `optional`. If `headless`
    is given, the file may do without a header, and then begins with those columns.
    """
    with reading(path):
        with path.open("rb") as file:
            start = file.read(4)
        if start in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
            raise InputError("is a workbook or an archive", "save the table as CSV", path)
        known = [*required, *optional]
        for chunk in _parquet(path) if start == b"PAR1" else _csv(path, known, headless):
            chunk.require(*required)
            yield chunk


def _parquet(path: Path) -> Iterator[Table]:
    try:
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False) as file:
            done = 0
            for rows in file.iter_batches(max(_CHUNK_CHARACTERS // _CHARACTERS_PER_ROW, 1)):
                rows.validate(full=True)
                yield Table(path, pa.table(rows), np.arange(len(rows)) + done + 1)
                done += len(rows)
            if done == 0:
                yield Table(path, file.schema_arrow.empty_table(), np.arange(0))
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError("is a damaged Parquet file", "write or copy it again", path) from error


def _csv(path: Path, known: Sequence[str], headless: Sequence[str]) -> Iterator[Table]:
    with open_text(path) as file:
        layout = find_layout(file, known, headless, path)
        file.seek(0)
        done = sum(1 for _ in islice(iter(file.readline, ""), layout.skipped))
        numerals = Numerals(semicolons=layout.separator == ";")
        block = _next_block(file)
        while True:
            quick = _parse_quickly(block, layout)
            cells, lines, count = quick or _parse_carefully(block, file, layout, path, done)
            numerals = numerals.seeing(cells)
            yield _without_filler(Table(path, cells, lines + done, numerals))
            done += count
            if not (block := _next_block(file)):
                return


def _next_block(file: TextIO) -> str:
    return file.read(_CHUNK_CHARACTERS) + file.readline()


def _parse_quickly(block: str, layout: Layout) -> tuple[pa.Table, np.ndarray, int] | None:
    """(cells, their lines, lines read), provided that every line is one full row."""
    odd_quotes = '"' in block and (block.count('"') % 2 or f'{layout.separator} "' in block)
    if odd_quotes or layout.separator == " ":
        return None
    count = block.count("\n") + (not block.endswith("\n"))
    names = [str(index) for index in range(len(layout.headings))]
    with suppress(pa.ArrowInvalid):
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(block.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 30),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        if len(cells) == count:
            return cells.rename_columns(layout.headings), np.arange(count) + 1, count
    return None


def _parse_carefully(
    block: str, file: TextIO, layout: Layout, path: Path, done: int
) -> tuple[pa.Table, np.ndarray, int]:
    """The same for ragged rows and cells of several lines, which may reach on into `file`."""
    source = list(io.StringIO(block))
    width, rows, lines, count = len(layout.headings), [], [], 0

    def counted() -> Iterator[str]:
        nonlocal count
        for line in chain(source, iter(file.readline, "")):
            count += 1
            yield line

    reader = cell_reader(counted(), layout.separator, '"' in block)
    while count < len(source):
        line = count + 1
        try:
            row = next(reader)
        except csv.Error:
            raise InputError(
                "a quotation mark is not closed where its cell ends",
                'close it, and write one inside a cell as ""',
                path,
                done + line,
            ) from None
        # A short row of a camera called "#1" is no comment: it has numbers.
        marked = source[line - 1].startswith(("#", "```"))
        if marked and len(row) != width and count_numbers(row) < 3:
            continue
        if any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"the row has {len(row)} cells, and the table {width} columns",
                f'put quotes around cells that hold "{layout.separator}", such as decimal commas',
                path,
                done + line,
            )
        rows.append(row[:width] + [""] * (width - len(row)))
        lines.append(line)
    columns = [pa.array([row[index] for row in rows], pa.string()) for index in range(width)]
    return pa.table(columns, names=layout.headings), np.array(lines, dtype=np.int64), count


def _without_filler(table: Table) -> Table:
    """Drop blank rows, and the headers that joining files leaves in the middle."""
    blank, header = np.ones((2, len(table)), dtype=bool)
    for heading, column in zip(table.cells.column_names, table.cells.columns, strict=True):
        if not (blank | header).any():
            return table
        text = pc.utf8_trim(column, " \t\u00a0\ufeff\x1a")
        blank &= pc.equal(text, "").to_numpy()
        header &= pc.equal(text, heading.strip()).to_numpy()
    return table.take(~(blank | header))
