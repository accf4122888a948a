"""The page for a rig: who was matched with whom, frame by frame."""

import base64
import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy.optimize import linear_sum_assignment

from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.errors import InputError, warn
from sgccca.io.own_rig import read_rig, read_rig_config
from sgccca.pipeline.runner import Runner
from sgccca.report.page import write_page
from sgccca.report.predictions import GROUND_COLUMNS, with_predictions
from sgccca.report.rig_map import ground_map
from sgccca.utils.files import protect_inputs
from sgccca.video import read_pictures

_MOST_ASSOCIATED = 300_000  # boxes
_MOST_FRAMES = 1000
_MOST_BOXES = 60_000
_MOST_PICTURES = 480
_PICTURE_SIDE = 480  # pixels
_DOUBTFUL, _MOMENTS = 12, 60  # frames to list, each from another of so many parts of the recording
_STRIDE = 2.0  # metres within which a person keeps a colour from one frame to the next


def write_rig_report(
    rig: Path, saved: Path | None, output: Path, method: str | None, checkpoint: Path | None
) -> dict[str, Any]:
    """Show the `saved` predictions, or else those of the method. Returns what was shown."""
    if saved and (method or checkpoint):
        raise InputError("holds predictions already", "leave it out to run a method", saved)
    config = read_rig_config(rig)
    config.require_boxes()
    inputs = [*config.inputs, *filter(None, [saved, checkpoint])]
    protect_inputs(output, inputs)
    recording = read_rig(config, embeddings=not saved)
    if saved:
        recording = with_predictions(recording, config, saved)
    if not (total := len(recording.frames)):
        raise InputError("has no boxes to show", "add the detections", saved or rig)
    if saved:
        source = f"predictions from {saved.name}"
    else:
        runner = Runner(method, checkpoint)
        runner.require_calibration(config)
        recording, source = _associated(recording, runner), f"matched by {runner.method.name}"

    doubtful = least_confident(recording.table)
    frames = frames_to_show(recording, doubtful.index.to_numpy(np.int64))
    doubtful = doubtful[doubtful.index.isin(frames)]
    summary = {
        "output": str(output),
        "frames": total,
        "frames_matched": len(recording.frames),
        "frames_shown": len(frames),
        "least_confident": [
            {"frame": frame, "confidence": round(confidence, 4)}
            for frame, confidence in zip(doubtful.index.tolist(), doubtful.tolist(), strict=True)
        ],
    }
    context = {"title": config.name, "source": source, "summary": summary}
    write_page(output, "rig.html", inputs, data=_drawing(recording, frames), **context)
    return summary


def _drawing(recording: Recording, frames: np.ndarray) -> dict[str, Any]:
    """What `rig.js` draws."""
    shown, rig = recording.at_frames(frames).table, recording.rig
    cameras = [
        {"name": name, "size": size, "pictures": pictures(recording, name, frames)}
        for name, size in zip(rig.names, rig.size.tolist(), strict=True)
    ]
    return {
        "cameras": cameras,
        "frames": describe_frames(shown),
        "map": ground_map(rig, shown[GROUND_COLUMNS].to_numpy()),
    }


def _associated(recording: Recording, runner: Runner) -> Recording:
    sample = recording.at_frames(recording.frames[:: len(recording) // _MOST_ASSOCIATED + 1])
    runner.check(sample)
    return replace(sample, table=sample.table.join(pd.DataFrame(runner.associate(sample))))


def least_confident(table: pd.DataFrame) -> pd.Series:
    """The lowest mean confidences by frame, far enough apart to be different moments."""
    confidence = table.groupby("frame")["confidence"].mean()
    moment = np.arange(len(confidence)) * _MOMENTS // len(confidence)
    ranked = confidence.to_frame().assign(moment=moment).dropna()
    ranked = ranked.sort_values("confidence", kind="stable").drop_duplicates("moment")
    return ranked["confidence"].head(_DOUBTFUL)


def frames_to_show(recording: Recording, doubtful: np.ndarray) -> np.ndarray:
    """All of them; or the most doubtful and an even spread, as many as keep the page small."""
    frames = recording.frames
    room = min(_MOST_FRAMES, _MOST_BOXES * len(frames) // len(recording))
    if recording.footage:
        room = min(room, _MOST_PICTURES // len(recording.footage))
    room = max(room, 1)
    if len(frames) <= room:
        return frames
    doubtful = doubtful[: room // 2]
    spread = np.linspace(0, len(frames) - 1, room - len(doubtful)).round().astype(int)
    return np.union1d(frames[spread], doubtful)


def describe_frames(table: pd.DataFrame) -> list[dict[str, Any]]:
    """With people as [name, colour, x, y, confidence] and boxes as [person, camera, x, y, w, h]."""
    people = table.groupby(["frame", "cluster"])[[*GROUND_COLUMNS, "confidence"]].mean()
    described: list[dict[str, Any]] = []
    places, colours = np.empty((0, 2)), np.empty(0, dtype=int)
    for frame, rows in table.groupby("frame"):
        own = people.loc[[frame]].droplevel("frame")
        values = own.to_numpy()
        places, colours = values[:, :2], _carried_colours(places, colours, values[:, :2])
        listed = np.where(np.isfinite(values), values.round(2), np.array(None)).tolist()
        owners = np.column_stack([own.index.get_indexer(pd.Index(rows["cluster"])), rows["camera"]])
        boxes = rows[BOX_COLUMNS].to_numpy(float).round(1)
        described.append(
            {
                "frame": int(rows["frame"].iloc[0]),
                "people": [
                    [str(name), colour, *rest]
                    for name, colour, rest in zip(own.index, colours.tolist(), listed, strict=True)
                ],
                "boxes": [a + b for a, b in zip(owners.tolist(), boxes.tolist(), strict=True)],
            }
        )
    return described


def pictures(recording: Recording, camera: str, frames: np.ndarray) -> list[str | None] | None:
    """Data addresses; None for what the footage lacks, where the page draws an outline."""
    if (footage := recording.footage.get(camera)) is None:
        return None
    begun = footage.numbers(frames) >= 0
    try:
        found = [_address(picture) for picture in read_pictures(recording, camera, frames[begun])]
    except InputError as error:
        warn(f'{error}. The page shows camera "{camera}" without its pictures')
        return None
    return [*[None] * int((~begun).sum()), *found]


def _address(picture: Image.Image) -> str:
    picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    picture.save(encoded := io.BytesIO(), "JPEG", quality=65)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _carried_colours(before: np.ndarray, colours: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Clusters are numbered anew in each frame; without this, colours would flicker."""
    carried = np.full(len(now), -1)
    if len(before) * len(now) < 1e6:
        distance = np.fmin(np.linalg.norm(now[:, None] - before, axis=2), _STRIDE)
        new, old = linear_sum_assignment(distance)
        near = distance[new, old] < _STRIDE
        carried[new[near]] = colours[old[near]]
    carried[carried < 0] = np.setdiff1d(np.arange(len(now)), carried)[: (carried < 0).sum()]
    return carried
