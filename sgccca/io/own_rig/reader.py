"""A whole rig as one `Recording`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sgccca.core.recording import REQUIRED_FIELDS, Recording, only_labelled
from sgccca.core.scale import fit_ground_frame
from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import identities
from sgccca.io.own_rig.boxes import number_identities, read_identities, refuse_crowds
from sgccca.io.own_rig.config import RigConfig, read_rig_config
from sgccca.io.own_rig.detections import Detections
from sgccca.io.own_rig.embeddings import Embeddings
from sgccca.io.own_rig.labels import labelled_rows, stated_labels
from sgccca.io.tables import Table

_SAMPLE_BOXES = 20_000
_METRIC_UNITS = (1.0, 100.0, 1000.0)  # in a metre
_UNIT_SLACK = 1.4  # the factor by which people may be taller or shorter than is assumed


def read_rig(
    rig: Path | str | RigConfig,
    *,
    embeddings: bool = True,
    labelled: bool | Literal["if_any"] = False,
    everything: bool = False,
) -> Recording:
    """A rig's boxes, in the order of its files, on a ground in metres.

    Args:
        rig: A rig's folder, or its YAML file. With pictures and no boxes yet, it gives no rows.
        embeddings: Whether to read the appearance features that it names.
        labelled: Whether it must have identities. They are read wherever there are any.
            With "if_any" it may have none, but faulty ones are refused.
        everything: Whether to keep the rows that are no person, such as those of another class.
            They have a `score` of minus infinity, and no identity.

    >>> folder = getfixture("tmp_path")
    >>> _ = (folder / "rig.yaml").write_text("{fps: 25, cameras: {door: {size: [640, 480]}}}")
    >>> _ = (folder / "detections.csv").write_text("frame,camera,x,y,w,h\\n50,door,9,9,30,90")
    >>> read_rig(folder).table["time"].tolist()
    [2.0]
    """
    config = rig if isinstance(rig, RigConfig) else read_rig_config(rig)
    if not (config.has_boxes or labelled) and (config.videos or config.images):
        return to_recording(config, pd.DataFrame(np.empty(0, list(REQUIRED_FIELDS.items()))))
    required, labelled = labelled not in (False, "if_any"), bool(labelled)
    if required and config.local_ids:
        raise InputError(
            "says ids: per_camera, so its ids are no identities to train or test on",
            "give a person one id in every camera, and remove that line",
            config.file,
        )
    detections = Detections(config)
    chunks = list(detections.parsed())
    table = pd.concat([boxes for _, boxes in chunks], ignore_index=True)
    person = (
        np.ones(len(table), bool) if "score" not in table else table["score"].to_numpy() != -np.inf
    )
    people = table if person.all() else table[person].reset_index(drop=True)
    refuse_crowds(*np.unique(people["frame"], return_counts=True), config.name)
    recording = replace(to_recording(detections.config, people), table=table)
    if embeddings and config.embeddings:
        stored = Embeddings(config.embeddings, detections.keys(table))
        recording = replace(recording, embedding=stored.read(np.arange(len(table))))
    if not config.local_ids:
        identity = _identities([rows for rows, _ in chunks], table, person, labelled)
        recording = _unless_per_camera(replace(recording, identity=identity), config, labelled)
    if required and recording.identity is None:
        raise InputError(
            "has no identities to train or test on",
            "add a column id, equal for one person in every camera; sgccca associate needs none",
            chunks[0][0].path,
        )
    return recording if everything or person.all() else recording.take(person)


def to_recording(config: RigConfig, table: pd.DataFrame, rig: Rig | None = None) -> Recording:
    """Parsed boxes under the described cameras. Without `rig`, they fix its unit and origin."""
    sources = config.footage
    recording = Recording(
        Rig.from_cameras(config.cameras) if rig is None else rig,
        table,
        name=config.name,
        encoder=config.embeddings.stem if config.embeddings else "appearance",
        footage={c.name: config.footage_of(c) for c in config.cameras if c.name in sources},
        fps=config.fps,
    )
    if rig is not None:
        return recording
    sample = recording.at_frames(sample_frames(recording.frames, len(recording)))
    fitted = fit_ground_frame(sample, config.units_per_metre).rig
    if config.metric and not config.units_per_metre and len(sample):
        # People's heights tell which unit the tool had, and then the tool's own measure is better.
        estimate = float(fitted.units_per_metre[0])
        for unit in _METRIC_UNITS:
            if 1 / _UNIT_SLACK < unit / estimate < _UNIT_SLACK:
                fitted = fitted.reframed(scale=unit / estimate)
    return replace(recording, rig=fitted)


def sample_frames(frames: np.ndarray, boxes: int) -> np.ndarray:
    """Evenly spread frames, enough to fix a unit, however the recording is ordered or split."""
    return frames[:: boxes // _SAMPLE_BOXES + 1]


def _unless_per_camera(recording: Recording, config: RigConfig, labelled: bool) -> Recording:
    """The recording, without its identities if they turn out to be each camera's own numbers."""
    if recording.identity is None or config.shared_ids:
        return recording
    if not identities.by_position(recording):
        if labelled and identities.stand_apart(recording):
            warn(
                f"{config.file}: boxes with one id do not stand together, so either the ids are "
                "each camera's own or the calibration is wrong; run sgccca check"
            )
        return recording
    cause = "its ids are each camera's own: where cameras see one person, they give different ids"
    if labelled:
        fix = (
            "give a person one id in every camera; or, if they have one, write ids: shared; or "
            "write ids: per_camera to train without labels"
        )
        raise InputError(f"{cause}, so they cannot be trained or tested on", fix, config.file)
    warn(
        f"{config.file}: {cause}, so they are not taken for identities; write ids: per_camera to "
        "confirm that, or ids: shared to deny it"
    )
    return replace(recording, identity=None)


def _identities(
    chunks: list[Table], table: pd.DataFrame, person: np.ndarray, labelled: bool
) -> Tensor | None:
    names = np.concatenate([read_identities(chunk) for chunk in chunks])
    identity = number_identities(np.where(person, names, ""))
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
        stated = np.concatenate([stated_labels(chunk) for chunk in chunks])
        known = labelled_rows(table["frame"].to_numpy(), identity >= 0, stated)
        return only_labelled(torch.from_numpy(identity), torch.from_numpy(known))
    return None
