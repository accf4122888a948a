"""How well every two cameras of a rig agree, kept up to date as cameras are mended."""

from collections.abc import Iterable

import numpy as np

from sgccca.check.agreement import Agreement, agreement, independent_boxes, partners_of
from sgccca.check.views import View

BOXES = 600  # of one camera, for a verdict
FAIR = 0.3  # the quality to expect of a rig in which no other pair of cameras shows what is usual
_FRAMES = 500


class Survey:
    """Everything is by camera name."""

    def __init__(self, views: list[View]) -> None:
        self.views: dict[str, View] = {}
        self.samples: dict[str, View] = {}  # of the same few frames
        self.independent: dict[str, float] = {}  # boxes that are evidence of their own
        self.pairs: dict[tuple[str, str], Agreement] = {}
        frames = np.unique(np.concatenate([view.frames for view in views]))
        self._frames = frames[:: len(frames) // _FRAMES + 1]
        self.update(views)

    def update(self, views: Iterable[View]) -> None:
        """Put these in place of the cameras of the same names."""
        for view in views:
            self.views[view.name], self.samples[view.name] = view, self.sample(view)
            self.independent[view.name] = independent_boxes(view)
        self.pairs = {
            (name, partner.name): agreement(sample, [partner], BOXES, self.independent[name])
            for name, sample in self.samples.items()
            for partner in self._comparable(name)
        }

    def sample(self, view: View) -> View:
        sample = view.at_frames(self._frames)
        return sample if len(sample) else view.sample(BOXES)

    def overall(self, name: str) -> Agreement:
        """Of one camera with all its partners."""
        return agreement(self.samples[name], self._comparable(name), BOXES, self.independent[name])

    def confirming(self, name: str) -> list[str]:
        """The cameras that agree with this one beyond doubt."""
        return [b for (a, b), pair in self.pairs.items() if a == name and pair.significant]

    def usual_quality(self, without: Iterable[str] = ()) -> float:
        """Of the pairs that agree, among the other cameras."""
        left_out = set(without)
        qualities = [
            pair.quality
            for names, pair in self.pairs.items()
            if pair.significant and left_out.isdisjoint(names)
        ]
        return float(np.median(qualities)) if qualities else FAIR

    def _comparable(self, name: str) -> list[View]:
        """Where nobody moves, chance cannot be measured."""
        return partners_of(name, self.samples) if self.independent[name] > 1 else []
