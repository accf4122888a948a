"""Tracks as MOTChallenge text, one file for each camera."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sgccca.core.recording import BOX_COLUMNS
from sgccca.io.own_rig import RigConfig
from sgccca.pipeline.sources import TableSource
from sgccca.utils.files import atomic, protect_inputs

_NOT_IN_NAMES = {ord(mark): f"%{ord(mark):02X}" for mark in '%/\\:*?"<>|\0'}
_HEADLESS = pyarrow.csv.WriteOptions(include_header=False)


def mot_paths(folder: Path, config: RigConfig, inputs: Iterable[Path]) -> list[Path]:
    """Each camera's file. A character that cannot be in a file's name is written as in a URL."""
    paths = [folder / f"{camera.name.translate(_NOT_IN_NAMES)}.txt" for camera in config.cameras]
    for path in paths:
        protect_inputs(path, inputs)
    return paths


def write_mot(paths: Sequence[Path], source: TableSource, track: np.ndarray) -> None:
    """Lines of `frame,id,x,y,w,h,score,-1,-1,-1` for the source's rows that have a `track`.

    A frame is the camera's own picture, counted from 1.
    """
    config = source.detections.config
    with ExitStack() as stack:
        files = [stack.enter_context(atomic(path)) for path in paths]
        for window in source.windows():
            rows = window.table.assign(id=track[window.table["row"]])
            rows = rows[rows["id"] > 0].sort_values(["frame", "id"])
            for file, (index, camera) in zip(files, enumerate(config.cameras), strict=True):
                own = rows[rows["camera"] == index]
                picture = config.footage_of(camera).numbers(own["frame"])
                score = own["score"].fillna(1) if "score" in own else np.ones(len(own))
                box = own[BOX_COLUMNS].to_numpy().round(3).T
                columns = [picture + 1, own["id"], *box, score, *np.full((3, len(own)), -1)]
                lines = pa.table(columns, names=list(map(str, range(len(columns)))))
                pyarrow.csv.write_csv(lines, file, _HEADLESS)
