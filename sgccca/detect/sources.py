"""From what the user names, one rig or some videos, to cameras whose pictures can be read."""

import math
import mimetypes
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np

from sgccca.core.clock import Clock, nearest
from sgccca.detect.options import RATE
from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Camera
from sgccca.io.own_rig import RigConfig, read_rig_config
from sgccca.io.own_rig.config import MOST_CAMERAS, is_rig
from sgccca.io.own_rig.footage import even_frames, rates, read_stamps
from sgccca.io.settings import Videos
from sgccca.utils.files import files_of, image_files, video_files
from sgccca.video.decoder import DamagedPictureError, VideoReader
from sgccca.video.grouping import by_camera, camera_folder, series_name
from sgccca.video.picture import Picture
from sgccca.video.pictures import open_pictures
from sgccca.video.series import SeriesReader

_REACH = 0.55  # of a step: just over half, so that every picture is near some instant
_LONGEST_STEP = 0.3  # seconds


class CameraSource:
    """One camera's videos or folder of frames. Every error names the camera.

    Attributes:
        path: Its folder, or its first file.
        seeks: Whether a late picture can be read without decoding all before it.
    """

    def __init__(self, name: str, source: Videos) -> None:
        self.name, self.source, self.path = name, source, files_of(source)[0]
        with self._named():
            self._reader = reader = open_pictures(source)
            self.length, self.seeks = len(reader), reader.seeks
            if not self.length:
                fix = "name a video or a folder of frames"
                raise InputError("holds no pictures", fix, self.path)
            with closing(reader):
                self.size = reader.read(0).size
        for video in reader.parts if isinstance(reader, SeriesReader) else [reader]:
            if isinstance(video, VideoReader) and video.lost_seconds:
                warn(
                    f'{video.path}: camera "{name}": the file is truncated, and lacks its last '
                    f"{video.lost_seconds:.1f} s. Its first {len(video):,} pictures are used; copy "
                    "it again if you have the rest"
                )

    def read(self, number: int) -> Picture | None:
        """None if the picture is damaged."""
        with self._named():
            try:
                picture = self._reader.read(number)
            except DamagedPictureError:
                return None
            if picture.size != self.size:
                raise InputError(
                    f"picture {number:,} is {picture.size[0]}×{picture.size[1]}, but the first "
                    f"is {self.size[0]}×{self.size[1]}",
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


class Sources:
    """The cameras' pictures on one clock.

    Attributes:
        config: With each camera's size, rate and start, and without boxes.
        inputs: Which no output may replace.
        timed: Whether the boxes need a column `time`, because their numbers do not tell it.
    """

    def __init__(
        self, config: RigConfig, cameras: Sequence[CameraSource], inputs: list[Path]
    ) -> None:
        self.cameras, self.inputs, self._stamps = tuple(cameras), inputs, read_stamps(config)
        self.config = config = self._stamps.config
        series = any(isinstance(videos, tuple) for videos in config.videos.values())
        self.timed = bool(config.fps) and (series or not self._stamps.even)
        every = [np.arange(camera.length) for camera in cameras]
        self._numbers = [n[~s.repeats(n)] for n, s in zip(every, self._stamps.cameras, strict=True)]
        self._times = [self._stamps.seconds(*own) for own in enumerate(self._numbers)]
        if self._stamps.even and not self.timed:
            self._frames = [even_frames(config, *own) for own in enumerate(self._numbers)]
            return
        clock = Clock(self._times, rate=config.fps or 1.0)
        self._frames = clock.frames
        if self.timed:  # which makes the boxes' own times give the same instants
            tolerance = math.ceil(max(clock.tolerance, clock.widest) * 1e4 - 0.01) / 1e4
            self.config = replace(config, time_tolerance=tolerance)

    def step(self, every: int | None) -> int:
        """The rig's frames from one examined instant to the next."""
        return every or max(round((self.config.fps or 0) / RATE), 1)

    def thinned(self, every: int | None) -> tuple[RigConfig, bool]:
        """The rig of those instants, and whether its boxes need a column `time`.

        They are matched by time, so that an offset of less than a step still leaves the cameras
        their common instants. That is only for short steps, in which nobody gets far.
        """
        step, fps = self.step(every), self.config.fps
        if step == 1 or not fps or step / fps > _LONGEST_STEP:
            return self.config, self.timed
        tolerance = max(round(_REACH * step / fps, 4), self.config.time_tolerance or 0)
        return replace(self.config, time_tolerance=tolerance), True

    def numbers(self, camera: CameraSource, every: int | None) -> np.ndarray:
        """The camera's pictures that belong to every n-th frame of the rig.

        Where that frame was lost, the next one that the most cameras have stands in for it. By
        default a camera of another rate also gives its nearest picture.
        """
        index, step = self.cameras.index(camera), self.step(every)
        frames, views = np.unique(np.concatenate(self._frames), return_counts=True)
        if self._stamps.even:
            chosen = frames[frames % step == 0]
        else:
            frames = frames[np.lexsort([frames, -views, frames // step])]
            chosen = frames[np.unique(frames // step, return_index=True)[1]]
        own = self._frames[index]
        closest = own[nearest(own, chosen)]
        chosen = closest[abs(closest - chosen) <= (0 if every else step // 2)]
        if not len(numbers := self._numbers[index][np.isin(own, chosen)]):
            cause = f'--every {step} leaves none of the pictures of camera "{camera.name}"'
            raise InputError(cause, "give a smaller number", camera.path)
        return numbers

    def own_seconds(self, camera: CameraSource, numbers: np.ndarray) -> np.ndarray:
        """Since the camera's first picture."""
        return self._stamps.own_seconds(self.cameras.index(camera), numbers).round(6)

    def timing(self, camera: CameraSource) -> list[object]:
        """What its pictures' times owe to the names of its files, which no digest covers."""
        start = self.config.starts.get(camera.name)
        times = self._times[self.cameras.index(camera)]
        return [*filter(None, [start]), *[sha256(times.tobytes()).digest()] * self.timed]

    def warn_of_unequal_lengths(self) -> None:
        """Only of cameras that are taken to start together."""
        if self.config.starts and not self._stamps.even:
            return
        times = dict(zip(self.cameras, self._times, strict=True))
        last = max(times, key=lambda camera: times[camera][-1])
        for (camera, own), rate in zip(times.items(), rates(self.config), strict=True):
            early = times[last][-1] - own[-1]
            if min(early, np.ptp(times[last]) - np.ptp(own)) * rate > 1.01:
                gap = f"{early:.1f} s" if self.config.fps else f"{early:,.0f} frames"
                warn(
                    f'{camera.path}: camera "{camera.name}" ends {gap} before "{last.name}" '
                    f"({camera.length:,} pictures against {last.length:,}). That does no harm if "
                    "they start in step; if not, they need a frame_offset, which calibrate seeks"
                )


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
        footage = _by_name(_grouped([source for path in paths for source in _cameras_in(path)]))
        cameras = [CameraSource(*named) for named in footage.items()]
        images = {
            n: path for n, path in footage.items() if isinstance(path, Path) and path.is_dir()
        }
        config = RigConfig(
            Path("videos"),
            tuple(Camera(camera.name, camera.size) for camera in cameras),
            videos={name: source for name, source in footage.items() if name not in images},
            images=images,
        )
        inputs = config.footage_files
    sources = Sources(replace(config, fps=fps, camera_fps={}) if fps else config, cameras, inputs)
    sources.warn_of_unequal_lengths()
    return sources


def _cameras_of_rig(rig: RigConfig) -> list[CameraSource]:
    footage, cameras = rig.footage, []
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
    """The path itself; or what it holds, if that is videos or folders of frames or of videos."""
    files, stills = sorted(path.glob("[!.]*")), image_files(path)
    if not (videos := video_files(path)):
        if stills:
            return [path]
        inner = (
            [f] if image_files(f) and not video_files(f) else video_files(f, "**/*")
            for f in files
            if not is_rig(f)
        )
        return [source for sources in inner for source in sources] or [path]
    if len(stills) > len(videos):  # more than a thumbnail for each
        cause = f"holds both {len(stills):,} pictures and videos, such as {videos[0].name}"
        raise InputError(cause, "name the videos themselves, or keep the frames apart", path)
    smallest = min(video.stat().st_size for video in videos)
    for file in files:
        if file not in videos + stills and file.is_file() and file.stat().st_size > smallest / 2:
            warn(f"{file} is left out; if it is a camera's video, name all the videos one by one")
    return videos


def _grouped(paths: list[Path]) -> list[Videos]:
    """A recorder's consecutive files become one source, in the place of the first."""
    given = set()
    for path in paths:
        if not path.is_dir() and (mimetypes.guess_type(path.name)[0] or "").startswith("image/"):
            raise InputError("is a single picture", "name the folder of a camera's frames", path)
        if path.resolve() in given:
            raise InputError("is given twice", "give each camera once", path)
        given.add(path.resolve())
    groups = by_camera(path for path in paths if path.is_file())
    group_of = {file: group if len(group) > 1 else file for group in groups for file in group}
    sources = list(dict.fromkeys(group_of.get(path, path) for path in paths))
    if len(sources) > MOST_CAMERAS:
        cause = f"there are over {MOST_CAMERAS} cameras"
        raise InputError(cause, "give fewer", files_of(sources[MOST_CAMERAS])[0])
    return sources


def _by_name(sources: list[Videos]) -> dict[str, Videos]:
    """Cameras are named by their stems; or by their folders, as for a/video.mp4 b/video.mp4."""
    # A link keeps its name.
    whole = [Path(os.path.abspath(files_of(source)[0])) for source in sources]  # noqa: PTH100
    stems = [path.name if path.is_dir() else path.stem for path in whole]
    folders = [camera_folder(path).name for path in whole]
    choices = [stems, folders]
    if any(isinstance(source, tuple) for source in sources):
        own = [set(map(series_name, files_of(source))) for source in sources]
        shared = [
            (len(names) == 1 and names.pop()) or folder
            for names, folder in zip(own, folders, strict=True)
        ]
        above = Path(os.path.commonpath([path.parent for path in whole]))
        tops = [path.relative_to(above).parts[0].removesuffix(path.suffix) for path in whole]
        choices = [shared, folders, tops, stems]
    for names in choices:
        if len(set(names)) == len(names):
            return dict(zip(names, sources, strict=True))
    twice = next(stem for stem in stems if stems.count(stem) > 1)
    raise InputError(f'two cameras would be named "{twice}"', "rename one of their files")
