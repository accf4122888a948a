"""A recorder's consecutive files as one camera."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from sgccca.core.clock import Stamps
from sgccca.core.moments import moment_of, summer_time_may_change, unix_time, without_moments
from sgccca.errors import InputError
from sgccca.video.decoder import VideoReader

_PART = re.compile(r"(?i)[-_. ]*(?<![a-z])(part|seg|segment|chunk)[-_. ]?\d+$")
_DATED_FOLDERS = re.compile(r"(?<![^/])20\d\d[-_/]?[01]\d[-_/]?[0-3]\d(/[0-2]\d)?(/|$)")
_ROUNDED = 0.999  # seconds by which a start without a fraction may be off
_SEAM = 2.5  # seconds between two files' containers, within which one continues the other


class SeriesReader:
    """Pictures are numbered from 0 through all the files, in the order of their starts.

    A file's start is in its name, else in its container. Without either, the files follow each
    other without a gap, in the order given.

    Attributes:
        parts: The files' readers, in that order.
    """

    def __init__(self, files: Sequence[Path]) -> None:
        parts = [VideoReader(file) for file in files]
        starts = _starts(parts)
        order = sorted(range(len(parts)), key=lambda k: unix_time(starts[k]) if starts else k)
        self.parts = [parts[k] for k in order]
        self._starts = sorted(starts, key=unix_time)
        self._edges = np.cumsum([0, *map(len, self.parts)])
        self._open: VideoReader | None = None

    def __len__(self) -> int:
        return int(self._edges[-1])

    def stamps(self, stated: float | None = None) -> Stamps:
        """With the gaps and the overlaps between the files, under a rate that the user states."""
        return _joined(self.parts, self._starts, stated)

    def require(self, numbers: np.ndarray) -> None:
        if numbers.max() >= len(self):
            raise InputError(
                f"this and the camera's other files have {len(self):,} pictures, but picture "
                f"{numbers.max():,} (from 0) is needed",
                "name all the files that the boxes were found in",
                self.parts[-1].path,
            )

    def read(self, number: int) -> Image.Image:
        index = self._part_of(number)
        if self._open is not self.parts[index]:
            self.close()
        self._open = self.parts[index]
        return self._open.read(number - int(self._edges[index]))

    def file_of(self, number: int) -> Path:
        return self.parts[self._part_of(number)].path

    def digest(self, numbers: np.ndarray) -> bytes:
        index = self._edges.searchsorted(numbers, "right") - 1
        own = (self.parts[k].digest(numbers[index == k] - self._edges[k]) for k in np.unique(index))
        return b"".join(own) + numbers[:1].tobytes()

    def close(self) -> None:
        if self._open is not None:
            self._open.close()

    def _part_of(self, number: int) -> int:
        return int(self._edges[:-1].searchsorted(number, "right")) - 1


def by_camera(files: Iterable[Path]) -> list[tuple[Path, ...]]:
    """Videos in groups of one camera's: named alike apart from a time or a part's number.

    Files that show the same time are different cameras, whatever their names. Those that differ in
    any other number are one camera's if each container begins where the last one ends.
    """
    named: dict[tuple[Path, str], list[Path]] = {}
    for file in files:
        rest = series_name(file) if moment_of(file) or _PART.search(file.stem) else None
        key = "#" + re.sub(r"\d+(\D*)$", r"\1", file.stem) if rest is None else rest
        named.setdefault((camera_folder(file), key), []).append(file)
    groups: list[tuple[Path, ...]] = []
    for (_, key), alike in named.items():
        together = len(alike) > 1 and _follow_each_other(alike, seamless=key.startswith("#"))
        groups += [tuple(alike)] if together else [(file,) for file in alike]
    return groups


def camera_folder(file: Path) -> Path:
    """The file's folder, without the folders in which a recorder keeps each day and hour."""
    folder = file.parent.as_posix()
    return Path(_DATED_FOLDERS.sub("", folder) if moment_of(file) else folder)


def series_name(file: Path) -> str:
    """The name that a file shares with the others of its camera; empty if that is its folder's."""
    rest = without_moments(file.stem)
    if not moment_of(file):
        return _PART.sub("", rest) if _PART.search(rest) else re.sub(r"[-_. ]*\d+$", "", rest)
    return re.sub(r"[-_. ]*\d.*", "", rest) if rest == file.stem else _PART.sub("", rest)


def _follow_each_other(files: list[Path], seamless: bool) -> bool:
    try:
        parts = [VideoReader(file) for file in files]
    except (InputError, OSError):  # which is reported when the camera is opened
        return not seamless
    if not (starts := _starts(parts)):
        return not seamless
    spans = sorted(zip(map(unix_time, starts), map(_duration, parts), strict=True))
    gaps = [(b[0] - a[0] - a[1], min(a[1], b[1])) for a, b in pairwise(spans)]
    if seamless:
        return all(abs(gap) < min(_SEAM, length / 4) for gap, length in gaps)
    return sum(gap < -length / 2 for gap, length in gaps) < len(gaps) / 2


def _starts(parts: Sequence[VideoReader]) -> list[datetime]:
    """Every file's, or none. Equal times are those of an export, and no starts."""
    named = [moment_of(part.path.absolute()) for part in parts]
    if any(named) and not all(named):
        cause = "has no date and time in its name, and the camera's other files have"
        raise InputError(cause, "rename it, or leave it out", parts[named.index(None)].path)
    for starts in (named, [part.stamps().start for part in parts]):
        known = sorted(
            zip(filter(None, starts), parts, strict=False), key=lambda k: unix_time(k[0])
        )
        if len(known) < len(parts):
            continue
        ends = [(unix_time(start), _duration(part)) for start, part in known]
        crowded = all(b[0] - a[0] < a[1] / 2 for a, b in pairwise(ends))
        if starts is named or not crowded:
            return list(filter(None, starts))
    return []


def _joined(
    parts: Sequence[VideoReader], starts: Sequence[datetime], stated: float | None
) -> Stamps:
    length, start = sum(map(len, parts)), starts[0] if starts else None
    own = [part.stamps(stated) for part in parts]
    rates = [stamps.rate for stamps in own if stamps.rate]
    if len(rates) < len(parts):
        if starts:
            cause = "states no frame rate, so the gap to the camera's next file is unknown"
            raise InputError(cause, "give fps", next(p.path for p in parts if not p.stamps().rate))
        return Stamps(length=length)
    seconds, end = [], 0.0
    for index, (part, rate) in enumerate(zip(parts, rates, strict=True)):
        gap = unix_time(starts[index]) - unix_time(starts[0]) - end if starts else 0.0
        if abs(gap) < _ROUNDED and not any(moment.microsecond for moment in starts):
            gap = 0.0
        if abs(gap - 3600) < _SEAM and summer_time_may_change(starts[index]):
            _refuse_summer_time(part)
        if -gap > max(_duration(parts[index - 1], stated), _duration(part, stated)) / 2:
            raise InputError(
                f"begins {-gap:.0f} s before {parts[index - 1].path.name} ends, so one camera has "
                "not recorded both, or its clock was set back",
                "give each camera its own files, and name them by UTC where summer time ends",
                part.path,
            )
        seconds.append(end + gap + own[index].ticks_of(np.arange(len(part))) / rate)
        end += gap + _duration(part, stated)
    if starts and 0 <= 3600 - end < _SEAM and summer_time_may_change(starts[0]):
        gaps = [after[0] - before[-1] for before, after in pairwise(seconds)]
        if max(gaps) > _SEAM:  # the hour's end was recorded before its beginning
            _refuse_summer_time(parts[int(np.argmax(gaps)) + 1])
    return replace(Stamps.of(np.concatenate(seconds), max(rates)), start=start)


def _refuse_summer_time(part: VideoReader) -> None:
    cause = "its name's time seems to come from a clock that changed for summer time"
    fix = "add the zone to each file's time, as in door_20251026_020000+0100"
    raise InputError(cause, fix, part.path)


def _duration(video: VideoReader, stated: float | None = None) -> float:
    stamps = video.stamps(stated)
    return float(stamps.ticks_of(np.array([len(video)]))[0] / stamps.rate) if stamps.rate else 0.0
