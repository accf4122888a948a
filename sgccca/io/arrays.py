"""NumPy's .npy files."""

from pathlib import Path
from tokenize import TokenError

import numpy as np

from sgccca.errors import InputError
from sgccca.utils.files import reading


def open_array(path: Path, fix: str) -> np.ndarray:
    """The file's numbers, which are read only where they are used, and never from a pickle."""
    with reading(path):
        try:
            stored = np.lib.format.open_memmap(path, mode="r")
        except (ValueError, SyntaxError, TokenError, TypeError, OverflowError):
            raise InputError("is not a whole .npy file of numbers", fix, path) from None
    if stored.dtype.kind not in "fiu":
        raise InputError(f"holds {stored.dtype} values", fix, path)
    return stored
