"""A rig's boxes, a chunk at a time, from one table or from one MOT file per camera."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from sgccca.core.recording import BOX_COLUMNS, OPTIONAL_FIELDS, REQUIRED_FIELDS
from sgccca.errors import InputError, warn
from sgccca.io.own_rig.boxes import BOX_HEADINGS, CameraNames, read_boxes, read_local_ids
from sgccca.io.own_rig.clock import Clock, read_seconds, seconds_or_nan, warn_if_frames_drift
from sgccca.io.own_rig.config import RigConfig
from sgccca.io.tables import Table, read_chunks
from sgccca.utils.workers import ahead

_MOT_COLUMNS = ["frame", "id", *BOX_COLUMNS, "score"]
_HEADINGS = ["frame", "time", "id", "score", *BOX_HEADINGS]
_SAMPLE_ROWS = 1000  # of each source; they show whether an optional column holds numbers
_LENIENT: dict[str, Callable[[Table], np.ndarray]] = {
    "time": seconds_or_nan,
    "score": lambda table: table.numbers_or_nan("score").clip(-1e38, 1e38),  # fits float32
}


class Detections:
    """Every pass gives the same rows in the same order: the table's, then each MOT file's."""

    def __init__(self, config: RigConfig, table: Table | None = None) -> None:
        """`table`, if given, stands in for all of the rig's files of detections."""
        self._config = config
        self._names = CameraNames([camera.name for camera in config.cameras])
        self._offsets = np.array([camera.frame_offset for camera in config.cameras])
        self._unreadable: set[str] = set()  # the columns that have been warned of
        # Each source of chunks, with the number that it gives to a camera's first picture.
        self._sources: list[tuple[Callable[[], Iterable[Table]], int]] = []
        if table is not None:
            self._sources.append((lambda: [table], 0))
            return
        config.require_boxes()
        if config.table is not None:
            self._sources.append((self._read_table, 0))
        self._sources += [(partial(self._read_mot, name), 1) for name in config.mot_files]

    def tables(self) -> Iterator[Table]:
        """The rows as the user wrote them. MOT rows gain a `camera` column."""
        for read, _ in self._sources:
            yield from read()

    def parsed(self) -> Iterator[tuple[Table, pd.DataFrame]]:
        """The same chunks, each with its `fields` as numbers. `frame` is on the rig's clock."""
        for read, first in self._sources:
            for number, table in enumerate(ahead(read())):
                camera = self._names.indices(table)
                found = {"camera": camera, **self._frames(table, camera, first)}
                if number == 0 and "time" in table and not (self.by_time or self._offsets.any()):
                    warn_if_frames_drift(table, found["frame"], camera)
                found |= zip(BOX_COLUMNS, read_boxes(table).T, strict=True)
                found |= {name: self._optional(table, name) for name in _LENIENT.keys() - found}
                if first:  # MOT's mark of an unknown confidence
                    found["score"][found["score"] == -1] = np.nan
                if self._config.local_ids:
                    found["local_id"] = read_local_ids(table)
                yield table, pd.DataFrame({k: found[k].astype(t) for k, t in self.fields.items()})
        self._names.warn_of_lost_zeros()

    @cached_property
    def fields(self) -> dict[str, type]:
        """The columns of every parsed chunk, with their types: those that the rig has."""

        def readable(table: Table, name: str) -> bool:
            return not np.isnan(self._optional(table, name)).all()

        scored = [sample for sample in self._samples if "score" in sample]
        has = {
            "time": self.clock
            or self._config.fps
            or any(readable(s, "time") for s in self._samples),
            "score": any(readable(s, "score") or "score" not in self._unreadable for s in scored),
            "local_id": self._config.local_ids and any("id" in head for head in self.heads),
        }
        return REQUIRED_FIELDS | {name: kind for name, kind in OPTIONAL_FIELDS.items() if has[name]}

    @cached_property
    def config(self) -> RigConfig:
        """The rig, without its pictures if frames are matched by time and so do not number them."""
        return replace(self._config, videos={}, images={}) if self.clock else self._config

    @cached_property
    def heads(self) -> list[Table]:
        """Each source's columns, without rows."""
        return [sample.take(np.arange(0)) for sample in self._samples]

    @property
    def by_time(self) -> bool:
        """Whether pictures are matched by a `time` column or by stated rates, not by number."""
        return bool(self.clock or self._config.camera_fps)

    @property
    def renumbers(self) -> bool:
        """Whether a row's instant may differ from its `frame` cell."""
        return self.by_time or bool(self._offsets.any()) or any(first for _, first in self._sources)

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

    @cached_property
    def _samples(self) -> list[Table]:
        chunks = (next(iter(read())) for read, _ in self._sources)
        return [chunk.take(np.arange(len(chunk))[:_SAMPLE_ROWS]) for chunk in chunks]

    def _frames(self, table: Table, camera: np.ndarray, first: int) -> dict[str, np.ndarray]:
        """Each row's `frame`, and its `time` if the matching or a stated rate gives one."""
        if self.clock:
            time = read_seconds(table)
            return {"frame": self.clock.instants(time, camera), "time": time}
        config, picture = self._config, table.integers("frame") - first - self._offsets[camera]
        if not config.fps:
            return {"frame": picture}
        rates = np.array([config.camera_fps.get(c.name, config.fps) for c in config.cameras])
        frame = np.rint(picture * (config.fps / rates)[camera])  # the fastest camera's nearest
        return {"frame": frame.astype(np.int64), "time": picture / rates[camera]}

    def _optional(self, table: Table, name: str) -> np.ndarray:
        """[rows] a column that association can do without; NaN where it gives no number."""
        values = np.full(len(table), np.nan)
        try:
            if name in table and np.isnan(values := _LENIENT[name](table)).any():
                faulty = np.isnan(values) & ~table.blank(name)
                table.refuse(faulty, f"{name} cannot be read", "such cells count as unknown")
        except InputError as error:
            if name not in self._unreadable:
                self._unreadable.add(name)
                warn(str(error))
        return values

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
