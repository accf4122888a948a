"""A table of boxes, of any length and order, as a source of scenes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from io import BytesIO
from itertools import compress, islice, zip_longest
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from sgccca.core.batch import Batch
from sgccca.core.pace import rate_of_motion, warn_if_contradicted, warn_of_estimated_rate
from sgccca.core.recording import Recording
from sgccca.core.scenes import to_batch
from sgccca.core.timeline import Timeline
from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import Detections, RigConfig, to_recording
from sgccca.io.own_rig.boxes import refuse_crowds
from sgccca.io.own_rig.embeddings import Embeddings
from sgccca.io.own_rig.reader import sample_frames
from sgccca.io.tables import Table
from sgccca.pipeline.detector_outputs import as_array
from sgccca.pipeline.instant import Instant
from sgccca.pipeline.spill import Spill
from sgccca.utils.progress import progress_bar

Frames = tuple[float, float]  # the first, and the one after the last

ALL_FRAMES = -np.inf, np.inf
_WINDOWS_FOR_MOTION = 5
_WINDOW_BOXES = 50_000
_LARGEST = float(np.finfo(np.float32).max)


class TableSource:
    """A rig's boxes in time order, in memory that does not grow with their number.

    Args:
        detections: The rig's files, or a table that stands in for them.
        scratch: An empty file, where the parsed boxes are sorted.
        embeddings: [rows, D] features, in place of those that the rig names.
        min_score: Boxes that score less are left out, like those that a file marks as no person.
    """

    def __init__(
        self,
        detections: Detections,
        scratch: IO[bytes],
        embeddings: Tensor | None = None,
        min_score: float | None = None,
    ) -> None:
        if min_score is not None and "score" not in detections.fields:
            fix = "add a column score, or leave --min-score out"
            raise InputError("its boxes have no scores", fix, detections.config.file)
        self.detections, self._embeddings = detections, embeddings
        least = -_LARGEST if min_score is None else np.clip(min_score, -_LARGEST, _LARGEST)
        self._least_score = np.float32(least)  # as the scores are stored
        self._spill = Spill(scratch, "frame")
        self.boxes_off_ground = self._boxes_given = 0
        self.chunk_edges = [0]  # the rows at which the chunks of the table begin and end
        counts = [(np.arange(0), np.arange(0))]
        stored, keys = embeddings is None and detections.config.embeddings, []
        with progress_bar("reading", "box") as progress:
            for _, boxes in detections.parsed():
                rows = len(self) + np.arange(len(boxes))
                self._spill.append(np.asarray(boxes.assign(row=rows).to_records(index=False)))
                self.chunk_edges.append(len(self))
                keys += [detections.keys(boxes)] if stored else []
                counts.append(np.unique(boxes["frame"], return_counts=True))
                if sum(len(frames) for frames, _ in counts) > 3 * len(counts[0][0]):
                    counts = [_summed(counts)]
                progress.update(len(boxes))
        self.frames, self._boxes_per_frame = _summed(counts)
        refuse_crowds(self.frames, self._boxes_per_frame, detections.config.name)
        self._stored = Embeddings(stored, np.concatenate(keys)) if stored else None
        if embeddings is not None and len(embeddings) != len(self):
            cause = f"there are {len(embeddings):,} features for {len(self):,} boxes"
            raise InputError(cause, "give one per box, in the table's order")

    def __len__(self) -> int:
        return len(self._spill)

    @cached_property
    def sample(self) -> Recording:
        """Frames from all over the recording, which fix the unit and the origin of its rig."""
        frames = sample_frames(self.frames, len(self))
        chosen = [run[np.isin(run["frame"], frames)] for run in self._spill.runs()]
        return self._recording(np.concatenate(chosen), None)

    def windows(self, first: float = -np.inf, stop: float = np.inf) -> Iterator[Recording]:
        """Runs of whole frames that cover `first` to `stop`. Their tables have the source's `row`.

        They are cut by the frames alone, so that not even rounding depends on what is asked for.
        """
        before = self._boxes_per_frame.cumsum() - self._boxes_per_frame
        _, openers = np.unique(before // _WINDOW_BOXES, return_index=True)
        edges = np.append(self.frames[openers], self.frames[-1:] + 1)
        edges = edges[max(edges.searchsorted(first, "right") - 1, 0) : edges.searchsorted(stop) + 1]
        for records in self._spill.between(edges) if len(edges) else ():
            yield self._recording(records, self.sample.rig)

    def batches(
        self, split: Callable[[Recording], Iterable[Batch]], frames: Frames = ALL_FRAMES
    ) -> Iterator[Batch]:
        """Those that `split` makes and that touch `frames`. Their `row` is the source's."""
        for window in self.windows(*frames):
            rows = torch.tensor(window.table["row"].to_numpy())
            for batch in split(window):
                if self._count(batch, frames):
                    yield replace(batch, row=rows[batch.row])

    def instants(self, frames: Frames = ALL_FRAMES) -> Iterator[Instant]:
        """The `frames` that have boxes, as a live system would have given them."""
        for window in filter(len, self.windows(*frames)):
            fields, features, batch = window.fields(), window.embedding, to_batch(window)
            rows, wanted = window.table["row"].to_numpy(), within(batch.frame.numpy(), frames)
            self._count(batch, frames)
            for own in compress(batch.row.split(batch.scene_sizes.tolist()), wanted):
                taken = {name: values[own.numpy()] for name, values in fields.items()}
                yield Instant(taken, None if features is None else features[own], rows[own.numpy()])

    def warn_off_ground(self) -> None:
        """Of the boxes that `batches` or `instants` gave."""
        if self.boxes_off_ground:
            warn(
                f"{self.boxes_off_ground:,} of {self._boxes_given:,} boxes end at or above the "
                "horizon, so their feet meet no ground; if they are many, run sgccca check"
            )

    @property
    def rate(self) -> float | None:
        """Frames a second, for rows without a time: the rig's, or else that of the motion."""
        clock = self.detections.clock
        return clock.config.fps or (None if clock.source else self._moving_rate)

    def tracked_rate(self, timeline: Timeline) -> float | None:
        """Frames a second, as tracking along this `timeline` has taken them."""
        clock = self.detections.clock
        is_stated = clock.counts_frames and clock.config.fps
        return (None if is_stated else timeline.stamped_rate) or timeline.rate

    def check_rate(self, timeline: Timeline) -> None:
        """Warn if that rate is an estimate, or if the motion contradicts it."""
        rate, said_by = self.tracked_rate(timeline), self.detections.clock.source
        if said_by and rate:
            warn_if_contradicted(rate, self._moving_rate, said_by)
        elif not said_by and len(self.frames) > 1:
            warn_of_estimated_rate(rate, "give fps in rig.yaml")

    def chunks(self) -> Iterator[tuple[Table, np.ndarray]]:
        """The rows as the user wrote them, read anew, each with its parsed record."""
        none: Any = ()
        for table, run in zip_longest(self.detections.tables(), self._spill.runs(), fillvalue=none):
            if not isinstance(table, Table) or len(table) != len(run):
                cause, fix = "its detections changed while they were read", "run on a copy"
                raise InputError(cause, fix, self.detections.config.file)
            yield table, run.take(np.argsort(run["row"]))

    @cached_property
    def _moving_rate(self) -> float | None:
        windows = filter(len, islice(self.windows(), _WINDOWS_FOR_MOTION))
        return next(filter(None, (rate_of_motion(to_batch(window)) for window in windows)), None)

    def _count(self, batch: Batch, frames: Frames) -> int:
        """Its boxes within `frames`."""
        wanted = torch.from_numpy(within(batch.frame.numpy(), frames))[batch.scene]
        lost = ~batch.located & batch.rig.has_homography[batch.camera]
        self.boxes_off_ground += int((lost & wanted).sum())
        self._boxes_given += (count := int(wanted.sum()))
        return count

    def _recording(self, records: np.ndarray, rig: Rig | None) -> Recording:
        if "score" in (records.dtype.names or ()):
            records = records[~(records["score"] < self._least_score)]
        config, rows = self.detections.config, np.array(records["row"])
        recording = to_recording(config, pd.DataFrame(records), rig)
        if self._embeddings is not None:
            return replace(recording, embedding=self._embeddings[rows])
        if self._stored is not None:
            return replace(recording, embedding=self._stored.read(rows))
        return recording


def within(frame: np.ndarray, frames: Frames) -> np.ndarray:
    return (frame >= frames[0]) & (frame < frames[1])


def _summed(counts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Several lists of frames with their numbers of boxes, as one."""
    frames, boxes = map(np.concatenate, zip(*counts, strict=True))
    frames, index = np.unique(frames, return_inverse=True)
    return frames, np.bincount(index, boxes, len(frames)).astype(np.int64)


def table_source(config: RigConfig, table: pd.DataFrame, embeddings: Any) -> TableSource:
    """A `DataFrame` with the columns of `detections.csv`, in place of the rig's own files."""
    cells = [_cells(table.iloc[:, index]) for index in range(table.shape[1])]
    rows = pa.table(cells, names=[str(heading) for heading in table.columns])
    features = None
    if embeddings is not None:
        features = torch.from_numpy(as_array(embeddings, "the features")).float()
        if features.ndim != 2:
            cause = f"the features have shape {tuple(features.shape)}"
            raise InputError(cause, "give [boxes, values]")
        if len(faulty := (~features.isfinite()).any(1).nonzero()):
            cause = f"row {int(faulty[0])} (from 0) has a feature that is not finite"
            raise InputError(cause, "correct the row")
    given = Table("table (rows from 0)", rows, np.arange(len(table)))
    return TableSource(Detections(replace(config, embeddings=None), given), BytesIO(), features)


def _cells(column: pd.Series) -> pa.Array:
    if pd.api.types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # a mixture of types
        return pa.array([str(cell) for cell in column])
