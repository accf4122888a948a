"""Reads a table a block at a time."""

import csv
import io
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from sgccca.errors import InputError, warn
from sgccca.io.tables.numbers import NumberFormat
from sgccca.io.tables.table import Table, column_key
from sgccca.io.text import open_text
from sgccca.utils.files import reading

_CHUNK_CHARACTERS = 1 << 22
_CHARACTERS_PER_ROW = 32  # sizes Parquet's chunks like those of CSV
_SEPARATORS = ",;\t| "
_TITLE_LINES = 100  # the header is looked for in so many
_ARCHIVE_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")  # .xlsx and .zip; .xls
_MOST_COLUMNS = 10_000
_BOX_CELLS = 4  # so many known headings make a header, and so many numbers a row of boxes
_ROW_NUMBERS = 3  # a line with so many numbers is data, and no title or comment


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """A whole CSV or Parquet file. See `read_chunks`."""
    chunks = list(read_chunks(path, required, optional))
    cells = pa.concat_tables([chunk.cells for chunk in chunks])
    return replace(chunks[-1], cells=cells, lines=np.concatenate([c.lines for c in chunks]))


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
        if start in _ARCHIVE_STARTS:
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
        layout = _find_layout(file, known, headless, path)
        file.seek(0)
        done = sum(1 for _ in islice(iter(file.readline, ""), layout.skipped))
        number_format = NumberFormat(semicolons=layout.separator == ";")
        block = _next_block(file)
        while True:
            quick = _parse_quickly(block, layout)
            cells, lines, count = quick or _parse_carefully(block, file, layout, path, done)
            number_format = number_format.seeing(cells)
            yield _without_filler(Table(path, cells, lines + done, number_format))
            done += count
            if not (block := _next_block(file)):
                return


@dataclass(frozen=True)
class _Layout:
    separator: str
    headings: list[str]
    skipped: int  # lines above the first row


def _find_layout(
    file: TextIO, known: Sequence[str], headless: Sequence[str], path: Path
) -> _Layout:
    """The header is the line that names most of `known`; without one, `headless` stands in."""
    lines = list(islice(file, _TITLE_LINES))
    candidates = [
        _Layout(separator, _split(line, separator), number)
        for number, line in enumerate(lines, 1)
        for separator in _SEPARATORS
        if line.strip()
    ]
    if not candidates:
        if headless:
            return _Layout(",", list(headless), len(lines))
        raise InputError("is empty", "give a table with a header and rows", path)
    keys = {column_key(name) for name in known}

    def named(layout: _Layout) -> int:
        return len(keys & {column_key(h) for h in layout.headings if re.search(r"[A-Za-z]", h)})

    # Prose splits at spaces too, so a header with a real separator wins over a title.
    best = max(candidates, key=lambda layout: (named(layout), layout.separator != " "))
    if headless and named(best) < _BOX_CELLS:
        best = _without_header(candidates, headless)
    else:
        _warn_of_rows_above(best, candidates, path)
    if len(best.headings) > _MOST_COLUMNS:
        raise InputError(f"has over {_MOST_COLUMNS:,} columns", "put each row on a line", path)
    return best


def _warn_of_rows_above(header: _Layout, candidates: list[_Layout], path: Path) -> None:
    """Sorting a file, or joining it to one with more columns, puts rows where titles belong."""
    rows = [
        line.skipped
        for line in candidates
        if line.separator == header.separator
        and line.skipped < header.skipped
        and _count_numbers(line.headings) >= max(_ROW_NUMBERS, len(line.headings) / 2)
        and not line.headings[0].startswith("#")
    ]
    if rows:
        warn(
            f"{path}:{rows[0]}: the rows above the header in line {header.skipped} are left out "
            f"({len(rows)} in all); to use them, begin the file with one header that fits all rows"
        )


def _without_header(candidates: list[_Layout], headless: Sequence[str]) -> _Layout:
    """The rows begin at the first line of numbers, split in the way that gives most of them."""
    line = next((c.skipped for c in candidates if _count_numbers(c.headings) >= _BOX_CELLS), 0)
    splits = [c for c in candidates if c.skipped == line] or candidates[:1]
    row = max(splits, key=lambda c: _count_numbers(c.headings))
    more = [f"column_{k + 1}" for k in range(len(headless), len(row.headings))]
    return _Layout(row.separator, [*headless, *more][: max(len(row.headings), 1)], row.skipped - 1)


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(re.fullmatch(r"\s*-?\d[\d.,eE+-]*\s*", cell)) for cell in cells)


def _split(line: str, separator: str) -> list[str]:
    """The cells of one line, without the empty ones at its end."""
    try:
        cells = next(_cell_reader([line], separator), [])
    except csv.Error:
        return []
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _cell_reader(lines: Iterable[str], separator: str, quoted: bool = True) -> Iterator[list[str]]:
    spaced = separator == " "
    lines = (line.strip() + "\n" for line in lines) if spaced else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=spaced or quoted, strict=True)


def _next_block(file: TextIO) -> str:
    return file.read(_CHUNK_CHARACTERS) + file.readline()


def _parse_quickly(block: str, layout: _Layout) -> tuple[pa.Table, np.ndarray, int] | None:
    """(cells, their lines, lines read), provided that every line is one full row."""
    odd_quotes = '"' in block and (block.count('"') % 2 or f'{layout.separator} "' in block)
    padded = layout.separator == " " and "  " in " " + block.replace("\n", " ")
    if odd_quotes or padded:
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
    block: str, file: TextIO, layout: _Layout, path: Path, done: int
) -> tuple[pa.Table, np.ndarray, int]:
    """The same for ragged rows and cells of several lines, which may reach on into `file`."""
    source = list(io.StringIO(block))
    width, rows, lines, count = len(layout.headings), [], [], 0

    def counted() -> Iterator[str]:
        nonlocal count
        for line in chain(source, iter(file.readline, "")):
            count += 1
            yield line

    reader = _cell_reader(counted(), layout.separator, '"' in block)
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
        if marked and len(row) != width and _count_numbers(row) < _ROW_NUMBERS:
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
