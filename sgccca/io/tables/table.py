"""Rows of a user's table that remember where they came from."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from sgccca.errors import InputError
from sgccca.io.tables.numbers import NumberFormat, parse_numbers

_LARGEST_INTEGER = 2**53 - 1  # beyond it, float64 runs neighbours together
_NOTHING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"]
_TIME = re.compile(  # the keys that stand for `time` in a table without one
    r"(?:(?:unix|epoch|frame)?time(?:stamps?)?|datetime|ts)(?P<unit>s|sec|seconds|ms|us|ns|utc)?"
)


def column_key(name: str) -> str:
    """What is left of a heading without case, spacing, punctuation and a unit in brackets."""
    name = normalize("NFKC", name)
    return re.sub(r"[\W_]+", "", re.sub(r"(?<=\w)\s*(\(.*\)|\[.*\])\s*$", "", name)).casefold()


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are looked up by `column_key`, so that "camera_a" finds "Camera A"."""

    path: Path | str
    cells: pa.Table  # under the file's own headings; untouched text if from CSV
    lines: np.ndarray  # [rows] from 1; row numbers if from Parquet
    number_format: NumberFormat = field(default_factory=NumberFormat)

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self._keys

    def take(self, rows: np.ndarray) -> Self:
        """The given rows, by position or by mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(self, cells=self.cells.take(rows), lines=self.lines[rows])

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self]:
            found = ", ".join(heading[:30] for heading in self.cells.column_names[:20])
            raise InputError(
                f"has no column {', '.join(missing)} (its columns are: {found})",
                f"begin the table with a header that names {', '.join(names)}",
                self.path,
            )

    def error(self, row: int, cause: str, fix: str) -> InputError:
        return InputError(cause, fix, self.path, int(self.lines[row]))

    def refuse(self, faulty: ArrayLike, cause: str, fix: str) -> None:
        """Stop at the first row that the mask marks, if any."""
        if len(rows := np.flatnonzero(faulty)):
            raise self.error(rows[0], cause, fix)

    def labels(self, name: str) -> tuple[np.ndarray, list[str]]:
        """A column of names: ([rows] indices, the distinct names in order of appearance)."""
        text = pc.fill_null(self._as_text(name), "").dictionary_encode()
        # The writer puts an apostrophe before what a spreadsheet would run as a formula.
        words = pc.utf8_trim_whitespace(text.dictionary).to_pylist()
        names = [normalize("NFC", re.sub(r"^'(?=[-=+@])", "", word)) for word in words]
        distinct = {word: index for index, word in enumerate(dict.fromkeys(names))}
        merged = np.array([distinct[word] for word in names], dtype=np.int64)
        return merged[text.indices.to_numpy()], list(distinct)

    def text(self, name: str) -> np.ndarray:
        """[rows] strings without surrounding space."""
        index, names = self.labels(name)
        return np.array(names, dtype=object)[index]

    def blank(self, name: str) -> np.ndarray:
        """[rows] whether the cell is empty, or says so as in NA, null or NaN."""
        index, names = self.labels(name)
        return np.array([word.lower() in _NOTHING for word in names], dtype=bool)[index]

    def numbers_or_nan(self, name: str) -> np.ndarray:
        """[rows] float64; NaN for each cell that is no finite number."""
        column = self.column(name)
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            values = column.cast(pa.float64(), safe=False).to_numpy(False).copy()
        else:
            values = parse_numbers(self._as_text(name), self.number_format)
        values[np.isinf(values)] = np.nan
        return values

    def numbers(self, name: str, empty: float | None = None) -> np.ndarray:
        """[rows] finite float64. Blank cells are refused, unless `empty` stands in for them."""
        values = self.numbers_or_nan(name)
        faulty = np.isnan(values)
        if empty is not None and faulty.any():
            blank = self.blank(name)
            values[blank], faulty = empty, faulty & ~blank
        if faulty.any():
            raise self._not_a_number(name, int(faulty.argmax()))
        return values

    def integers(self, name: str, empty: int | None = None) -> np.ndarray:
        """[rows] int64; "7.0" counts as 7."""
        values = self.numbers(name, empty)
        if len(rows := np.flatnonzero((values % 1 != 0) | (abs(values) > _LARGEST_INTEGER))):
            cause = f'{name} is "{self.text(name)[rows[0]]}"'
            raise self.error(rows[0], cause, "write a whole number of at most 15 digits")
        return values.astype(np.int64)

    def unit(self, name: str) -> str:
        """What the column's heading names, in lower case: "ms" for "Time (ms)" and "time_ms"."""
        self.require(name)
        heading = self.cells.column_names[self._keys.index(column_key(name))]
        if (timed := _TIME.fullmatch(column_key(heading))) and timed["unit"]:
            return timed["unit"]
        found = re.search(r"\w\s*[(\[](.*)[)\]]\s*$", normalize("NFKC", heading))
        return found[1].strip(" .").lower().removeprefix("in ") if found else ""

    def column(self, name: str) -> pa.Array:
        """The cells as they are in the file."""
        self.require(name)
        found = [index for index, key in enumerate(self._keys) if key == column_key(name)]
        if len(found) > 1:
            raise InputError(f"has {len(found)} columns called {name}", "keep one", self.path)
        return self.cells.column(found[0]).combine_chunks()

    @cached_property
    def _keys(self) -> list[str]:
        keys = [column_key(heading) for heading in self.cells.column_names]
        if "time" not in keys and (timed := next(filter(_TIME.fullmatch, keys), None)):
            keys[keys.index(timed)] = "time"
        return keys

    def _as_text(self, name: str) -> pa.Array:
        column = self.column(name)
        try:
            return column.cast(pa.string())
        except pa.ArrowException:
            raise InputError(
                f"column {name} holds {column.type}", "store one number or name per row", self.path
            ) from None

    def _not_a_number(self, name: str, row: int) -> InputError:
        cell = self.text(name)[row]
        if re.fullmatch(r"[-+]?\d{1,3}[.,]\d{3}", cell):
            return self.error(
                row,
                f'{name} is "{cell}", whose mark may set off either decimals or thousands',
                "save the table with decimal points, commas between cells and no digit grouping",
            )
        found = f'"{cell[:40]}", not a finite number' if cell else "empty"
        return self.error(row, f"{name} is {found}", "write a number there, or remove the row")
