"""Vatic's lines: id, two corners, the frame from 0, lost, occluded, generated, and a label."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from sgccca.geometry.boxes import to_xywh
from sgccca.io.box_files.classes import marking_people
from sgccca.io.box_files.record import BoxFile, Request, as_table, first_rows, with_people
from sgccca.io.tables import Table, read_chunks

NAME = "Vatic text"
_CORNERS, _FLAGS = ["xmin", "ymin", "xmax", "ymax"], ["lost", "occluded", "generated"]
_COLUMNS = ["id", *_CORNERS, "frame", *_FLAGS, "class"]


def read(path: Path, request: Request) -> BoxFile | None:
    head = first_rows(path, request, _COLUMNS)
    if head is None or head.cells.column_names[:9] != _COLUMNS[:9] or not _is_vatic(head):
        return None
    return BoxFile(marking_people(partial(_chunks, path), request.classes), 0)


def _is_vatic(head: Table) -> bool:
    """Most rows have ordered corners and three flags; and a label, or else a frame that counts up.

    A few faulty rows must not make it another format.
    """
    cells = np.column_stack([head.numbers_or_nan(name) for name in head.cells.column_names[:10]])
    ordered = (cells[:, 3:5] >= cells[:, 1:3]).all(1)
    fits = np.isin(cells[:, 6:9], (0, 1)).all(1) & ordered
    if cells.shape[1] > 9:
        return bool(2 * (fits & np.isnan(cells[:, 9])).sum() > len(cells))
    return bool(2 * fits.sum() > len(cells) and 2 * (np.diff(cells[:, 5]) == 1).sum() >= len(cells))


def _chunks(path: Path) -> Iterator[Table]:
    for rows in read_chunks(path, [], headless=_COLUMNS):
        box = to_xywh(np.column_stack([rows.numbers(name) for name in _CORNERS]))
        for flag in _FLAGS:
            cause = f"{flag} is neither 0 nor 1"
            rows.refuse(~np.isin(rows.numbers(flag), (0, 1)), cause, "correct or remove the line")
        more = {name: rows.text(name) for name in ("id", *_FLAGS, "class") if name in rows}
        cells = as_table(path, rows.integers("frame"), box, more).cells
        yield with_people(Table(path, cells, rows.lines), rows.numbers("lost") == 0)
