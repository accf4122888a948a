"""`rig.yaml`: a rig as its owner describes it, in the owner's ground frame and unit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sgccca.errors import InputError, suggest, warn
from sgccca.geometry.rig import Camera
from sgccca.io.own_rig.calibration import CAMERA_KEYS, calibration_files, read_camera
from sgccca.io.settings import Setting, read_settings
from sgccca.utils.files import reading

FORMAT = 1
MOST_CAMERAS = 256
RIG_FILE = "rig.yaml"
_IDS = ["shared", "per_camera"]
_KEYS = ["format", "cameras", "detections", "embeddings", "units_per_metre", "time_tolerance"]
_KEYS += ["fps", "ids"]
_DEFAULT_TABLES = ["detections.csv", "detections.parquet"]


@dataclass(frozen=True, eq=False)
class RigConfig:
    """What `rig.yaml` says. To try other cameras, use `dataclasses.replace`."""

    file: Path
    cameras: tuple[Camera, ...]
    table: Path | None = None  # the boxes of the cameras that have no file of their own
    mot_files: Mapping[str, Path] = field(default_factory=dict)  # by camera name
    videos: Mapping[str, Path] = field(default_factory=dict)
    images: Mapping[str, Path] = field(default_factory=dict)
    embeddings: Path | None = None
    units_per_metre: float | None = None
    time_tolerance: float | None = None  # seconds
    other_files: tuple[Path, ...] = ()  # calibration, and a table that no camera uses
    fps: float | None = None  # of the rig's frames, which are those of its fastest camera
    camera_fps: Mapping[str, float] = field(default_factory=dict)  # of the slower cameras
    local_ids: bool = False  # whether `id` is each camera's own tracker's number

    @property
    def has_boxes(self) -> bool:
        """Whether there is a file of detections, or `rig.yaml` names one."""
        return bool(self.table or self.mot_files)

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
        by_camera = [*self.mot_files.values(), *self.videos.values(), *self.images.values()]
        return [*single, *by_camera, *self.other_files]


def read_rig_config(path: Path | str) -> RigConfig:
    """From a rig's folder, or from its YAML file itself. No detections are read."""
    root = read_settings(_rig_file(Path(path)))
    if root.is_mapping and (stated := root.entries().get("format")) and stated.integer() != FORMAT:
        raise stated.error(f"is {stated.text()}; this version reads {FORMAT}", "upgrade sgccca")
    options = root.options(_KEYS)
    if "cameras" not in options or not (entries := options["cameras"].entries()):
        raise root.error("lists no cameras", "add `cameras:`, and under it each one by its name")
    if len(entries) > MOST_CAMERAS:
        raise options["cameras"].error(
            f"lists {len(entries):,}, and the limit is {MOST_CAMERAS}",
            "split the rig into groups that see the same ground",
        )
    cameras = {
        name: entry.options([*CAMERA_KEYS, "detections", "video", "images", "fps"])
        for name, entry in entries.items()
    }

    def paths(key: str) -> dict[str, Path]:
        return {name: camera[key].path() for name, camera in cameras.items() if key in camera}

    def positive(key: str) -> float | None:
        return options[key].positive() if key in options else None

    _refuse_shared_detections(cameras)
    others = [file.path() for camera in cameras.values() for file in calibration_files(camera)]
    table: Path | None = _table(options.get("detections"), root.file.parent)
    if table and len(paths("detections")) == len(cameras):
        if "detections" in options and table.exists():
            warn(f"{table} is not read, because every camera has detections of its own")
            others.append(table)
        table = None
    elif table and not ("detections" in options or paths("detections") or table.exists()):
        table = None
    rates = _rates(options, entries, cameras)
    fps = max(rates.values(), default=None)
    ids = re.sub("[ -]", "_", options["ids"].text().lower()) if "ids" in options else "shared"
    if ids not in _IDS:
        raise options["ids"].error(f'is "{ids}"', suggest(ids, _IDS))
    return RigConfig(
        root.file,
        tuple(read_camera(entries[name], camera) for name, camera in cameras.items()),
        table=table,
        mot_files=paths("detections"),
        videos=paths("video"),
        images=paths("images"),
        embeddings=options["embeddings"].path() if "embeddings" in options else None,
        units_per_metre=positive("units_per_metre"),
        time_tolerance=positive("time_tolerance"),
        other_files=tuple(others),
        fps=fps,
        camera_fps={name: rate for name, rate in rates.items() if rate != fps},
        local_ids=ids == "per_camera",
    )


def _rates(
    options: dict[str, Setting], entries: dict[str, Setting], cameras: dict[str, dict[str, Setting]]
) -> dict[str, float]:
    stated = {name: camera.get("fps", options.get("fps")) for name, camera in cameras.items()}
    rates = {name: rate.rate() for name, rate in stated.items() if rate}
    if len(set(rates.values())) > 1 and (lacking := [name for name in stated if name not in rates]):
        raise entries[lacking[0]].error("has no fps, and the others' differ", "give its fps too")
    return rates


def _refuse_shared_detections(cameras: dict[str, dict[str, Setting]]) -> None:
    owners: dict[Path, str] = {}
    for name, camera in cameras.items():
        if (own := camera.get("detections")) and owners.setdefault(own.path(), name) != name:
            raise own.error(
                f'names the file of camera "{owners[own.path()]}" again',
                "give each camera its own, or name one table with a column camera at the top level",
            )


def _rig_file(path: Path) -> Path:
    with reading(path):
        if path.is_file() and path.suffix.lower() in (".yaml", ".yml"):
            return path
        for name in (RIG_FILE, "rig.yml"):
            if (path / name).is_file():
                return path / name
        cause = f"is not a folder with a {RIG_FILE}" if path.exists() else "does not exist"
    raise InputError(cause, "name a rig's folder; sgccca simulate -o DIR writes an example", path)


def _table(setting: Setting | None, folder: Path) -> Path:
    if setting:
        return setting.path()
    usual = [folder / name for name in _DEFAULT_TABLES]
    return next((path for path in usual if path.exists()), usual[0])
