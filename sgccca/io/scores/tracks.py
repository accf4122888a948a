"""Tracks in a user's tables, counted against the truth: as boxes, or as points on the ground."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline

from sgccca.core.recording import FALSE_DETECTION
from sgccca.errors import InputError, note, require_between, warn
from sgccca.io.ground_truth import Area, matching_boxes
from sgccca.io.own_rig.boxes import number_identities
from sgccca.io.scores.boxes import LabelledBoxes, identities_in, require_labels, require_rows
from sgccca.io.scores.detection_table import (
    GROUND,
    DetectionTable,
    common_cameras,
    common_frames,
    examined_frames,
    judged_frames,
)
from sgccca.metrics.tracking import (
    TrackingCounts,
    count_boxes,
    count_labelled_boxes,
    count_points,
    split_after_absence,
)

_SUSPICIOUS_SHARE = 0.1
_UNLABELLED = FALSE_DETECTION - 1


@dataclass(frozen=True)
class Absence:
    """Someone who is away for over `seconds` counts as new. `fps` is for tables without `time`."""

    seconds: float
    fps: float | None = None

    def __post_init__(self) -> None:
        require_between("--new-after", self.seconds, 0.0, 1e9)
        if self.fps is not None:
            require_between("--fps", self.fps, 1e-9, 1e9)

    def times(self, *sides: tuple[DetectionTable, np.ndarray]) -> np.ndarray:
        """[rows] seconds for the first of these rows with their frames; the second may tell."""
        (own, frame), *others = sides
        if "time" in own:
            return own.clock("time")
        for rows, frames in others:
            if "time" in rows and len(np.unique(frames)) > 1:
                known = pd.Series(rows.clock("time")).groupby(frames).min()
                return make_interp_spline(known.index.to_numpy(float), known.to_numpy(), k=1)(frame)
        if self.fps is not None:
            return frame / self.fps
        fix = "add a column time, in seconds, or give --fps"
        raise InputError("has no times, which --new-after needs", fix, own.path)


def count_tracked_boxes(boxes: LabelledBoxes, absence: Absence | None) -> TrackingCounts | None:
    """For a table with `id` and `track`. None, with a warning, if only its clusters can be used."""
    table, names = boxes.table, identities_in(boxes.table, "track")
    rows = DetectionTable(Path(table.path), [table])
    try:
        _refuse_twice(rows, "track", names, boxes.frame)
    except InputError as error:
        if "cluster" not in table:
            raise
        warn(f"{error}. The tracks are not scored")
        return None
    identity = np.where(boxes.labelled, number_identities(boxes.identity), _UNLABELLED)
    if absence:
        time = absence.times((rows, boxes.frame))
        identity = split_after_absence(identity, time, absence.seconds, boxes.frame)
    camera = pd.factorize(boxes.camera, sort=True)[0]
    track = np.where(boxes.labelled, number_identities(names), -1)
    return count_labelled_boxes(boxes.frame, camera, identity, track)


class Scored(NamedTuple):
    counts: TrackingCounts
    frames: int  # that the truth has
    fingerprint: str  # of the truth and of how it was used, whatever the tracks are


@dataclass(frozen=True, eq=False)
class TracksAndTruth:
    """Two files whose rows are on one clock. A negative track or identity counts for nothing."""

    found: DetectionTable
    frame: np.ndarray
    track: np.ndarray
    truth: DetectionTable
    true_frame: np.ndarray
    identity: np.ndarray  # below -1 where the row is not labelled
    skips_absent: bool

    @classmethod
    def of(
        cls,
        found: DetectionTable,
        truth: DetectionTable,
        boxes: bool,
        absence: Absence | None,
        skip: bool,
        shift: int | None,
    ) -> Self:
        """`skip` takes every frame that the truth lacks as not labelled, and not as empty."""
        truth = truth.take(truth.is_person())
        require_rows(max(truth.tables, key=len))
        frame, true_frame = common_frames(found, truth, boxes, shift)
        require_labels(truth.path, labelled := truth.labelled(true_frame))
        identity = np.where(labelled, number_identities(truth.names("id")), _UNLABELLED)
        judged = judged_frames(frame, true_frame, labelled)
        if skip:
            judged &= np.isin(frame, true_frame)
        if not judged.all():
            left = f"{len(np.unique(frame[~judged])):,} of its {len(np.unique(frame)):,} frames"
            note(f"{found.path}: {left} are not labelled in {truth.path}, and are not scored")
        if absence:
            # Rows of nobody, which say of every frame in between whether it is labelled.
            between = _frames_between(true_frame)
            is_judged = judged_frames(between, true_frame, labelled) & (not skip)
            both = np.append(identity, np.where(is_judged, FALSE_DETECTION, _UNLABELLED))
            time = np.append(absence.times((truth, true_frame), (found, frame)), 0 * between)
            visit = split_after_absence(both, time, absence.seconds, np.append(true_frame, between))
            identity = np.where(labelled, visit[: len(identity)], _UNLABELLED)
        examined = examined_frames(true_frame, frame)
        if boxes:  # each camera's pictures have a step of their own
            camera, true_camera = common_cameras(found, truth)
            for index in np.unique(camera[camera >= 0]):
                own = true_camera == index
                examined[own] = examined_frames(true_frame[own], frame[camera == index])
        if not examined.all():
            left = f"{np.count_nonzero(~examined):,} of the {len(truth):,} rows of {truth.path}"
            note(f"{found.path} has only every few frames, so {left} are not scored")
        identity = np.where(examined, identity, _UNLABELLED)
        track = np.where(judged, number_identities(found.names("track")), -1)
        return cls(found, frame, track, truth, true_frame, identity, skip)

    def by_boxes(self) -> Scored:
        """A tracked box on a true one that is not labelled is left out, as in MOTChallenge."""
        camera, true_camera = common_cameras(self.found, self.truth)
        box, true_box = self.found.boxes(), self.truth.boxes()
        _refuse_twice(self.found, "track", self.found.names("track"), self.frame)
        _refuse_twice(self.truth, "id", self.truth.names("id"), self.true_frame)
        track = np.where(camera >= 0, self.track, -1)
        own, true = (self.frame, camera, box), (self.true_frame, true_camera, true_box)
        if (unlabelled := self.identity < FALSE_DETECTION).any():
            track[np.append(unlabelled, False)[matching_boxes(*own, *true)]] = -1

        counts = count_boxes(
            *(self.frame, camera, track, box),
            true_frame=self.true_frame,
            true_camera=true_camera,
            true_identity=self.identity,
            true_box=true_box,
        )
        fix = "both files have pixels of the same pictures, and number their frames alike"
        self._warn_of_misfit(counts, self.frame[track >= 0], "boxes", "overlap the truth", fix)
        return self._scored(counts, self.true_frame, true_camera, self.identity, true_box)

    def on_the_ground(self, gate: float, area: Area | None) -> Scored:
        """Tracked points outside the `area` are left out."""
        require_between("--gate", gate, 1e-9, 1e9)
        true_frame, identity, true_point = points_of(
            self.truth, "id", self.true_frame, self.identity
        )
        frame, track, point = points_of(self.found, "track", self.frame, self.track)
        if area:
            frame, track, point = (values[area.holds(point)] for values in (frame, track, point))
        counts = count_points(
            *(frame, track, point),
            true_frame=true_frame,
            true_identity=identity,
            true_point=true_point,
            gate=gate,
        )
        fix = "both files and --gate have the same unit, and the files the same axes and frames"
        self._warn_of_misfit(counts, frame, "points", f"lie within {gate:g} of the truth", fix)
        return self._scored(counts, true_frame, identity, true_point, settings=(gate, area))

    def _warn_of_misfit(
        self, counts: TrackingCounts, frame: np.ndarray, kind: str, match: str, fix: str
    ) -> None:
        path, absent = self.found.path, int((~np.isin(frame, self.true_frame)).sum())
        if absent > _SUSPICIOUS_SHARE * len(frame):
            warn(
                f"{absent:,} of the {len(frame):,} {kind} of {path} lie in frames that "
                f"{self.truth.path} lacks, and count as false; if nobody labelled those frames, "
                "add --skip-absent-frames"
            )
        if counts.matches < _SUSPICIOUS_SHARE * min(counts.true, len(frame) - absent):
            warn(f"only {counts.matches:,} {kind} of {path} {match}; check that {fix}")

    def _scored(self, counts: TrackingCounts, *true: np.ndarray, settings: object = None) -> Scored:
        rows = np.column_stack(true).astype(float).round(4)
        content = np.unique(rows, axis=0).tobytes() + repr((settings, self.skips_absent)).encode()
        frames = len(np.unique(self.true_frame[self.identity >= FALSE_DETECTION]))
        return Scored(counts, frames, hashlib.sha256(content).hexdigest()[:16])


def points_of(
    rows: DetectionTable, column: str, frame: np.ndarray, label: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Frame, label and point [P, 2], once for each label and frame: the mean over its cameras."""
    places = pd.DataFrame(rows.points(), columns=GROUND).assign(frame=frame, label=label)
    if "camera" not in rows:
        rows.refuse(
            (places.duplicated(["frame", "label"]) & ~places.duplicated()).to_numpy()
            & (label >= 0),
            f"this {column} already has another position in this frame",
            "give each person one row per frame, or name each row's camera in a column camera",
        )
    points = places[label >= 0].groupby(["frame", "label"], as_index=False).mean()
    known = points.dropna()
    if lost := len(points) - len(known):
        warn(f"{rows.path}: {lost:,} of its {len(points):,} points are empty, and are left out")
    return known["frame"].to_numpy(), known["label"].to_numpy(), known[GROUND].to_numpy()


def _frames_between(frame: np.ndarray) -> np.ndarray:
    """For each gap in the frames, its first one, and the one that a regular step would give."""
    known = np.unique(frame)
    steps = [1, np.gcd.reduce(np.diff(known))]
    return np.setdiff1d(known[:-1, None] + steps, known)


def _refuse_twice(rows: DetectionTable, column: str, names: np.ndarray, frame: np.ndarray) -> None:
    camera = rows.cameras()
    twice = pd.MultiIndex.from_arrays([frame, camera, names]).duplicated() & (names != "")
    if twice.any():
        row = twice.argmax()
        view = f'camera "{camera[row]}" in frame {frame[row]}'
        fix = f"give each {column} one box per camera, and leave the {column} of the others empty"
        rows.refuse(twice, f'{column} "{names[row]}" is twice in one view: {view}', fix)
