"""The pipeline with time: source, associate, track, and the files that come of it.

`track_files` opens the outputs, and `TableTracking` makes one pass over the boxes in time order.
Each box's answer is an `ANSWER` record, which waits in a scratch file (a `Spill`) until the user's
rows are written in their own order. Offline, its `track` field holds the tracker's label
meanwhile, because only the whole recording shows which labels are one person.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from sgccca.core.batch import Batch
from sgccca.core.pace import rate_of_motion, warn_if_contradicted, warn_of_estimated_rate
from sgccca.core.scenes import split_batch, to_batch
from sgccca.core.timeline import USUAL_RATE, Timeline
from sgccca.errors import InputError
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import Detections, RigConfig
from sgccca.io.tables import table_writer
from sgccca.pipeline import driver
from sgccca.pipeline.answers import tracked_answers
from sgccca.pipeline.mot import mot_paths, write_mot
from sgccca.pipeline.online import OnlineTracking
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.sinks import OutputRows, count_off_ground, warn_off_ground
from sgccca.pipeline.sources import TableSource
from sgccca.pipeline.spill import Spill
from sgccca.site import counted_people
from sgccca.tracking import trajectories
from sgccca.tracking.base import TrackingMethod
from sgccca.tracking.building import chosen_tracker
from sgccca.tracking.run import Tracking, require_calibration
from sgccca.utils.progress import progress_bar

_WINDOWS_FOR_MOTION = 5
_ROWS_AT_A_TIME = 500_000

Step = tuple[Batch, np.ndarray, np.ndarray]  # with its `ANSWER` and `TRACKED` records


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
    fps_from: str = ""  # in words, such as "the videos"
    units_per_metre: float | None = None
    boxes_off_ground: int = 0


def track_files(
    detections: Detections,
    runner: Runner,
    outputs: Outputs,
    online: bool = False,
    min_score: float | None = None,
    tracker: TrackingMethod | None = None,
) -> TrackSummary:
    """Write each output whole, or else leave it as it was."""
    config = detections.config
    inputs = [*config.inputs, *runner.inputs]
    tables = outputs.tracks, outputs.trajectories, outputs.people
    box_files = mot_paths(outputs.mot, config, inputs) if outputs.mot else []
    driver.require_distinct([*tables, *box_files])
    runner.require_calibration(config)
    require_trackable(config, tracker := tracker or chosen_tracker())
    if outputs.people:
        detections.clock.require_seconds()
    with ExitStack() as stack:
        writers = [stack.enter_context(table_writer(p, inputs)) if p else None for p in tables]
        write_rows, write_paths, write_people = writers
        assert write_rows
        scratch = driver.scratch_files(stack, outputs.tracks)
        source = TableSource(detections, scratch(), min_score=min_score)
        tracking = TableTracking(source, runner, tracker, online)
        chunks = tracking.run(scratch())
        driver.write_chunks(chunks, OutputRows(detections.heads, tracks=True), write_rows)
        paths, people = tracking.paths_and_people()
        if write_people:
            write_people(detections.clock.stamped(people, "first_time", "last_time"))
        if write_paths:
            order = paths["frame"].to_numpy().argsort(kind="stable")
            for rows in np.array_split(order, len(order) // _ROWS_AT_A_TIME + 1):
                write_paths(detections.clock.stamped(paths.take(rows), "time"))
        for writer in filter(None, writers):
            writer.finish()
        if box_files:
            write_mot(box_files, source, tracking.by_row())
    return tracking.summary


def require_trackable(config: RigConfig, tracker: TrackingMethod) -> None:
    """Refuse, before any work, a rig that lacks what the tracker or the count needs."""
    rig = Rig.from_cameras(config.cameras)
    require_calibration(tracker, rig, config.file)
    if config.area and not rig.has_homography.any():
        cause = "has an area, and no calibration that says who is in it"
        raise InputError(cause, "run sgccca calibrate, or leave the area out", config.file)


class TableTracking:
    """One pass over a source, and what can be asked of it afterwards."""

    def __init__(
        self, source: TableSource, runner: Runner, tracker: TrackingMethod, online: bool
    ) -> None:
        self._source, self._runner, self._tracker = source, runner, tracker
        self._is_online = online
        self.summary = TrackSummary()
        self._seen = [np.empty(0, trajectories.OBSERVATION)]

    def run(self, scratch: IO[bytes]) -> driver.Chunks:
        """The user's rows with their answers, which wait in `scratch` meanwhile."""
        source, summary = self._source, self.summary
        self._runner.check_source(source, tracked=True)
        self._stored, rate = Spill(scratch, "row"), source.detections.config.fps
        with progress_bar("tracking", "frame", len(source.frames)) as progress:
            for batch, found, boxes in (self._online if self._is_online else self._offline)(rate):
                self._stored.append(found)
                self._seen.append(trajectories.observations(boxes))
                summary.frames += batch.num_scenes
                summary.boxes += len(batch)
                summary.boxes_off_ground += count_off_ground(batch)
                progress.update(batch.num_scenes)
        if fault := self._tracking.timeline.fault():
            raise fault
        warn_off_ground(summary.boxes_off_ground, summary.boxes)
        tracks = (self._tracking.person(found["track"]) for found in self._stored.runs())
        summary.tracked_boxes = sum(int((track > 0).sum()) for track in tracks)
        if self._rig.has_homography.any() and summary.boxes:
            summary.units_per_metre = float(self._rig.units_per_metre[0])
        self._report_rate()
        return driver.answered(source, self._stored, person=self._tracking.person)

    def by_row(self) -> np.ndarray:
        """[rows] each row's person, or -1."""
        track = np.full(len(self._source), -1, np.int32)
        for found in self._stored.runs():
            track[found["row"]] = self._tracking.person(found["track"])
        return track

    def paths_and_people(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The trajectories, by person and time, and those who count. It can be called once."""
        parts, self._seen = self._seen, []
        for index, part in enumerate(parts):
            part["label"] = self._tracking.person(part["label"])
            parts[index] = part[part["label"] > 0]
        seen = np.concatenate(parts)
        parts.clear()
        paths = trajectories.filtered(seen) if self._is_online else trajectories.smoothed(seen)
        for name, shift in zip(("ground_x", "ground_y"), self._origin, strict=True):
            paths[name] = (paths[name] + shift).round(3) + 0.0  # adding 0 turns -0 into 0
        paths["time"] = (paths["time"] + self._tracking.timeline.origin).round(6)
        people = counted_people(paths, self._source.detections.config.area, self._rig)
        people["existence"] = self._tracking.existence[people["track"]]
        self.summary.people = len(people)
        return paths, people.round({"seconds_present": 3, "metres_walked": 2, "existence": 4})

    def _offline(self, rate: float | None) -> Iterator[Step]:
        source, timed = self._source, self._source.detections.clock.source
        config = source.detections.config
        rate = rate or (None if timed else self._moving_rate)
        timeline, self._rig = Timeline(rate, config.table or config.file), source.sample.rig
        pictures = [config.pictures.get(name) for name in self._rig.names]
        self._tracking = Tracking(self._tracker, timeline, pictures=pictures)
        with closing(self._runner.stream(driver.batches(source, self._runner))) as answers:
            for batch, boxes in self._tracking.follow(answers):
                yield batch, tracked_answers(batch, boxes), boxes

    def _online(self, rate: float | None) -> Iterator[Step]:
        track = OnlineTracking(self._source.detections.config, self._runner, self._tracker, rate)
        for window in self._source.windows():
            fields, features = window.fields(), window.embedding
            for batch in split_batch(to_batch(window)) if len(window) else ():
                instants = []
                for rows in batch.row.split(batch.scene_sizes.tolist()):
                    instant = {name: values[rows.numpy()] for name, values in fields.items()}
                    found, boxes = track(instant, None if features is None else features[rows])
                    found["row"] = window.table["row"].to_numpy()[rows.numpy()[found["row"]]]
                    instants.append((found, boxes))
                found, boxes = (
                    np.concatenate(parts, dtype=parts[0].dtype)
                    for parts in zip(*instants, strict=True)
                )
                boxes["position"] -= self._origin
                yield batch, found, boxes
        self._tracking, self._rig = track.tracking, track.rig

    @property
    def _origin(self) -> np.ndarray:
        """[2] from which paths are kept, since their float32 would round a map's coordinates."""
        return self._source.sample.rig.origin[0].numpy()

    @cached_property
    def _moving_rate(self) -> float | None:
        windows = filter(len, islice(self._source.windows(), _WINDOWS_FOR_MOTION))
        return next(filter(None, (rate_of_motion(to_batch(window)) for window in windows)), None)

    def _report_rate(self) -> None:
        summary, clock = self.summary, self._source.detections.clock
        summary.fps_from = clock.source or "the motion"
        stamped = (
            None
            if clock.counts_frames and clock.config.fps
            else self._tracking.timeline.stamped_rate
        )
        summary.fps = stamped or self._tracking.timeline.rate
        if not clock.source:
            if summary.frames > 1:
                warn_of_estimated_rate(summary.fps, "give fps in rig.yaml")
            if summary.fps is None:
                summary.fps, summary.fps_from = USUAL_RATE, "a guess"
        elif summary.fps:
            warn_if_contradicted(summary.fps, self._moving_rate, summary.fps_from)
