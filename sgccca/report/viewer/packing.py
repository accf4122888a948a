"""Tables of whole numbers in a few bytes a row, for `unpack` in `recording.js`."""

import base64
import zlib
from typing import Any

import numpy as np
import pandas as pd


def packed(table: pd.DataFrame) -> dict[str, Any]:
    """Numbers are rounded, and NaN becomes null. It is smallest where neighbouring rows are alike.

    Each column counts from 1 at its `base`, with 0 for null. Its steps from row to row are folded
    so that small ones of either sign are small, and stored one plane of bytes after another.
    """
    columns, planes = [], []
    for name, column in table.items():
        values = np.rint(column.to_numpy(float))
        known = ~np.isnan(values)
        base = int(values[known].min()) - 1 if known.any() else 0
        steps = np.diff(np.where(known, values - base, 0).astype("<i8"), prepend=0)
        folded = (steps << 1) ^ (steps >> 63)
        width = (int(folded.max(initial=0)).bit_length() + 7) // 8
        planes.append(folded.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes())
        columns.append({"name": name, "base": base, "width": width})
    content = base64.b64encode(zlib.compress(b"".join(planes))).decode()
    return {"rows": len(table), "columns": columns, "content": content}
