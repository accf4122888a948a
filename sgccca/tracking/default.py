"""The default tracker: bodies that explain the boxes, linked into people."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from sgccca.core.batch import Batch
from sgccca.errors import require_between
from sgccca.geometry.body import box_edges, viewpoints
from sgccca.geometry.rig import Rig
from sgccca.tracking.appearance import Appearance
from sgccca.tracking.base import NONE, Instants, TrackingMethod, Tracks
from sgccca.tracking.bodies.filter import GAP, follow
from sgccca.tracking.bodies.records import BODY, BOX, SIGHTING, TRACKLETS, VIEW, Scene, Settings
from sgccca.tracking.bodies.sensor import usual_gaits, usual_sensor
from sgccca.tracking.confidence import tracks_of
from sgccca.tracking.motion import collapsed
from sgccca.tracking.people import People
from sgccca.tracking.run import OPENING
from sgccca.tracking.tracklets import summed

_PERSON = 2.0  # the log-odds at which a track is given a number
_BLOCK, _OFFLINE_LAG = 60.0, 20.0  # seconds between links, and before the last one that stay open
_ONLINE_BLOCK, _ONLINE_LAG = 10.0, 4.0
_DOUBTFUL = 15.0  # a continuity below which a live tracker soon looks at an encounter again
_SECOND_LOOK = 1.0  # seconds after such an encounter
_RECOGNISED = 3.0  # the weight of look that recognises who has come back: about two seconds
_NEAR = 1.0  # metres within which a newcomer may be somebody whom the filter is losing
_GLITCH, _BRIEF = 12.0, 1.0  # log-odds against a track of no length, which fade in so many seconds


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
        self._online, self._rig, self._scores = online, None, set[float]()
        self._forget(Appearance())

    def _forget(self, appearance: Appearance) -> None:
        self._people, self._now, self._next_link = (
            People(appearance),
            None,
            0.0 if self._online else _BLOCK,
        )
        self._last_link = -np.inf
        self._numbers: dict[int, int] = {}  # online: each body's person
        self._settled: list[
            tuple[np.ndarray, np.ndarray]
        ] = []  # offline: tracklets and their people
        self._totals: dict[int, tuple[float, float, float]] = {}

    def fit(self, opening: Sequence[Instants]) -> None:
        """A trial run, of which only the detectors' errors and the cameras' colours are kept."""
        for instants in opening:
            scenes = instants.time.searchsorted(OPENING)
            boxes, sightings = self._filter(instants, scenes)
            self._looks(instants.batch, boxes, sightings)
        if self._rig is not None:
            self._scene.census[:] = 0
            self._people.appearance.balance()
            self._now = None

    def update(self, instants: Instants) -> Tracks:
        boxes, sightings = self._filter(instants, len(instants.time))
        if self._online:
            label = self._number(sightings, self._looks(instants.batch, boxes, sightings))
        else:
            label = sightings["tracklet"]
            self._gather(instants.batch, boxes, sightings)
        return tracks_of(boxes, sightings, label, scored=len(self._scores) > 1)

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        if self._rig is None:
            return np.empty(0, int), np.empty(0)
        self._link(np.inf)
        person = np.empty(self._scene.census[TRACKLETS], np.int64)
        for tracklets, people in self._settled:
            person[tracklets] = people
        support, seconds, end = (
            np.array([self._totals.get(p, (0, 0, 0)) for p in range(self._people.count)])
            .reshape(-1, 3)
            .T
        )
        # The briefer a track, the likelier it is a glitch, unless the recording cuts it short.
        brief = np.exp(-seconds / _BRIEF) * (end < self._now) * (end >= _BRIEF)
        real = support > _PERSON + _GLITCH * brief
        return np.where(real[person], person, NONE), expit(support)[person]

    def _filter(self, instants: Instants, scenes: int) -> tuple[np.ndarray, np.ndarray]:
        """The `BOX` and `SIGHTING` records of the first so many scenes."""
        batch, time = instants.batch, instants.time[:scenes]
        if batch.rig is not self._rig:
            self._use(batch.rig)
        stops = batch.scene.numpy().searchsorted(np.arange(scenes + 1))
        boxes = _boxes(instants)[: stops[-1]]
        if len(self._scores) < 2:  # a constant score says nothing
            self._scores.update(boxes["score"][np.isfinite(boxes["score"])].tolist())
        steps = np.diff(time, prepend=time[:1] - 0.25 if self._now is None else self._now)
        sightings, done, written = np.empty(len(boxes), SIGHTING), 0, 0
        while True:
            rest = stops[done:], steps[done:], instants.examined[done:]
            more, written = follow(boxes, *rest, sightings, written, self._scene)
            if (done := done + more) == scenes:
                break
            scene = self._scene  # it has run out of room for bodies
            self._scene = scene._replace(bodies=_doubled(scene.bodies), views=_doubled(scene.views))
        self._now = time[-1] if scenes else self._now
        return boxes, sightings[:written]

    def _use(self, rig: Rig) -> None:
        """A live rig's unit and origin may still change, and everybody then moves with them."""
        before, self._rig = self._rig, rig
        if before is None:
            room = np.zeros(64, BODY), np.zeros((64, len(rig)), VIEW), np.zeros(3, np.int64)
            self._scene = Scene(*room, usual_sensor(len(rig)), viewpoints(rig), self._settings)
            return
        self._scene = self._scene._replace(cameras=viewpoints(rig))
        scale = float(before.units_per_metre[0] / rig.units_per_metre[0])
        shift = (scale * before.origin[0] - rig.origin[0]).numpy()
        alive = self._scene.bodies
        for places in (alive["motion"]["mean"], alive["anchor"]):
            places *= scale
            places[..., :2] += shift
        alive["shape"] *= scale
        self._people.rescale(scale, shift)

    def _looks(
        self, batch: Batch, boxes: np.ndarray, sightings: np.ndarray, first: int = 0
    ) -> np.ndarray:
        """[sightings, D] of the batch's `boxes` from the `first` on. Covered ones count little."""
        sightings["clear"] = 0
        if batch.embedding is None or not self._uses_appearance:
            return np.empty((len(sightings), 0), np.float32)
        seen = np.flatnonzero(boxes["sighting"] != NONE)
        member = boxes["sighting"][seen]
        member = member - member.min(initial=np.iinfo(int).max)
        weight = (1 - boxes["covered"][seen]) ** 2 * np.where(boxes["cut"][seen].any(1), 0.3, 1.0)
        weight *= np.minimum(sightings["seconds"][member], 0.34) / 2
        features = batch.embedding.numpy()[first + seen]
        centred = self._people.appearance.centred(
            features, boxes["camera"][seen], weight, len(batch.rig)
        )
        sightings["clear"] = np.bincount(member, weight, len(sightings))
        return summed(centred, member, len(sightings))

    def _gather(self, batch: Batch, boxes: np.ndarray, sightings: np.ndarray) -> None:
        """Offline. Links are made at fixed times, so that the size of a batch changes nothing."""
        box, sighting = 0, 0
        while True:
            next_box, next_sighting = (
                part["time"].searchsorted(self._next_link) for part in (boxes, sightings)
            )
            part = sightings[sighting:next_sighting]
            self._people.add(part, self._looks(batch, boxes[box:next_box], part, box))
            if next_box == len(boxes):
                return
            self._link(self._next_link - _OFFLINE_LAG)
            box, sighting = next_box, next_sighting
            self._next_link = (boxes["time"][box] // _BLOCK + 1) * _BLOCK

    def _link(self, settle: float) -> tuple[np.ndarray, np.ndarray]:
        self._people.appearance.balance()
        tracklets, whole = self._people.link(usual_gaits(self._scene.sensor), settle)
        if not self._online:
            done = tracklets["start"] < settle
            self._settled.append((tracklets["id"][done], tracklets["person"][done]))
            columns = (whole[name][done].tolist() for name in ("support", "seconds", "end"))
            self._totals.update(
                zip(whole["person"][done].tolist(), zip(*columns, strict=True), strict=True)
            )
        return tracklets, whole

    def _number(self, sightings: np.ndarray, looks: np.ndarray) -> np.ndarray:
        """Online: [sightings] each one's person, or NONE while that is unknown."""
        self._people.add(sightings, looks)
        now, body = self._now, sightings["body"].tolist()
        numbered = np.array([own in self._numbers for own in body], bool)
        if (
            numbered & (sightings["continuity"] < _DOUBTFUL)
        ).any() or self._people.appearance.informative:
            self._next_link = min(self._next_link, now + _SECOND_LOOK)
        proven = ~numbered & (sightings["total_support"] > _PERSON) & (sightings["existence"] > 0)
        new = proven & (sightings["total_support"] - sightings["support"] <= _PERSON)
        if now >= self._next_link or new.any() or (proven.any() and now >= self._last_link + 0.5):
            tracklets, whole = self._link(np.floor(now - _ONLINE_LAG))
            self._last_link, self._next_link = now, now + _ONLINE_BLOCK
            self._renumber(whole[whole["id"] == tracklets["id"]])
        return np.array([self._numbers.get(own, NONE) for own in body], np.int64)

    def _renumber(self, chains: np.ndarray) -> None:
        """A newcomer waits for their number if they may turn out to be somebody who has one."""
        known = np.array(
            [person in self._people.told for person in chains["person"].tolist()], bool
        )
        place = collapsed(chains["tail"])[0][:, :2] @ [1, 1j]
        waits = chains["seconds"] < _SECOND_LOOK
        waits[~known] &= (abs(place[~known, None] - place[known]) < _NEAR).any(1)
        present = known & (chains["end"] >= self._now - GAP)
        if self._people.appearance.informative and present.sum() < len(self._people.told):
            waits |= chains["clear"] + 0.2 * chains["seconds"] < _RECOGNISED
        ready = (chains["support"] > _PERSON) & ~waits
        shown = chains[known | ready]
        self._numbers = dict(zip(shown["body"].tolist(), shown["person"].tolist(), strict=True))
        self._people.told.update(self._numbers.values())


def _doubled(records: np.ndarray) -> np.ndarray:
    return np.concatenate([records, np.zeros_like(records)], dtype=records.dtype)


def _boxes(instants: Instants) -> np.ndarray:
    batch = instants.batch
    boxes, corners = np.zeros(len(batch), BOX), batch.box.numpy().astype(float)
    boxes["corners"], boxes["camera"] = corners, batch.camera.numpy()
    boxes["slope"], boxes["offset"], boxes["part"], boxes["cut"] = box_edges(
        batch.rig, corners, batch.camera.numpy()
    )
    scene, cluster = batch.scene.numpy(), instants.association.cluster.numpy()
    _, first, member = np.unique(cluster, return_index=True, return_inverse=True)
    boxes["time"], boxes["group"] = instants.time[scene], first[member] - scene.searchsorted(scene)
    boxes["score"] = np.nan if batch.score is None else batch.score.numpy()
    boxes["local_id"] = NONE if batch.local_id is None else batch.local_id.numpy()
    return boxes
