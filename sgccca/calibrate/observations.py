"""The boxes that calibration works on: a sample of the recording, on a compact clock."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from sgccca.core.recording import Recording
from sgccca.geometry.person import at_border, undistorted_boxes
from sgccca.geometry.projective import foot_points
from sgccca.geometry.rig import Rig
from sgccca.utils.arrays import ranges

_BORDER_TOLERANCE = 0.06  # of a box's height
_MAX_TICKS, _MAX_BOXES_PER_CAMERA = 12_000, 60_000
_STRETCHES = 16  # a long recording is sampled in runs, since offsets show only within a run


@dataclass(frozen=True, eq=False)
class Observations:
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
        large = (recording.table[["w", "h"]].to_numpy(float) >= 1).all(1)
        rows = np.flatnonzero(_in_stretches(tick, cameras, pause, rng) & large)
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
    def ticks(self) -> int:
        return self.first.shape[1] - 1

    def of(self, camera: int) -> np.ndarray:
        return np.arange(self.first[camera, 0], self.first[camera, -1])

    def at(self, camera: int | np.ndarray, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The camera's boxes at these ticks: (place in `ticks`, box)."""
        start, end = self.first[camera, np.clip([ticks, ticks + 1], 0, self.ticks)]
        return ranges(start, end - start)

    def spread_ticks(self, boxes: int, phase: float) -> np.ndarray:
        """Evenly spread ticks that hold about `boxes` a camera. `phase` is from 0 to 1."""
        busy = np.unique(self.tick)
        wanted = len(busy) * boxes * len(self.first) // max(len(self.tick), 1)
        count = min(len(busy), max(40, wanted))
        return busy[((np.arange(count) + phase) * len(busy) / max(count, 1)).astype(int)]


def stated_ground(recording: Recording, rows: np.ndarray, rig: Rig | None = None) -> np.ndarray:
    """Where a rig, by default the recording's, puts these rows' feet, as x + iy; else NaN."""
    boxes = recording.take(rows)
    ground = (rig or recording.rig).to_ground(foot_points(boxes.box), boxes.camera)
    return ground.contiguous().numpy().view(complex)[:, 0]


def _without_pauses(tick: np.ndarray, longest: int) -> np.ndarray:
    busy, place = np.unique(tick, return_inverse=True)
    return np.diff(busy, prepend=busy[:1]).clip(max=longest).cumsum()[place]


def _in_stretches(tick: np.ndarray, cameras: int, pause: int, rng: Generator) -> np.ndarray:
    """Whether each box is kept. Runs lie evenly among the boxes, so busy times get more."""
    ticks = tick.max(initial=0) + 1
    allowed = min(_MAX_TICKS, ticks * _MAX_BOXES_PER_CAMERA * cameras // max(len(tick), 1))
    if allowed >= ticks:
        return np.ones(len(tick), bool)
    length = max(allowed // _STRETCHES, 4 * pause)
    runs = max(allowed // length, 1)
    kept = np.zeros(ticks, bool)
    for middle in np.quantile(tick, (np.arange(runs) + rng.uniform(0.25, 0.75)) / runs).astype(int):
        kept[max(middle - length // 2, 0) : middle + length // 2] = True
    return kept[tick]


def _measure(recording: Recording) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    box, size = recording.box.numpy().T, recording.rig.size[recording.camera].numpy().T
    slack = _BORDER_TOLERANCE * (box[3] - box[1])
    on_left, on_top = at_border(box[:2], 0, size, slack)
    on_right, on_bottom = at_border(box[2:], size, size, slack)
    ideal = undistorted_boxes(recording.rig, recording.box, recording.camera).numpy().T
    left, top, right, bottom = (ideal - np.tile(size, (2, 1)) / 2) / size.max(0)
    edges = np.array([(left + right) / 2, top, bottom.clip(top + 1e-5), (right - left).clip(1e-5)])
    return edges, np.array([on_left | on_right, on_top, on_bottom]), on_right.astype(int) - on_left
