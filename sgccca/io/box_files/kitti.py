"""Lines of KITTI's object labels, as DeepStream and TAO also write them.

A label, truncation, occlusion and angle; left, top, right and bottom in pixels; seven values of a
box in space; and perhaps a score. DeepStream's tracker puts its id after the label, and may add
more after the score.
"""

import re

import numpy as np

from sgccca.geometry.boxes import to_xywh
from sgccca.io.box_files.record import Labels, Line

_VALUES = 14  # after the label, without id and score
_UNTRACKED = str(2**64 - 1)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def fits(line: Line) -> bool:
    label, words = _split(line)
    return bool(label) and len(words) >= _VALUES and all(map(_NUMBER.fullmatch, words))


def read(lines: list[Line]) -> Labels:
    kinds, rows, tracks = [], [], []
    for line in lines:
        if not fits(line):
            fix = "write a label and at least 14 numbers, or remove the line"
            raise line.error("is not one of KITTI's labels, as the first line is", fix)
        label, words = _split(line)
        # With one value more it may have an id or a score. DeepStream's unused values tell.
        has_id = len(words) > _VALUES + 1 or words[1:4] == ["0.0", "0", "0.0"]
        track = words.pop(0) if has_id and len(words) > _VALUES else None
        kinds.append(label)
        rows.append([*words[3:7], words[_VALUES] if len(words) > _VALUES else "nan"])
        tracks.append(None if track == _UNTRACKED else track)
    values = np.array(rows, float)
    box, score = to_xywh(values[:, :4]), values[:, 4]
    # DeepStream writes -0.1 where it has no score.
    return Labels(kinds, box, np.where(score == -0.1, np.nan, score), tracks)


def _split(line: Line) -> tuple[str, list[str]]:
    """The label, which may be several words, and what follows it."""
    words = line.words
    numeric = (place for place, word in enumerate(words) if _NUMBER.fullmatch(word))
    start = next(numeric, len(words))
    return " ".join(words[:start]), words[start:]
