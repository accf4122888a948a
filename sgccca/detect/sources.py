"""From what the user names, one rig or some videos, to cameras whose pictures can be read."""

import mimetypes
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Camera
from sgccca.io.own_rig import RigConfig, read_rig_config
from sgccca.io.own_rig.config import MOST_CAMERAS
from sgccca.utils.files import image_files
from sgccca.video.decoder import VideoReader, frame_rate
from sgccca.video.pictures import open_pictures

_VIDEO_SUFFIXES = {".avi", ".flv", ".h264", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".ts"}
_VIDEO_SUFFIXES |= {".webm", ".wmv"}


class CameraSource:
    """One camera's video or folder of frames. Every error names the camera."""

    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path, self.fps = name, path, frame_rate(path)
        with self._named():
            self._reader = open_pictures(path)
            self.length = len(self._reader)
            if not self.length:
                raise InputError("holds no pictures", "name a video or a folder of frames", path)
            with closing(self._reader):
                self.size = self._reader.read(0).size
        if isinstance(self._reader, VideoReader) and (lost := self._reader.lost_seconds):
            warn(
                f'{path}: camera "{name}": the file is truncated, and lacks its last {lost:.1f} s. '
                f"Its first {self.length:,} pictures are used; copy it again if you have the rest"
            )

    def read(self, number: int) -> Image.Image:
        with self._named():
            picture = self._reader.read(number)
            if picture.size != self.size:
                raise InputError(
                    f"picture {number:,} is {picture.width}×{picture.height}, but the first is "
                    f"{self.size[0]}×{self.size[1]}",
                    "bring all of a camera's pictures to one size",
                    self._reader.file_of(number),
                )
        return picture

    def digest(self, numbers: np.ndarray) -> bytes:
        """Changes whenever these pictures do."""
        with self._named():
            return self._reader.digest(numbers)

    def close(self) -> None:
        self._reader.close()

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            cause = f'camera "{self.name}": {error.cause}'
            raise InputError(cause, error.fix, error.file) from error


@dataclass(frozen=True, eq=False)
class Sources:
    config: RigConfig  # with each camera's size and rate, and without boxes
    cameras: tuple[CameraSource, ...]
    inputs: list[Path]  # which no output may replace

    def numbers(self, camera: CameraSource, every: int) -> np.ndarray:
        """The camera's pictures that belong to every n-th frame of the rig."""
        return np.flatnonzero(self.frames(camera) % every == 0)

    def frames(self, camera: CameraSource) -> np.ndarray:
        """[pictures] each one's frame on the rig's clock."""
        offset = self.config.cameras[self.cameras.index(camera)].frame_offset
        fps = self.config.fps or 1.0
        slowness = fps / self.config.camera_fps.get(camera.name, fps)
        return np.rint((np.arange(camera.length) - offset) * slowness).astype(np.int64)


def named_rig(paths: Sequence[Path]) -> RigConfig | None:
    """The rig, if the paths name one in place of videos."""
    rigs = [path for path in paths if _is_rig(path)]
    if rigs and len(paths) > 1:
        raise InputError("is a rig", "give one rig alone, or only videos and folders", rigs[0])
    return read_rig_config(rigs[0]) if rigs else None


def open_sources(paths: Sequence[Path], fps: float | None = None) -> Sources:
    """Open every camera, so that a bad file is found before any long work.

    Args:
        paths: One rig; or a video or a folder of frames for each camera; or a folder of videos.
        fps: The rate of all cameras, in place of the rig's and the videos' own.
    """
    if rig := named_rig(paths):
        cameras, inputs = _cameras_of_rig(rig), rig.inputs
        config = replace(
            rig, table=None, mot_files={}, embeddings=None, time_tolerance=None, local_ids=False
        )
    else:
        footage = _by_name([file for path in paths for file in _videos_in(path) or [path]])
        cameras, inputs = [CameraSource(*named) for named in footage.items()], [*footage.values()]
        config = RigConfig(
            Path("videos"),
            tuple(Camera(camera.name, camera.size) for camera in cameras),
            videos={name: path for name, path in footage.items() if not path.is_dir()},
            images={name: path for name, path in footage.items() if path.is_dir()},
        )
    if fps:
        config = replace(config, fps=fps, camera_fps={})
    elif not config.fps:
        config = _with_rates(config, cameras)
    sources = Sources(config, tuple(cameras), inputs)
    _warn_of_unequal_lengths(sources)
    return sources


def _is_rig(path: Path) -> bool:
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    return is_yaml or any((path / name).is_file() for name in ("rig.yaml", "rig.yml"))


def _cameras_of_rig(rig: RigConfig) -> list[CameraSource]:
    footage, cameras = {**rig.images, **rig.videos}, []
    for stated in rig.cameras:
        if stated.name not in footage:
            fix = "give it a video or images, or remove it"
            raise InputError(f'camera "{stated.name}" has no pictures', fix, rig.file)
        cameras.append(camera := CameraSource(stated.name, footage[stated.name]))
        if camera.size != tuple(map(round, stated.size)):
            raise InputError(
                f'the pictures of camera "{camera.name}" are {camera.size[0]}×{camera.size[1]}, '
                f"but its size is given as {stated.size[0]:g}×{stated.size[1]:g}",
                "use the pictures that the calibration was made for, or correct the size",
                rig.file,
            )
    return cameras


def _videos_in(path: Path) -> list[Path]:
    """The videos of a folder, unless it is a folder of frames."""
    files = sorted(path.glob("[!.]*")) if path.is_dir() else []
    videos = [file for file in files if file.suffix.lower() in _VIDEO_SUFFIXES]
    # Each video may have a thumbnail beside it.
    return videos if len(image_files(path)) <= len(videos) else []


def _by_name(paths: list[Path]) -> dict[str, Path]:
    """Cameras are named by their stems; or by their folders, as for a/video.mp4 b/video.mp4."""
    for index, path in enumerate(paths):
        if not path.is_dir() and (mimetypes.guess_type(path.name)[0] or "").startswith("image/"):
            raise InputError("is a single picture", "name the folder of a camera's frames", path)
        if path.resolve() in map(Path.resolve, paths[:index]):
            raise InputError("is given twice", "give each camera once", path)
        if index == MOST_CAMERAS:
            raise InputError(f"there are over {MOST_CAMERAS} cameras", "give fewer", path)
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (a link keeps its name)
    stems = [path.name if path.is_dir() else path.stem for path in whole]
    for names in (stems, [path.parent.name for path in whole]):
        if len(set(names)) == len(names):
            return dict(zip(names, paths, strict=True))
    twice = next(stem for stem in stems if stems.count(stem) > 1)
    raise InputError(f'two cameras would be named "{twice}"', "rename one of their files")


def _with_rates(config: RigConfig, cameras: list[CameraSource]) -> RigConfig:
    """A rate that drifts less than half a frame from the fastest, in all, counts as that."""
    fps = max((camera.fps for camera in cameras if camera.fps), default=None)
    slower = {
        c.name: c.fps for c in cameras if fps and c.fps and c.length * (fps / c.fps - 1) > 0.5
    }
    if slower and (lacking := [camera for camera in cameras if not camera.fps]):
        raise InputError(
            f'camera "{lacking[0].name}" has no frame rate, and the others\' rates differ',
            "write a rig.yaml that gives each camera its fps",
            lacking[0].path,
        )
    return replace(config, fps=fps, camera_fps=slower)


def _warn_of_unequal_lengths(sources: Sources) -> None:
    fps, rates = sources.config.fps, sources.config.camera_fps
    ends = {camera: int(sources.frames(camera)[-1]) for camera in sources.cameras}
    last = max(ends, key=ends.__getitem__)
    for camera, end in ends.items():
        interval = fps / rates[camera.name] if fps and camera.name in rates else 1
        if (early := ends[last] - end) > interval:
            gap = f"{early / fps:.1f} s" if fps else f"{early:,} frames"
            warn(
                f'{camera.path}: camera "{camera.name}" ends {gap} before "{last.name}" '
                f"({camera.length:,} pictures against {last.length:,}). That is harmless if they "
                "started together; if not, the cameras need a frame_offset, which sgccca calibrate "
                "and sgccca check look for"
            )
