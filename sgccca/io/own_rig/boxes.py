"""The columns of a table of detections, under any of their usual headings."""

import re
from collections.abc import Sequence
from hashlib import blake2b
from unicodedata import normalize

import numpy as np
import pandas as pd

from sgccca.core.recording import FALSE_DETECTION
from sgccca.errors import InputError, suggest, warn
from sgccca.io.tables import Table

MOST_BOXES = 15_000  # in one frame
FARTHEST_PIXEL = 1e7
_LARGEST_FRACTION = 2.0  # of the picture; a box may reach beyond the border

# The first form that a table has is used.
_FORMS = {
    ("x", "y", "w", "h"): "corner",
    ("left", "top", "width", "height"): "corner",
    ("bb_left", "bb_top", "bb_width", "bb_height"): "corner",
    ("x1", "y1", "x2", "y2"): "corners",
    ("xmin", "ymin", "xmax", "ymax"): "corners",
    ("left", "top", "right", "bottom"): "corners",
    ("x", "y", "width", "height"): "corner",
    ("bbox_left", "bbox_top", "bbox_width", "bbox_height"): "corner",
    ("bbox_x", "bbox_y", "bbox_w", "bbox_h"): "corner",
    ("xtl", "ytl", "xbr", "ybr"): "corners",
} | {
    (spelling.format("x"), spelling.format("y"), *size): "centre"
    for spelling in ("c{}", "{}c", "{}_center", "{}_centre", "center_{}", "centre_{}")
    for size in (("w", "h"), ("width", "height"))
}
BOX_HEADINGS = list(dict.fromkeys(heading for form in _FORMS for heading in form))


def read_boxes(table: Table) -> np.ndarray:
    """[rows, 4] x, y, w, h. Percentages, if the headings say so, become fractions."""
    form = max(_FORMS, key=lambda form: sum(heading in table for heading in form))
    table.require(*form)
    box = np.column_stack([table.numbers(heading) for heading in form])
    box /= [100 if table.unit(heading) in ("%", "percent") else 1 for heading in form]
    far = (abs(box) > FARTHEST_PIXEL).any(1)
    table.refuse(far, "the box lies millions of pixels away", "give it in pixels, or remove it")
    if _FORMS[form] == "corners":
        box[:, 2:] -= box[:, :2]
    elif _FORMS[form] == "centre":
        box[:, :2] -= box[:, 2:] / 2
    table.refuse(
        (box[:, 2:] < 0).any(1),
        f"read as {','.join(form)}, the box has a negative width or height",
        "correct the row; or head sizes x,y,w,h and corners x1,y1,x2,y2",
    )
    return box


def in_pixels(box: np.ndarray, camera: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Boxes [N, 4], as x, y, w, h or as corners, of which some may be fractions of the picture.

    They are if they would lie within two pixels of its corner, as most of their camera's would.
    `camera` [N] indexes `sizes` [C, 2].
    """
    small = (abs(box) < _LARGEST_FRACTION).all(1)
    if not (fractional := small & (box % 1 != 0).any(1)).any():
        return box
    mostly = 2 * np.bincount(camera, fractional) > np.bincount(camera, box.any(1))
    return np.where((small & mostly[camera])[:, None], box * np.tile(sizes[camera], 2), box)


def read_identities(table: Table) -> np.ndarray:
    """[rows] each box's `id` as text, in one spelling; empty for a false detection."""
    if "id" not in table:
        return np.full(len(table), "", dtype=object)
    index, names = table.labels("id")
    plain = ["" if re.fullmatch(r"-\d+", name) else name for name in map(_plain_name, names)]
    return np.where(table.blank("id"), "", np.array(plain, dtype=object)[index])


def number_identities(names: np.ndarray) -> np.ndarray:
    """[rows] whole numbers stay what they are; other names are numbered in sorted order."""
    distinct = sorted(set(names) - {""})
    numeric = all(re.fullmatch(r"[0-9]{1,18}", name) for name in distinct)
    number = {name: int(name) if numeric else rank for rank, name in enumerate(distinct)}
    return np.array([number.get(name, FALSE_DETECTION) for name in names], dtype=np.int64)


def read_local_ids(table: Table) -> np.ndarray:
    """[rows] each camera's own track numbers; -1 for none. A name is hashed, alike in any chunk."""

    def number(name: str) -> int:
        if re.fullmatch(r"[0-9]{1,18}", name):
            return int(name)
        return 2**52 + int.from_bytes(blake2b(name.encode(), digest_size=6).digest(), "big")

    index, names = pd.factorize(read_identities(table))
    return np.array([number(name) if name else -1 for name in names], dtype=np.int64)[index]


def refuse_crowds(frames: np.ndarray, counts: np.ndarray, place: object) -> None:
    if len(counts) and counts.max() > MOST_BOXES:
        raise InputError(
            f"frame {frames[counts.argmax()]} has {counts.max():,} boxes, and the limit is "
            f"{MOST_BOXES:,}",
            "check that the frames are numbered, and drop boxes with a low score",
            str(place),
        )


class CameraNames:
    """Finds a table's cameras in the rig, even after a spreadsheet has made "1" of "01"."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = list(names)
        self._spelling: dict[int, str] = {}

    def indices(self, table: Table) -> np.ndarray:
        """[rows] into the rig."""
        index, written = table.labels("camera")
        found = []
        for place, name in enumerate(written):
            try:
                found.append(self._find(name))
            except InputError as error:
                raise table.error(int((index == place).argmax()), error.cause, error.fix) from None
        return np.array(found, dtype=np.int64)[index]

    def warn_of_lost_zeros(self) -> None:
        """Once all rows are read: in a rig with "01" and "1", a spreadsheet makes one of both."""
        seen = [self._names[camera] for camera in self._spelling]
        plain = {_plain_name(name): name for name in seen}
        for name in self._names:
            if name not in seen and (other := plain.get(_plain_name(name))):
                warn(
                    f'camera "{name}" has no boxes, and "{other}" has; if a spreadsheet has made '
                    "one name of the two, import the column camera as text"
                )

    def _find(self, written: str) -> int:
        if not written:
            raise InputError("camera is empty", "name one; or remove the row, if it is no box")
        alike = [name for name in self._names if name == written] or [
            name
            for name in self._names
            if _plain_name(_folded(name)) == _plain_name(_folded(written))
        ]
        if len(alike) != 1:
            fix = f"add it there or correct the row; {suggest(written, self._names)}"
            raise InputError(f'camera "{written[:40]}" is not in rig.yaml', fix)
        camera = self._names.index(alike[0])
        earlier = self._spelling.setdefault(camera, written)
        if _folded(earlier) != _folded(written):
            raise InputError(
                f'cameras "{earlier}" and "{written}" could both be "{alike[0]}" of rig.yaml',
                "spell each camera in one way, as it is there",
            )
        return camera


def _folded(name: str) -> str:
    return normalize("NFKC", name).casefold()


def _plain_name(name: str) -> str:
    """Whole numbers without the zeros that pad them."""
    return re.sub(r"^(-?)0*(\d+)([.,]0+)?$", r"\1\2", name)
