"""Any tracker on one recording: it gets the time, and its answers become records and people."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations, compress
from pathlib import Path

import numpy as np
from torch.nn.functional import normalize

from sgccca.core.batch import Association, Batch
from sgccca.core.pace import rate_of_motion
from sgccca.core.recording import Recording
from sgccca.core.scenes import group_places, to_batch
from sgccca.core.timeline import Examined, Timeline
from sgccca.errors import InputError
from sgccca.geometry.rig import Rig
from sgccca.methods import Method
from sgccca.metrics.tracking import LONGEST_ABSENCE
from sgccca.tracking.base import Instants, TrackingMethod, Tracks
from sgccca.tracking.outages import Outages, camera_sets, unwatched
from sgccca.utils.arrays import NONE

OPENING = 60.0  # seconds that `fit` gets
_USUAL_ERROR = 0.2  # metres, of a position that comes without a covariance
_LABELS = 5_000  # of a tracker's own numbers that are known online: those that it gave last

TRACKED = np.dtype(  # one box
    [
        ("frame", "i8"),
        ("time", "f8"),
        ("label", "i8"),  # as `update` gave it; `Tracking.person` turns it into the person
        ("cluster", "i8"),  # equal within an instant only
        ("confidence", "f8"),
        ("position", "f8", 2),
        ("covariance", "f8", 3),  # xx, xy, yy
    ]
)

Answer = tuple[Batch, Association]


class Tracking:
    """One pass of a tracker. People are numbered from 1, in the order of their arrival.

    Args:
        tracker: It is started anew.
        timeline: The recording's.
        online: Whether each answer is final as it is given.
        pictures: As `known` of `Examined`.

    Attributes:
        count: The people so far.
        existence: [1 + people] the probability that each is a person; NaN if the tracker has none.
    """

    def __init__(
        self,
        tracker: TrackingMethod,
        timeline: Timeline,
        online: bool = False,
        pictures: Sequence[np.ndarray | None] = (),
    ) -> None:
        self._tracker, self.timeline, self._online = tracker, timeline, online
        self._examined, self._outages, self.count = Examined(pictures), Outages(), 0
        self._labels: dict[int, int] = {}  # for the tracker's numbers, by first boxes, from 1
        self._watched: np.ndarray | None = None  # [C] as `watch` was last told
        self._seen: dict[int, tuple[float, int]] = {}  # when each label last was, and by whom
        self._person: np.ndarray | None = None
        self.existence = np.full(64, np.nan)
        tracker.start(online)

    @property
    def saved(self) -> tuple[str, ...]:
        """Online. A tracker that saves nothing starts anew, and its people get new numbers."""
        own = ("_tracker", "_labels", "_seen") if self._tracker.saved else ()
        return "count", "timeline", "_examined", "_outages", *own

    def watch(self, time: float, examined: np.ndarray) -> list[int]:
        """Online, say which cameras [C] gave a picture. Otherwise that is inferred from the boxes.

        Call it first at every instant, also at one without boxes, with the source's own time.

        Returns:
            The people whose absence so far is explained by cameras that gave no pictures.
        """
        self._watched, now = examined, time - self.timeline.origin
        self._outages.watch(time, examined)
        last = np.array([*self._seen.values()], [("time", "f8"), ("cameras", "i8")])
        outages = self._outages.recent(self.timeline.origin)
        out = unwatched(outages, last["cameras"], last["time"], np.full(len(last), now))
        there = now - last["time"] - out <= LONGEST_ABSENCE
        unobserved = list(compress(self._seen, there & (out > 0)))
        self._seen = dict(compress(self._seen.items(), there))
        return unobserved

    def instants(self, batch: Batch, association: Association, time: np.ndarray) -> Instants:
        if not self.count:
            require_calibration(self._tracker, batch.rig)
        boxes = np.zeros((len(time), len(batch.rig)), np.int64)
        np.add.at(boxes, (batch.scene.numpy(), batch.camera.numpy()), 1)
        if self._watched is None:
            self._outages.infer(time + self.timeline.origin, boxes)
            examined = self._examined.of(batch, time)
        else:
            examined = self._watched | (boxes > 0)
        outages = self._outages.recent(self.timeline.origin)
        return Instants(batch, association, time, examined, outages)

    def update(self, instants: Instants) -> np.ndarray:
        """[N] `TRACKED` records."""
        tracks = _checked(self._tracker, instants.batch, self._tracker.update(instants))
        boxes = _records(instants, tracks)
        given, first, member = np.unique(tracks.track, return_index=True, return_inverse=True)
        labels = {own: self._label(own) for own in given[first.argsort()].tolist()}
        people = np.array([labels[own] for own in given.tolist()], np.int64)
        boxes["label"] = label = people[member]
        if self._watched is not None:
            cameras = camera_sets(instants.batch.camera.numpy(), member, len(people))
            for person, own in zip(people.tolist(), cameras.tolist(), strict=True):
                self._seen[person] = float(instants.time[-1]), own
            self._seen.pop(NONE, None)
        if self.count >= len(self.existence):
            self.existence = np.pad(self.existence, (0, self.count), constant_values=np.nan)
        if tracks.existence is not None:
            np.fmax.at(self.existence, label[label > 0], tracks.existence[label > 0])
        return boxes

    def follow(self, answers: Iterable[Answer]) -> Iterator[tuple[Batch, np.ndarray]]:
        """Offline: a method's answers for the whole recording, in time order."""
        stream = (self.instants(*answer, self.timeline.of(answer[0])) for answer in answers)
        opening = []
        for instants in stream:
            opening.append(instants)
            if instants.time[-1] >= OPENING:
                break
        self._tracker.fit(opening)
        apart: set[tuple[int, int]] = set()
        for instants in chain(opening, stream):
            boxes = self.update(instants)
            if not _is_shipped(self._tracker):
                apart |= _in_one_picture(instants.batch, boxes["label"])
            yield instants.batch, boxes
        if (last_word := self._tracker.finish()) is not None:
            person, existence = _of_labels(self._tracker, last_word, list(self._labels), apart)
            kept = np.flatnonzero(person != NONE)
            _, first, member = np.unique(person[kept], return_index=True, return_inverse=True)
            self._person = np.full(len(person) + 2, NONE)  # the last entry is for NONE itself
            self._person[kept + 1] = first.argsort().argsort()[member] + 1
            self.existence = np.append(np.nan, existence[kept[np.sort(first)]])

    def person(self, label: np.ndarray) -> np.ndarray:
        """Offline, it is right only once `follow` has ended."""
        return label if self._person is None else self._person[label]

    def _label(self, number: int) -> int:
        if number == NONE:
            return NONE
        if number not in self._labels:
            self._labels[number] = self.count = self.count + 1
        if self._online:
            self._labels[number] = self._labels.pop(number)
            if len(self._labels) > _LABELS:
                del self._labels[next(iter(self._labels))]
        return self._labels[number]


def require_calibration(part: Method | TrackingMethod, rig: Rig, file: Path | None = None) -> None:
    """Refuse a rig without the calibration that a method or a tracker needs."""
    known = (rig.has_homography | rig.has_projection).tolist()
    lacking = [f'"{name}"' for name, ok in zip(rig.names, known, strict=True) if not ok]
    if lacking and "homography" in part.needs:
        kind = "method" if isinstance(part, Method) else "tracker"
        other = "; or use the tracker kalman" * (kind == "tracker")
        raise InputError(
            f"{kind} {part.name} needs a calibration, and camera {', '.join(lacking)} has none",
            "recover it from the boxes with `sgccca calibrate RIG -o NEW_RIG`, adding --points "
            f"if you know points on the ground; or give a homography, or K, R and t{other}",
            file,
        )


def _is_shipped(tracker: TrackingMethod) -> bool:
    return type(tracker).__module__.startswith("sgccca.")


def _in_one_picture(batch: Batch, label: np.ndarray) -> set[tuple[int, int]]:
    """The pairs of labels that share a picture, and so cannot be one person."""
    view, label = batch.view.numpy()[label != NONE], label[label != NONE]
    pictures = {
        frozenset(own.tolist()) for own in np.split(label, np.flatnonzero(np.diff(view)) + 1)
    }
    return {pair for labels in pictures for pair in combinations(sorted(labels), 2)}


def _checked(tracker: TrackingMethod, batch: Batch, tracks: Tracks) -> Tracks:
    """A user's own tracker is told which rule it breaks."""
    if _is_shipped(tracker):
        return tracks
    cause = f"{type(tracker).__name__}.update gives an answer that cannot be used"
    if not isinstance(tracks, Tracks) or tracks.track is None:
        raise InputError(cause, "return an sgccca.Tracks with a track for each box")
    given = {name: np.asarray(value) for name, value in vars(tracks).items() if value is not None}
    for name, value in given.items():
        shape = len(batch), *{"position": (2,), "covariance": (2, 2)}.get(name, ())
        if value.shape != shape:
            raise InputError(cause, f"give {name} the shape {list(shape)}, one entry for each box")
    track = given["track"]
    if track.dtype.kind not in "iu" or (track < NONE).any():
        raise InputError(cause, "give tracks as whole numbers from 0, and -1 for none")
    seen = np.column_stack([batch.view.numpy(), track])[track != NONE]
    if len(np.unique(seen, axis=0)) < len(seen):
        raise InputError(cause, "give no track to two boxes of one picture")
    return Tracks(**given)


def _of_labels(
    tracker: TrackingMethod,
    last_word: tuple[np.ndarray, np.ndarray],
    labels: list[int],
    apart: set[tuple[int, int]],
) -> tuple[np.ndarray, np.ndarray]:
    """What `finish` says of these numbers: each one's person, and its existence.

    `apart` lists those that must be different people, by their places in `labels`, from 1.
    """
    cause = f"{type(tracker).__name__}.finish gives an answer that cannot be used"
    given, least = [np.asarray(values) for values in last_word], max(labels, default=NONE) + 1
    if len(given) != 2 or any(values.ndim != 1 or len(values) < least for values in given):
        raise InputError(cause, f"return two arrays, with entries for the tracks 0 to {least - 1}")
    person, existence = (values[labels] for values in given)
    if labels and (person.dtype.kind not in "iu" or (person < NONE).any()):
        raise InputError(cause, "give people as whole numbers from 0, and -1 for nobody")
    for first, second in sorted(apart):
        if person[first - 1] == person[second - 1] != NONE:
            both = f"{labels[first - 1]} and {labels[second - 1]}"
            raise InputError(cause, f"keep the tracks {both} apart: they share a picture")
    return person, existence


def _records(instants: Instants, tracks: Tracks) -> np.ndarray:
    batch, answer = instants.batch, instants.association
    boxes, scene = np.empty(len(batch), TRACKED), batch.scene.numpy()
    boxes["frame"], boxes["time"] = batch.frame.numpy()[scene], instants.time[scene]
    boxes["cluster"] = answer.cluster.numpy() if tracks.cluster is None else tracks.cluster
    confidence = tracks.confidence
    if confidence is None and tracks.cluster is None and answer.confidence is not None:
        confidence = answer.confidence.numpy()
    boxes["confidence"] = np.nan if confidence is None else confidence
    position, covariance = tracks.position, tracks.covariance
    if position is None:
        position = group_places(batch, answer).numpy()
    if covariance is None:
        covariance = _USUAL_ERROR**2 * np.eye(2)
    boxes["position"], boxes["covariance"] = position, covariance[..., [0, 0, 1], [0, 1, 1]]
    return boxes


def track_recording(
    tracker: TrackingMethod, recording: Recording, answers: Iterable[Answer]
) -> np.ndarray:
    """[rows] `TRACKED` records whose `label` is the person. A row without an answer has no time.

    Args:
        tracker: It runs offline.
        recording: Its features are used, and never its identities. Without times or a
            rate, the rate is estimated from how people move.
        answers: Any method's, for the recording's batches, in time order and on the CPU.
    """
    timeline, features = Timeline(source=recording.name), recording.embedding
    if "time" not in recording.fields():
        timeline.rate = rate_of_motion(to_batch(recording))
    if features is not None:
        answers = (
            (replace(batch, embedding=normalize(features[batch.row].float())), association)
            for batch, association in answers
        )
    tracking, rows = Tracking(tracker, timeline), np.zeros(len(recording), TRACKED)
    rows["label"], rows["time"] = NONE, np.nan
    for batch, boxes in tracking.follow(answers):
        rows[batch.row.numpy()] = boxes
    rows["label"] = tracking.person(rows["label"])
    return rows
