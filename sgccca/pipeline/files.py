"""The loop between files: the work of `sgccca associate` and `sgccca track`.

Each output is written whole, or else left as it was.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from sgccca.core.timeline import USUAL_RATE
from sgccca.errors import InputError
from sgccca.io.own_rig import Detections
from sgccca.io.scores.writer import pair_writer
from sgccca.io.tables import table_writer
from sgccca.pipeline.loop import Loop, Sink
from sgccca.pipeline.mot import mot_paths, write_mot
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.sinks import AnswerTable, Counts, PairFile, Paths
from sgccca.pipeline.sources import ALL_FRAMES, Frames, TableSource
from sgccca.tracking.base import TrackingMethod
from sgccca.tracking.building import chosen_tracker
from sgccca.utils.files import writing
from sgccca.utils.workers import ahead

_ROWS_AT_A_TIME = 500_000


@dataclass(frozen=True)
class Outputs:
    """The files of `sgccca track`."""

    tracks: Path
    trajectories: Path | None = None
    people: Path | None = None
    mot: Path | None = None  # a folder


@dataclass(frozen=True)
class Summary:
    """What `associate` reports."""

    frames: int
    boxes: int
    clusters: int
    matched_boxes: int  # those that share their cluster
    boxes_off_ground: int  # those that end at or above their camera's horizon
    units_per_metre: float | None
    time_tolerance: float | None


@dataclass(frozen=True)
class TrackSummary:
    """What `track` reports."""

    frames: int
    boxes: int
    tracked_boxes: int
    people: int
    fps: float
    fps_from: str  # in words, such as "the videos"
    units_per_metre: float | None
    boxes_off_ground: int


def associate_files(
    detections: Detections,
    runner: Runner,
    output: Path,
    pairs: Path | None = None,
    frames: Frames = ALL_FRAMES,
    min_score: float | None = None,
    ignore_faults: bool = False,
) -> Summary:
    """Write the rows of `frames`, on the rig's clock. Parts agree exactly with the whole."""
    inputs = [*detections.config.inputs, *runner.inputs]
    _require_distinct([output, pairs])
    loop = Loop(detections.config, runner, ignore_faults=ignore_faults)
    with ExitStack() as stack:
        write_rows = stack.enter_context(table_writer(output, inputs))
        write_pairs = pairs and stack.enter_context(pair_writer(pairs, inputs))
        scratch = _scratch_files(stack, output)
        source = TableSource(detections, scratch(), min_score=min_score)
        table, counts = AnswerTable(source, scratch()), Counts()
        sinks: list[Sink] = [
            table,
            counts,
            *([PairFile(write_pairs, source)] if write_pairs else []),
        ]
        loop.run(source, sinks, frames=frames)
        _write(table.rows(frames), write_rows)
        write_rows.finish()
    matched = detections.clock.matched
    return Summary(
        **vars(counts),
        boxes_off_ground=source.boxes_off_ground,
        units_per_metre=_unit(loop) if len(source) else None,
        time_tolerance=matched.tolerance if matched else None,
    )


def track_files(
    detections: Detections,
    runner: Runner,
    outputs: Outputs,
    online: bool = False,
    min_score: float | None = None,
    tracker: TrackingMethod | None = None,
    ignore_faults: bool = False,
) -> TrackSummary:
    config, clock = detections.config, detections.clock
    inputs = [*config.inputs, *runner.inputs]
    tables = outputs.tracks, outputs.trajectories, outputs.people
    box_files = mot_paths(outputs.mot, config, inputs) if outputs.mot else []
    _require_distinct([*tables, *box_files])
    loop = Loop(config, runner, chosen_tracker() if tracker is None else tracker, ignore_faults)
    if outputs.people:
        clock.require_seconds()
    with ExitStack() as stack:
        writers = [stack.enter_context(table_writer(p, inputs)) if p else None for p in tables]
        write_rows, write_paths, write_people = writers
        scratch = _scratch_files(stack, outputs.tracks)
        source = TableSource(detections, scratch(), min_score=min_score)
        table, counts, seen = AnswerTable(source, scratch()), Counts(), Paths(source.sample.rig)
        loop.run(source, [table, counts, seen], online)
        assert write_rows
        assert loop.tracking
        tracking = loop.tracking
        _write(table.rows(person=tracking.person), write_rows)
        paths, people = seen.paths_and_people(loop, online)
        if write_people:
            write_people(clock.stamped(people, "first_time", "last_time"))
        if write_paths:
            order = paths["frame"].to_numpy().argsort(kind="stable")
            for rows in np.array_split(order, len(order) // _ROWS_AT_A_TIME + 1):
                write_paths(clock.stamped(paths.take(rows), "time"))
        for writer in filter(None, writers):
            writer.finish()
        track = table.people_by_row(tracking.person)
        if box_files:
            write_mot(box_files, source, track)
    rate = source.tracked_rate(tracking.timeline)
    return TrackSummary(
        counts.frames,
        counts.boxes,
        tracked_boxes=int((track > 0).sum()),
        people=len(people),
        fps=rate or USUAL_RATE,
        fps_from=clock.source or ("the motion" if rate else "a guess"),
        units_per_metre=_unit(loop) if counts.boxes else None,
        boxes_off_ground=source.boxes_off_ground,
    )


def _unit(loop: Loop) -> float | None:
    return float(loop.rig.units_per_metre[0]) if loop.rig.has_homography.any() else None


def _write(tables: Iterable[Any], write: Callable[[Any], None]) -> None:
    with closing(ahead(tables)) as ready:
        for rows in ready:
            write(rows)


def _scratch_files(stack: ExitStack, output: Path) -> Callable[[], IO[bytes]]:
    """Opens files on the output's disk, which vanish with the `stack`."""
    stack.enter_context(writing(output))
    return lambda: stack.enter_context(TemporaryFile(dir=output.parent))


def _require_distinct(outputs: Iterable[Path | None]) -> None:
    taken = set()
    for output in filter(None, outputs):
        if output.resolve() in taken:
            raise InputError("is named for both outputs", "give each a file of its own", output)
        taken.add(output.resolve())
