"""The Python entry point for a user's own cameras."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from sgccca.check import warn_of_faults
from sgccca.core.batch import Association, Batch
from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.core.scenes import warn_above_horizon
from sgccca.errors import InputError
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.own_rig import Detections, RigConfig, read_rig, read_rig_config, to_recording
from sgccca.io.own_rig.boxes import refuse_crowds
from sgccca.io.own_rig.config import MOST_CAMERAS
from sgccca.io.tables import Table
from sgccca.methods import Method
from sgccca.pipeline.answers import ANSWER, answers
from sgccca.pipeline.instant import as_array, instant_batch
from sgccca.pipeline.rows import added_columns, make_way
from sgccca.pipeline.runner import Runner


@dataclass(frozen=True, eq=False)
class Matches:
    """One camera's answers, in the order of its boxes. NaN stands for unknown."""

    cluster: np.ndarray  # [boxes] equal across the cameras of one instant = the same person
    confidence: np.ndarray  # [boxes] probability that the box's group is exactly right
    ground: np.ndarray  # [boxes, 2] metres, in the calibration's ground frame


class Associator:
    """Says which boxes of a rig show the same person, for a table or for one instant.

    `rig` is a rig's folder, or its cameras. `method` is RayLink unless it or a `checkpoint` is
    given. `units_per_metre` is of the calibration's ground frame, and overrides `rig.yaml`.
    `compiled` lets `instant` run RayLink through Numba, where that is installed.
    """

    def __init__(
        self,
        rig: Path | str | Sequence[Camera],
        method: str | Method | None = None,
        *,
        checkpoint: Path | str | None = None,
        units_per_metre: float | None = None,
        device: torch.device | str = "cpu",
        compiled: bool = True,
    ) -> None:
        self._config = _rig_config(rig)
        if units_per_metre is not None:
            if not 0 < units_per_metre < np.inf:
                raise InputError(f"units_per_metre is {units_per_metre}", "give a positive number")
            self._config = replace(self._config, units_per_metre=units_per_metre)
        self._runner = Runner(method, checkpoint, device)
        self._runner.require_calibration(self._config)
        self._compiled = compiled
        self._live_rig: Rig | None = None

    def associate(self, table: pd.DataFrame, embeddings: Any = None) -> pd.DataFrame:
        """A copy of the table with `cluster`, `confidence`, `ground_x` and `ground_y`.

        The table has the columns of `detections.csv`; `embeddings` is [rows, values].
        """
        recording, detections = self._recording(table)
        if embeddings is not None:
            features = as_array(embeddings, "the features")
            if features.ndim != 2:
                raise InputError(
                    f"the features have shape {features.shape}", "give [boxes, values]"
                )
            recording = replace(recording, embedding=torch.from_numpy(features.astype(np.float32)))
        self._runner.check(recording)
        warn_above_horizon(recording)
        instant = recording.table["frame"].to_numpy() if detections.renumbers else None
        added = added_columns(self._runner.associate(recording), instant)
        headings = [str(heading) for heading in table.columns]
        renamed = zip(headings, make_way(headings), strict=True)
        return table.rename(columns=dict(renamed)).assign(**added)

    def instant(
        self, boxes: Mapping[str, Any], embeddings: Mapping[str, Any] | None = None
    ) -> dict[str, Matches]:
        """Each camera's matches. No instant depends on an earlier one.

        A camera's boxes are [boxes, 4] corners x1, y1, x2, y2 in an array or a tensor, or
        `supervision.Detections`. A camera that saw nobody may be left out.
        """
        if self._live_rig is None:
            self._live_rig = self._settled_rig()
        locate = self._runner.method.reads_ground
        batch, counts = instant_batch(self._live_rig, boxes, embeddings, locate)
        found, infer = np.empty(len(batch), ANSWER), self._infer_instant
        if len(batch):
            self._runner.require_features(batch)
            found[batch.row.numpy()] = answers(batch, infer(batch))
        cluster, confidence = found["cluster"].astype(np.int64), found["confidence"].copy()
        ground = np.column_stack([found["ground_x"], found["ground_y"]])
        stops = np.cumsum(counts)
        return {
            name: Matches(cluster[own], confidence[own], ground[own])
            for name, own in zip(boxes, map(slice, stops - counts, stops), strict=True)
        }

    def warm_up(self, instants: Sequence[Mapping[str, Any]]) -> None:
        """Estimate the ground's unit for `instant` from the heights of a sample of boxes."""
        cameras = Rig.from_cameras(self._config.cameras)
        batches = [instant_batch(cameras, boxes, None)[0] for boxes in instants]
        if not any(batch.located.any() for batch in batches):
            raise InputError("the warm-up has no box on the ground", "give instants with people")
        x, y, right, bottom = torch.cat([batch.box for batch in batches]).double().numpy().T
        table = pd.DataFrame(dict(zip(BOX_COLUMNS, (x, y, right - x, bottom - y), strict=True)))
        table["frame"] = np.repeat(np.arange(len(batches)), [len(batch) for batch in batches])
        table["camera"] = torch.cat([batch.camera for batch in batches]).numpy()
        recording = to_recording(self._config, table)
        warn_of_faults(recording)
        self._live_rig = recording.rig

    @cached_property
    def _infer_instant(self) -> Callable[[Batch], Association]:
        return self._runner.quickest() if self._compiled else self._runner.infer

    def _recording(self, table: pd.DataFrame) -> tuple[Recording, Detections]:
        cells = [_cells(table.iloc[:, index]) for index in range(table.shape[1])]
        rows = pa.table(cells, names=[str(heading) for heading in table.columns])
        source = Table("table (rows from 0)", rows, np.arange(len(table)))
        detections = Detections(self._config, source)
        ((_, boxes),) = detections.parsed()
        refuse_crowds(*np.unique(boxes["frame"], return_counts=True), "table")
        return to_recording(detections.config, boxes), detections

    def _settled_rig(self) -> Rig:
        config = self._config
        rig = Rig.from_cameras(config.cameras, config.units_per_metre or 1.0)
        if not rig.has_homography.any():
            return rig
        if config.units_per_metre:  # any origin near the cameras keeps float32 precise
            bottom = rig.size * torch.tensor([0.5, 1.0])
            near = rig.to_ground(bottom, torch.arange(len(rig)))
            return rig.reframed(centre=near.nanmedian(0).values.nan_to_num())
        files = filter(None, [config.table, *config.mot_files.values()])
        if any(map(Path.is_file, files)) and len(own := read_rig(config, embeddings=False)):
            return own.rig
        raise InputError(
            "the unit of the ground is unknown, and one instant is too little to estimate it",
            "give units_per_metre, or call warm_up with some instants first",
        )


def _rig_config(rig: Path | str | Sequence[Camera]) -> RigConfig:
    if isinstance(rig, Path | str):
        return read_rig_config(rig)
    if not 0 < len({camera.name for camera in rig}) == len(rig) <= MOST_CAMERAS:
        cause = f"the rig does not have 1 to {MOST_CAMERAS} cameras of different names"
        raise InputError(cause, "list each camera once")
    return RigConfig(Path("cameras"), tuple(rig))


def _cells(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # a mixture of types
        return pa.array([str(cell) for cell in column])
