"""The pipeline with time: source, associate, track, and the files that come of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from sgccca.core.batch import Batch
from sgccca.core.scenes import to_batch
from sgccca.errors import warn
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import Detections, RigConfig
from sgccca.io.tables import table_writer
from sgccca.pipeline import driver
from sgccca.pipeline.mot import MotFiles, mot_paths
from sgccca.pipeline.online import OnlineTracking, tracked_answers
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.sinks import OutputRows, count_off_ground, warn_off_ground
from sgccca.pipeline.sources import TableSource
from sgccca.pipeline.spill import Spill
from sgccca.tracking import trajectories
from sgccca.tracking.follower import Follower
from sgccca.tracking.people import People
from sgccca.tracking.timeline import (
    USUAL_RATE,
    Timeline,
    rate_of_motion,
    warn_if_contradicted,
    warn_of_estimated_rate,
)
from sgccca.utils.progress import progress_bar

_WINDOWS_FOR_MOTION = 5
_ROWS_AT_A_TIME = 500_000

Step = tuple[Batch, np.ndarray, np.ndarray]  # with its `ANSWER` and `BOX` records
Sink = Callable[[Batch, np.ndarray, np.ndarray], None]


@dataclass(frozen=True)
class Outputs:
    """The files of `sgccca track`."""

    tracks: Path
    trajectories: Path | None = None
    people: Path | None = None
    mot: Path | None = None  # a folder


@dataclass
class TrackSummary:
    """What `track` reports."""

    frames: int = 0
    boxes: int = 0
    tracked_boxes: int = 0
    people: int = 0
    fps: float | None = None
    fps_from: str = ""  # "fps", "the videos", "the time column", "the motion" or "a guess"
    units_per_metre: float | None = None
    boxes_off_ground: int = 0


def track_files(
    detections: Detections,
    runner: Runner,
    outputs: Outputs,
    online: bool = False,
    min_score: float | None = None,
) -> TrackSummary:
    """Write each output whole, or else leave it as it was."""
    config = detections.config
    inputs = [*config.inputs, *runner.inputs]
    tables = outputs.tracks, outputs.trajectories, outputs.people
    mot_files = mot_paths(outputs.mot, config, inputs) if outputs.mot else []
    driver.require_distinct([*tables, *mot_files])
    runner.require_calibration(config)
    with ExitStack() as stack:
        writers = [path and stack.enter_context(table_writer(path, inputs)) for path in tables]
        write_rows, write_paths, write_people = writers
        assert write_rows
        scratch = driver.scratch_files(stack, outputs.tracks)
        tracking = Tracking(TableSource(detections, scratch(), min_score=min_score), runner, online)
        mot = MotFiles(mot_files, config, scratch()) if mot_files else None
        paths = _Paths(tracking) if write_paths or write_people else None
        chunks = tracking.run(scratch(), [sink for sink in (mot, paths) if sink is not None])
        driver.write_chunks(chunks, OutputRows(detections.heads, tracks=True), write_rows)
        if paths and write_paths:
            rows = paths.table.sort_values("frame", kind="stable")
            for start in range(0, max(len(rows), 1), _ROWS_AT_A_TIME):
                write_paths(rows[start : start + _ROWS_AT_A_TIME])
        if paths and write_people:
            write_people(paths.people())
        for writer in filter(None, writers):
            writer.finish()
        if mot:
            mot.write(tracking.person)
    return tracking.summary


class Tracking:
    """One pass over a source. Boxes get labels, which `person` turns into people afterwards."""

    def __init__(self, source: TableSource, runner: Runner, online: bool) -> None:
        self.source, self._runner, self.online = source, runner, online
        self.summary = TrackSummary()
        self.existence = np.zeros(1)  # by person
        self._person: np.ndarray | None = None  # by label, unless the labels are the people

    def run(self, scratch: IO[bytes], sinks: Sequence[Sink] = ()) -> driver.Chunks:
        """The user's rows with their answers, which wait in `scratch` meanwhile."""
        source, summary, stored = self.source, self.summary, Spill(scratch, "row")
        self._runner.check(source, tracked=True)
        rate = self._stated_rate()
        batches = driver.batches(source, self._runner)
        steps = self._online(batches, rate) if self.online else self._offline(batches, rate)
        with progress_bar("tracking", "frame", len(source.frames)) as progress:
            for batch, found, boxes in steps:
                stored.append(found)
                for sink in sinks:
                    sink(batch, found, boxes)
                summary.frames += batch.num_scenes
                summary.boxes += len(batch)
                summary.boxes_off_ground += count_off_ground(batch)
                progress.update(batch.num_scenes)
        warn_off_ground(summary.boxes_off_ground, summary.boxes)
        summary.tracked_boxes = sum(int((self.person(r["track"]) > 0).sum()) for r in stored.runs())
        summary.people = int((self.existence > 0).sum())
        self._report_rate(rate)
        return driver.answered(source, stored, person=self.person)

    def person(self, label: np.ndarray) -> np.ndarray:
        return label if self._person is None else self._person[label]

    def _offline(self, batches: Iterable[Batch], rate: float | None) -> Iterator[Step]:
        timed = "time" in self.source.detections.fields
        self.timeline = Timeline(rate or (None if timed else self._moving_rate), self._file)
        people, results = People(), self._runner.stream(batches)
        with closing(results):
            answers = ((b, association, self.timeline.of(b)) for b, association in results)
            for batch, boxes in Follower().follow(answers):
                people.add(batch, boxes)
                yield batch, tracked_answers(batch, boxes, boxes["piece"]), boxes
        self._person, self.existence = people.identify()
        self._note_unit(self.source.sample.rig)

    def _online(self, batches: Iterable[Batch], rate: float | None) -> Iterator[Step]:
        track = OnlineTracking(self.source.detections.config, self._runner, rate)
        self.timeline = track.timeline
        for batch in batches:
            scenes = torch.arange(batch.num_scenes)[:, None]
            parts = zip(*(track(batch.take_scenes(scene)) for scene in scenes), strict=True)
            found, boxes = (np.concatenate(part, dtype=part[0].dtype) for part in parts)
            tracked = found["track"] > 0
            arrivals = max(found["track"].max() + 1 - len(self.existence), 0)
            self.existence = np.pad(self.existence, (0, arrivals))
            np.maximum.at(
                self.existence, found["track"][tracked], expit(boxes["existence"][tracked])
            )
            yield batch, found, boxes
        self._note_unit(track.rig)

    def _note_unit(self, rig: Rig) -> None:
        if rig.has_homography.any() and self.summary.boxes:
            self.summary.units_per_metre = float(rig.units_per_metre[0])

    @property
    def _file(self) -> Path | str:
        config = self.source.detections.config
        return config.table or config.file

    def _stated_rate(self) -> float | None:
        detections = self.source.detections
        if detections.config.fps and not detections.clock:
            self.summary.fps_from = "fps"
            return detections.config.fps
        if "time" in detections.fields:
            self.summary.fps_from = "the time column"
            return None
        rate = video_rate(detections.config)
        self.summary.fps_from = "the videos" if rate else "the motion"
        return rate

    @cached_property
    def _moving_rate(self) -> float | None:
        windows = filter(len, islice(self.source.windows(), _WINDOWS_FOR_MOTION))
        return next(filter(None, (rate_of_motion(to_batch(window)) for window in windows)), None)

    def _report_rate(self, stated: float | None) -> None:
        summary = self.summary
        summary.fps = stated or self.timeline.stamped_rate or self.timeline.rate
        if summary.fps_from == "the motion":
            if summary.frames > 1:
                warn_of_estimated_rate(summary.fps, "give fps in rig.yaml")
            if summary.fps is None:
                summary.fps, summary.fps_from = USUAL_RATE, "a guess"
        elif summary.fps:
            warn_if_contradicted(summary.fps, self._moving_rate, summary.fps_from)


def video_rate(config: RigConfig) -> float | None:
    """Frames a second of the rig's videos, if it has any that can be read."""
    if not config.videos:
        return None
    from sgccca.video import frame_rate  # the video decoder is slow to import

    rates = {name: rate for name, video in config.videos.items() if (rate := frame_rate(video))}
    if rates and max(rates.values()) > 1.01 * min(rates.values()):
        listing = ", ".join(f"{name} {rate:.4g}" for name, rate in rates.items())
        warn(
            f"the videos' rates differ ({listing}), but frames of equal number are taken as one "
            "instant; to match them by time, give each camera its fps in rig.yaml"
        )
    return float(np.median(list(rates.values()))) if rates else None


class _Paths:
    """Gathers each label's measurements, for the trajectories and the table of people."""

    def __init__(self, tracking: Tracking) -> None:
        self._tracking, self._parts = tracking, [np.empty(0, trajectories.OBSERVATION)]

    def __call__(self, batch: Batch, found: np.ndarray, boxes: np.ndarray) -> None:
        self._parts.append(trajectories.observations(boxes, found["track"]))

    @cached_property
    def table(self) -> pd.DataFrame:
        tracking = self._tracking
        for index, part in enumerate(self._parts):
            part["label"] = tracking.person(part["label"])
            self._parts[index] = part[part["label"] > 0]
        seen = np.concatenate(self._parts)
        self._parts.clear()
        paths = trajectories.filtered(seen) if tracking.online else trajectories.smoothed(seen)
        origin = (0, 0) if tracking.online else tracking.source.sample.rig.origin[0].tolist()
        for name, shift in zip(("ground_x", "ground_y"), origin, strict=True):
            paths[name] = (paths[name] + shift).round(3) + 0.0  # adding 0 turns -0 into 0
        paths["time"] = (paths["time"] + tracking.timeline.origin).round(6)
        return paths

    def people(self) -> pd.DataFrame:
        people = trajectories.summarise(self.table).round(
            {"seconds_present": 3, "metres_walked": 2}
        )
        return people.assign(existence=self._tracking.existence[people["track"]].round(4))
