"""Tracks as MOTChallenge text, one file for each camera."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sgccca.core.batch import Batch
from sgccca.io.own_rig import RigConfig
from sgccca.pipeline.spill import Spill
from sgccca.utils.files import atomic, protect_inputs

_ROW = np.dtype([("camera", "i4"), ("frame", "i8"), ("label", "i4"), ("values", "f4", 5)])
_NOT_IN_NAMES = {ord(mark): f"%{ord(mark):02X}" for mark in '%/\\:*?"<>|\0'}


def mot_paths(folder: Path, config: RigConfig, inputs: Iterable[Path]) -> list[Path]:
    """Each camera's file. A character that cannot be in a file's name is written as in a URL."""
    paths = [folder / f"{camera.name.translate(_NOT_IN_NAMES)}.txt" for camera in config.cameras]
    for path in paths:
        protect_inputs(path, inputs)
    return paths


class MotFiles:
    """Lines of `frame,id,x,y,w,h,score,-1,-1,-1`. A frame is the camera's own picture, from 1."""

    def __init__(self, paths: Sequence[Path], config: RigConfig, scratch: IO[bytes]) -> None:
        self._paths, self._config, self._stored = paths, config, Spill(scratch, "camera")
        self._stored.append(np.empty(0, _ROW))

    def __call__(self, batch: Batch, found: np.ndarray, boxes: np.ndarray) -> None:
        rows, corners = np.empty(len(boxes), _ROW), boxes["corners"]
        rows["camera"], rows["frame"] = boxes["camera"], boxes["frame"]
        score = np.ones(len(rows)) if batch.score is None else batch.score.nan_to_num(1).numpy()
        rows["values"] = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2], score])
        rows["label"] = found["track"]
        self._stored.append(rows)

    def write(self, person: Callable[[np.ndarray], np.ndarray]) -> None:
        config = self._config
        views = self._stored.between(np.arange(len(self._paths) + 1))
        for path, camera, rows in zip(self._paths, config.cameras, views, strict=True):
            rows["label"] = person(rows["label"])
            rows = rows[rows["label"] > 0]
            rate = config.camera_fps.get(camera.name, config.fps or 1) / (config.fps or 1)
            picture = camera.frame_offset + np.rint(rows["frame"] * rate).astype(np.int64)
            values = rows["values"].astype(float).round(3).T
            columns = [picture + 1, rows["label"], *values, *np.full((3, len(rows)), -1)]
            lines = pa.table(columns, names=list(map(str, range(len(columns)))))
            with atomic(path) as file:
                pyarrow.csv.write_csv(lines, file, pyarrow.csv.WriteOptions(include_header=False))
