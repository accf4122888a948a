"""The page for a rig: who was matched with whom, frame by frame."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sgccca.association.runner import Runner
from sgccca.errors import InputError
from sgccca.geometry import foot_points
from sgccca.io.own_rig import Description, read_description, read_rig
from sgccca.io.own_rig.boxes import BOX_HEADINGS, CameraNames, read_boxes
from sgccca.io.own_rig.description import RIG_FILE
from sgccca.io.tables import Table, protect_inputs, read_table
from sgccca.recording import BOX_COLUMNS, Recording
from sgccca.report.page import write_page
from sgccca.report.rig_frames import describe_frames, frames_to_show, least_confident, pictures
from sgccca.report.rig_map import ground_map

_MOST_ASSOCIATED = 300_000  # boxes
_GROUND = ["ground_x", "ground_y"]


def is_rig(path: Path) -> bool:
    named = path.suffix.lower() in (".yaml", ".yml") and not path.is_dir()
    return named or any((path / name).is_file() for name in (RIG_FILE, "rig.yml"))


def write_rig_report(
    paths: list[Path], output: Path, method: str | None = None, checkpoint: Path | None = None
) -> dict[str, Any]:
    """`paths` are a rig, and optionally what `associate` wrote for it; else the method is run."""
    rigs, saved = [p for p in paths if is_rig(p)], [p for p in paths if not is_rig(p)]
    if len(rigs) > 1 or len(saved) > 1:
        raise InputError("a page shows one rig", "give it, and at most one table of predictions")
    if saved and (method or checkpoint):
        raise InputError("holds predictions already", "leave it out to run a method", saved[0])
    description = read_description(rigs[0])
    inputs = [*description.inputs, *saved, *filter(None, [checkpoint])]
    protect_inputs(output, inputs)
    recording = read_rig(description, embeddings=not saved)
    if saved:
        recording = _with_saved(recording, description, saved[0])
    if not (total := len(recording.frames)):
        raise InputError("has no boxes to show", "add the detections", [*saved, *rigs][0])
    if saved:
        source = f"predictions from {saved[0].name}"
    else:
        runner = Runner(method, checkpoint)
        runner.require_calibration(description)
        recording, source = _associated(recording, runner), f"matched by {runner.method.name}"

    doubtful = least_confident(recording.table)
    frames = frames_to_show(recording, doubtful.index.to_numpy(np.int64))
    doubtful = doubtful[doubtful.index.isin(frames)]
    shown, rig = recording.at_frames(frames), recording.rig
    cameras = [
        {"name": name, "size": size, "pictures": pictures(recording, name, frames)}
        for name, size in zip(rig.names, rig.size.tolist(), strict=True)
    ]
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
    data = {
        "cameras": cameras,
        "frames": describe_frames(shown.table),
        "map": ground_map(rig, shown.table[_GROUND].to_numpy()),
    }
    write_page(
        output,
        "rig.html",
        inputs,
        title=description.name,
        source=source,
        data=data,
        summary=summary,
    )
    return summary


def _associated(recording: Recording, runner: Runner) -> Recording:
    sample = recording.at_frames(recording.frames[:: len(recording) // _MOST_ASSOCIATED + 1])
    runner.check(sample)
    return replace(sample, table=sample.table.join(pd.DataFrame(runner.associate(sample))))


def _with_saved(recording: Recording, description: Description, path: Path) -> Recording:
    """The rig with the boxes and answers of a table of predictions."""
    optional = ["frame", "instant", "confidence", *_GROUND, *BOX_HEADINGS]
    saved = read_table(path, required=["camera", "cluster"], optional=optional)
    camera = CameraNames(recording.rig.names).indices(saved)
    if "instant" in saved:
        frame = saved.integers("instant")
    else:
        first = [c.frame_offset + (c.name in description.mot_files) for c in description.cameras]
        frame = saved.integers("frame") - np.array(first)[camera]
    saved.refuse(saved.blank("cluster"), "cluster is empty", "give a lone box one of its own")
    table = pd.DataFrame(_saved_boxes(saved), columns=BOX_COLUMNS)
    table = table.assign(frame=frame, camera=camera, cluster=saved.text("cluster"))
    recording = replace(recording, table=table, identity=None)
    feet = recording.rig.to_ground(foot_points(recording.box), recording.camera)
    fallbacks = [np.nan, *(feet + recording.rig.origin[0]).numpy().T]
    columns = {
        name: saved.numbers(name, np.nan) if name in saved else fallback
        for name, fallback in zip(["confidence", *_GROUND], fallbacks, strict=True)
    }
    return replace(recording, table=table.assign(**columns))


def _saved_boxes(saved: Table) -> np.ndarray:
    """Where MOT files join a table with other headings, each row fills only its own columns."""
    if "w" not in saved.cells.column_names or not (other := saved.blank("w")).any():
        return read_boxes(saved)
    box = np.empty((len(saved), 4))
    box[~other] = read_boxes(saved.take(~other))
    box[other] = read_boxes(replace(saved, cells=saved.cells.drop_columns("w")).take(other))
    return box
