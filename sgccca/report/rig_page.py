"""The page for a rig: who was matched with whom, frame by frame."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sgccca.core.recording import Recording
from sgccca.errors import InputError
from sgccca.io.own_rig import read_rig, read_rig_config
from sgccca.pipeline.runner import Runner
from sgccca.report.page import write_page
from sgccca.report.predictions import GROUND_COLUMNS, with_predictions
from sgccca.report.rig_frames import describe_frames, frames_to_show, least_confident, pictures
from sgccca.report.rig_map import ground_map
from sgccca.utils.files import protect_inputs

_MOST_ASSOCIATED = 300_000  # boxes


def write_rig_report(
    rig: Path, saved: Path | None, output: Path, method: str | None, checkpoint: Path | None
) -> dict[str, Any]:
    """Show the `saved` predictions, or else those of the method. Returns what was shown."""
    if saved and (method or checkpoint):
        raise InputError("holds predictions already", "leave it out to run a method", saved)
    config = read_rig_config(rig)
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
