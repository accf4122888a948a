"""A whole rig as one `Recording`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sgccca.core.recording import REQUIRED_FIELDS, Footage, Recording
from sgccca.core.scale import fit_ground_frame
from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig.boxes import number_identities, read_identities, refuse_crowds
from sgccca.io.own_rig.config import RigConfig, read_rig_config
from sgccca.io.own_rig.detections import Detections
from sgccca.io.own_rig.embeddings import read_embeddings
from sgccca.io.tables import Table

_SAMPLE_BOXES = 20_000


def read_rig(
    rig: Path | str | RigConfig, *, embeddings: bool = True, labelled: bool = False
) -> Recording:
    """One row per row of the rig's files, in their order, with the ground in metres.

    Identities are read if there are any; a `labelled` rig must have them.
    """
    config = rig if isinstance(rig, RigConfig) else read_rig_config(rig)
    if not (config.has_boxes or labelled) and (config.videos or config.images):
        empty = {name: np.empty(0, kind) for name, kind in REQUIRED_FIELDS.items()}
        return to_recording(config, pd.DataFrame(empty))
    if labelled and config.local_ids:
        raise InputError(
            "says ids: per_camera, so its ids are no identities to train or test on",
            "give a person one id in every camera, and remove that line",
            config.file,
        )
    detections = Detections(config)
    chunks = list(detections.parsed())
    table = pd.concat([boxes for _, boxes in chunks], ignore_index=True)
    refuse_crowds(*np.unique(table["frame"], return_counts=True), config.name)
    recording = to_recording(detections.config, table)
    if embeddings and config.embeddings:
        recording = replace(recording, embedding=read_embeddings(config.embeddings, len(table)))
    if config.local_ids:
        return recording
    return replace(recording, identity=_identities([rows for rows, _ in chunks], table, labelled))


def to_recording(config: RigConfig, table: pd.DataFrame, rig: Rig | None = None) -> Recording:
    """Parsed boxes under the described cameras. Without `rig`, they fix its unit and origin."""
    sources = {**config.images, **config.videos}
    recording = Recording(
        Rig.from_cameras(config.cameras) if rig is None else rig,
        table,
        name=config.name,
        encoder=config.embeddings.stem if config.embeddings else "appearance",
        footage={
            camera.name: Footage(sources[camera.name], camera.frame_offset)
            for camera in config.cameras
            if camera.name in sources and camera.name not in config.camera_fps
        },
        fps=config.fps,
    )
    if rig is not None:
        return recording
    sample = recording.at_frames(sample_frames(recording.frames, len(recording)))
    return replace(recording, rig=fit_ground_frame(sample, config.units_per_metre).rig)


def sample_frames(frames: np.ndarray, boxes: int) -> np.ndarray:
    """Evenly spread frames, enough to fix a unit, however the recording is ordered or split."""
    return frames[:: boxes // _SAMPLE_BOXES + 1]


def _identities(chunks: list[Table], table: pd.DataFrame, labelled: bool) -> Tensor | None:
    identity = number_identities(np.concatenate([read_identities(chunk) for chunk in chunks]))
    twice = table[["frame", "camera"]].assign(id=identity).duplicated().to_numpy() & (identity >= 0)
    if twice.any():
        row = int(twice.argmax())
        for chunk in chunks:
            if row < len(chunk):
                break
            row -= len(chunk)
        cause = f'id "{chunk.text("id")[row]}" already has a box in this picture'
        if labelled:
            raise chunk.error(row, cause, "give a person one box per picture, and false ones id -1")
        warn(str(chunk.error(row, cause, "the ids are ignored")))
        return None
    if (identity >= 0).any():
        return torch.from_numpy(identity)
    if labelled:
        raise InputError(
            "has no identities to train or test on",
            "add a column id, equal for one person in every camera; sgccca associate needs none",
            chunks[0].path,
        )
    return None
