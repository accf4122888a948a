"""Appearance features in a NumPy file, one row per detection.

Behind the array, where NumPy does not look, `sgccca embed` stores a key of each row's box. The
features then find their boxes even after the table has been sorted or filtered.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sgccca.core.recording import BOX_COLUMNS, Footage
from sgccca.errors import InputError
from sgccca.io.arrays import open_array
from sgccca.utils.files import atomic, reading

_FIX = "write it again with sgccca embed, or with numpy.save from an array [boxes, values]"
_KEYS = b"sgccca box keys 1\n"  # its number is the format's version
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def box_keys(table: pd.DataFrame, footage: list[Footage]) -> np.ndarray:
    """[rows] a hash of each box in whole pixels and of its picture's own number.

    So it outlasts a spreadsheet's rounding, a `frame_offset`, and another name for a camera.
    """
    camera, keys = table["camera"].to_numpy(), np.zeros(len(table), np.uint64)
    for index in np.unique(camera):
        own = camera == index
        keys[own] = footage[index].numbers(table["frame"].to_numpy()[own]).view(np.uint64)
    for pixels in np.rint(table[BOX_COLUMNS].to_numpy(float)).astype(np.int64).T:
        keys = (keys ^ keys >> np.uint64(29)) * _MIXER + pixels.view(np.uint64)
    return keys


def append_keys(file: BinaryIO, keys: np.ndarray) -> None:
    """To a whole .npy file with one row for each of these `box_keys`."""
    file.seek(0, 2)
    file.write(_KEYS + keys.astype("<u8").tobytes())


@contextmanager
def feature_writer(path: Path, values: int) -> Iterator[Callable[[np.ndarray, np.ndarray], None]]:
    """Yield a function that appends features [K, values] with their `box_keys`."""
    keys = [np.empty(0, np.uint64)]

    def header() -> None:  # NumPy leaves room in it for any number of rows
        stated = {"descr": "<f4", "fortran_order": False, "shape": (sum(map(len, keys)), values)}
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, stated)

    def append(features: np.ndarray, own_keys: np.ndarray) -> None:
        file.write(features.astype("<f4").tobytes())
        keys.append(own_keys)

    with atomic(path) as file:
        header()
        yield append
        header()
        append_keys(file, np.concatenate(keys))


class Embeddings:
    """A file's features, for the boxes that have these `box_keys`. A pickle is never read."""

    def __init__(self, path: Path, keys: np.ndarray) -> None:
        self._path, self._stored = path, open_array(path, _FIX)
        if self._stored.ndim != 2 or self._stored.shape[1] == 0:
            raise InputError(f"holds values of shape {self._stored.shape}", _FIX, path)
        known = self._stored_keys()
        self._rows = None if known is None else self._find(keys, known)
        if self._rows is None and len(self._stored) != len(keys):
            raise InputError(f"has {len(self._stored):,} rows for {len(keys):,} boxes", _FIX, path)

    def read(self, boxes: np.ndarray) -> Tensor:
        """[boxes, D] float32 for these rows of the table. Only those are read."""
        rows = boxes if self._rows is None else self._rows[boxes]
        features = np.asarray(self._stored[rows], dtype=np.float32)
        if len(faulty := rows[~np.isfinite(features).all(1)]):
            cause = f"row {faulty[0]} (from 0) has a value that is not finite"
            raise InputError(cause, _FIX, self._path)
        return torch.from_numpy(features)

    def _stored_keys(self) -> np.ndarray | None:
        with reading(self._path), self._path.open("rb") as file:
            file.seek(getattr(self._stored, "offset", 0) + self._stored.nbytes)
            if file.read(len(_KEYS)) != _KEYS:
                return None
            content = file.read()
        if len(content) != 8 * len(self._stored):
            raise InputError("is cut off at its end", _FIX, self._path)
        return np.frombuffer(content, "<u8")

    def _find(self, keys: np.ndarray, known: np.ndarray) -> np.ndarray | None:
        """[boxes] their rows in the file; None if each is in its place, though some were edited."""
        found = np.isin(keys, known)
        if (
            len(keys) == len(known)
            and (keys == known)[found].all()
            and 2 * found.sum() >= len(keys)
        ):
            return None
        if found.all():
            order = np.argsort(known, kind="stable")
            return order[known[order].searchsorted(keys)]
        if len(keys) == len(known):
            raise InputError(
                f"was made for other boxes: it lacks {(~found).sum():,} of the {len(keys):,} that "
                f"the rig has now, the first in row {found.argmin()} (from 0)",
                "write it again with sgccca embed",
                self._path,
            )
        return None  # the counts differ, which says enough
