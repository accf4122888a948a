"""Tracks in a user's tables, counted against the truth: as boxes, or as points on the ground."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline

from sgccca.errors import InputError, require_between, warn
from sgccca.io.box_files import is_person
from sgccca.io.own_rig.boxes import number_identities
from sgccca.io.own_rig.times import read_seconds
from sgccca.io.scores.boxes import LabelledBoxes, frames_in, identities_in, require_rows
from sgccca.io.tables import Table, read_table
from sgccca.metrics.tracking import (
    TrackingCounts,
    count_labelled_boxes,
    count_points,
    split_after_absence,
)

_GROUND = ["ground_x", "ground_y"]
_PER_METRE = {"cm": 100, "mm": 1000, "ft": 1 / 0.3048}  # if a heading names its unit
_FARTHEST = 1e12  # on the ground, in any unit
_SUSPICIOUS_SHARE = 0.1


@dataclass(frozen=True)
class Absence:
    """Someone who is away for over `seconds` counts as new. `fps` stands in for a `time` column."""

    seconds: float
    fps: float | None = None

    def __post_init__(self) -> None:
        require_between("--new-after", self.seconds, 0.0, 1e9)
        if self.fps is not None:
            require_between("--fps", self.fps, 1e-9, 1e9)

    def split(self, identity: np.ndarray, frame: np.ndarray, *tables: Table) -> np.ndarray:
        """The identities of the first table's rows. The times may come from a second one."""
        timed = next((table for table in tables if "time" in table), None)
        if self.fps is not None:
            time = frame / self.fps
        elif timed is tables[0]:
            time = read_seconds(timed)
        elif timed is not None and len(np.unique(frames_in(timed))) > 1:
            known = pd.Series(read_seconds(timed)).groupby(frames_in(timed)).min()
            time = make_interp_spline(known.index.to_numpy(float), known.to_numpy(), k=1)(frame)
        else:
            fix = "add a column time, in seconds, or give --fps"
            raise InputError("has no times, which --new-after needs", fix, tables[0].path)
        return split_after_absence(identity, time, self.seconds, frame)


def count_tracked_boxes(boxes: LabelledBoxes, absence: Absence | None) -> TrackingCounts | None:
    """For a table with `id` and `track`. None, with a warning, if only its clusters can be used."""
    table, names = boxes.table, identities_in(boxes.table, "track")
    twice = pd.MultiIndex.from_arrays([boxes.frame, boxes.camera, names]).duplicated()
    if len(rows := np.flatnonzero(twice & (names != ""))):
        row = rows[0]
        error = table.error(
            row,
            f'track "{names[row]}" is twice in one view: camera "{boxes.camera[row]}" in frame '
            f"{boxes.frame[row]}",
            "give each track one box per camera, and leave the track of the others empty",
        )
        if "cluster" not in table:
            raise error
        warn(f"{error}. The tracks are not scored")
        return None
    identity = np.where(boxes.labelled, number_identities(boxes.identity), -2)
    if absence:
        identity = absence.split(identity, boxes.frame, table)
    camera = pd.factorize(boxes.camera, sort=True)[0]
    track = np.where(boxes.labelled, number_identities(names), -1)
    return count_labelled_boxes(boxes.frame, camera, identity, track)


def count_trajectories(
    path: Path, truth: Path, gate: float, absence: Absence | None
) -> TrackingCounts:
    """For frame, track, ground_x and ground_y, against the same columns with `id` in `truth`."""
    require_between("--gate", gate, 1e-9, 1e9)
    table, true_table = (
        read_table(file, [label, *_GROUND], ["frame", "instant", "time", "camera"])
        for file, label in ((path, "track"), (truth, "id"))
    )
    true_table = true_table.take(is_person(true_table))
    require_rows(true_table)
    identity = number_identities(identities_in(true_table, "id"))
    if absence:
        identity = absence.split(identity, frames_in(true_table), true_table, table)
    true_frame, identity, true_point = _points(true_table, "id", identity)
    frame, track, point = _points(table, "track", number_identities(identities_in(table, "track")))
    counts = count_points(
        frame,
        track,
        point,
        true_frame=true_frame,
        true_identity=identity,
        true_point=true_point,
        gate=gate,
    )
    unlabelled = int((~np.isin(frame, true_frame)).sum())
    if unlabelled > _SUSPICIOUS_SHARE * len(frame):
        warn(
            f"{unlabelled:,} of the {len(frame):,} points of {path} lie in frames that {truth} "
            "lacks, and count as false; keep only the labelled frames, and number them alike"
        )
    if counts.matches < _SUSPICIOUS_SHARE * min(counts.true, len(frame) - unlabelled):
        warn(
            f"only {counts.matches:,} points of {path} lie within {gate:g} of the truth; check "
            "that both files and --gate have the same unit, and the files the same axes and frames"
        )
    return counts


def _points(
    table: Table, column: str, label: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Frame, label and point [P, 2], once for each label and frame: the mean over its cameras."""
    place = np.column_stack([table.numbers(name, empty=np.nan) for name in _GROUND])
    place /= [_PER_METRE.get(table.unit(name), 1) for name in _GROUND]
    far = (abs(place) > _FARTHEST).any(1)
    table.refuse(far, "the position is too large to compute with", "give it in metres")
    place[np.isnan(place).any(1)] = np.nan
    rows = pd.DataFrame(place, columns=_GROUND).assign(frame=frames_in(table), label=label)
    rows = rows[label >= 0]
    if "camera" not in table:
        twice = rows.duplicated(["frame", "label"]) & ~rows.duplicated()
        table.take(label >= 0).refuse(
            twice,
            f"this {column} already has another position in this frame",
            "give each person one row per frame, or name each row's camera in a column camera",
        )
    points = rows.groupby(["frame", "label"], as_index=False).mean()
    known = points.dropna()
    if lost := len(points) - len(known):
        warn(f"{table.path}: {lost:,} of its {len(points):,} points are empty, and are left out")
    return known["frame"].to_numpy(), known["label"].to_numpy(), known[_GROUND].to_numpy()
