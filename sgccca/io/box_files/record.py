"""What every reader of boxes is given, and what it returns."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow as pa

from sgccca.core.recording import BOX_COLUMNS
from sgccca.errors import InputError, warn
from sgccca.io.tables import Table, read_chunks
from sgccca.io.tables.table import column_key
from sgccca.io.text import parse_xml, read_limited_text
from sgccca.utils.files import reading

IS_PERSON = "is_person"  # a column that is 0 for another class, and for a row marked to be ignored
COUNTING_BOXES = " (boxes from 1)"  # after a path, where an error names a box and not a line
_LARGEST_DOCUMENT = 128 << 20  # bytes
_SAME_SHAPE = 0.01  # relative difference of two aspect ratios that rounding explains
_FEW_BOXES, _SAMPLE_ROWS = 20, 1000
_FARTHEST = 1e100  # pixels; such a box is refused later, but must not overflow before

Chunks = Callable[[], Iterable[Table]]  # gives the same rows each time, in at least one chunk


@dataclass(frozen=True)
class Request:
    """What the rig knows of the camera whose boxes are to be read."""

    camera: str
    size: tuple[float, float]
    classes: Sequence[str] = ()  # that count as people, by name or number; by default the usual
    video: Path | None = None  # a detector names its files after it
    images: Path | None = None  # a file that is named after one of these has its number
    shared: bool = False  # whether other cameras' boxes are in the same place
    headings: Sequence[str] = ()  # a line that names some of these is a header


@dataclass(frozen=True)
class BoxFile:
    """Rows with a `frame` and a box, under headings that a rig's own table could have."""

    chunks: Chunks
    first: int | None  # the `frame` of the first picture; None if names count from either 0 or 1
    names_zero: bool = False  # whether one of those names has the number 0


class Line(NamedTuple):
    """One box in a folder of labels."""

    file: Path
    number: int  # from 1
    text: str

    @property
    def words(self) -> list[str]:
        return self.text.split()

    def error(self, cause: str, fix: str) -> InputError:
        return InputError(cause, fix, self.file, self.number)


class Labels(NamedTuple):
    """What such lines say, in their order."""

    kind: list[str]
    box: np.ndarray  # [lines, 4] x, y, w, h in pixels
    score: np.ndarray  # [lines] NaN where there is none
    track: list[str | None]


class UnknownFormatError(Exception):
    """Says why a file only looks like a format. The user is told which formats are read."""


def files_in(path: Path) -> list[Path]:
    """What a folder holds, without hidden files; nothing for a file."""
    with reading(path):
        return sorted(f for f in path.iterdir() if f.name[0] != ".") if path.is_dir() else []


def start_of(path: Path) -> str:
    """The ASCII among a file's first 4 KB, in any encoding; nothing for a folder."""
    if path.is_dir():
        return ""
    with reading(path), path.open("rb") as file:
        return file.read(1 << 12).decode("ascii", "ignore").replace("\0", "")


def syntax_of(path: Path) -> str | None:
    """XML or JSON, if it is a file that begins so."""
    start = re.sub(r"(?m)^(#|//|```).*|\s", "", start_of(path))
    if re.match(r"<[?!A-Za-z]", start):
        return "XML"
    return "JSON" if re.match(r'\[[{\]\[]|\{["}]', start) else None


def json_of(path: Path) -> Any:
    """The content of a JSON file; None for anything else."""
    try:
        return json.loads(text_of(path)) if syntax_of(path) == "JSON" else None
    except (json.JSONDecodeError, RecursionError) as error:
        raise UnknownFormatError(f"is not valid JSON ({error})") from None


def xml_of(path: Path) -> Element | None:
    """The root of an XML file; None for anything else."""
    return parse_xml(text_of(path), path) if syntax_of(path) == "XML" else None


def first_rows(path: Path, request: Request, columns: Sequence[str]) -> Table | None:
    """Of a file of rows, which has these `columns` if it has no header; None for anything else."""
    if path.is_dir() or syntax_of(path):
        return None
    head = next(read_chunks(path, [], request.headings, headless=columns))
    return head.take(np.arange(min(len(head), _SAMPLE_ROWS)))


def text_of(path: Path) -> str:
    return read_limited_text(path, _LARGEST_DOCUMENT, "split it, or write the boxes as a table")


def as_table(path: Path, frame: Any, box: np.ndarray, more: Mapping[str, Any]) -> Table:
    """Boxes [rows, 4] as x, y, w, h in pixels. Of the columns `more`, empty ones are left out."""
    columns = {"frame": pa.array(frame, pa.int64())}
    rounded = box.clip(-_FARTHEST, _FARTHEST).round(6)
    columns |= dict(zip(BOX_COLUMNS, map(pa.array, rounded.T), strict=True))
    for name, cells in more.items():
        if (column := pa.array(cells, from_pandas=True)).null_count < len(column):
            columns[name] = column
    return Table(f"{path}{COUNTING_BOXES}", pa.table(columns), np.arange(len(box)) + 1)


def are_corners(box: np.ndarray) -> bool:
    """Whether boxes [rows, 4] that should be a place and a size are x1, y1, x2, y2.

    As sizes, the last two would exceed the place in every row, and the width would follow x.
    """
    if box.shape[1] < 4 or len(box) < _FEW_BOXES or not (box[:, 2:] >= box[:, :2]).all():
        return False
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(box[:, 0], box[:, 2])[0, 1] > 0.8)


def with_people(table: Table, person: np.ndarray) -> Table:
    """The table with `IS_PERSON` set to 0 where `person` [rows] is false."""
    person = person & is_person(table)
    keys = [column_key(heading) for heading in table.cells.column_names]
    cells = table.cells.select([k for k, key in enumerate(keys) if key != column_key(IS_PERSON)])
    return replace(table, cells=cells.append_column(IS_PERSON, pa.array(person.astype(np.int8))))


def is_person(table: Table) -> np.ndarray:
    """[rows] true unless the column `IS_PERSON` says otherwise."""
    if IS_PERSON not in table:
        return np.ones(len(table), bool)
    index, words = table.labels(IS_PERSON)
    denied = ("0", "0.0", "0,0", "false", "no")
    return np.array([word.lower() not in denied for word in words], bool)[index]


def scale_to(request: Request, stated: tuple[Any, Any], path: Path) -> np.ndarray:
    """[4] what turns boxes in pictures of the `stated` size, if it is known, into the camera's."""
    size = np.array([float(side or 0) for side in stated])
    if not (size >= 1).all() or tuple(size) == request.size:
        return np.ones(4)
    old, new = (f"{width:g}×{height:g}" for width, height in (size, request.size))
    differ = f'is for pictures of {old}, and those of camera "{request.camera}" are {new}'
    if abs(request.size[0] * size[1] / (request.size[1] * size[0]) - 1) > _SAME_SHAPE:
        raise InputError(f"{differ}, which is another shape", "correct one of the two sizes", path)
    warn(f"{path}: {differ}, so its boxes are scaled")
    return np.tile(request.size / size, 2)
