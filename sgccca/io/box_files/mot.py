"""Rows of text: MOTChallenge's, or any that have a header.

MOT: frame from 1, id, x, y, w, h, score. In ground truth, 0 in the score's place means "ignore",
and from MOT16 on the class follows, as it does in trackers' output. People are class 1 in ground
truth. In a tracker's output they are class 0 if it occurs, and else 1, since boxmot adds 1.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from sgccca.core.recording import BOX_COLUMNS
from sgccca.errors import InputError, note
from sgccca.io.box_files.classes import looks_like_classes, marking_people, names_people
from sgccca.io.box_files.record import (
    BoxFile,
    Chunks,
    Request,
    UnknownFormatError,
    are_corners,
    first_rows,
    with_people,
)
from sgccca.io.tables import Table, read_chunks
from sgccca.io.tables.table import column_key
from sgccca.io.text import open_text

NAME = "MOT text or a table with a header"
_MOT = ["frame", "id", *BOX_COLUMNS, "score"]
_WITH_CORNERS = ["frame", "id", "x1", "y1", "x2", "y2", "score"]
_MOST_CLASSES = 2000
_BOXMOT = 9  # columns
_CLASS_CHANGES = 0.2  # the largest share of a track's steps at which a detector changes its mind
_PEDESTRIAN, _LAST_CLASS = 1, 13  # of MOT16, MOT17 and MOT20
_FEW_ROWS = 20


def read(path: Path, request: Request) -> BoxFile | None:
    if (head := first_rows(path, request, _MOT)) is None:
        return None
    chunks: Chunks = partial(read_chunks, path, [], request.headings, headless=_MOT)
    names = head.cells.column_names
    if names[: len(_MOT)] != _MOT[: len(names)] or not all(map(_is_unnamed, names[len(_MOT) :])):
        if len(names) > 8 and column_key(names[8]) == "visibility":  # ground truth, with a header
            return BoxFile(_marking_people(chunks, head, request), 1)
        return BoxFile(marking_people(chunks, request.classes, own_table=True), 1)
    cells = np.column_stack([head.numbers_or_nan(name) for name in names[:10]])
    if len(head):
        _refuse_lookalikes(cells, path)
        _refuse_unknown_header(head, path)
    if are_corners(cells[:, 2:6]):
        note(f"{path}: its boxes are two corners, where MOT has a corner and a size")
        chunks = partial(read_chunks, path, [], request.headings, headless=_WITH_CORNERS)
    return BoxFile(_marking_people(chunks, head, request), 1)


def _is_unnamed(heading: str) -> bool:
    return heading.startswith("column_")


def _marking_people(chunks: Chunks, head: Table, request: Request) -> Chunks:
    """The seventh and eighth columns have several uses. The values that they hold show which."""
    flag, kind, ninth = [*head.cells.column_names[6:9], "", "", ""][:3]
    if not flag:
        return chunks
    classed = bool(kind) and _holds_classes(head, kind, ninth, request)
    if not classed and (other := _other_class_column(head)):
        return marking_people(
            chunks, request.classes, int(0 not in _distinct(head, other)), column=other
        )
    if not (classed or _distinct(head, flag) <= {0, 1}):
        return chunks
    flags: set[float] = set()
    kinds: set[float] = set()
    for table in chunks():
        flags |= _distinct(table, flag)
        kinds |= _distinct(table, kind) if classed else set()
    # A tracker's output, whose scores may be rounded to 0 or 1.
    tracked = 0 in kinds and (not ninth or _distinct(head, ninth) == {-1})
    ignores = flags == {0, 1} and not tracked  # some files have 0 on every row, and mean nothing

    def counted() -> Iterator[Table]:
        for table in chunks():
            yield with_people(table, table.numbers_or_nan(flag) != 0) if ignores else table

    if not _are_classes(kinds) or (flags, kinds) == ({0}, {0, 1}):  # EPFL's Basketball has flags
        return counted
    classes, is_truth = request.classes, flags <= {0, 1} and not tracked
    if not any(name.isdecimal() or name == "all" for name in classes):
        if len(kinds) == 1 and (1 in flags if is_truth else head.cells.num_columns != _BOXMOT):
            return counted  # one class is what was labelled or sought, whatever its number
        if is_truth and max(kinds) <= _LAST_CLASS and (ignores or 0 not in kinds):
            classes = [str(_PEDESTRIAN)]
    # Detectors count their classes from 0, and boxmot adds 1.
    return marking_people(counted, classes, usual=int(0 not in kinds), column=kind)


def _holds_classes(head: Table, kind: str, ninth: str, request: Request) -> bool:
    """In MOT15 the eighth to tenth columns are a position, which changes along a track.

    After a class comes nothing, -1, a share that is visible, or boxmot's number of the detection.
    """
    if not _are_classes(_distinct(head, kind)):
        return False
    last = head.numbers_or_nan(ninth) if ninth else np.array([-1.0])
    if (abs(last - 0.5) <= 0.5).all() or (last == -1).all():
        return True
    numbers_detections = head.cells.num_columns == _BOXMOT and 0 in last and not (last % 1).any()
    chosen = any(map(str.isdecimal, request.classes))
    return _stays_along_tracks(head, kind) or numbers_detections or chosen


def _other_class_column(head: Table) -> str | None:
    """Scripts put the class anywhere behind the box, by its name or its number."""
    names = head.cells.column_names[6:]
    if named := [name for name in names if any(map(names_people, head.labels(name)[1]))]:
        return named[0]
    # Without ids, only unused columns beside it show that a number is no position.
    is_tracked = _distinct(head, head.cells.column_names[1]) != {-1}
    used = [name for name in names[1:] if _distinct(head, name) != {-1}]
    for name in names[_distinct(head, names[0]) <= {0, 1} :]:
        steady = _stays_along_tracks(head, name) if is_tracked else used == [name]
        if steady and looks_like_classes(head, name):
            return name
    return None


def _stays_along_tracks(head: Table, name: str) -> bool:
    ids, values = head.numbers_or_nan(head.cells.column_names[1]), head.numbers_or_nan(name)
    order = np.argsort(ids, kind="stable")
    changes = np.diff(values[order])[np.diff(ids[order]) == 0] != 0
    return bool(changes.sum() <= _CLASS_CHANGES * len(changes))


def _are_classes(values: set[float]) -> bool:
    return bool(values) and all(value >= 0 and value.is_integer() for value in values)


def _distinct(table: Table, name: str) -> set[float]:
    """Enough of a column's values to tell flags and classes from measurements."""
    return set(
        np.unique(np.nan_to_num(table.numbers_or_nan(name), nan=-1))[:_MOST_CLASSES].tolist()
    )


def _refuse_unknown_header(head: Table, path: Path) -> None:
    """A line of as many words as there are columns is no title, and its second should be the id."""
    with open_text(path) as file:
        above = "".join(list(islice(file, head.lines[0] - 1))[-1:]).strip()
    words = re.split(r"\s*[,;\t|]\s*" if re.search(r"[,;\t|]", above) else r"\s+", above)
    is_header = len(words) == head.cells.num_columns > 5 and any(words[1:])
    if is_header and not re.search(r"(?i)id|track|obj", words[1]):
        fix = f"head the columns as in {','.join(_MOT)}, in their own order"
        raise InputError(f'its header "{above[:80]}" is not understood', fix, path)


def _refuse_lookalikes(cells: np.ndarray, path: Path) -> None:
    """Other rows of numbers would pass as MOT's, with every column taken for another."""
    if cells.shape[1] >= 5 and (abs(cells[:, 1:5]) <= 2).all() and (cells[:, 1] % 1 > 0).any():
        cause = "holds one picture's YOLO labels; name the folder that has a file for each picture"
        raise UnknownFormatError(cause)
    if cells.shape[1] > 9 and np.isnan(cells[:, 2]).all() and np.isfinite(cells[:, 3:]).all():
        raise UnknownFormatError("has a word in its third column, as KITTI's labels do")
    why = None
    if cells.shape[1] > 6 and len(cells) >= _FEW_ROWS and np.median(cells[:, 6]) > 2:
        third, fourth, seventh = (len(np.unique(cells[:, k])) for k in (2, 3, 6))
        if 4 * third < min(fourth, seventh):
            why = "its third column is a class or an id, and no x"
    if cells.shape[1] > 5 and (cells[:, 5] <= 1).all() and (cells[:, 5] % 1).any():
        why = "read so, its boxes are under a pixel high" if (cells[:, 4] > 2).all() else why
    if why:
        fix = "begin it with a header that names frame and x,y,w,h, x1,y1,x2,y2 or cx,cy,w,h"
        raise InputError(f"is not {','.join(_MOT)}: {why}", fix, path)
    if cells.shape[1] != 9 or len(cells) < _FEW_ROWS or np.ptp(cells[:, 0]):
        return
    # All in one frame, as MOT would have it; but the ids recur, and the third column counts.
    ids, steps = np.unique(cells[:, 1]), np.diff(np.unique(cells[:, 2]))
    if ids[0] >= 0 and 2 * len(ids) < len(cells) and 2 * (steps == 1).sum() > len(steps):
        raise InputError(
            "begins each line with camera, id and frame, as the AI City Challenge does",
            "put the header camera id frame x y w h world_x world_y above it, and name it under "
            "detections at the top of rig.yaml",
            path,
        )
