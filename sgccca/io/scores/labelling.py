"""Gives a detector's boxes the identities of a separate truth."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from sgccca.core.recording import FALSE_DETECTION, Recording, only_labelled
from sgccca.errors import InputError, warn
from sgccca.io.ground_truth import Area, matching_boxes, matching_points
from sgccca.io.own_rig import read_rig, read_rig_config
from sgccca.io.own_rig.boxes import number_identities
from sgccca.io.own_rig.config import RIG_FILE, RigConfig
from sgccca.io.own_rig.labels import LABELLED, label_columns
from sgccca.io.own_rig.writer import write_rig, write_rig_config
from sgccca.io.scores.boxes import require_labels
from sgccca.io.scores.detection_table import (
    GROUND,
    DetectionTable,
    common_cameras,
    common_frames,
    is_rig,
)
from sgccca.io.scores.tracks import points_of
from sgccca.io.tables import write_table
from sgccca.io.tables.table import column_key

_SUSPICIOUS_SHARE = 0.1


def write_labelled(
    source: Path, truth: Path, output: Path, area: Area | None, shift: int | None
) -> np.ndarray:
    """Copy a table to a table, or a rig to a rig, with ids. Returns its rows' identities."""
    found, true = DetectionTable.read(source), DetectionTable.read(truth, ["id"])
    recording = read_rig(_without_ids(source), everything=True) if is_rig(source) else None
    identity, names = identities_from(found, true, recording, area, shift)
    inputs = [*found.inputs, *true.inputs]
    if recording is None:
        write_table(output, _with_ids(found, identity, names), inputs)
        return identity
    config, table = read_rig_config(source), output / "detections.csv"
    for path in (table, output / RIG_FILE):
        if path.exists():
            raise InputError("exists already", "choose a new folder", path)
    if config.box_files:  # their rows become one table
        labelled = replace(recording, identity=torch.from_numpy(identity))
        write_rig(labelled.take(found.is_person()), output)
    else:
        write_table(table, _with_ids(found, identity, names), inputs)
        write_rig_config(replace(config, table=table, local_ids=False, shared_ids=True), output)
    return identity


def identities_from(
    found: DetectionTable,
    truth: DetectionTable,
    recording: Recording | None,
    area: Area | None,
    shift: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """[rows] identities as a `Recording` has them, and the same as the truth spells them.

    `recording` has the rows of `found`, if they are a rig's. A box is not labelled if its frame is
    not, or if it matches nobody and stands outside the `area`.
    """
    truth, person = truth.take(truth.is_person()), found.is_person()
    on_the_ground = GROUND[0] in truth and not truth.has_boxes
    if recording is None and (on_the_ground or area):
        cause = "has no calibration, which positions on the ground need"
        raise InputError(cause, "give the rig's folder in place of its table", found.path)
    frame, true_frame = common_frames(found, truth, not on_the_ground, shift)
    require_labels(truth.path, labelled := truth.labelled(true_frame))
    known, true_names = np.isin(frame, true_frame[labelled]), truth.names("id")
    true_identity = number_identities(true_names)
    spelling = dict(zip(true_identity.tolist(), true_names, strict=True)) | {FALSE_DETECTION: ""}
    true_identity[~labelled] = FALSE_DETECTION - 1

    match = np.full(len(found), -1)
    if recording is not None and on_the_ground:
        true_frame, true_identity, point = points_of(truth, "id", true_frame, true_identity)
        match[person] = matching_points(recording.take(person), true_frame - (shift or 0), point)
    else:
        camera, true_camera = common_cameras(found, truth)
        own = frame[person], camera[person], found.boxes()[person]
        match[person] = matching_boxes(*own, true_frame, true_camera, truth.boxes())
        known &= camera >= 0
    identity = np.append(true_identity, FALSE_DETECTION)[match]
    known &= identity >= FALSE_DETECTION
    if recording is not None and area:
        known &= (match >= 0) | area.holds_boxes(recording)
    if not (identity >= 0).any():
        fix = "give a truth of the same frames and cameras, in the same pixels or metres"
        raise InputError(f"none of its boxes matches anyone in {truth.path}", fix, found.path)
    if (matches := (identity >= 0).sum()) < _SUSPICIOUS_SHARE * known.sum():
        warn(f"only {matches:,} boxes of {found.path} match; check the truth's frames and unit")
    names = np.array([spelling.get(number, "") for number in identity.tolist()], object)
    return only_labelled(torch.from_numpy(identity), torch.from_numpy(known)).numpy(), names


def _without_ids(rig: Path) -> RigConfig:
    """Whatever ids it has are about to be replaced, so they are not judged."""
    return replace(read_rig_config(rig), local_ids=True)


def _with_ids(found: DetectionTable, identity: np.ndarray, names: np.ndarray) -> pa.Table:
    """The user's own cells. Their `id` and `labelled` stay, as `input_id` and `input_labelled`."""
    cells = pa.concat_tables([table.cells for table in found.tables])
    headings = list(cells.column_names)
    for index, heading in enumerate(headings):
        if column_key(heading) in ("id", LABELLED):
            while column_key(headings[index]) in map(column_key, cells.column_names):
                headings[index] = f"input_{headings[index].strip()}"
    # Which rows share an instant may depend on the rig, so a table by time states every label.
    by_frame = "instant" in found or "frame" in found
    frame = found.rig_frames() if by_frame else np.arange(len(found))
    added = label_columns(frame, identity) | {"id": np.where(names == "", None, names)}  # type: ignore[call-overload]
    columns = [*cells.columns, *map(pa.array, added.values())]
    return pa.table(columns, names=[*headings, *added])
