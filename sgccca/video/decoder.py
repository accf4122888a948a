"""The n-th picture of a video, exactly, in any order, and when each was taken."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain, dropwhile
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import PictureType

from sgccca.core.clock import Stamps
from sgccca.errors import InputError
from sgccca.utils.files import file_digest
from sgccca.video.picture import Picture

# These containers store when each picture is shown. In the others, such as AVI, the times are
# guessed, so a picture is found by counting from the start.
_SEEKABLE = {"mp4", "matroska"}
_NO_STAMPS = cast(int, av.format.Flags.no_timestamps.value)  # the flag of a bare stream
_HELD_BACK = 2  # pictures that a decoder gives out of turn where a file breaks off
_MOST_REORDERED = 16  # pictures that are stored after a key frame, and shown before it
_ROUNDING = 3  # pictures by which a whole file's header may overstate its length
_RECODE = "check that it plays, or convert it with: ffmpeg -i VIDEO -fps_mode passthrough NEW.mp4"


class DamagedPictureError(InputError):
    """One picture cannot be read, though others may be."""


class VideoReader:
    """Pictures are numbered from 0 in the order in which they are shown.

    MP4, MOV, MKV and WebM are decoded from the nearest key frame. Others, such as AVI, are decoded
    from their start, and so is H.264 with intra-refresh, which has no exact starting points.

    Attributes:
        lost_seconds: Above 0 if the file breaks off before the end that its header states.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        status = path.stat()
        self._version = path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns
        self._index = _index(*self._version)
        self._keys, self.lost_seconds = self._index.keys, self._index.lost_seconds
        self._container: InputContainer | None = None
        self._frames: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._next = self._wanted = 0

    def __len__(self) -> int:
        return self._index.length

    def stamps(self, stated: float | None = None) -> Stamps:
        """The pictures' own, under a rate that the user states. They start at its creation."""
        return self._index.stamps.at_rate(stated)

    def require(self, numbers: np.ndarray) -> None:
        if numbers.max() >= len(self):
            raise self._too_short(len(self), numbers.max())

    def read(self, number: int) -> Picture:
        self._wanted = number
        with _decoding(self.path):
            start = self._key_frame_before(number)
            if self._container is None or not start <= self._next <= number:
                self._restart(start)
            for found, frame in self._frames:
                self._next = found + 1
                if found == number:
                    return Picture(frame)
                if found > number:
                    break
        if number < len(self):
            raise DamagedPictureError(f"picture {number:,} is damaged", _RECODE, self.path)
        raise self._too_short(len(self), number)

    def file_of(self, number: int) -> Path:
        return self.path

    def digest(self, numbers: np.ndarray) -> bytes:
        return _digest(*self._version) + numbers.tobytes()

    def close(self) -> None:
        if self._container is not None:
            self._container.close()
        self._container = None

    @property
    def seeks(self) -> bool:
        """Whether a late picture can be read without decoding all before it."""
        return len(self._keys) > 1

    def _key_frame_before(self, number: int) -> int:
        return int(self._keys[self._keys.searchsorted(number, "right") - 1])

    def _restart(self, start: int) -> None:
        self.close()
        self._container, self._next, times = _open(self.path), start, self._index.times
        stream = self._container.streams.video[0]
        if times is None:
            numbered = enumerate(_decoded(self._container.demux(stream)))
            self._frames = ((number, frame) for number, frame in numbered if frame is not None)
            return
        packets = self._hurried(self._container.demux(stream), times)
        frames: Iterator[av.VideoFrame] = filter(None, _decoded(packets))
        if start:
            # One key early: some containers seek by decoding time, and would land too late.
            self._container.seek(int(times[self._key_frame_before(start - 1)]), stream=stream)
            packets = dropwhile(lambda p: p.pts != times[start], self._container.demux(stream))
            frames = filter(None, _decoded(self._hurried(packets, times)))
            key = next((f for f in frames if (f.pts or 0) >= times[start]), None)
            if key is None or key.pts != times[start] or key.pict_type != PictureType.I:
                # Intra-refresh marks frames as keys that only begin to renew the picture. What
                # follows them is first withheld and then inexact, so only the start will do.
                self._keys = self._keys[:1]
                self._restart(0)
                return
            frames = chain([key], frames)
        self._frames = ((int(times.searchsorted(f.pts or 0)), f) for f in frames)

    def _hurried(self, packets: Iterator[av.Packet], times: np.ndarray) -> Iterator[av.Packet]:
        """The decoder passes over earlier pictures than the wanted one, unless others need them.

        Only in H.264 does no picture ever depend on one that is marked so.
        """
        for packet in packets:
            wanted = times[min(self._wanted, len(times) - 1)]
            is_past = packet.pts is not None and packet.pts < wanted and not packet.is_keyframe
            if (codec := packet.stream.codec_context).name == "h264":
                codec.skip_frame = "NONREF" if is_past else "DEFAULT"
            yield packet

    def _too_short(self, length: int, number: int) -> InputError:
        return InputError(
            f"the video has {length:,} pictures, but picture {number:,} (from 0) is needed",
            "use the video that the boxes were found in, and check the camera's frame_offset",
            self.path,
        )


def _decoded(packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame | None]:
    """None in place of a damaged packet's picture. Decoding goes on after it, as in a player."""
    for packet in packets:
        try:
            yield from cast(list[av.VideoFrame], packet.decode())
        except av.FFmpegError:
            yield None


@dataclass(frozen=True, eq=False)
class _Index:
    length: int
    times: np.ndarray | None  # [length] rising timestamps, if they can be trusted
    keys: np.ndarray  # the pictures at which decoding can start
    lost_seconds: float  # what the header promises beyond the file's end
    stamps: Stamps


@lru_cache(maxsize=65_536)
def _digest(path: Path, *version: int) -> bytes:
    return file_digest(path)


@lru_cache(maxsize=4096)
def _index(path: Path, *version: int) -> _Index:
    """Reads the packets without decoding them. `version` notices a changed file."""
    with _decoding(path):
        with _open(path) as container:
            first = next(container.decode(video=0), None)
        if first is None:
            raise InputError("has no picture that can be decoded", _RECODE, path)
        with _open(path) as container:
            seekable = _SEEKABLE & set(container.format.name.split(","))
            shown = (p for p in container.demux(video=0) if p.size and not p.is_discard)
            marks = ((p.pts, p.dts, p.duration, p.is_keyframe, p.is_corrupt) for p in shown)
            times, decoded, duration, is_key, is_cut = np.fromiter(marks, (float, 5)).T
            lost = _lost_seconds(container, np.fmax(times, decoded) + np.nan_to_num(duration))
            seconds, rate = _seconds(container, times, decoded)
            created = _creation_time(container)
            held = _HELD_BACK * container.streams.video[0].codec_context.has_b_frames
    # A recording that was cut mid-stream begins with packets that give no picture.
    begun = np.ones(len(times), bool) if first.pts is None else ~(times < first.pts)
    whole = len(times) - int(is_cut[-1])
    if not seekable or np.isnan(times).any() or len(np.unique(times)) < len(times):
        # Later packets with early times only show that a clock was reset.
        unshown = int((~begun[: is_key.argmax() + _MOST_REORDERED]).sum())
        length = max(whole - unshown - held, 1) if lost or is_cut[-1] else whole - unshown
        rising, keys = None, np.zeros(1, int)
    else:
        rising = np.sort(times[begun])
        unshown, length = len(times) - len(rising), len(rising)
        if lost or is_cut[-1]:  # pictures are stored out of order, so the last ones have gaps
            length = int((rising <= np.fmax.reduce(decoded[:whole], initial=rising[0])).sum())
        keys = np.union1d(0, rising.searchsorted(times[is_key > 0]))
    stamps = Stamps(rate) if seconds is None else Stamps.of(seconds[unshown:][:length], rate)
    return _Index(length, rising, keys, lost, replace(stamps, start=created, length=length))


def _seconds(
    container: InputContainer, shown: np.ndarray, decoded: np.ndarray
) -> tuple[np.ndarray | None, float | None]:
    """The pictures' rising times, from the packets' two stamps [packets], and the stated rate.

    A bare stream has no stamps, and a rate only if its own headers state one. FFmpeg makes up both.
    """
    stream = container.streams.video[0]
    bare = container.format.flags & _NO_STAMPS
    if bare or "_pipe" in container.format.name:
        return None, float(stream.codec_context.framerate or 0) or None
    rate = float(stream.guessed_rate or stream.average_rate or 0) or None
    by_decoding = container.format.name == "avi" or np.isnan(shown).any()
    times = (decoded if by_decoding else shown) * float(stream.time_base or 0)
    if np.isfinite(times).sum() < 2:
        return None, rate
    times = _filled(times)
    usual = float(np.median(np.diff(np.unique(times)))) if np.ptp(times) else 0.0
    # Where streams were joined, the stamps begin anew.
    parts, end = np.split(times, np.flatnonzero(np.diff(decoded) < 0) + 1), times.min() - usual
    for part in parts:
        part.sort()
        part += end + usual - part[0]
        end = part[-1]
    if by_decoding and (delay := min(stream.codec_context.reorder_depth, len(times) - 1)):
        times = np.append(times[delay:], end + usual * np.arange(1, delay + 1))
    times[np.diff(times, prepend=-np.inf) <= 0] = np.nan  # a coarse clock gives some twice
    return (_filled(times) if usual else None), rate


def _filled(times: np.ndarray) -> np.ndarray:
    """With each NaN replaced as if the pictures around it were evenly spaced."""
    number, known = np.arange(len(times)), np.flatnonzero(np.isfinite(times))
    interval = np.ptp(times[known]) / max(np.ptp(known), 1)
    beyond = number - number.clip(known[0], known[-1])
    return np.interp(number, known, times[known]) + beyond * interval


def _creation_time(container: InputContainer) -> datetime | None:
    """In UTC. A device without a clock writes 1904 or 1970."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(container.metadata.get("creation_time", ""))
        if moment.year > 1980:
            return moment.replace(tzinfo=moment.tzinfo or UTC)
    return None


def _lost_seconds(container: InputContainer, ends: np.ndarray) -> float:
    """By how much the packets, which end at these timestamps, fall short of the header."""
    stream, formats = container.streams.video[0], container.format.name.split(",")
    tick, promised = float(stream.time_base or 0), 0.0
    if "avi" in formats:
        promised = stream.frames * tick
    elif "mp4" in formats:
        promised = (stream.duration or 0) * tick
    elif stated := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
        promised = 3600 * int(stated[1]) + 60 * int(stated[2]) + float(stated[3])
    reached = float(np.fmax.reduce(ends, initial=0)) * tick
    return promised - reached if promised - reached > _ROUNDING * reached / len(ends) else 0.0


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
        reason, fix = error.strerror, _RECODE
        if isinstance(error, av.InvalidDataError | av.EOFError) and (cut := _incomplete(path)):
            reason, fix = cut, "copy it again, once the recorder has finished it"
        raise InputError(f"cannot be read as video ({reason})", fix, path) from error


def _incomplete(path: Path) -> str | None:
    """What a file lacks as a whole. An MP4 is a row of boxes, of which `moov` is the index."""
    size, place = path.stat().st_size, 0
    with path.open("rb") as file:
        if file.read(8)[4:] != b"ftyp":
            return None if size else "the file is empty"
        while place < size:
            file.seek(place)
            head = file.read(16)
            length = int.from_bytes(head[8:] if int.from_bytes(head[:4]) == 1 else head[:4])
            if head[4:8] == b"moov" and place + length <= size:
                return None
            place += length if length >= 8 else size
    return "it is truncated, and an MP4 cannot be played without its end"
