"""The tracking family of a run: its tracker, on the method's answers."""

import inspect
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from sgccca.core.pace import rate_of_motion, warn_of_estimated_rate
from sgccca.core.recording import Recording
from sgccca.core.scenes import to_batch
from sgccca.errors import InputError, require_between, warn
from sgccca.metrics.tracking import (
    LONGEST_ABSENCE,
    TrackingCounts,
    count_labelled_boxes,
    split_after_absence,
)
from sgccca.ops.graphs import is_labelled
from sgccca.report.run_answers import by_recording
from sgccca.tracking import TrackingMethod
from sgccca.tracking.run import Answer, track_recording

_GIVE_RATE = "give the recording's fps"


@dataclass(frozen=True)
class TrackingMetrics:
    """IDF1, HOTA, MOTA and switches over all cameras' boxes, pooled over a split's recordings.

    A false detection with a track is a false positive, and a person's box without one is a miss.
    The pictures form one sequence, by frame and then by camera. So a person whose track changes in
    all cameras at once makes one switch, and cameras that disagree about a person make at least two
    in every frame. The cameras' order can change `id_switches` and `mota`, but not `idf1` or
    `hota`. Nobody counts as away who is in two neighbouring labelled frames with unlabelled ones
    between them.

    Args:
        new_after: Without appearance features, someone who is away from every camera for over so
            many seconds counts as a new person. None keeps the labels as they are.
        estimate_rate: Whether a recording without times is a sequence all the same, whose rate is
            estimated from how people move.
    """

    new_after: float | None = LONGEST_ABSENCE
    estimate_rate: bool = False

    def __post_init__(self) -> None:
        if self.new_after is not None:
            require_between("metrics.tracking.new_after", self.new_after, 0.0)

    def __call__(
        self, recordings: Sequence[Recording], answers: Iterable[Answer], tracker: TrackingMethod
    ) -> dict[str, float | None]:
        """`answers` are a split's steps in their order. All is None if any cannot be tracked."""
        return self.counts(recordings, answers, tracker).values

    def counts(
        self, recordings: Sequence[Recording], answers: Iterable[Answer], tracker: TrackingMethod
    ) -> TrackingCounts:
        try:
            return self._pooled(recordings, answers, tracker)
        except InputError as error:
            warn(f"the tracking metrics are undefined: {error}")
            return TrackingCounts()

    def tune(
        self, recordings: Sequence[Recording], answers: Sequence[Answer], tracker: TrackingMethod
    ) -> dict[str, Any]:
        """Let the tracker choose its settings on these recordings. Returns those that changed."""
        names = inspect.signature(type(tracker)).parameters
        before: dict[str, Any] = {name: getattr(tracker, name, None) for name in names}
        with suppress(InputError):  # they cannot be tracked, and `counts` says why
            tracker.tune(lambda: self._pooled(recordings, answers, tracker).values["idf1"] or 0.0)
        after = {name: np.asarray(getattr(tracker, name, None)).tolist() for name in names}
        return {name: new for name, new in after.items() if not np.array_equal(new, before[name])}

    def _pooled(
        self, recordings: Sequence[Recording], answers: Iterable[Answer], tracker: TrackingMethod
    ) -> TrackingCounts:
        counts = (self._count(*part, tracker) for part in by_recording(recordings, answers))
        return sum(counts, TrackingCounts())

    def _count(
        self, recording: Recording, answers: Sequence[Answer], tracker: TrackingMethod
    ) -> TrackingCounts:
        assert recording.identity is not None
        self._require_sequence(recording)
        tracked = track_recording(tracker, recording, answers)
        track, seconds = tracked["label"], tracked["time"]
        rows = np.isfinite(seconds)
        frame, camera = recording.table[["frame", "camera"]].to_numpy(np.int64)[rows].T
        identity, known = recording.identity[rows].numpy(), is_labelled(recording.identity[rows])
        if self.new_after is not None and recording.embedding is None:
            identity = split_after_absence(identity, seconds[rows], self.new_after, frame)
        return count_labelled_boxes(frame, camera, identity, np.where(known, track[rows], -1))

    def _require_sequence(self, recording: Recording) -> None:
        if "time" not in recording.fields():
            if not (rate := self.estimate_rate and rate_of_motion(to_batch(recording))):
                cause = "has no frame rate, so its frames are not taken for a sequence"
                raise InputError(cause, f"if they are one, {_GIVE_RATE}", recording.name)
            warn_of_estimated_rate(rate, _GIVE_RATE)
