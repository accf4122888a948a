"""A table of predictions, as `associate` or another method wrote it, back on its rig."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.geometry.projective import foot_points
from sgccca.io.own_rig import RigConfig
from sgccca.io.own_rig.boxes import BOX_HEADINGS, CameraNames, read_boxes
from sgccca.io.scores.boxes import identities_in
from sgccca.io.tables import Table, read_table

GROUND_COLUMNS = ["ground_x", "ground_y"]
_FARTHEST = 1e15  # metres


def with_predictions(recording: Recording, config: RigConfig, path: Path) -> Recording:
    """The rig with the boxes and answers of a table of predictions."""
    optional = ["frame", "instant", "confidence", *GROUND_COLUMNS, *BOX_HEADINGS]
    saved = read_table(path, required=["camera", "cluster"], optional=optional)
    camera = CameraNames(recording.rig.names).indices(saved)
    frame = _rig_frames(saved, config, camera)
    table = pd.DataFrame(_saved_boxes(saved), columns=BOX_COLUMNS)
    table = table.assign(frame=frame, camera=camera, cluster=_clusters(saved, frame))
    recording = replace(recording, table=table, identity=None)
    feet = recording.rig.to_ground(foot_points(recording.box), recording.camera)
    answers = {"confidence": _confidence(saved)}
    for name, foot in zip(GROUND_COLUMNS, (feet + recording.rig.origin[0]).numpy().T, strict=True):
        answers[name] = _metres(saved, name) if name in saved else foot
    return replace(recording, table=table.assign(**answers))


def _rig_frames(saved: Table, config: RigConfig, camera: np.ndarray) -> np.ndarray:
    """A row keeps its camera's own frame number, which in a MOT file counts from 1."""
    if "instant" in saved:
        return saved.integers("instant")
    first = [c.frame_offset + (c.name in config.mot_files) for c in config.cameras]
    return saved.integers("frame") - np.array(first)[camera]


def _clusters(saved: Table, frame: np.ndarray) -> np.ndarray:
    """As for `score`, a box whose cluster is empty or -1 is alone. It gets -1, -2 and so on."""
    names = identities_in(saved, "cluster")
    alone = pd.Series(names == "")
    return np.where(alone, (-alone.groupby(frame).cumsum()).astype(str), names)


def _confidence(saved: Table) -> np.ndarray:
    if "confidence" not in saved:
        return np.full(len(saved), np.nan)
    values = saved.numbers("confidence", np.nan)
    fix = "give a probability, or remove the column"
    saved.refuse((values < 0) | (values > 1), "confidence is not from 0 to 1", fix)
    return values


def _metres(saved: Table, name: str) -> np.ndarray:
    values = saved.numbers(name, np.nan)
    fix = "give metres, or leave it empty"
    saved.refuse(abs(values) > _FARTHEST, f"{name} lies beyond any ground", fix)
    return values


def _saved_boxes(saved: Table) -> np.ndarray:
    """Where MOT files join a table with other headings, each row fills only its own columns."""
    if "w" not in saved.cells.column_names or not (other := saved.blank("w")).any():
        return read_boxes(saved)
    box = np.empty((len(saved), 4))
    box[~other] = read_boxes(saved.take(~other))
    box[other] = read_boxes(replace(saved, cells=saved.cells.drop_columns("w")).take(other))
    return box
