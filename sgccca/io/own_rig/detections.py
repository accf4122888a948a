"""A rig's boxes, a chunk at a time, from one table or from each camera's own file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from sgccca.core.clock import WallClock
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
from sgccca.io.own_rig.clock import BY_COLUMN, RigClock
from sgccca.io.own_rig.config import RigConfig
from sgccca.io.own_rig.embeddings import box_keys
from sgccca.io.tables import Table, read_chunks
from sgccca.utils.files import files_of
from sgccca.utils.workers import ahead

_HEADINGS = ["frame", "time", "id", "score", *BOX_HEADINGS]
_SAMPLE_ROWS = 1000  # of each source; they show whether an optional column holds numbers
_LARGEST_SCORE = 1e38  # stays finite in float32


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

        `frame` is on the rig's clock. A row that is no person has a `score` of minus infinity, as
        has one whose moment an earlier file has shown.
        """
        for source in self._sources:
            for number, table in enumerate(ahead(source.chunks())):
                camera = self._names.indices(table)
                found = {"camera": camera, **self.clock.place(table, camera, source.first)}
                if number == 0 and source.first:
                    self._warn_of_frame_zero(table, camera)
                box = in_pixels(read_boxes(table), camera, self._sizes)
                found |= zip(BOX_COLUMNS, box.T, strict=True)
                found["score"] = self._scores(table)
                if "time" in table and self.clock.source == BY_COLUMN:
                    self._warn_if_unread(table, "time", found["time"])
                if source.own:  # MOT's mark of an unknown confidence
                    found["score"][found["score"] == -1] = np.nan
                found["score"][~is_person(table) | found["repeated"]] = -np.inf
                if self._config.local_ids:
                    found["local_id"] = read_local_ids(table)
                yield table, pd.DataFrame({k: found[k].astype(t) for k, t in self.fields.items()})
        self._names.warn_of_lost_zeros()

    def keys(self, boxes: pd.DataFrame) -> np.ndarray:
        """[rows] the `box_keys` of parsed rows."""
        return box_keys(boxes, [self.config.footage_of(camera) for camera in self.config.cameras])

    @cached_property
    def fields(self) -> dict[str, type]:
        """The columns of every parsed chunk, with their types: those that the rig has."""
        scored = [sample for sample in self._samples if _heading(sample, "score") in sample]
        read = (not np.isnan(self._scores(sample)).all() for sample in scored)
        has = {
            "time": self.clock.source,
            "score": any(read)
            or (scored and "score" not in self._unreadable)
            or any(IS_PERSON in head for head in self.heads)
            or self.clock.repeats,
            "local_id": self._config.local_ids and any("id" in head for head in self.heads),
        }
        return REQUIRED_FIELDS | {name: kind for name, kind in OPTIONAL_FIELDS.items() if has[name]}

    @property
    def config(self) -> RigConfig:
        """The rig with the rates that hold, and without pictures that cannot be looked up."""
        return self.clock.config

    @cached_property
    def heads(self) -> list[Table]:
        """Each source's columns, without rows."""
        return [sample.take(np.arange(0)) for sample in self._samples]

    @property
    def by_time(self) -> bool:
        """Whether an instant is something else than a frame of every camera."""
        return bool(not self.clock.counts_frames or self.config.camera_fps)

    @property
    def renumbers(self) -> bool:
        """Whether a row's instant may differ from its `frame` cell."""
        offsets = any(camera.frame_offset for camera in self._config.cameras)
        own = any(source.own for source in self._sources)
        return bool(self.clock.matched) or self.by_time or offsets or own

    @property
    def undated_wall(self) -> WallClock | None:
        """The wall clock, if it is known and the rows themselves do not show it."""
        dated = self.clock.dates_rows or any("time_at" in head for head in self.heads)
        return None if dated else self.clock.wall

    @cached_property
    def clock(self) -> RigClock:
        def rows() -> Iterator[tuple[Table, np.ndarray, int]]:
            for source in self._sources:
                for table in source.chunks():
                    yield table, self._names.indices(table), source.first

        return RigClock(self._config, self._samples, rows)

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

    def _warn_of_frame_zero(self, table: Table, camera: np.ndarray) -> None:
        """Counting from 0 does no harm if all cameras do so, and no picture is looked up."""
        config = self._config
        matters = config.videos or config.images or not all(s.first for s in self._sources)
        if matters and "time" not in table and 0 in table.integers("frame"):
            warn(
                f"{table.path}: has a frame 0, but such a file counts from 1; if this one counts "
                f'from 0, give camera "{config.cameras[camera[0]].name}" frame_offset: -1'
            )

    def _scores(self, table: Table) -> np.ndarray:
        """[rows]; NaN where the table gives no number."""
        if (heading := _heading(table, "score")) not in table:
            return np.full(len(table), np.nan)
        try:
            scores = table.numbers_or_nan(heading).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        except InputError as error:
            self._warn_once("score", error)
            return np.full(len(table), np.nan)
        self._warn_if_unread(table, "score", scores)
        return scores

    def _warn_if_unread(self, table: Table, name: str, values: np.ndarray) -> None:
        """Of a column that association can do without."""
        heading = _heading(table, name)
        if np.isnan(values).any() and (faulty := np.isnan(values) & ~table.blank(heading)).any():
            cause, fix = f"{heading} cannot be read", "such cells count as unknown"
            self._warn_once(name, table.error(int(faulty.argmax()), cause, fix))

    def _warn_once(self, name: str, error: InputError) -> None:
        if name not in self._unreadable:
            self._unreadable.add(name)
            warn(str(error))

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
        video = config.videos.get(name)
        footage = files_of(video)[0] if video else None, config.images.get(name)
        return open_boxes(path, Request(name, size, config.classes, *footage, shared, _HEADINGS))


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
