"""Finds the separator and the header of a table in text."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from sgccca.errors import InputError
from sgccca.io.tables.table import column_key

_SEPARATORS = ",;\t| "
_TITLE_LINES = 100
_MOST_COLUMNS = 10_000
_BOX_CELLS = 4  # so many known headings make a header, and so many numbers a row of boxes


@dataclass(frozen=True)
class Layout:
    separator: str
    headings: list[str]
    skipped: int  # lines above the first row


def find_layout(file: TextIO, known: Sequence[str], headless: Sequence[str], path: Path) -> Layout:
    """The header is the line that names most of `known`; without one, `headless` stands in."""
    lines = list(islice(file, _TITLE_LINES))
    candidates = [
        Layout(separator, _split(line, separator), number)
        for number, line in enumerate(lines, 1)
        for separator in _SEPARATORS
        if line.strip()
    ]
    if not candidates:
        if headless:
            return Layout(",", list(headless), len(lines))
        raise InputError("is empty", "give a table with a header and rows", path)
    keys = {column_key(name) for name in known}

    def named(layout: Layout) -> int:
        return len(keys & {column_key(h) for h in layout.headings if re.search(r"[A-Za-z]", h)})

    # Prose splits at spaces too, so a header with a real separator wins over a title.
    best = max(candidates, key=lambda layout: (named(layout), layout.separator != " "))
    if headless and named(best) < _BOX_CELLS:
        best = _without_header(candidates, headless)
    if len(best.headings) > _MOST_COLUMNS:
        raise InputError(f"has over {_MOST_COLUMNS:,} columns", "put each row on a line", path)
    return best


def _without_header(candidates: list[Layout], headless: Sequence[str]) -> Layout:
    """The rows begin at the first line of numbers, split in the way that gives most of them."""
    line = next((c.skipped for c in candidates if count_numbers(c.headings) >= _BOX_CELLS), 0)
    splits = [c for c in candidates if c.skipped == line] or candidates[:1]
    row = max(splits, key=lambda c: count_numbers(c.headings))
    more = [f"column_{k + 1}" for k in range(len(headless), len(row.headings))]
    return Layout(row.separator, [*headless, *more][: max(len(row.headings), 1)], row.skipped - 1)


def count_numbers(cells: list[str]) -> int:
    return sum(bool(re.fullmatch(r"\s*-?\d[\d.,eE+-]*\s*", cell)) for cell in cells)


def _split(line: str, separator: str) -> list[str]:
    """The cells of one line, without the empty ones at its end."""
    try:
        cells = next(cell_reader([line], separator), [])
    except csv.Error:
        return []
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def cell_reader(lines: Iterable[str], separator: str, quoted: bool = True) -> Iterator[list[str]]:
    spaced = separator == " "
    lines = (line.strip() + "\n" for line in lines) if spaced else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=spaced or quoted, strict=True)
