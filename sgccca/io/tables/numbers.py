"""Numbers in text, with either decimal mark and with grouped digits."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


@dataclass(frozen=True)
class NumberFormat:
    """Which decimal marks a file has shown. They settle what "1.234" and "1,234" mean."""

    point: bool = False
    comma: bool = False
    semicolons: bool = False  # between cells, as spreadsheets with a decimal comma write

    def seeing(self, cells: pa.Table) -> Self:
        """What is known after these cells of text, too."""
        if self.point or self.comma:
            return self
        return replace(self, point=_shows(cells, "."), comma=_shows(cells, ","))

    @property
    def trusts_points(self) -> bool:
        return self.point or not (self.comma or self.semicolons)


def parse_numbers(text: pa.Array, number_format: NumberFormat) -> np.ndarray:
    """[rows] float64; NaN for what is no number, or could be either of two."""
    if number_format.trusts_points:
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64()).to_numpy(False).copy()
    text = pc.replace_substring(pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC")), "−", "-")
    text = _ungrouped(text, "[ '\u2019]")
    if number_format.comma and not number_format.point:
        text = _ungrouped(text, r"\.")
    elif number_format.point and not number_format.comma:
        text = _ungrouped(text, ",")
    elif not number_format.comma:
        marks = "," if number_format.trusts_points else ".,"
        text = pc.if_else(pc.match_substring_regex(text, _either_way(marks)), None, text)
    text = pc.replace_substring(text, ",", ".")
    text = pc.if_else(pc.match_substring_regex(text, _PLAIN), text, None)
    return text.cast(pa.float64()).to_numpy(False).copy()


def _either_way(marks: str) -> str:
    return rf"^\s*[-+]?[1-9]\d{{0,2}}[{marks}]\d{{3}}\s*$"


def _shows(cells: pa.Table, mark: str) -> bool:
    """Whether some cell is a number in which `mark` can only be the decimal mark."""
    other = "," if mark == "." else "."
    decimal = rf"^\s*[-+]?(\d{{1,3}}([{other}]\d{{3}})+|\d*)[{mark}]\d+([eE][-+]?\d+)?\s*$"
    for column in cells.columns:
        marked = column.filter(pc.match_substring(column, mark))
        marked = marked.filter(pc.match_substring_regex(marked, decimal))
        if len(marked) and not pc.all(pc.match_substring_regex(marked, _either_way(mark))).as_py():
            return True
    return False


def _ungrouped(text: pa.Array, mark: str) -> pa.Array:
    grouped = pc.match_substring_regex(text, rf"^[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+([.,]\d+)?$")
    if not pc.any(grouped).as_py():
        return text
    return pc.if_else(grouped, pc.replace_substring_regex(text, mark, ""), text)
