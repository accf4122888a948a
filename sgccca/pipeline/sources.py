"""Where boxes come from: a table of any length and order, or one instant of a live system."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from io import BytesIO
from itertools import accumulate, pairwise, starmap, zip_longest
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from sgccca.core.batch import Batch
from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.core.scenes import pack
from sgccca.errors import InputError, require_choice
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import Detections, RigConfig, to_recording
from sgccca.io.own_rig.boxes import FARTHEST_PIXEL, MOST_BOXES, refuse_crowds
from sgccca.io.own_rig.embeddings import read_embeddings
from sgccca.io.own_rig.reader import sample_frames
from sgccca.io.tables import Table
from sgccca.pipeline.spill import Spill
from sgccca.utils.progress import progress_bar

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
        self.chunk_edges = [0]  # the rows at which the chunks of the table begin and end
        counts = [(np.arange(0), np.arange(0))]
        with progress_bar("reading", "box") as progress:
            for _, boxes in detections.parsed():
                rows = len(self) + np.arange(len(boxes))
                self._spill.append(np.asarray(boxes.assign(row=rows).to_records(index=False)))
                self.chunk_edges.append(len(self))
                counts.append(np.unique(boxes["frame"], return_counts=True))
                if sum(len(frames) for frames, _ in counts) > 3 * len(counts[0][0]):
                    counts = [_summed(counts)]
                progress.update(len(boxes))
        self.frames, self._boxes_per_frame = _summed(counts)
        refuse_crowds(self.frames, self._boxes_per_frame, detections.config.name)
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

    def chunks(self) -> Iterator[tuple[Table, np.ndarray]]:
        """The rows as the user wrote them, read anew, each with its frame on the rig's clock."""
        stored = zip(self._spill.runs(), self.chunk_edges, strict=False)
        none: Any = (), 0
        for table, (run, start) in zip_longest(self.detections.tables(), stored, fillvalue=none):
            if not isinstance(table, Table) or len(table) != len(run):
                cause, fix = "its detections changed while they were read", "run on a copy"
                raise InputError(cause, fix, self.detections.config.file)
            frame = np.empty(len(run), np.int64)
            frame[run["row"] - start] = run["frame"]
            yield table, frame

    def _recording(self, records: np.ndarray, rig: Rig | None) -> Recording:
        if "score" in (records.dtype.names or ()):
            records = records[~(records["score"] < self._least_score)]
        config, rows = self.detections.config, np.array(records["row"])
        recording = to_recording(config, pd.DataFrame(records), rig)
        if self._embeddings is not None:
            return replace(recording, embedding=self._embeddings[rows])
        if config.embeddings is not None:
            return replace(recording, embedding=read_embeddings(config.embeddings, len(self), rows))
        return recording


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
        features = torch.from_numpy(_as_array(embeddings, "the features")).float()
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


class Instant:
    """One instant's boxes from a live system, checked, and without the cost of a table."""

    def __init__(
        self,
        cameras: tuple[str, ...],
        boxes: Mapping[str, Any],
        embeddings: Any = None,
        scores: Any = None,
        ids: Any = None,
    ) -> None:
        beside = embeddings, scores, ids
        if not isinstance(boxes, Mapping) or not all(isinstance(m, Mapping | None) for m in beside):
            fix = 'give a mapping such as {"door": ...} for the boxes, and another for any features'
            raise InputError("the instant is not listed by camera", fix)
        for name in boxes:
            if name not in cameras:
                require_choice("camera", name, cameras)
        views = [_corners(name, given) for name, given in boxes.items()]
        counts = [len(view) for view in views]
        edges = pairwise(accumulate(counts, initial=0))
        self.rows = dict(zip(boxes, starmap(slice, edges), strict=True))  # each camera's
        corners = np.concatenate([np.empty((0, 4)), *views])
        if len(corners) > MOST_BOXES:
            cause = f"the instant has {len(corners):,} boxes, and the limit is {MOST_BOXES:,}"
            raise InputError(cause, "drop boxes with a low score")
        camera = np.array([cameras.index(name) for name in boxes], np.int64).repeat(counts)
        sound = (abs(corners) <= FARTHEST_PIXEL).all(1) & (corners[:, 2:] >= corners[:, :2]).all(1)
        if not sound.all():
            first = sound.argmin()
            raise InputError(
                f'camera "{cameras[camera[first]]}" has the box {corners[first].tolist()}',
                "give finite corners x1, y1, x2, y2 in pixels, and not a width and a height",
            )
        corners[:, 2:] -= corners[:, :2]
        self.fields = {"frame": np.zeros_like(camera), "camera": camera}
        self.fields |= dict(zip(BOX_COLUMNS, corners.T, strict=True))
        if (score := self._per_box(boxes, scores, "confidence", "scores")) is not None:
            known = np.where(np.isfinite(score), score, np.nan)  # as in a table
            self.fields["score"] = known.clip(-_LARGEST, _LARGEST).astype(np.float32)
        if (local_id := self._per_box(boxes, ids, "tracker_id", "ids")) is not None:
            self.fields["local_id"] = np.where(abs(local_id) < 2**53, local_id, -1).astype(np.int64)
        self.embedding = (
            self._features(embeddings) if embeddings is not None and len(camera) else None
        )

    def batch(self, rig: Rig, locate: bool = True) -> Batch:
        """Its `row` runs through the boxes in the order that they were given in."""
        return pack(rig, self.fields, self.embedding, locate)

    def _per_box(
        self, boxes: Mapping[str, Any], given: Mapping[str, Any] | None, attribute: str, what: str
    ) -> np.ndarray | None:
        """From `given`, else from that attribute of `supervision.Detections`; NaN where unknown."""
        values = None
        for name, own in self.rows.items():
            view = (given or {}).get(name, getattr(boxes[name], attribute, None))
            if view is not None:
                view = _as_array(view, f'the {what} of camera "{name}"')
                if view.shape != (count := own.stop - own.start,):
                    cause = f'camera "{name}" has {count} boxes, and {what} of shape {view.shape}'
                    raise InputError(cause, "give one number per box")
                values = np.full(len(self.fields["frame"]), np.nan) if values is None else values
                values[own] = view
        return values

    def _features(self, embeddings: Mapping[str, Any]) -> Tensor:
        views: list[np.ndarray] = []
        for name, own in self.rows.items():
            if count := own.stop - own.start:
                view = _as_array(embeddings.get(name, ()), f'the features of camera "{name}"')
                views.append(view)
                fits = view.ndim == 2 and view.shape == (count, views[0].shape[1])
                if not fits or not view.size or not (abs(view) < _LARGEST).all():
                    raise InputError(
                        f'camera "{name}" has {count} boxes, and features of shape {view.shape}',
                        "give one finite row per box, of one length in all cameras",
                    )
        return torch.from_numpy(np.concatenate(views)).float()


def _corners(name: str, given: Any) -> np.ndarray:
    corners = _as_array(getattr(given, "xyxy", given), f'the boxes of camera "{name}"')
    if corners.size and (corners.ndim != 2 or corners.shape[1] != 4):
        cause = f'the boxes of camera "{name}" have the shape {corners.shape}'
        raise InputError(cause, "give [boxes, 4] corners x1, y1, x2, y2")
    return corners.reshape(-1, 4)


def _as_array(values: Any, what: str) -> np.ndarray:
    """float64, from an array, a list, or a tensor on any device."""
    try:
        if isinstance(values, torch.Tensor):
            return values.detach().cpu().double().numpy()
        return np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} are not numbers", "give an array or a tensor") from None
