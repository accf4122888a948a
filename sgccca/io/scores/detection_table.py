"""The rows of a tracker, a detector or the truth: as boxes, or as points on the ground."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sgccca.core.clock import nearest
from sgccca.core.recording import BOX_COLUMNS
from sgccca.errors import InputError, suggest, warn
from sgccca.geometry.boxes import box_iou
from sgccca.io.box_files import is_person
from sgccca.io.ground_truth import matching_boxes
from sgccca.io.own_rig import Detections, read_rig_config
from sgccca.io.own_rig.boxes import BOX_HEADINGS, read_boxes
from sgccca.io.own_rig.labels import LABELLED, labelled_rows, stated_labels
from sgccca.io.own_rig.times import read_seconds
from sgccca.io.scores.boxes import camera_names, identities_in, spelt_as
from sgccca.io.tables import Table, read_table

GROUND = ["ground_x", "ground_y"]
_CLOCKS = ("instant", "frame", "time")  # by which two files are matched, the best first
_PER_METRE = {"cm": 100, "mm": 1000, "ft": 1 / 0.3048}  # if a heading names its unit
_FARTHEST = 1e12  # on the ground, in any unit
_LEAST_FOR_A_STEP = 5  # frames that show that the labels come at a regular step
_SAMPLE_BOXES, _LEAST_BOXES, _STANDARD_ERRORS = 3000, 50, 5.0  # that show a shift of the frames


def is_rig(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".yaml", ".yml")


@dataclass(frozen=True, eq=False)
class DetectionTable:
    """The rows of a table, or of a rig's files. Columns are read when they are asked for."""

    path: Path
    tables: Sequence[Table]
    parsed: pd.DataFrame | None = None  # a rig's `instant`, `frame`, `camera` and boxes
    inputs: Sequence[Path] = ()

    @classmethod
    def read(cls, path: Path, required: Sequence[str] = ()) -> Self:
        if not is_rig(path):
            known = [*_CLOCKS, "camera", "id", "track", LABELLED, *GROUND, *BOX_HEADINGS]
            return cls(path, [read_table(path, required, known)], inputs=[path])
        config = read_rig_config(path)
        tables, parts = zip(*Detections(config).parsed(), strict=True)
        rows = pd.concat(parts, ignore_index=True).rename(columns={"frame": "instant"})
        rows["camera"] = np.array([c.name for c in config.cameras], object)[rows["camera"]]
        if all("frame" in table for table in tables):  # a camera's own file counts from 1
            written = np.concatenate([table.integers("frame") for table in tables])
            rows["frame"] = written - rows["camera"].isin(config.box_files)
        return cls(path, tables, rows, config.inputs)

    def __len__(self) -> int:
        return sum(map(len, self.tables))

    def __contains__(self, column: str) -> bool:
        in_rig = self.parsed is not None and column in self.parsed
        return in_rig or all(column in table for table in self.tables)

    @property
    def has_boxes(self) -> bool:
        return "camera" in self and sum(heading in self for heading in BOX_HEADINGS) >= 4

    def take(self, rows: np.ndarray) -> Self:
        """The rows in the mask."""
        parts = np.split(rows, np.cumsum([*map(len, self.tables)])[:-1])
        tables = [table.take(part) for table, part in zip(self.tables, parts, strict=True)]
        parsed = None if self.parsed is None else self.parsed[rows]
        return replace(self, tables=tables, parsed=parsed)

    def refuse(self, faulty: ArrayLike, cause: str, fix: str) -> None:
        for table in self.take(np.asarray(faulty)).tables:
            table.refuse(np.ones(len(table)), cause, fix)

    def is_person(self) -> np.ndarray:
        return np.concatenate([*map(is_person, self.tables)])

    def names(self, column: str) -> np.ndarray:
        """[rows] the `id` or `track` as text; empty for none."""
        return np.concatenate([identities_in(table, column) for table in self.tables])

    def labelled(self, frame: np.ndarray) -> np.ndarray:
        stated = np.concatenate([*map(stated_labels, self.tables)])
        return labelled_rows(frame, self.names("id") != "", stated)

    def clock(self, name: str) -> np.ndarray:
        """[rows] whole numbers for `instant` and `frame`, and seconds for `time`."""
        if self.parsed is not None and name in self.parsed:
            return self.parsed[name].to_numpy()
        return np.concatenate(
            [read_seconds(t) if name == "time" else t.integers(name) for t in self.tables]
        )

    def cameras(self) -> np.ndarray:
        if self.parsed is not None:
            return self.parsed["camera"].to_numpy(object)
        return camera_names(self.tables[0], "camera")

    def boxes(self) -> np.ndarray:
        """[rows, 4] x, y, w, h."""
        if self.parsed is not None:
            return self.parsed[BOX_COLUMNS].to_numpy()
        return read_boxes(self.tables[0])

    def points(self) -> np.ndarray:
        """[rows, 2] metres; NaN where a cell is empty."""

        def metres(table: Table) -> np.ndarray:
            table.require(*GROUND)
            place = np.column_stack([table.numbers(name, empty=np.nan) for name in GROUND])
            return place / [_PER_METRE.get(table.unit(name), 1) for name in GROUND]

        place = np.concatenate([*map(metres, self.tables)])
        far = (abs(place) > _FARTHEST).any(1)
        self.refuse(far, "the position is too large to compute with", "give it in metres")
        return np.where(np.isnan(place).any(1, keepdims=True), np.nan, place)

    def rig_frames(self) -> np.ndarray:
        """[rows] the instants, which are the frames unless a column says otherwise."""
        return self.clock("instant" if "instant" in self else "frame")


def common_frames(
    found: DetectionTable, truth: DetectionTable, boxes: bool, shift: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each side's frames, such that equal ones are one instant or, for `boxes`, one picture.

    `shift` is added to the first side's. Without one, boxes that are off by one are refused.
    """
    if not boxes:
        return found.rig_frames() + (shift or 0), truth.rig_frames()
    # The pictures that detection chose may lie some frames from the instant that they joined.
    clocks = ("frame", *_CLOCKS) if "held" in found else _CLOCKS
    clock = next((name for name in clocks if name in found and name in truth), "frame")
    own, true = found.clock(clock), truth.clock(clock)
    if clock == "time":
        rank = np.unique(np.append(own, true).round(3), return_inverse=True)[1]
        own, true = rank[: len(own)], rank[len(own) :]
    elif shift is None:
        _refuse_if_off_by_one(found, own, truth, true)
    return own + (shift or 0), true


def _refuse_if_off_by_one(
    found: DetectionTable, frame: np.ndarray, truth: DetectionTable, true_frame: np.ndarray
) -> None:
    """MOT files count frames from 1, and tables from 0. People still overlap a frame later."""
    (camera, true_camera), box = common_cameras(found, truth), found.boxes()
    shared = np.isin(true_frame[:, None] + [-1, 0, 1], frame).all(1)
    rows = np.flatnonzero(shared)[:: shared.sum() // _SAMPLE_BOXES + 1]
    if len(rows) < _LEAST_BOXES:
        return
    true, true_box = (true_frame[rows], true_camera[rows]), truth.boxes()[rows]

    def overlap(shift: int) -> np.ndarray:
        match = matching_boxes(*true, true_box, frame + shift, camera, box, least=0.1)
        return box_iou(true_box, box[match]) * (match >= 0)

    as_given = overlap(0)
    for shift in (-1, 1):
        gain = overlap(shift) - as_given
        if gain.mean() > _STANDARD_ERRORS * gain.std() / len(gain) ** 0.5:
            raise InputError(
                f"fits {truth.path} better with {shift:+} added to its frames",
                f"add --shift={shift} if one file counts from 0 and the other from 1, or --shift=0",
                found.path,
            )


def common_cameras(found: DetectionTable, truth: DetectionTable) -> tuple[np.ndarray, np.ndarray]:
    """Each side's cameras, numbered by the truth's names; -1 for one that the truth lacks."""
    (index, written), true = pd.factorize(found.cameras()), truth.cameras()
    known = sorted(set(true))
    names = spelt_as(list(written), known)
    if unknown := [name for name in names if name not in known]:
        cause = f'camera "{unknown[0]}" is not in {truth.path}'
        if set(known).difference(names):
            raise InputError(cause, suggest(unknown[0], known), found.path)
        warn(f"{found.path}: {cause}, so it counts as not labelled")
    number = pd.Index(known).get_indexer
    return number(pd.Index(names))[index], number(pd.Index(true))


def judged_frames(frame: np.ndarray, true_frame: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """[N] whether the truth speaks for each frame, if only to say that nobody is in it.

    It does not for the frames whose rows it leaves unlabelled, nor for those between its own if
    these come at a regular step.

    >>> judged_frames(np.array([5, 6, 15]), np.array([0, 5, 10, 20, 25]), np.ones(5, bool))
    array([ True, False,  True])
    """
    known = np.unique(true_frame[labelled])
    step = np.gcd.reduce(np.diff(known)) if len(known) >= _LEAST_FOR_A_STEP else 1
    return ((frame - known[0]) % step == 0) & ~np.isin(frame, np.setdiff1d(true_frame, known))


def examined_frames(true_frame: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """[M] whether the tracks speak for each true frame. Between frames at a step, they do not.

    The step may vary a little, as that of a camera with another rate does. A longer gap is one in
    which nobody was found, so it counts at the same step.

    >>> np.flatnonzero(examined_frames(np.arange(24), np.array([0, 3, 6, 10, 13, 22]))).tolist()
    [0, 3, 6, 10, 13, 16, 19, 22]
    """
    known = np.unique(frame)
    if len(known) < _LEAST_FOR_A_STEP or not np.isin(true_frame, known).any():
        return np.ones(len(true_frame), bool)
    step = np.quantile(np.diff(known), 0.1, method="lower")
    before = known[(known.searchsorted(true_frame, "right") - 1).clip(0)]
    apart = abs(known[nearest(known, true_frame)] - true_frame)
    return (apart == 0) | (((true_frame - before) % step == 0) & (apart > step / 2))
