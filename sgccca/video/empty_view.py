"""A camera's view without its people."""

from contextlib import closing

import numpy as np
from PIL import Image

from sgccca.core.recording import Recording
from sgccca.video.pictures import pictures_to_show

_PICTURES = 13
_AROUND = 0.15  # of a box's sides, for what it misses of the person
_UNSEEN = 128  # the grey of what no picture shows


def empty_view(
    recording: Recording, camera: int, frames: np.ndarray, longest: int = 1280
) -> Image.Image | None:
    """Each pixel's median over the pictures in which no box covers it; None without pictures.

    Someone who hardly moved, and whom the detector missed, stays in it.

    Args:
        recording: With all boxes of these frames.
        camera: An index into its rig.
        frames: Rising. From each part of them, that with the fewest boxes is taken.
        longest: The most pixels along a side.
    """
    own = recording.table["camera"].to_numpy() == camera
    boxed, boxes = recording.table["frame"].to_numpy()[own], recording.box.numpy()[own]
    parts = np.array_split(frames, min(_PICTURES, len(frames))) if len(frames) else []
    chosen = np.array([part[(part[:, None] == boxed).sum(1).argmin()] for part in parts], int)
    layers = []
    with closing(pictures_to_show(recording, camera, chosen)) as pictures:
        for frame, picture in zip(chosen, pictures, strict=True):
            if picture is None:
                continue
            shrink = min(longest / max(picture.size), 1)
            small = picture.resize([max(round(side * shrink), 1) for side in picture.size])
            layers.append(layer := np.asarray(small).astype(np.uint16))
            for box in boxes[boxed == frame] * shrink:
                margin = _AROUND * (box[2:] - box[:2])
                left, top, right, bottom = (
                    np.r_[box[:2] - margin, box[2:] + margin + 1].clip(0, longest).astype(int)
                )
                layer[top:bottom, left:right] = 256  # it sorts last
    if not layers:
        return None
    ranked = np.sort(np.stack(layers, -1), -1)
    clear = (ranked < 256).sum(-1, keepdims=True)
    median = np.where(clear, np.take_along_axis(ranked, clear // 2, -1), _UNSEEN)
    return Image.fromarray(median[..., 0].astype(np.uint8))
