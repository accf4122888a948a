"""The boxes that calibration works on: a sample of the recording, on a compact clock."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.random import Generator

from sgccca.calibrate.indexing import spans
from sgccca.core.recording import Recording
from sgccca.geometry.person import BORDER

_SLOPPY = 0.06  # of a box's height
_MOST_TICKS = 12_000
_MOST_BOXES_PER_CAMERA = 60_000
_STRETCHES = 16  # a long recording is sampled in runs, since offsets show only within a run


@dataclass(frozen=True, eq=False)
class Sightings:
    """N boxes by camera and tick. A tick is `step` frames, and long pauses are cut short.

    Lengths are in units of the picture's longer side, from its middle, free of known distortion.
    """

    row: np.ndarray  # [N] in the recording
    camera: np.ndarray  # [N]
    tick: np.ndarray  # [N]
    edges: np.ndarray  # [4, N] middle column, top, bottom, width
    cut: np.ndarray  # [3, N] whether the picture's side, top or bottom ends the box
    side: np.ndarray  # [N] -1 if only the left border cuts it, 1 if only the right, else 0
    first: np.ndarray  # [C, ticks + 1] each picture's first box
    pixel: np.ndarray  # [C] the length of one pixel
    step: int
    phase: np.ndarray  # [C] the remainder of the camera's frames, divided by `step`

    @classmethod
    def sample(cls, recording: Recording, max_offset: int, rng: Generator) -> Self:
        cameras = len(recording.rig)
        frame = recording.table["frame"].to_numpy(np.int64)
        camera = recording.table["camera"].to_numpy(np.int64)
        own_frames = [np.unique(frame[camera == index]) for index in range(cameras)]
        step = int(np.gcd.reduce(np.concatenate([np.diff(own) for own in own_frames]))) or 1
        phase = np.array([own[0] % step if len(own) else 0 for own in own_frames])

        pause = max_offset // step + 8
        tick = _without_pauses(frame // step, pause)
        rows = np.flatnonzero(
            _in_stretches(tick, cameras, pause, rng)
            & (recording.table[["w", "h"]].to_numpy(float) >= 1).all(1)
        )
        edges, cut, side = _measure(recording.take(rows))
        camera, tick = camera[rows], _without_pauses(tick[rows], pause)
        order = np.lexsort([*edges, tick, camera])  # so that row order changes nothing
        camera, tick = camera[order], tick[order]

        ticks = tick.max(initial=0) + 1
        pictures = np.arange(cameras)[:, None] * ticks + np.arange(ticks + 1)
        first = np.searchsorted(camera * ticks + tick, pictures)
        pixel = 1 / recording.rig.size.amax(1).numpy()
        edges, cut, side = edges[:, order], cut[:, order], side[order]
        return cls(rows[order], camera, tick, edges, cut, side, first, pixel, step, phase)

    @property
    def cameras(self) -> int:
        return len(self.first)

    @property
    def ticks(self) -> int:
        return self.first.shape[1] - 1

    def of(self, camera: int) -> np.ndarray:
        return np.arange(self.first[camera, 0], self.first[camera, -1])

    def at(self, camera: int | np.ndarray, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The camera's boxes at these ticks: (place in `ticks`, box)."""
        start, end = self.first[camera, np.clip([ticks, ticks + 1], 0, self.ticks)]
        return spans(start, end - start)

    def spread_ticks(self, boxes: int, phase: float) -> np.ndarray:
        """Evenly spread ticks that hold about `boxes` a camera. `phase` is from 0 to 1."""
        busy = np.unique(self.tick)
        count = min(len(busy), max(40, len(busy) * boxes * self.cameras // max(len(self.tick), 1)))
        return busy[((np.arange(count) + phase) * len(busy) / max(count, 1)).astype(int)]


def _without_pauses(tick: np.ndarray, longest: int) -> np.ndarray:
    busy, place = np.unique(tick, return_inverse=True)
    return np.diff(busy, prepend=busy[:1]).clip(max=longest).cumsum()[place]


def _in_stretches(tick: np.ndarray, cameras: int, pause: int, rng: Generator) -> np.ndarray:
    """Whether each box is kept. Runs lie evenly among the boxes, so busy times get more."""
    ticks = tick.max(initial=0) + 1
    allowed = min(_MOST_TICKS, ticks * _MOST_BOXES_PER_CAMERA * cameras // max(len(tick), 1))
    if allowed >= ticks:
        return np.ones(len(tick), bool)
    length = max(allowed // _STRETCHES, 4 * pause)
    runs = max(allowed // length, 1)
    kept = np.zeros(ticks, bool)
    for middle in np.quantile(tick, (np.arange(runs) + rng.uniform(0.25, 0.75)) / runs).astype(int):
        kept[max(middle - length // 2, 0) : middle + length // 2] = True
    return kept[tick]


def _measure(recording: Recording) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rig, camera, box = recording.rig, recording.camera, recording.box
    size = rig.size[camera]
    # A detector ends a cut box near the border. One that reaches well beyond it was not cut.
    near = torch.maximum(BORDER * size.repeat(1, 2), _SLOPPY * (box[:, 3:] - box[:, 1:2]))
    at_border = ((box - size.repeat(1, 2) * torch.tensor([0, 0, 1, 1])).abs() < near).T
    cut = torch.stack([at_border[0] | at_border[2], at_border[1], at_border[3]])

    x, y = (box[:, 0] + box[:, 2]) / 2, (box[:, 1] + box[:, 3]) / 2
    left, top, right, bottom = (
        (rig.undistort(torch.stack(point, 1), camera) - size / 2).T / size.amax(1)
        for point in ((box[:, 0], y), (x, box[:, 1]), (box[:, 2], y), (x, box[:, 3]))
    )
    width = (right[0] - left[0]).clamp(min=1e-5)
    edges = torch.stack([(left[0] + right[0]) / 2, top[1], bottom[1].maximum(top[1] + 1e-5), width])
    return edges.numpy(), cut.numpy(), (at_border[2].int() - at_border[0].int()).numpy()
