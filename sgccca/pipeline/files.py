"""A rig's files to one output table, in memory that does not grow with the number of boxes.

Three passes: the boxes are parsed and spilled to disk; windows of whole frames are associated;
the input is read again and written out with the answers.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import groupby, zip_longest
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pandas as pd
import pyarrow as pa
from tqdm import tqdm

from sgccca.core.batch import Association, Batch
from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import Detections, to_recording
from sgccca.io.own_rig.boxes import refuse_crowds
from sgccca.io.own_rig.embeddings import read_embeddings
from sgccca.io.own_rig.reader import sample_frames
from sgccca.io.scores.writer import pair_writer
from sgccca.io.tables import table_writer
from sgccca.pipeline.answers import ANSWER, answers
from sgccca.pipeline.pairs import PairFile
from sgccca.pipeline.rows import OutputRows
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.spill import RecordFile, Spill, Window
from sgccca.utils.files import writing
from sgccca.utils.workers import ahead, in_parallel

_COLUMNS = {"frame": "i8", "camera": "i2"} | dict.fromkeys(BOX_COLUMNS, "f8")
_RECORD = np.dtype([*_COLUMNS.items(), ("row", "i8"), ("id", "i4")])

Frames = tuple[int | None, int | None]  # the first, and the one after the last


@dataclass
class Summary:
    frames: int = 0
    boxes: int = 0
    clusters: int = 0
    matched_boxes: int = 0  # those that share their cluster
    boxes_off_ground: int = 0  # those that end at or above their camera's horizon
    units_per_metre: float | None = None
    time_tolerance: float | None = None

    def count(self, batch: Batch, cluster: np.ndarray, wanted: np.ndarray) -> None:
        """Add the `wanted` scenes of a batch."""
        own = wanted[batch.scene.numpy()]
        sizes = np.bincount(cluster[own])
        lost = ~batch.located & batch.rig.has_homography[batch.camera]
        self.frames += int(wanted.sum())
        self.boxes += int(own.sum())
        self.clusters += int((sizes > 0).sum())
        self.matched_boxes += int(sizes[sizes > 1].sum())
        self.boxes_off_ground += int(lost.numpy()[own].sum())


def associate_files(
    detections: Detections,
    runner: Runner,
    output: Path,
    pairs: Path | None = None,
    frames: Frames = (None, None),
) -> Summary:
    """Write the rows of `frames`, on the rig's clock. Parts agree exactly with the whole."""
    inputs = [*detections.config.inputs, *runner.inputs]
    if pairs is not None and pairs.resolve() == output.resolve():
        raise InputError("is named for both outputs", "give the pairs a file of their own", pairs)
    runner.require_calibration(detections.config)
    with ExitStack() as stack:
        write_rows = stack.enter_context(table_writer(output, inputs))
        pair_file = PairFile(stack.enter_context(pair_writer(pairs, inputs))) if pairs else None
        stack.enter_context(writing(output))  # the spill lies on its disk
        scratch = [stack.enter_context(TemporaryFile(dir=output.parent)) for _ in range(2)]
        spill = Spill(RecordFile(scratch[0], _RECORD), RecordFile(scratch[1], ANSWER))
        job = _Job(detections, runner, frames, spill, pair_file)
        job.read()
        job.associate(job.settle_rig())
        for rows in stack.enter_context(closing(ahead(job.rows()))):
            write_rows(rows)
        write_rows.finish()
    return job.summary


@dataclass(frozen=True, eq=False)
class _Task:
    window: Window
    records: np.ndarray  # the window's
    recording: Recording  # made from them
    batch: Batch
    wanted: np.ndarray  # [B]


@dataclass(frozen=True)
class _Job:
    detections: Detections
    runner: Runner
    frames: Frames
    spill: Spill
    pair_file: PairFile | None
    summary: Summary = field(default_factory=Summary)

    def read(self) -> None:
        with _progress("reading", "box") as progress:
            for table, boxes in self.detections.parsed():
                records = np.zeros(len(table), _RECORD)
                for name in _COLUMNS:
                    records[name] = boxes[name]
                records["row"] = len(self.spill) + np.arange(len(table))
                if self.pair_file:
                    records["id"] = self.pair_file.register_ids(table)
                self.spill.append(records)
                progress.update(len(table))
        refuse_crowds(*self.spill.census(), self.detections.config.name)

    def settle_rig(self) -> Rig:
        """Fix the unit and the origin from the whole file, whichever frames are wanted."""
        frames = sample_frames(self.spill.census()[0], len(self.spill))
        sample = self._recording(self.spill.at_frames(frames))
        self.runner.check(sample)
        if sample.rig.has_homography.any() and len(sample):
            self.summary.units_per_metre = float(sample.rig.units_per_metre[0])
        if self.detections.clock:
            self.summary.time_tolerance = self.detections.clock.tolerance
        if self.pair_file:
            self.pair_file.begin(sample)
        return sample.rig

    def associate(self, rig: Rig) -> None:
        total = int(self._wanted(self.spill.census()[0]).sum())
        if self.runner.works_in_small_steps:
            solved = in_parallel(self._solve, self._tasks(rig))
        else:
            solved = (self._solve(task) for task in self._tasks(rig))
        with _progress("associating", "frame", total) as progress, closing(solved):
            for window, results in groupby(solved, key=lambda result: result[0].window):
                found = np.zeros((window.stops - window.starts).sum(), ANSWER)
                for task, association in results:
                    found[task.batch.row.numpy()] = self._collect(task, association)
                    progress.update(int(task.wanted.sum()))
                self.spill.answer(window, found)
        if lost := self.summary.boxes_off_ground:
            warn(
                f"{lost:,} of {self.summary.boxes:,} boxes end at or above the horizon, so their "
                "feet meet no ground; if they are many, run sgccca check"
            )

    def rows(self) -> Iterator[pa.Table]:
        output_rows = OutputRows(self.detections.heads, self.detections.renumbers)
        with _progress("writing", "box", len(self.spill)) as progress:
            for table, stored in zip_longest(self.detections.tables(), self.spill.answered()):
                if table is None or stored is None or len(table) != len(stored[0]):
                    cause, fix = "its detections changed while they were read", "run on a copy"
                    raise InputError(cause, fix, self.detections.config.file)
                frame, found = stored[0]["frame"], stored[1]
                wanted = self._wanted(frame)
                yield output_rows(table.take(wanted), found[wanted], frame[wanted])
                progress.update(len(table))

    def _tasks(self, rig: Rig) -> Iterator[_Task]:
        """Batches are cut as for the whole file, so even their rounding errors are the same."""
        for window in self.spill.windows():
            if self._wanted(window.frames).any():
                records = self.spill.read(window)
                recording = self._recording(records, rig)
                for batch in self.runner.batches(recording):
                    if (wanted := self._wanted(batch.frame.numpy())).any():
                        yield _Task(window, records, recording, batch, wanted)

    def _solve(self, task: _Task) -> tuple[_Task, Association]:
        return task, self.runner.infer(task.batch, task.recording)

    def _collect(self, task: _Task, association: Association) -> np.ndarray:
        self.summary.count(task.batch, association.cluster.numpy(), task.wanted)
        if self.pair_file:
            records = task.records[task.batch.row.numpy()]
            self.pair_file.write(task.batch, association, records, task.wanted)
        return answers(task.batch, association)

    def _recording(self, records: np.ndarray, rig: Rig | None = None) -> Recording:
        config = self.detections.config
        table = pd.DataFrame({name: records[name] for name in _COLUMNS})
        recording = to_recording(config, table, rig)
        if config.embeddings is None:
            return recording
        features = read_embeddings(config.embeddings, len(self.spill), records["row"])
        return replace(recording, embedding=features)

    def _wanted(self, frame: np.ndarray) -> np.ndarray:
        first, stop = self.frames
        return (frame >= (-np.inf if first is None else first)) & (
            frame < (np.inf if stop is None else stop)
        )


def _progress(step: str, unit: str, total: int | None = None) -> tqdm:
    """Silent for short jobs, and sparing in a log file."""
    interval = 0.2 if sys.stderr.isatty() else 5
    return tqdm(desc=step, unit=unit, total=total, unit_scale=True, delay=3, mininterval=interval)
