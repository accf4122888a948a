"""Appearance features in a NumPy file, one row per detection."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sgccca.errors import InputError
from sgccca.io.arrays import open_array

_FIX = "write it again with sgccca embed, or with numpy.save from an array [boxes, values]"


def read_embeddings(path: Path, boxes: int, rows: np.ndarray | None = None) -> Tensor:
    """float32 features of the given rows, or of all. Only those are read, and never a pickle."""
    stored = open_array(path, _FIX)
    if stored.ndim != 2 or stored.shape[1] == 0:
        raise InputError(f"holds values of shape {stored.shape}", _FIX, path)
    if len(stored) != boxes:
        raise InputError(f"has {len(stored):,} rows for {boxes:,} boxes", _FIX, path)
    rows = np.arange(boxes) if rows is None else rows
    features = np.asarray(stored[rows], dtype=np.float32)
    if len(faulty := rows[~np.isfinite(features).all(1)]):
        raise InputError(f"row {faulty[0]} (from 0) has a value that is not finite", _FIX, path)
    return torch.from_numpy(features)
