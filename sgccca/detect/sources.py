"""From what the user names, one rig or some videos, to cameras whose pictures can be read."""

import mimetypes
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Camera
from sgccca.io.own_rig import RigConfig, read_rig_config
from sgccca.io.own_rig.config import MOST_CAMERAS, is_rig
from sgccca.utils.files import image_files
from sgccca.video.decoder import STEADY_COPY, DamagedPictureError, VideoReader, frame_rate
from sgccca.video.pictures import open_pictures

_VIDEO_NAME = re.compile(
    r"\.(3gp|asf|avi|dav|flv|h?26[45]|hevc|m2?ts|m4v|mjpe?g|mkv|mov|mp4|mpe?g|mxf|ogv|ts|webm|wmv)",
    re.IGNORECASE,
)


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
        if isinstance(self._reader, VideoReader):
            self._warn_of_flaws(self._reader)

    def read(self, number: int) -> Image.Image | None:
        """None if the picture is damaged."""
        with self._named():
            try:
                picture = self._reader.read(number)
            except DamagedPictureError:
                return None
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

    def _warn_of_flaws(self, video: VideoReader) -> None:
        who = f'{self.path}: camera "{self.name}"'
        if video.lost_seconds:
            warn(
                f"{who}: the file is truncated, and lacks its last {video.lost_seconds:.1f} s. "
                f"Its first {self.length:,} pictures are used; copy it again if you have the rest"
            )
        if drift := video.drift:
            warn(
                f"{who}: pictures are lost, or the rate changes: near {drift.at:.1f} s they are "
                f"{drift.seconds:.2f} s off a steady rate. Pictures are matched by number, so "
                f"this camera will be out of step; {STEADY_COPY}"
            )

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
        if not len(numbers := np.flatnonzero(self.frames(camera) % every == 0)):
            cause = f'--every {every} leaves none of the pictures of camera "{camera.name}"'
            raise InputError(cause, "give a smaller number", camera.path)
        return numbers

    def frames(self, camera: CameraSource) -> np.ndarray:
        """[pictures] each one's frame on the rig's clock."""
        offset = self.config.cameras[self.cameras.index(camera)].frame_offset
        fps = self.config.fps or 1.0
        frames_per_picture = fps / self.config.camera_fps.get(camera.name, fps)
        return np.rint((np.arange(camera.length) - offset) * frames_per_picture).astype(np.int64)


def named_rig(paths: Sequence[Path]) -> RigConfig | None:
    """The rig, if the paths name one in place of videos."""
    rigs = [path for path in paths if is_rig(path)]
    if rigs and len(paths) > 1:
        raise InputError("is a rig", "give one rig alone, or only videos and folders", rigs[0])
    return read_rig_config(rigs[0]) if rigs else None


def open_sources(paths: Sequence[Path], fps: float | None = None) -> Sources:
    """Open every camera, so that a bad file is found before any long work.

    Args:
        paths: One rig; or a video or a folder of frames for each camera; or a folder of those.
        fps: The rate of all cameras, in place of the rig's and the videos' own.
    """
    if rig := named_rig(paths):
        cameras, inputs = _cameras_of_rig(rig), rig.inputs
        config = replace(
            rig, table=None, box_files={}, embeddings=None, time_tolerance=None, local_ids=False
        )
    else:
        footage = _by_name([file for path in paths for file in _cameras_in(path)])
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


def _cameras_in(path: Path) -> list[Path]:
    """The path itself; or what it holds, if that is videos or folders of frames."""
    files, stills = sorted(path.glob("[!.]*")), image_files(path)
    if not (videos := [file for file in files if _VIDEO_NAME.fullmatch(file.suffix)]):
        return [path] if stills else [file for file in files if image_files(file)] or [path]
    if len(stills) > len(videos):  # more than a thumbnail for each
        cause = f"holds both {len(stills):,} pictures and videos, such as {videos[0].name}"
        raise InputError(cause, "name the videos themselves, or keep the frames apart", path)
    smallest = min(video.stat().st_size for video in videos)
    for file in files:
        if file not in videos + stills and file.is_file() and file.stat().st_size > smallest / 2:
            warn(f"{file} is left out; if it is a camera's video, name all the videos one by one")
    return videos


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
        shorter = np.ptp(sources.frames(last)) - np.ptp(sources.frames(camera))
        if min(early := ends[last] - end, shorter) > interval:
            gap = f"{early / fps:.1f} s" if fps else f"{early:,} frames"
            warn(
                f'{camera.path}: camera "{camera.name}" ends {gap} before "{last.name}" '
                f"({camera.length:,} pictures against {last.length:,}). That does no harm if they "
                "start in step; if not, they need a frame_offset, which calibrate looks for"
            )
