"""A rig's boxes, a chunk at a time, from one table or from one MOT file per camera."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from sgccca.core.recording import BOX_COLUMNS
from sgccca.errors import InputError
from sgccca.io.own_rig.boxes import BOX_HEADINGS, CameraNames, read_boxes
from sgccca.io.own_rig.clock import Clock, read_seconds, warn_if_frames_drift
from sgccca.io.own_rig.config import RigConfig
from sgccca.io.tables import Table, read_chunks
from sgccca.utils.workers import ahead

_MOT_COLUMNS = ["frame", "id", *BOX_COLUMNS, "score"]
_HEADINGS = ["frame", "time", "id", "score", *BOX_HEADINGS]


class Detections:
    """Every pass gives the same rows in the same order: the table's, then each MOT file's."""

    def __init__(self, config: RigConfig, table: Table | None = None) -> None:
        """`table`, if given, stands in for all of the rig's files of detections."""
        self._config = config
        self._names = CameraNames([camera.name for camera in config.cameras])
        self._offsets = np.array([camera.frame_offset for camera in config.cameras])
        # Each source of chunks, with the number that it gives to a camera's first picture.
        self._sources: list[tuple[Callable[[], Iterable[Table]], int]] = []
        if table is not None:
            self._sources.append((lambda: [table], 0))
            return
        if config.table is not None:
            self._sources.append((self._read_table, 0))
        self._sources += [(partial(self._read_mot, name), 1) for name in config.mot_files]

    def tables(self) -> Iterator[Table]:
        """The rows as the user wrote them. MOT rows gain a `camera` column."""
        for read, _ in self._sources:
            yield from read()

    def parsed(self) -> Iterator[tuple[Table, pd.DataFrame]]:
        """The same chunks, each with its frame (on the rig's clock), camera, x, y, w and h."""
        for read, first in self._sources:
            for number, table in enumerate(ahead(read())):
                camera = self._names.indices(table)
                if self.clock:
                    frame = self.clock.instants(read_seconds(table), camera)
                else:
                    frame = table.integers("frame") - first - self._offsets[camera]
                    if number == 0 and "time" in table and not self._offsets.any():
                        warn_if_frames_drift(table, frame, camera)
                box = dict(zip(BOX_COLUMNS, read_boxes(table).T, strict=True))
                yield table, pd.DataFrame({"frame": frame, "camera": camera, **box})
        self._names.warn_of_lost_zeros()

    @cached_property
    def config(self) -> RigConfig:
        """The rig, without its pictures if frames are matched by time and so do not number them."""
        return replace(self._config, videos={}, images={}) if self.clock else self._config

    @cached_property
    def heads(self) -> list[Table]:
        """Each source's columns, without rows."""
        return [next(iter(read())).take(np.arange(0)) for read, _ in self._sources]

    @property
    def renumbers(self) -> bool:
        """Whether a row's instant may differ from its `frame` cell."""
        return bool(self.clock or self._offsets.any() or any(first for _, first in self._sources))

    @cached_property
    def clock(self) -> Clock | None:
        """Set if instants come from `time`: for want of `frame`, or if a tolerance is given."""
        tolerance = self._config.time_tolerance
        if not tolerance and all("frame" in head or "time" not in head for head in self.heads):
            return None
        if self._offsets.any():
            raise InputError(
                "has a frame_offset, but the boxes are matched by time",
                "remove it, and correct that camera's times instead",
                self._config.file,
            )
        times = [[np.empty(0)] for _ in self._offsets]
        for table in self.tables():
            camera, seconds = self._names.indices(table), read_seconds(table)
            for index in np.unique(camera):
                times[index].append(np.unique(seconds[camera == index]))
        return Clock([np.unique(np.concatenate(own)) for own in times], tolerance)

    def _read_table(self) -> Iterator[Table]:
        assert self._config.table is not None
        cameras, mot_files = self._config.cameras, self._config.mot_files
        has_file = np.array([camera.name in mot_files for camera in cameras])
        for table in read_chunks(self._config.table, ["camera"], _HEADINGS):
            if mot_files:
                table.refuse(
                    has_file[self._names.indices(table)],
                    "this camera also has a file of its own, so its boxes would be there twice",
                    "remove its rows here, or its key detections in rig.yaml",
                )
            yield table

    def _read_mot(self, camera: str) -> Iterator[Table]:
        path = self._config.mot_files[camera]
        for table in read_chunks(path, [], _HEADINGS, headless=_MOT_COLUMNS):
            if "camera" not in table:
                cells = table.cells.append_column("camera", pa.repeat(camera, len(table)))
                table = replace(table, cells=cells)
            yield table
