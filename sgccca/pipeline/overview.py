"""A recording at a glance, in bounded memory: its ground frame, a few boxes, and its hours."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

import numpy as np
import pandas as pd

from sgccca.core.clock import WallClock
from sgccca.core.recording import REQUIRED_FIELDS, Recording
from sgccca.core.trust import trusted
from sgccca.core.upright import upright
from sgccca.geometry.projective import foot_points
from sgccca.io.own_rig import Detections, RigConfig, to_recording
from sgccca.io.own_rig.footage import read_stamps
from sgccca.metrics.tracking import LONGEST_ABSENCE
from sgccca.pipeline.sources import TableSource

_PAUSE = 3600.0  # seconds without a box, which only footage could show to have been recorded


@dataclass(frozen=True, eq=False)
class Overview:
    """What the answers and their pages need to know of a rig, besides the tracks."""

    config: RigConfig
    sample: Recording  # frames from all over it; its rig has the unit that tracking has
    wall: WallClock | None
    filmed: dict[str, np.ndarray]  # [K, 2] seconds from and to, by camera, where footage tells

    @classmethod
    def of(cls, config: RigConfig, scratch: Path) -> Self:
        """`scratch` is a folder with room for the boxes."""
        bare = replace(config, embeddings=None)
        if not config.has_boxes:
            nothing = pd.DataFrame(np.empty(0, list(REQUIRED_FIELDS.items())))
            return cls(config, to_recording(bare, nothing), None, _filmed(config))
        detections = Detections(bare)
        with TemporaryFile(dir=scratch) as file:
            sample = TableSource(detections, file).sample
        filmed = _filmed(config)
        # A column of times may follow another clock than the footage does.
        on_clock = "time" in sample.table and all(
            _within(
                sample.table["time"][sample.camera.numpy() == sample.rig.names.index(name)], own
            )
            for name, own in filmed.items()
        )
        return cls(config, sample, detections.clock.wall, filmed if on_clock else {})

    def feet(self) -> np.ndarray:
        """[N, 2] where the sample's surer boxes stand, in `ground_x` and `ground_y`."""
        boxes = upright(trusted(self.sample))
        ground = boxes.rig.to_ground(foot_points(boxes.box), boxes.camera) + boxes.rig.origin[0]
        return ground[ground.isfinite().all(1)].numpy()

    def recorded(self, tracked: np.ndarray, examined_all: bool) -> np.ndarray:
        """[K, 2] from and to, the stretches of which the answers can speak.

        Args:
            tracked: Seconds at which someone was tracked.
            examined_all: Whether a detector is known to have been through all of the footage.
        """
        seen = np.union1d(tracked, self.sample.table["time"].dropna())
        if len(self.filmed) < len(self.config.cameras):
            return _stretches(seen, seen, _PAUSE)
        filmed = np.concatenate(list(self.filmed.values()))
        if not examined_all and len(seen):
            filmed = filmed[(filmed[:, 1] >= seen[0]) & (filmed[:, 0] <= seen[-1])]
            filmed = filmed.clip(seen[0], seen[-1])
        start, end = filmed[filmed[:, 0].argsort()].T
        return _stretches(start, end, LONGEST_ABSENCE)


def _filmed(config: RigConfig) -> dict[str, np.ndarray]:
    stamps, filmed = read_stamps(config), {}
    for index, (camera, own) in enumerate(zip(config.cameras, stamps.cameras, strict=True)):
        if own.length:
            times = np.sort(stamps.seconds(index, np.arange(own.length)))
            filmed[camera.name] = _stretches(times, times + 1 / (own.rate or 1), LONGEST_ABSENCE)
    return filmed


def _within(times: pd.Series, stretches: np.ndarray) -> bool:
    edges = (stretches + np.array([-1, 1]) * LONGEST_ABSENCE / 2).ravel()
    return bool((edges.searchsorted(times.dropna()) % 2).all())


def _stretches(start: np.ndarray, end: np.ndarray, gap: float) -> np.ndarray:
    """[K, 2] the union of intervals that are sorted by start, over gaps no longer than `gap`."""
    reached = np.maximum.accumulate(end)
    opens = start - np.append(-np.inf, reached[:-1]) > gap
    return np.column_stack([start[opens], reached[np.roll(opens, -1)]])
