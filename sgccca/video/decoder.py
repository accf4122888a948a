"""The n-th picture of a video, exactly, in any order."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from itertools import dropwhile
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from sgccca.errors import InputError
from sgccca.utils.files import file_digest

# These containers store when each picture is shown. In the others, such as AVI, the times are
# guessed, so a picture is found by counting from the start.
_SEEKABLE = {"mp4", "matroska"}
_RECODE = "check that it plays, or convert it with: ffmpeg -i VIDEO -fps_mode passthrough NEW.mp4"


def frame_rate(source: object) -> float | None:
    """Pictures a second, from the header of a `Footage.source`; None if it is no readable video."""
    if isinstance(source, Path | str) and Path(source).is_file():
        with suppress(av.FFmpegError, InputError), _open(Path(source)) as container:
            return float(container.streams.video[0].average_rate or 0) or None
    return None


class VideoReader:
    """Pictures are numbered from 0 in the order in which they are shown."""

    def __init__(self, path: Path) -> None:
        self.path = path
        status = path.stat()
        self._length, self._times, self._keys = _index(
            path.resolve(), status.st_size, status.st_mtime_ns
        )
        self._container: InputContainer | None = None
        self._frames: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._next = 0

    def require(self, numbers: np.ndarray) -> None:
        if numbers.max() >= self._length:
            raise self._too_short(self._length, numbers.max())

    def read(self, number: int) -> Image.Image:
        with _decoding(self.path):
            start = self._key_frame_before(number)
            if self._container is None or not start <= self._next <= number:
                self._restart(start)
            for found, frame in self._frames:
                self._next = found + 1
                if found == number:
                    picture = Image.fromarray(frame.to_ndarray(format="rgb24"))
                    return picture.rotate(frame.rotation, expand=True)  # as a player shows it
                if found > number:
                    raise InputError(f"picture {number:,} is damaged", _RECODE, self.path)
        raise self._too_short(self._next, number)

    def file_of(self, number: int) -> Path:
        return self.path

    def digest(self, numbers: np.ndarray) -> bytes:
        return self._digest + numbers.tobytes()

    def close(self) -> None:
        if self._container is not None:
            self._container.close()
        self._container = None

    @cached_property
    def _digest(self) -> bytes:
        return file_digest(self.path)

    def _key_frame_before(self, number: int) -> int:
        return int(self._keys[self._keys.searchsorted(number, "right") - 1])

    def _restart(self, start: int) -> None:
        self.close()
        self._container, self._next, times = _open(self.path), start, self._times
        stream = self._container.streams.video[0]
        frames = self._container.decode(stream)
        if times is None:
            self._frames = enumerate(frames)
            return
        if start:
            # One key early: some containers seek by decoding time, and would land too late.
            self._container.seek(int(times[self._key_frame_before(start - 1)]), stream=stream)
            packets = dropwhile(lambda p: p.pts != times[start], self._container.demux(stream))
            frames = (frame for packet in packets for frame in packet.decode())
        self._frames = ((int(times.searchsorted(f.pts or 0)), f) for f in frames)

    def _too_short(self, length: int, number: int) -> InputError:
        return InputError(
            f"the video has {length:,} pictures, but picture {number:,} (from 0) is needed",
            "use the video that the boxes were found in, and check the camera's frame_offset",
            self.path,
        )


@lru_cache(maxsize=256)
def _index(path: Path, size: int, modified: int) -> tuple[int, np.ndarray | None, np.ndarray]:
    """The number of pictures, their rising timestamps if they can be trusted, and the key frames.

    Reads the packets without decoding them. The last two arguments notice a changed file.
    """
    with _decoding(path):
        with _open(path) as container:
            first = next(container.decode(video=0), None)
        if first is None:
            raise InputError("has no picture that can be decoded", _RECODE, path)
        with _open(path) as container:
            seekable = _SEEKABLE & set(container.format.name.split(","))
            shown = (p for p in container.demux(video=0) if p.size and not p.is_discard)
            marks = ((np.nan if p.pts is None else p.pts, p.is_keyframe) for p in shown)
            times, is_key = np.fromiter(marks, (float, 2)).T
    if not seekable or np.isnan(times).any() or len(np.unique(times)) < len(times):
        return len(times), None, np.zeros(1, int)
    # A recording that was cut mid-stream begins with packets that give no picture.
    rising = np.sort(times[times >= (first.pts or 0)])
    return len(rising), rising, np.union1d(0, rising.searchsorted(times[is_key > 0]))


def _open(path: Path) -> InputContainer:
    # Files only: a playlist that calls itself a video must not reach the network.
    container = av.open(
        f"file:{path}", options={"protocol_whitelist": "file"}, metadata_errors="ignore"
    )
    if not container.streams.video:
        container.close()
        raise InputError("holds no video", "name a video file or a folder of images", path)
    return container


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise InputError(f"cannot be read as video ({error.strerror})", _RECODE, path) from error
