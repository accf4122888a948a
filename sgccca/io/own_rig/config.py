"""`rig.yaml`: a rig as its owner describes it, in the owner's ground frame and unit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field

from sgccca.core.recording import Footage
from sgccca.errors import InputError, warn
from sgccca.geometry.outline import Outline, Plan
from sgccca.geometry.rig import Camera
from sgccca.io.calibrations import CalibrationFiles
from sgccca.io.own_rig.calibration import CameraSettings, read_camera
from sgccca.io.own_rig.outlines import ShapeReader, read_plan
from sgccca.io.settings import (
    File,
    Integer,
    Positive,
    Rate,
    Setting,
    Unparsed,
    Videos,
    read_settings,
)
from sgccca.migrations import LATER_RIG_KEYS
from sgccca.utils.addresses import refuse_stream
from sgccca.utils.files import files_of, reading

FORMAT = 1
MOST_CAMERAS = 256
RIG_FILE = "rig.yaml"
_RIG_FILES = (RIG_FILE, "rig.yml")
_YAML_SUFFIXES = (".yaml", ".yml")
_DEFAULT_TABLES = ["detections.csv", "detections.parquet"]


class _RigSettings(BaseModel):
    """The keys at the top of `rig.yaml`."""

    format: Integer = FORMAT
    cameras: Unparsed = None
    detections: File = None
    detector: Annotated[str | None, BeforeValidator(Setting.text)] = None
    embeddings: File = None
    units_per_metre: Positive = None
    metric: Annotated[
        bool, Field(description="write true or false"), BeforeValidator(Setting.text)
    ] = False
    time_tolerance: Positive = None
    fps: Rate = None
    ids: Annotated[
        Literal["shared", "per_camera"] | None,
        Field(description="write per_camera for each camera's own track numbers, else shared"),
        BeforeValidator(lambda setting: re.sub("[ -]", "_", setting.text().lower())),
    ] = None
    classes: Annotated[
        tuple[str, ...], BeforeValidator(lambda setting: [item.text() for item in setting.items()])
    ] = ()
    area: Unparsed = None
    zones: Unparsed = None
    lines: Unparsed = None
    plan: Unparsed = None


@dataclass(frozen=True, eq=False)
class RigConfig:
    """What `rig.yaml` says. To try other cameras, use `dataclasses.replace`."""

    file: Path
    cameras: tuple[Camera, ...]
    table: Path | None = None  # the boxes of the cameras that have no file of their own
    box_files: Mapping[str, Path] = field(default_factory=dict)  # boxes in any format, by camera
    videos: Mapping[str, Videos] = field(default_factory=dict)
    images: Mapping[str, Path] = field(default_factory=dict)
    streams: Mapping[str, str] = field(default_factory=dict, repr=False)  # as written, with ${...}
    embeddings: Path | None = None
    units_per_metre: float | None = None
    time_tolerance: float | None = None  # seconds
    other_files: tuple[Path, ...] = ()  # calibration, and a table that no camera uses
    fps: float | None = None  # of the rig's frames, which are those of its fastest camera
    camera_fps: Mapping[str, float] = field(default_factory=dict)  # of the slower cameras
    local_ids: bool = False  # whether `id` is each camera's own tracker's number
    shared_ids: bool = False  # whether the owner vouches for them as identities
    detector: str | None = None  # what found the boxes; a record, which is never loaded
    classes: tuple[str, ...] = ()  # that count as people; by default the usual ones
    metric: bool = False  # whether the calibration's tool measures in m, cm or mm
    area: Outline | None = None  # only people in it are counted
    zones: Mapping[str, Outline] = field(default_factory=dict)
    lines: Mapping[str, Outline] = field(default_factory=dict)
    plan: Plan | None = None
    starts: Mapping[str, datetime] = field(default_factory=dict)  # of each camera's first picture
    time_offsets: Mapping[str, float] = field(default_factory=dict)  # seconds that a clock is ahead
    pictures: Mapping[str, np.ndarray] = field(default_factory=dict)  # each one's `Footage.known`

    @property
    def uncalibrated(self) -> list[str]:
        """The names of the cameras that have no calibration."""
        return [c.name for c in self.cameras if c.homography is None and c.projection is None]

    @property
    def footage(self) -> dict[str, Videos]:
        """Each camera's videos, or else its folder of images."""
        return {**self.images, **self.videos}

    @property
    def footage_files(self) -> list[Path]:
        """Every video, and every folder of images."""
        return [*(f for own in self.videos.values() for f in files_of(own)), *self.images.values()]

    def footage_of(self, camera: Camera) -> Footage:
        """Which of its pictures each of the rig's frames shows. Without any, it has no source."""
        name = camera.name
        rate = self.camera_fps[name] / self.fps if self.fps and name in self.camera_fps else 1.0
        return Footage(
            self.footage.get(name, {}), camera.frame_offset, rate, self.pictures.get(name)
        )

    @property
    def has_boxes(self) -> bool:
        """Whether there is a file of detections, or `rig.yaml` names one."""
        return bool(self.table or self.box_files)

    def require_boxes(self) -> None:
        if not self.has_boxes:
            raise InputError(
                "does not exist, so the rig has no boxes",
                "write the boxes there, or name their table under detections in rig.yaml",
                self.file.with_name(_DEFAULT_TABLES[0]),
            )

    @property
    def name(self) -> str:
        """The rig's folder. Cameras that were given in Python have a bare word as their `file`."""
        return self.file.resolve().parent.name if self.file.suffix else self.file.name

    @property
    def inputs(self) -> list[Path]:
        """Every file and folder that belongs to the rig, and that no output may replace."""
        single = [path for path in (self.file, self.table, self.embeddings) if path]
        by_camera = [*self.box_files.values(), *self.footage_files]
        return [*single, *by_camera, *self.other_files, *([self.plan.image] if self.plan else [])]


def is_rig(path: Path) -> bool:
    """Whether the path is meant as a rig: it has a YAML file's name, or holds a `rig.yaml`."""
    refuse_stream(path)
    with reading(path):
        if path.is_dir():
            return any((path / name).is_file() for name in _RIG_FILES)
    return path.suffix.lower() in _YAML_SUFFIXES


def read_rig_config(path: Path | str) -> RigConfig:
    """From a rig's folder, or from its YAML file itself. No detections are read."""
    root = read_settings(_rig_file(Path(path)))
    if root.is_mapping and (stated := root.entries().get("format")) and stated.number() != FORMAT:
        raise stated.error(f"is {stated.text()}; this version reads {FORMAT}", "upgrade sgccca")
    rig = root.validated(_RigSettings, LATER_RIG_KEYS)
    if not rig.cameras or not (entries := rig.cameras.entries()):
        raise root.error("lists no cameras", "add `cameras:`, and under it each one by its name")
    if len(entries) > MOST_CAMERAS:
        raise rig.cameras.error(
            f"lists {len(entries):,}, and the limit is {MOST_CAMERAS}",
            "split the rig into groups that see the same ground",
        )
    cameras = {
        name: entry.validated(CameraSettings, LATER_RIG_KEYS) for name, entry in entries.items()
    }
    box_files = _box_files(cameras)
    others = [file for camera in cameras.values() for file in camera.matrix_files]
    usual = [root.file.with_name(name) for name in _DEFAULT_TABLES]
    table = rig.detections or next(filter(Path.exists, usual), usual[0] if box_files else None)
    if table and table.is_dir():  # YOLO's labels of all cameras, told apart by their names
        box_files, table = {name: box_files.get(name, table) for name in cameras}, None
    if table and len(box_files) == len(cameras):
        if rig.detections and table.exists():
            warn(f"{table} is not read, because every camera has detections of its own")
            others.append(table)
        table = None
    rates = {name: rate for name, camera in cameras.items() if (rate := camera.fps or rig.fps)}
    if len(set(rates.values())) > 1 and (lacking := [n for n in cameras if n not in rates]):
        raise entries[lacking[0]].error("has no fps, and the others' differ", "give its fps too")
    fps = max(rates.values(), default=None)
    files = CalibrationFiles(cameras)
    read = [read_camera(entries[name], camera, files) for name, camera in cameras.items()]
    shapes = ShapeReader(cameras, read_plan(rig.plan))
    return RigConfig(
        root.file,
        tuple(camera for camera, _ in read),
        table=table,
        box_files=box_files,
        videos={name: camera.video for name, camera in cameras.items() if camera.video},
        images={name: camera.images for name, camera in cameras.items() if camera.images},
        streams={name: camera.stream for name, camera in cameras.items() if camera.stream},
        embeddings=rig.embeddings,
        units_per_metre=rig.units_per_metre,
        time_tolerance=rig.time_tolerance,
        other_files=(*others, *sorted(files.paths)),
        fps=fps,
        camera_fps={name: rate for name, rate in rates.items() if rate != fps},
        starts={name: camera.start for name, camera in cameras.items() if camera.start},
        time_offsets={n: c.time_offset for n, c in cameras.items() if c.time_offset is not None},
        local_ids=rig.ids == "per_camera",
        shared_ids=rig.ids == "shared",
        detector=rig.detector,
        classes=rig.classes,
        metric=rig.metric or any(metric for _, metric in read),
        area=shapes.area(rig.area),
        zones=shapes.zones(rig.zones),
        lines=shapes.lines(rig.lines),
        plan=shapes.plan,
    )


def _box_files(cameras: dict[str, CameraSettings]) -> dict[str, Path]:
    named = {name: own for name, camera in cameras.items() if (own := camera.detections)}
    owners: dict[Path, str] = {}
    for name, own in named.items():
        if owners.setdefault(own.path(), name) != name and not own.path().is_dir():
            raise own.error(
                f'names the file of camera "{owners[own.path()]}" again',
                "give each camera its own, or name one table with a column camera at the top level",
            )
    return {name: own.path() for name, own in named.items()}


def _rig_file(path: Path) -> Path:
    refuse_stream(path)
    with reading(path):
        if path.is_file() and path.suffix.lower() in _YAML_SUFFIXES:
            return path
        for name in _RIG_FILES:
            if (path / name).is_file():
                return path / name
        cause = f"is not a folder with a {RIG_FILE}" if path.exists() else "does not exist"
    raise InputError(cause, "name a rig's folder; sgccca simulate -o DIR writes an example", path)
