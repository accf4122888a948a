"""Which of some videos are one camera's: by their names, and else by what they show."""

import re
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import cached_property
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from sgccca.core.moments import moment_of, time_of_day_in, unix_time, without_moments
from sgccca.errors import InputError
from sgccca.utils.files import natural_order
from sgccca.video.decoder import VideoReader
from sgccca.video.series import duration, starts_of

_PART = re.compile(r"(?i)[-_. ]*(?<![a-z])(part|seg|segment|chunk)[-_. ]?\d+$")
_DATED_FOLDERS = re.compile(r"(?<![^/])20\d\d[-_/]?[01]\d[-_/]?[0-3]\d(/[0-2]\d)?(/|$)")
_SEAM = 2.5  # seconds between two files' containers, within which one continues the other
_THUMBNAIL = 96, 54
_NOISE = 24  # of 255, by which a pixel of a thumbnail varies while nothing moves
_SOMEBODY, _ONE_VIEW = 0.002, 0.15  # shares of a thumbnail's pixels that change


def by_camera(files: Iterable[Path]) -> list[tuple[Path, ...]]:
    """Videos in groups of one camera's. Those that show the same time are never one camera's."""
    groups = _by_names(sorted(files, key=lambda file: natural_order(str(file))))
    try:
        runs = [_Run(group) for group in groups]
    except (InputError, OSError):  # which is reported when the camera is opened
        return groups
    cameras: list[_Run] = []
    for run in sorted(runs, key=lambda run: run.start or 0):
        earlier = [other for other in cameras if other.may_precede(run)]
        fitting = [other for other in earlier if other.moves_on_in(run)]
        if not fitting and run.start:
            fitting = [other for other in earlier if other.start and other.has_view_of(run)]
        if len(fitting) == 1:
            fitting[0].extend(run)
        else:
            cameras.append(run)
    _refuse_unknown_gaps(cameras)
    return [tuple(part.path for part in run.parts) for run in cameras]


def camera_folder(file: Path) -> Path:
    """The file's folder, without the folders in which a recorder keeps each day and hour."""
    folder = file.parent.as_posix()
    return Path(_DATED_FOLDERS.sub("", folder) if moment_of(file) else folder)


def series_name(file: Path) -> str:
    """The name that a file shares with the others of its camera; empty if that is its folder's."""
    rest = without_moments(file.stem)
    if not moment_of(file):
        return _PART.sub("", rest) if _PART.search(rest) else re.sub(r"[-_. (]*\d+\)?$", "", rest)
    return re.sub(r"[-_. ]*\d.*", "", rest) if rest == file.stem else _PART.sub("", rest)


def _by_names(files: list[Path]) -> list[tuple[Path, ...]]:
    """Alike apart from a time or a part's number, or in one of several folders and never at once.

    Those that differ in any other number are one camera's if each container begins where the last
    one ends.
    """
    folders: dict[Path, list[Path]] = {}
    for file in files:
        folders.setdefault(camera_folder(file), []).append(file)
    groups: list[tuple[Path, ...]] = []
    for own in folders.values():
        if len(folders) > 1 and all(map(moment_of, own)) and _never_at_once(own):
            groups.append(tuple(own))
            continue
        named: dict[str, list[Path]] = {}
        for file in own:
            rest = series_name(file) if moment_of(file) or _PART.search(file.stem) else None
            key = "#" + re.sub(r"\d+(\D*)$", r"\1", file.stem) if rest is None else rest
            named.setdefault(key, []).append(file)
        for key, alike in named.items():
            together = len(alike) > 1 and _follow_each_other(alike, seamless=key.startswith("#"))
            groups += [tuple(alike)] if together else [(file,) for file in alike]
    return groups


def _never_at_once(files: list[Path]) -> bool:
    return bool(gaps := _gaps(files)) and all(gap > -_SEAM for gap, _ in gaps)


def _follow_each_other(files: list[Path], seamless: bool) -> bool:
    if not (gaps := _gaps(files)):
        return not seamless
    if seamless:
        return all(abs(gap) < min(_SEAM, length / 4) for gap, length in gaps)
    return sum(gap < -length / 2 for gap, length in gaps) < len(gaps) / 2


def _gaps(files: list[Path]) -> list[tuple[float, float]]:
    """The seconds between each two that follow in time, and those of the shorter; or none."""
    try:
        parts = [VideoReader(file) for file in files]
    except (InputError, OSError):
        return []
    spans = sorted(zip(map(unix_time, starts_of(parts)), map(duration, parts), strict=False))
    return [(b[0] - a[0] - a[1], min(a[1], b[1])) for a, b in pairwise(spans)]


class _Run:
    """Files that are known to be one camera's, in their order.

    Attributes:
        start: In seconds since 1970, if the names give it.
    """

    def __init__(self, files: tuple[Path, ...]) -> None:
        self.parts = sorted(map(VideoReader, files), key=lambda part: _named_start(part) or 0)
        self.start, self._tail = _named_start(self.parts[0]), self
        self.first = _thumbnail(self.parts[0], 0)

    @cached_property
    def last(self) -> np.ndarray | None:
        with suppress(InputError):
            return _thumbnail(self.parts[-1], len(self.parts[-1]) - 1)
        return None

    def extend(self, later: "_Run") -> None:
        self.parts, self._tail = self.parts + later.parts, later

    def may_precede(self, later: "_Run") -> bool:
        begun = _named_start(self.parts[-1])
        if begun is None or later.start is None:
            return begun is None and later.start is None
        return later.start - begun > duration(self.parts[-1]) / 2

    def has_view_of(self, other: "_Run") -> bool:
        """Whether both show one background, which is not so plain that any camera might."""
        first = self._tail.first
        return _pattern(first) > 2 * _ONE_VIEW and _changed(first, other.first) < _ONE_VIEW

    def moves_on_in(self, later: "_Run") -> bool:
        """Whether the later one begins with the picture that this ends with, and with no other."""
        tail = self._tail
        if not _SOMEBODY < (begins := _changed(tail.first, later.first)) < 3 * _ONE_VIEW:
            return False  # which spares other views the decoding of their ends
        if _pattern(later.first) < _SOMEBODY or tail.last is None or later.last is None:
            return False
        ends = _changed(tail.last, later.last)
        return ends > _SOMEBODY and _changed(tail.last, later.first) < min(begins, ends) / 2


def _refuse_unknown_gaps(cameras: list[_Run]) -> None:
    """Two clips of one camera would else pass for two cameras, and each person for two."""
    pairs = list(combinations([run for run in cameras if run.start is None], 2))
    views_differ = not all(one.has_view_of(other) for one, other in pairs)
    for one, other in pairs:
        files = one.parts[-1].path, other.parts[0].path
        (rest, begun), (same, later) = (time_of_day_in(file.stem) for file in files)
        timed = (rest, files[0].parent) == (same, files[1].parent)
        timed &= abs(later - begun) > duration(one.parts[-1]) / 2
        copy = np.array_equal(one.first, other.first)
        if timed or (views_differ and one.has_view_of(other) and not copy):
            raise InputError(
                f"seems to be a later file of the camera that recorded {files[0].name}, but "
                "nothing says when it starts",
                "name each by its date and time, as in door_20260601_100030; or write a rig.yaml "
                "that lists each camera's files under video",
                files[1],
            )


def _named_start(video: VideoReader) -> float | None:
    moment = moment_of(video.path.absolute())
    return unix_time(moment) if moment else None


def _thumbnail(video: VideoReader, number: int) -> np.ndarray:
    with closing(video):
        return np.array(video.read(number).image.resize(_THUMBNAIL, Image.Resampling.BOX), float)


def _changed(picture: np.ndarray, other: np.ndarray) -> float:
    """The share of the pixels."""
    return float((abs(picture - other).max(2) > _NOISE).mean())


def _pattern(picture: np.ndarray) -> float:
    """The share of the pixels that are not of its usual colour."""
    return _changed(picture, np.median(picture, (0, 1)))
