"""A table of answers, as `track`, `associate` or another program wrote it, back on its rig."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pandas as pd
import torch

from sgccca.core.recording import BOX_COLUMNS, FALSE_DETECTION, Recording
from sgccca.core.upright import upright
from sgccca.errors import InputError, warn
from sgccca.geometry.projective import foot_points
from sgccca.io.box_files import is_person
from sgccca.io.own_rig import Detections, RigConfig, identities
from sgccca.io.own_rig.boxes import (
    BOX_HEADINGS,
    CameraNames,
    in_pixels,
    read_boxes,
    read_identities,
)
from sgccca.io.own_rig.labels import labelled_rows, stated_labels
from sgccca.io.scores.boxes import identities_in
from sgccca.io.tables import Table, read_chunks
from sgccca.pipeline.replay import GROUND_COLUMNS, UNLABELLED, Replay
from sgccca.pipeline.sources import TableSource
from sgccca.pipeline.spill import Spill

_OPTIONAL = ["frame", "instant", "cluster", "track", "id", "confidence", *GROUND_COLUMNS]
_FARTHEST = 1e15  # metres
_WINDOW_BOXES = 30_000


@contextmanager
def saved_answers(config: RigConfig, path: Path) -> Iterator["SavedAnswers"]:
    with ExitStack() as stack:
        boxes, answers = (stack.enter_context(TemporaryFile()) for _ in range(2))
        # Footage alone is a rig too, whose boxes are then those of the table.
        stated = replace(config, embeddings=None, table=config.table if config.has_boxes else path)
        yield SavedAnswers(TableSource(Detections(stated), boxes), path, answers)


class SavedAnswers(Replay):
    """A table of any length and order, which is sorted by frame on disk.

    It needs `frame` (or `instant`), `camera`, a box, and `track` or `cluster`. A box whose `track`
    is empty or -1 is left out. One whose `cluster` is, is alone; if its `confidence` is empty too,
    it is left out. Without `ground_x` and `ground_y`, people stand amid their foot points. Without
    `id`, the labels are those of the same boxes in the rig.

    Attributes:
        source: The rig's own boxes, which give the unit, the origin and the times.
    """

    def __init__(self, source: TableSource, path: Path, scratch: IO[bytes]) -> None:
        super().__init__(source.sample)
        self.source, self.wall = source, source.detections.clock.wall
        self.path, self._config = path, source.detections.config
        self._cameras, self._spill = CameraNames(self.rig.names), Spill(scratch, "frame")
        self._rig_labels: pd.DataFrame | None = None
        self._unknown_boxes, counts = 0, pd.Series(dtype=float)
        with closing(read_chunks(path, ["camera"], [*_OPTIONAL, *BOX_HEADINGS])) as chunks:
            for saved in chunks:
                rows = self._parsed(saved.take(is_person(saved)))
                self._spill.append(np.asarray(rows.to_records(index=False)))
                counts = counts.add(rows["frame"].value_counts(), fill_value=0)
                self.tracked, self._has_places = "track" in saved, GROUND_COLUMNS[0] in saved
                self.labelled |= bool((rows["label"] >= 0).any())
        if not len(self._spill):
            raise InputError("has no boxes to show", "give what sgccca track wrote", path)
        self.frames, self.boxes = counts.sort_index().index.to_numpy(np.int64), len(self._spill)
        before = counts.sort_index().cumsum().shift(fill_value=0) // _WINDOW_BOXES
        self._edges = np.append(self.frames[~before.duplicated()], self.frames[-1] + 1)
        self.time_by(source.windows())
        self.tracked = self.tracked and self._tracks_span_cameras()
        self.labelled = self._ids_are_labels()
        if not self.tracked:
            self.number_by_tracker()

    def _tables(self, first: float = -np.inf, stop: float = np.inf) -> Iterator[pd.DataFrame]:
        edges = np.unique(self._edges.clip(first, stop)).astype(np.int64)
        for records in filter(len, self._spill.between(edges)):
            table = pd.DataFrame(records)
            frame, label = table["frame"].to_numpy(), table["label"].to_numpy()
            judged = labelled_rows(frame, label >= 0, table.pop("stated").to_numpy())
            table["label"] = np.where(judged & self.labelled, label, UNLABELLED)
            # As for `score`, no cluster means alone; `--min-score` leaves no answer at all.
            alone = np.where(table.pop("unanswered"), -1, len(self.names) + np.arange(len(table)))
            cluster = np.where(table["cluster"] < 0, alone, table["cluster"])
            table["group"] = table["track"] if self.tracked else cluster
            yield table if self._has_places else table.assign(**self._feet(table))

    def _parsed(self, saved: Table) -> pd.DataFrame:
        camera = self._cameras.indices(saved)
        box = in_pixels(_boxes(saved), camera, self.rig.size.numpy())
        rows = pd.DataFrame(box, columns=BOX_COLUMNS)
        rows = rows.assign(frame=_rig_frames(saved, self._config, camera), camera=camera)
        if "track" not in saved:
            saved.require("cluster")
        for name in ("track", "cluster"):
            rows[name] = self.numbers(identities_in(saved, name)) if name in saved else -1
        rows["confidence"] = _confidence(saved)
        rows["unanswered"] = ("confidence" in saved) & rows["confidence"].isna()
        for name in GROUND_COLUMNS:
            rows[name] = _metres(saved, name) if GROUND_COLUMNS[0] in saved else np.nan
        rows["row"] = len(self._spill) + np.arange(len(rows))
        if "id" in saved:
            return rows.assign(
                label=self.numbers(read_identities(saved)), stated=stated_labels(saved)
            )
        return rows.assign(**self._labels_in_rig(rows))

    def _labels_in_rig(self, rows: pd.DataFrame) -> dict[str, np.ndarray | float]:
        detections, keys = self.source.detections, ["frame", "camera", *BOX_COLUMNS]
        if not any("id" in head for head in detections.heads):
            return {"label": FALSE_DETECTION, "stated": np.nan}
        if self._rig_labels is None:
            chunks = (
                boxes[keys]
                .round(1)
                .assign(label=self.numbers(read_identities(table)), stated=stated_labels(table))
                for table, boxes in detections.parsed()
            )
            self._rig_labels = pd.concat(chunks).drop_duplicates(keys, keep=False)
        found = rows[keys].round(1).merge(self._rig_labels, "left")
        self._unknown_boxes += int(found["label"].isna().sum())
        label = found["label"].fillna(FALSE_DETECTION).to_numpy(np.int64)
        return {"label": label, "stated": found["stated"].to_numpy(float)}

    def _tracks_span_cameras(self) -> bool:
        """False for a user's own column `track`, which `associate` copies with all the others."""
        rows = next(self._tables()).query("cluster >= 0 and track >= 0")
        tracks = rows.groupby(["frame", "cluster"])["track"]
        if mixed := (tracks.nunique()[tracks.size() > 1] > 1).mean() > 0.5:
            warn(f"{self.path}: track differs within clusters, so the page follows cluster instead")
        return not mixed

    def _ids_are_labels(self) -> bool:
        """They may also be the numbers of each camera's own tracker."""
        if self._config.local_ids:
            return False
        if self._unknown_boxes:
            warn(
                f"{self.path}: {self._unknown_boxes:,} boxes cannot be found among the rig's "
                "labelled ones, so the page shows no errors; give the table a column id"
            )
            return False
        judged = (table for table in self._tables() if (table["label"] >= 0).any())
        if not self.labelled or (rows := next(judged, None)) is None:
            return False
        sample = Recording(self.rig, rows, torch.tensor(rows["label"].clip(lower=-1).to_numpy()))
        twice = rows[rows["label"] >= 0].duplicated(["frame", "camera", "label"]).any()
        if twice or (not self._config.shared_ids and identities.by_position(sample)):
            warn(
                f"{self.path}: an id is not one person in all cameras, so the page shows no errors"
            )
            return False
        return True

    def _feet(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        stood = upright(Recording(self.rig, table))
        feet = stood.rig.to_ground(foot_points(stood.box), stood.camera) + self.rig.origin[0]
        return dict(zip(GROUND_COLUMNS, feet.numpy().T, strict=True))


def _rig_frames(saved: Table, config: RigConfig, camera: np.ndarray) -> np.ndarray:
    """A row keeps its camera's own frame number, which in a MOT file counts from 1."""
    if "instant" in saved:
        return saved.integers("instant")
    first = [c.frame_offset + (c.name in config.box_files) for c in config.cameras]
    return saved.integers("frame") - np.array(first)[camera]


def _confidence(saved: Table) -> np.ndarray:
    if "confidence" not in saved:
        return np.full(len(saved), np.nan)
    values = saved.numbers("confidence", np.nan)
    fix = "give a probability, or remove the column"
    saved.refuse((values < 0) | (values > 1), "confidence is not from 0 to 1", fix)
    return values


def _metres(saved: Table, name: str) -> np.ndarray:
    values = saved.numbers(name, np.nan)
    fix = "give metres, or leave it empty"
    saved.refuse(abs(values) > _FARTHEST, f"{name} lies beyond any ground", fix)
    return values


def _boxes(saved: Table) -> np.ndarray:
    """Where MOT files join a table with other headings, each row fills only its own columns."""
    if "w" not in saved.cells.column_names or not (other := saved.blank("w")).any():
        return read_boxes(saved)
    box = np.empty((len(saved), 4))
    box[~other] = read_boxes(saved.take(~other))
    box[other] = read_boxes(replace(saved, cells=saved.cells.drop_columns("w")).take(other))
    return box
