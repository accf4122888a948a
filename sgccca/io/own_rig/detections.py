"""A rig's boxes, a chunk at a time, from one table or from each camera's own file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from sgccca.core.recording import BOX_COLUMNS, OPTIONAL_FIELDS, REQUIRED_FIELDS
from sgccca.errors import InputError, warn
from sgccca.io.box_files import (
    IS_PERSON,
    BoxFile,
    Request,
    is_person,
    marking_people,
    open_boxes,
    syntax_of,
)
from sgccca.io.box_files.record import Chunks
from sgccca.io.own_rig.boxes import BOX_HEADINGS, CameraNames, in_pixels, read_boxes, read_local_ids
from sgccca.io.own_rig.clock import (
    Clock,
    per_second,
    read_seconds,
    seconds_or_nan,
    warn_if_frames_drift,
)
from sgccca.io.own_rig.config import RigConfig
from sgccca.io.tables import Table, read_chunks
from sgccca.utils.workers import ahead

_HEADINGS = ["frame", "time", "id", "score", *BOX_HEADINGS]
_SAMPLE_ROWS = 1000  # of each source; they show whether an optional column holds numbers
_LARGEST_SCORE = 1e38  # stays finite in float32


def _scores_or_nan(table: Table) -> np.ndarray:
    return table.numbers_or_nan(_heading(table, "score")).clip(-_LARGEST_SCORE, _LARGEST_SCORE)


_OPTIONAL_READERS: dict[str, Callable[[Table], np.ndarray]] = {
    "time": seconds_or_nan,
    "score": _scores_or_nan,
}


@dataclass(frozen=True)
class _Source:
    chunks: Chunks
    first: int = 0  # the number that it gives to a camera's first picture
    own: bool = False  # whether it is one camera's


class Detections:
    """Every pass gives the same rows in the same order: the table's, then each camera's own."""

    def __init__(self, config: RigConfig, table: Table | None = None) -> None:
        """`table`, if given, stands in for all of the rig's files of detections."""
        self._config = config
        self._names = CameraNames([camera.name for camera in config.cameras])
        self._offsets = np.array([camera.frame_offset for camera in config.cameras])
        self._unreadable: set[str] = set()  # the columns that have been warned of
        self._sizes = np.array([camera.size for camera in config.cameras], float)
        self._given = table
        if table is None:
            config.require_boxes()

    def tables(self) -> Iterator[Table]:
        """The rows as the user wrote them. Those of a camera's own file gain a `camera` column."""
        for source in self._sources:
            yield from source.chunks()

    def parsed(self) -> Iterator[tuple[Table, pd.DataFrame]]:
        """The same chunks, each with its `fields` as numbers.

        `frame` is on the rig's clock. A row that is no person has a `score` of minus infinity.
        """
        for source in self._sources:
            for number, table in enumerate(ahead(source.chunks())):
                camera = self._names.indices(table)
                found = {"camera": camera, **self._frames(table, camera, source.first)}
                if number == 0 and "time" in table and not (self.by_time or self._offsets.any()):
                    warn_if_frames_drift(table, found["frame"], camera)
                if number == 0 and source.first:
                    self._warn_of_frame_zero(table, camera)
                box = in_pixels(read_boxes(table), camera, self._sizes)
                found |= zip(BOX_COLUMNS, box.T, strict=True)
                found |= {
                    name: self._optional(table, name) for name in _OPTIONAL_READERS.keys() - found
                }
                if source.own:  # MOT's mark of an unknown confidence
                    found["score"][found["score"] == -1] = np.nan
                found["score"][~is_person(table)] = -np.inf
                if self._config.local_ids:
                    found["local_id"] = read_local_ids(table)
                yield table, pd.DataFrame({k: found[k].astype(t) for k, t in self.fields.items()})
        self._names.warn_of_lost_zeros()

    @cached_property
    def fields(self) -> dict[str, type]:
        """The columns of every parsed chunk, with their types: those that the rig has."""

        def readable(table: Table, name: str) -> bool:
            return not np.isnan(self._optional(table, name)).all()

        scored = [sample for sample in self._samples if _heading(sample, "score") in sample]
        has = {
            "time": self.clock
            or self._config.fps
            or any(readable(s, "time") for s in self._samples),
            "score": any(readable(s, "score") or "score" not in self._unreadable for s in scored)
            or any(IS_PERSON in head for head in self.heads),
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
        return self.by_time or bool(self._offsets.any()) or any(s.own for s in self._sources)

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
        unit = max((per_second(s) for s in self._samples if _counts_time(s)), default=1.0)
        if tolerance and tolerance >= 1 and unit > 1:  # older rigs had to give it in that unit
            tolerance /= unit
            warn(f"{self._config.file}: time_tolerance is read as {tolerance:g} s; write that")
        times = [[np.empty(0)] for _ in self._offsets]
        for table in self.tables():
            camera, seconds = self._names.indices(table), read_seconds(table)
            for index in np.unique(camera):
                times[index].append(np.unique(seconds[camera == index]))
        return Clock([np.unique(np.concatenate(own)) for own in times], tolerance)

    @cached_property
    def _sources(self) -> list[_Source]:
        config, given = self._config, self._given
        if given is not None:
            return [_Source(marking_people(lambda: [given], config.classes, own_table=True))]
        sources = []
        if config.table is not None:
            if syntax := syntax_of(config.table):
                fix = "name a COCO or CVAT file under detections of the camera that it belongs to"
                raise InputError(f"is {syntax}, and no CSV or Parquet table", fix, config.table)
            sources.append(
                _Source(marking_people(self._read_table, config.classes, own_table=True))
            )
        files = {name: self._open(name) for name in config.box_files}
        # A picture without boxes may have no file, so all cameras settle how names count.
        named_first = 0 if any(file.names_zero for file in files.values()) else 1
        for name, file in files.items():
            first = named_first if file.first is None else file.first
            sources.append(_Source(partial(_with_camera, file, name), first, own=True))
        return sources

    @cached_property
    def _samples(self) -> list[Table]:
        chunks = (next(iter(source.chunks())) for source in self._sources)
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

    def _warn_of_frame_zero(self, table: Table, camera: np.ndarray) -> None:
        """Counting from 0 does no harm if all cameras do so, and no picture is looked up."""
        config = self._config
        matters = config.videos or config.images or not all(s.first for s in self._sources)
        if matters and not self.clock and 0 in table.integers("frame"):
            warn(
                f"{table.path}: has a frame 0, but such a file counts from 1; if this one counts "
                f'from 0, give camera "{config.cameras[camera[0]].name}" frame_offset: -1'
            )

    def _optional(self, table: Table, name: str) -> np.ndarray:
        """[rows] a column that association can do without; NaN where it gives no number."""
        values = np.full(len(table), np.nan)
        try:
            heading = _heading(table, name)
            if heading in table and np.isnan(values := _OPTIONAL_READERS[name](table)).any():
                faulty = np.isnan(values) & ~table.blank(heading)
                table.refuse(faulty, f"{heading} cannot be read", "such cells count as unknown")
        except InputError as error:
            if name not in self._unreadable:
                self._unreadable.add(name)
                warn(str(error))
        return values

    def _read_table(self) -> Iterator[Table]:
        assert self._config.table is not None
        cameras, box_files = self._config.cameras, self._config.box_files
        has_file = np.array([camera.name in box_files for camera in cameras])
        for table in read_chunks(self._config.table, ["camera"], _HEADINGS):
            if box_files:
                table.refuse(
                    has_file[self._names.indices(table)],
                    "this camera also has a file of its own, so its boxes would be there twice",
                    "remove its rows here, or its key detections in rig.yaml",
                )
            yield table

    def _open(self, name: str) -> BoxFile:
        config, path = self._config, self._config.box_files[name]
        size = next(camera.size for camera in config.cameras if camera.name == name)
        shared = list(config.box_files.values()).count(path) > 1
        footage = config.videos.get(name), config.images.get(name)
        return open_boxes(path, Request(name, size, config.classes, *footage, shared), _HEADINGS)


def _with_camera(file: BoxFile, camera: str) -> Iterator[Table]:
    for table in file.chunks():
        if "camera" not in table:
            cells = table.cells.append_column("camera", pa.repeat(camera, len(table)))
            table = replace(table, cells=cells)
        yield table


def _heading(table: Table, field: str) -> str:
    """Detectors also call the score a confidence. Beside `cluster`, that is the group's."""
    others = ("conf", "confidence") if field == "score" and "cluster" not in table else ()
    return next((heading for heading in (field, *others) if heading in table), field)


def _counts_time(table: Table) -> bool:
    """Whether there is a column `time` of numbers."""
    return "time" in table and not np.isnan(table.numbers_or_nan("time")).all()
