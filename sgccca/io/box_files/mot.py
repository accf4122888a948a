"""Rows of text: MOTChallenge's, Vatic's, or any that have a header.

MOT: frame from 1, id, x, y, w, h, score. In ground truth, 0 in the score's place means "ignore",
and from MOT16 on the class follows. Vatic: id, two corners, frame from 0, lost, occluded,
generated, label.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from sgccca.core.recording import BOX_COLUMNS
from sgccca.errors import InputError
from sgccca.io.box_files.classes import marking_people
from sgccca.io.box_files.record import BoxFile, Chunks, Request, as_table, not_read, with_people
from sgccca.io.tables import Table, read_chunks

_MOT = ["frame", "id", *BOX_COLUMNS, "score"]
_VATIC = ["id", "xmin", "ymin", "xmax", "ymax", "frame", "lost", "occluded", "generated", "class"]
_CLASS = "column_8"
_PEDESTRIAN, _LAST_CLASS = 1, 13  # of MOT16, MOT17 and MOT20
_SAMPLE_ROWS, _FEW_ROWS = 1000, 20


def read(path: Path, request: Request, headings: list[str]) -> BoxFile:
    """`headings` are those by which a header is known."""
    chunks: Chunks = partial(read_chunks, path, [], headings, headless=_MOT)
    head = next(iter(chunks()))
    head = head.take(np.arange(min(len(head), _SAMPLE_ROWS)))
    names = head.cells.column_names
    headless = names[: len(_MOT)] == _MOT[: len(names)] and (_CLASS in names or 1 in head.lines)
    if not headless:
        return BoxFile(marking_people(chunks, request.classes, own_table=True), 1)
    cells = np.column_stack([head.numbers_or_nan(name) for name in names[:10]])
    if _is_vatic(cells):
        return BoxFile(marking_people(partial(_vatic, path), request.classes), 0)
    _refuse_lookalikes(cells, path)
    return BoxFile(_marking_ignored(chunks, head, request), 1)


def _marking_ignored(chunks: Chunks, head: Table, request: Request) -> Chunks:
    """The seventh and eighth columns have several uses. The values that they hold show which."""
    if "score" not in head:
        return chunks
    width = head.cells.num_columns
    flagged = np.isin(head.numbers_or_nan("score"), (0, 1)).all()
    wanted = [float(name) for name in request.classes if name.isdecimal()]
    # Of ten columns, the last three are a position, unless the ninth is a share that is visible.
    shares = width >= 10 and flagged and (abs(head.numbers_or_nan("column_9") - 0.5) <= 0.5).all()
    classed = _CLASS in head and (width < 10 or shares or bool(wanted))
    if not (flagged or (classed and (head.numbers_or_nan(_CLASS) >= 0).all())):
        return chunks
    flags: set[float] = set()
    kinds: set[float] = set()
    for table in chunks():
        flags.update(_distinct(table, "score"))
        kinds.update(_distinct(table, _CLASS) if classed else ())
    truth = flags <= {0, 1}
    person: list[float] | None = None
    if kinds and all(kind >= 0 and kind.is_integer() for kind in kinds):
        if wanted:
            person = wanted
        elif truth and min(kinds) >= _PEDESTRIAN and max(kinds) <= _LAST_CLASS:
            # One class that is not ignored is what was labelled, whatever its number.
            person = None if len(kinds) == 1 and 1 in flags else [_PEDESTRIAN]
        elif not truth and 0 in kinds:  # a tracker's output, with its detector's classes
            person = [0]
    ignores = flags == {0, 1}  # some files have 0 on every row, and mean nothing by it
    if not ignores and (person is None or kinds.issubset(person)):
        return chunks

    def marked(table: Table) -> Table:
        kept = table.numbers_or_nan("score") != 0 if ignores else np.ones(len(table), bool)
        return with_people(
            table, kept & (not person or np.isin(table.numbers_or_nan(_CLASS), person))
        )

    return lambda: map(marked, chunks())


def _distinct(table: Table, name: str) -> list[float]:
    """Enough of a column's values to tell flags and classes from measurements."""
    return np.unique(np.nan_to_num(table.numbers_or_nan(name), nan=-1))[-100:].tolist()


def _is_vatic(cells: np.ndarray) -> bool:
    """Ordered corners and three flags, and then a label or else a frame that counts up."""
    if cells.shape[1] < 9 or not np.isin(cells[:, 6:9], (0, 1)).all():
        return False
    if cells.shape[1] > 9:
        labelled = np.isnan(cells[:, 9]).all()
        return bool(labelled and (cells[:, 3:5] >= cells[:, 1:3]).mean() > 0.9)
    counts_up = 2 * (np.diff(cells[:, 5]) == 1).sum() >= len(cells)
    return bool(counts_up and (cells[:, 3:5] >= cells[:, 1:3]).all())


def _vatic(path: Path) -> Iterator[Table]:
    for rows in read_chunks(path, [], headless=_VATIC):
        box = np.column_stack([rows.numbers(name) for name in _VATIC[1:5]])
        box[:, 2:] -= box[:, :2]
        more = {name: rows.text(name) for name in _VATIC[:1] + _VATIC[6:] if name in rows}
        cells = as_table(path, rows.integers("frame"), box, more).cells
        yield with_people(Table(path, cells, rows.lines), rows.numbers("lost") == 0)


def _refuse_lookalikes(cells: np.ndarray, path: Path) -> None:
    """Other rows of numbers would pass as MOT's, with every column taken for another."""
    if cells.shape[1] >= 5 and (abs(cells[:, 1:5]) <= 2).all() and (cells[:, 1] % 1 > 0).any():
        cause = "holds one picture's YOLO labels; name the folder that has a file for each picture"
        raise not_read(path, cause)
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
