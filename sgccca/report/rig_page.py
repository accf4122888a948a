"""The page for a rig: who is who, frame by frame."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sgccca.core.recording import Recording
from sgccca.errors import InputError, Remarks, collected_remarks
from sgccca.io.box_files import is_person
from sgccca.io.own_rig import Detections, RigConfig, read_rig, read_rig_config
from sgccca.io.own_rig.boxes import read_identities
from sgccca.ops.graphs import is_labelled
from sgccca.pipeline.runner import Runner
from sgccca.report.page import write_page
from sgccca.report.viewer.answers import with_answers
from sgccca.report.viewer.count import people_in
from sgccca.report.viewer.predictions import with_predictions
from sgccca.report.viewer.view import Stretch, cut, page_load, require_room, view
from sgccca.utils.files import protect_inputs

_MOST_ASSOCIATED = 300_000  # boxes


def write_rig_report(
    rig: Path,
    saved: Path | None,
    output: Path,
    method: str | None = None,
    checkpoint: Path | None = None,
    stretch: Stretch | None = None,
    earlier: Remarks | None = None,
    people: int | None = None,
) -> dict[str, Any]:
    """Show the `saved` predictions, or else those of the method. Returns what was shown.

    The page lists its own warnings and notes, after the `earlier` ones that came with `saved`.
    `people` is the count that came with it; without one, its tracks are counted.
    """
    if saved and (method or checkpoint):
        raise InputError("holds predictions already", "leave it out to run a method", saved)
    with collected_remarks(earlier) as remarks:
        config = read_rig_config(rig)
        config.require_boxes()
        inputs = [*config.inputs, *filter(None, [saved, checkpoint])]
        protect_inputs(output, inputs)
        shown, source = _view(config, saved, method, checkpoint, stretch)
    if people is not None:
        shown["summary"]["people"] = people
    context = {"title": config.name, "source": source, "views": [shown], "remarks": remarks}
    write_page(output, "rig.html", inputs, **context)
    return {"output": str(output)} | shown["summary"]


def _view(
    config: RigConfig,
    saved: Path | None,
    method: str | None,
    checkpoint: Path | None,
    stretch: Stretch | None,
) -> tuple[dict[str, Any], str]:
    """What the viewer shows, and in words where its answers come from."""
    recording = stated = _with_labels(read_rig(config, embeddings=not saved), config)
    if saved:
        recording = with_predictions(recording, config, saved)
    if not len(recording):
        raise InputError("has no boxes to show", "add the detections", saved or config.file)
    if stretch:
        require_room([recording], stretch)
    whole, recording = recording, cut(recording, stretch)
    frames = recording.frames
    if saved:
        source = f"predictions from {saved.name}"
    else:
        runner = Runner(method, checkpoint)
        runner.require_calibration(config)
        runner.check(_sample(whole), Detections(config).by_time, len(whole) < _MOST_ASSOCIATED)
        sample = recording if stretch else _sample(recording)
        recording = with_answers(sample, runner.stream(runner.batches(sample)))
        source = f"matched by {runner.method.name}"
    shown = view(recording, 1 if stretch else 1 / page_load(recording), frames, config.area)
    if saved and shown["tracked"]:
        shown["summary"]["people"] = people_in(whole, stated, config.area)
    return shown | {"in_area": config.area is not None}, source


def _with_labels(recording: Recording, config: RigConfig) -> Recording:
    """Identities are numbered when a rig is read; the page shows them as written, or None."""
    if recording.identity is None:
        return recording
    tables = Detections(config).tables()
    label = np.concatenate([read_identities(table)[is_person(table)] for table in tables])
    label = np.where(is_labelled(recording.identity), label, None)  # type: ignore[call-overload]
    return replace(recording, table=recording.table.assign(label=label))


def _sample(recording: Recording) -> Recording:
    return recording.at_frames(recording.frames[:: len(recording) // _MOST_ASSOCIATED + 1])
