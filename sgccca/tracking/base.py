"""The interface that every tracker implements. Shapes: B instants, N boxes, C cameras."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from sgccca.core.batch import Association, Batch
from sgccca.tracking.outages import OUTAGE


@dataclass(frozen=True, eq=False)
class Instants:
    """The next scenes of a recording, on the CPU. They hold no identities."""

    batch: Batch
    association: Association  # the method's answer
    time: np.ndarray  # [B] rising seconds since the first instant
    examined: np.ndarray  # [B, C] whether a picture without boxes means that nobody was found
    # `camera`, `start` and `end` of the recent times in which a camera gave no pictures
    outages: np.ndarray = field(default_factory=lambda: np.empty(0, OUTAGE))


@dataclass(frozen=True, eq=False)
class Tracks:
    """A tracker's answer. What it leaves out is taken from the method's."""

    track: np.ndarray  # [N] any number from 0, or -1; never twice in one picture
    cluster: np.ndarray | None = None  # [N] equal within an instant = same person
    confidence: np.ndarray | None = None  # [N] probability that the box's group is exactly right
    position: np.ndarray | None = None  # [N, 2] metres from the rig's origin
    covariance: np.ndarray | None = None  # [N, 2, 2] square metres
    existence: np.ndarray | None = None  # [N] probability, so far, that its track is a person


class TrackingMethod:
    """Says which boxes show the same person over time.

    A subclass implements `start` and `update`. Its constructor takes plain values with defaults.

    Attributes:
        name: What results call it.
        needs: "homography" if every camera must be calibrated.
        saved: The attributes that change as it runs online, if they hold only plain values, arrays
            and containers of them. `sgccca live` then keeps people's numbers through a restart.
    """

    name: ClassVar[str]
    needs: frozenset[str] = frozenset()
    saved: ClassVar[tuple[str, ...]] = ()

    def start(self, online: bool) -> None:
        """Forget everybody. `online`, `update` gets one instant at a time, and is final."""
        raise NotImplementedError

    def fit(self, opening: Sequence[Instants]) -> None:
        """Offline, look at the recording's first instants, before `update` gets them."""

    def update(self, instants: Instants) -> Tracks:
        """The tracks of the next scenes, which come in time order."""
        raise NotImplementedError

    def finish(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Offline, a last word on every number that `update` gave.

        Returns:
            Its person (any number from 0, or -1 for nobody), and the probability that this is a
            person; both are indexed by the number. None leaves the numbers as they are.
        """
        return None

    def tune(self, idf1: Callable[[], float]) -> None:
        """Choose settings on validation. `idf1` scores this tracker there, as it is then set.

        A changed attribute that has the name of a setting goes into `metrics.json`.
        """
