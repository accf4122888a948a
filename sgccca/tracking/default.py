"""The default tracker: bodies that explain the boxes, linked into people."""

from collections.abc import Sequence

import numpy as np

from sgccca.core.batch import Batch
from sgccca.errors import require_between
from sgccca.tracking.appearance import Appearance
from sgccca.tracking.base import Instants, TrackingMethod, Tracks
from sgccca.tracking.bodies.records import Settings
from sgccca.tracking.bodies.stream import Bodies
from sgccca.tracking.confidence import tracks_of
from sgccca.tracking.numbering import Offline, Online
from sgccca.tracking.people import People
from sgccca.tracking.run import OPENING
from sgccca.tracking.tracklets import summed
from sgccca.utils.arrays import NONE

_CUT = 0.3  # the weight of a look that the picture's border cuts
_FEATURE_INTERVAL = 1 / 3  # seconds after which a box's look is a new one


class BodyTracker(TrackingMethod):
    """Follows bodies that explain the boxes of all cameras; docs/tracking.md describes it.

    Args:
        appearance: Whether to use the boxes' features, where they have any.
        sway: Metres by which a body is off its path at any instant.
        personal_space: Metres between two people's axes, below which they rarely are.
        arrivals: The share of the people who are new in each second.
        method_weight: The log-odds for two boxes of one body, if the method grouped them.
    """

    name = "default"
    needs = frozenset({"homography"})
    saved = "_bodies", "_people", "_numbering", "_scores"

    def __init__(
        self,
        appearance: bool = True,
        sway: float = 0.04,
        personal_space: float = 0.35,
        arrivals: float = 0.01,
        method_weight: float = 0.3,
    ) -> None:
        require_between("tracker.sway", sway, 0.001, 1.0)
        require_between("tracker.personal_space", personal_space, 0.01, 2.0)
        require_between("tracker.arrivals", arrivals, 1e-6, 1.0)
        require_between("tracker.method_weight", method_weight, 0.0, 10.0)
        self._uses_appearance = appearance
        self._settings = Settings(*map(float, (sway, personal_space, arrivals, method_weight)))

    def start(self, online: bool) -> None:
        self._bodies = Bodies(self._settings)
        self._people, self._scores = People(Appearance()), set[float]()
        self._numbering = Online(self._people) if online else Offline(self._people)

    def fit(self, opening: Sequence[Instants]) -> None:
        """A trial run, of which only the detectors' errors and the cameras' colours are kept."""
        for instants in opening:
            self._looks(instants.batch, *self._filter(instants).follow(instants, OPENING))
        self._bodies.rewind()
        self._people.appearance.balance()

    def update(self, instants: Instants) -> Tracks:
        bodies, numbering = self._filter(instants), self._numbering
        boxes, sightings = bodies.follow(instants)
        self._people.outages = instants.outages
        if isinstance(numbering, Online):
            self._people.add(sightings, self._looks(instants.batch, boxes, sightings))
            label = numbering.numbers(sightings, bodies.gaits, bodies.now)
        else:
            label, since = sightings["tracklet"], -np.inf
            while since < np.inf:
                part = sightings[slice(*sightings["time"].searchsorted([since, numbering.due]))]
                self._people.add(part, self._looks(instants.batch, boxes, sightings, part))
                since = instants.time[instants.time >= numbering.due].min(initial=np.inf)
                if since < np.inf:
                    numbering.link(bodies.gaits, since)
        return tracks_of(boxes, sightings, label, scored=len(self._scores) > 1)

    def finish(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self._bodies.rig is None or not isinstance(self._numbering, Offline):
            return None
        self._numbering.link(self._bodies.gaits, np.inf)
        return self._numbering.people(self._bodies.now)

    def _filter(self, instants: Instants) -> Bodies:
        """The filter, ready for these instants. A live rig's unit and origin may still change."""
        batch = instants.batch
        if batch.rig is not self._bodies.rig:
            self._people.rescale(*self._bodies.reframe(batch.rig))
        if len(self._scores) < 2 and batch.score is not None:  # a constant one says nothing
            self._scores.update(batch.score[batch.score.isfinite()].tolist())
        return self._bodies

    def _looks(
        self, batch: Batch, boxes: np.ndarray, sightings: np.ndarray, part: np.ndarray | None = None
    ) -> np.ndarray:
        """[part, D] for a stretch of the sightings, which get their weights as `clear`."""
        part = sightings if part is None else part
        part["clear"] = 0
        if batch.embedding is None or not self._uses_appearance or not len(part):
            return np.empty((len(part), 0), np.float32)
        member = boxes["sighting"] - sightings["time"].searchsorted(part["time"][0])
        seen = np.flatnonzero((boxes["sighting"] != NONE) & (member >= 0) & (member < len(part)))
        member, camera = member[seen], boxes["camera"][seen]
        weight = (1 - boxes["covered"][seen]) ** 2 * np.where(boxes["cut"][seen].any(1), _CUT, 1)
        weight *= np.minimum(part["seconds"][member], _FEATURE_INTERVAL) / 2
        part["clear"] = np.bincount(member, weight, len(part))
        features = batch.embedding.numpy()[seen]
        centred = self._people.appearance.centred(features, camera, weight, len(batch.rig))
        return summed(centred, member, len(part))
