"""A recorder's consecutive files as one camera."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import numpy as np

from sgccca.core.clock import Stamps
from sgccca.core.moments import moment_of, summer_time_may_change, unix_time
from sgccca.errors import InputError
from sgccca.video.decoder import VideoReader
from sgccca.video.picture import Picture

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
        starts = starts_of(parts)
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

    def read(self, number: int) -> Picture:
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

    @property
    def seeks(self) -> bool:
        return all(part.seeks for part in self.parts)

    def close(self) -> None:
        if self._open is not None:
            self._open.close()

    def _part_of(self, number: int) -> int:
        return int(self._edges[:-1].searchsorted(number, "right")) - 1


def starts_of(parts: Sequence[VideoReader]) -> list[datetime]:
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
        ends = [(unix_time(start), duration(part)) for start, part in known]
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
        if -gap > max(duration(parts[index - 1], stated), duration(part, stated)) / 2:
            raise InputError(
                f"begins {-gap:.0f} s before {parts[index - 1].path.name} ends, so one camera has "
                "not recorded both, or its clock was set back",
                "give each camera its own files, and name them by UTC where summer time ends",
                part.path,
            )
        seconds.append(end + gap + own[index].ticks_of(np.arange(len(part))) / rate)
        end += gap + duration(part, stated)
    if starts and 0 <= 3600 - end < _SEAM and summer_time_may_change(starts[0]):
        gaps = [after[0] - before[-1] for before, after in pairwise(seconds)]
        if max(gaps) > _SEAM:  # the hour's end was recorded before its beginning
            _refuse_summer_time(parts[int(np.argmax(gaps)) + 1])
    return replace(Stamps.of(np.concatenate(seconds), max(rates)), start=start)


def _refuse_summer_time(part: VideoReader) -> None:
    cause = "its name's time seems to come from a clock that changed for summer time"
    fix = "add the zone to each file's time, as in door_20251026_020000+0100"
    raise InputError(cause, fix, part.path)


def duration(video: VideoReader, stated: float | None = None) -> float:
    stamps = video.stamps(stated)
    return float(stamps.ticks_of(np.array([len(video)]))[0] / stamps.rate) if stamps.rate else 0.0
