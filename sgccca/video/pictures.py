"""One camera's pictures by the recording's frame numbers, checked against the rig."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from PIL import Image

from sgccca.core.recording import Recording, Source
from sgccca.errors import InputError, require_choice, warn
from sgccca.video.decoder import DamagedPictureError, VideoReader
from sgccca.video.images import ImageReader
from sgccca.video.picture import Picture
from sgccca.video.series import SeriesReader


def read_pictures(
    recording: Recording, camera: str | int, frames: Iterable[int]
) -> Iterator[Image.Image]:
    """Yield one camera's RGB picture at each of the frames, one at a time.

    Args:
        recording: Its `footage` says where the pictures are.
        camera: A name, or an index into the rig.
        frames: On the rig's clock, in any order; rising frames are fastest.
    """
    if isinstance(camera, str):
        require_choice("camera", camera, recording.rig.names)
        camera = recording.rig.names.index(camera)
    elif not 0 <= camera < len(recording.rig):
        fix = f"give a name, or a number from 0 to {len(recording.rig) - 1}"
        raise InputError(f"the rig has no camera {camera}", fix, recording.name)
    wanted = np.fromiter(frames, np.int64)
    with closing(CameraPictures(recording, camera, wanted)) as pictures:
        yield from (pictures.read(frame).image for frame in wanted.tolist())


def pictures_to_show(
    recording: Recording, camera: int, frames: np.ndarray
) -> Generator[Image.Image | None, None, None]:
    """The camera's picture at each of the rising frames, or None where it has none.

    Videos need not begin or end together. A warning is given only for a picture that should be
    there: one that has boxes, or one of footage that cannot be opened.
    """
    name, done = recording.rig.names[camera], 0
    if footage := recording.footage.get(name):
        boxed = np.isin(frames, recording.table["frame"][recording.table["camera"] == camera])
        try:
            with closing(CameraPictures(recording, camera, frames[:0])) as pictures:
                shown, picture = -1, None
                for frame, number in zip(frames, footage.numbers(frames).tolist(), strict=True):
                    if number != shown and number >= 0:  # else a slower camera keeps its picture
                        shown, picture = number, None
                        if boxed[done]:
                            pictures.require(frame)
                        with suppress(DamagedPictureError):
                            picture = pictures.read(frame).image if pictures.has(frame) else None
                    yield picture
                    done += 1
        except InputError as error:
            since = f" from frame {frames[done]}" if done else ""
            warn(f'{error}. Camera "{name}" is shown without its pictures{since}')
    yield from [None] * (len(frames) - done)


class CameraPictures:
    """Fails when it is made, not hours later, if the footage lacks one of `frames`."""

    def __init__(self, recording: Recording, camera: int, frames: np.ndarray) -> None:
        self._name = recording.rig.names[camera]
        self._size = tuple(recording.rig.size[camera].round().long().tolist())
        if self._name not in recording.footage:
            raise InputError(
                f'camera "{self._name}" has no pictures',
                "give it a video or images in rig.yaml; docs/pictures.md says where the public "
                "data sets' pictures go",
                recording.name,
            )
        footage = recording.footage[self._name]
        self._numbers, self._source = footage.numbers, open_pictures(footage.source)
        self.close = self._source.close
        if len(frames) == 0:
            return
        if self._numbers(frames).min() < 0:
            raise InputError(
                f'frame {frames.min():,} lies before the first picture of camera "{self._name}"',
                "check the frame numbers and the camera's frame_offset",
                recording.name,
            )
        self._source.require(self._numbers(frames))

    def require(self, frame: int) -> None:
        self._source.require(self._numbers([frame]))

    def has(self, frame: int) -> bool:
        with suppress(InputError):
            self.require(frame)
            return True
        return False

    def read(self, frame: int) -> Picture:
        number = int(self._numbers(frame))
        picture = self._source.read(number)
        if picture.size != self._size:
            raise InputError(
                f"the picture is {picture.size[0]}×{picture.size[1]}, but the rig gives camera "
                f'"{self._name}" the size {self._size[0]}×{self._size[1]}',
                "use the pictures that the boxes and the calibration were made for, or correct "
                "the size",
                self._source.file_of(number),
            )
        return picture

    def digest(self, frames: np.ndarray) -> bytes:
        """Changes whenever the pictures of these frames do."""
        return self._source.digest(self._numbers(frames)) + repr(self._size).encode()


def open_pictures(source: Source) -> VideoReader | SeriesReader | ImageReader:
    """The reader for a `Footage.source`."""
    if isinstance(source, tuple):
        if missing := [file for file in source if not file.is_file()]:
            raise InputError("there is no such video", "check the path", missing[0])
        return SeriesReader(source)
    source = Path(source) if isinstance(source, str) else source
    if not isinstance(source, Path) or source.is_dir():
        return ImageReader(source)
    if source.is_file():
        return VideoReader(source)
    raise InputError("there is no such video or folder of images", "check the path", source)
