"""Dates and times of day, and how recorders and cameras write them into names of files."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import PurePath
from statistics import median

_SHORTEST_INTERVAL, _MOST_IN_A_SECOND = 0.008, 60  # seconds between pictures, and pictures
_DATE = r"(?<!\d)((?:19|20)\d\d)[-_./]?([01]\d)[-_./]?([0-3]\d)"
_CLOCK = r"([0-2]\d)[-_.:h]?([0-5]\d)[-_.:m]?([0-5]\d)s?"
# A longer run of digits, or one that a second date begins, is no fraction of a second.
_FRACTION = r"(?:[.,](\d{1,6})|[-_]?(\d{3}|\d{6}))?(?!\d)"
_ZONE = r"(Z(?![a-z])|\+[01]\d:?[0-5]\d(?!\d)|-[01]\d:?[03]0(?![-_.]?\d))?"
_DATED = re.compile(rf"{_DATE}(?:[-_ T@]{{0,3}}| at ){_CLOCK}{_FRACTION}{_ZONE}")
_TO_THE_MINUTE = re.compile(rf"{_DATE}[-_ T]([0-2]\d)[-_.:h]([0-5]\d)(?!\d)")
_UNIX = re.compile(r"(?<!\d)(1\d{9})(?:\.(\d{1,9})|(\d{3}|\d{6}|\d{9}))?(?!\d)")
_UNDER_A_DATE = re.compile(rf"{_DATE}/(?:[^/]+/){{0,3}}(?:[^/\d]*(?=\d\d\D))?{_CLOCK}(?!\d)[^/]*$")
_UNDER_AN_HOUR = re.compile(rf"{_DATE}/([0-2]\d)/[^/]+/([0-5]\d)\.([0-5]\d)$")


def moment_in(name: str) -> datetime | None:
    """The first date and time in a name without its suffix, or a Unix time in s, ms, µs or ns.

    >>> moment_in("door_20250601_100030").isoformat()
    '2025-06-01T10:00:30'
    >>> moment_in("1748772000013").isoformat()
    '2025-06-01T10:00:00.013000+00:00'
    """
    with suppress(ValueError):
        if found := _DATED.search(name):
            moment = _moment(found.groups()[:6], found[9])
            digits = found[7] or found[8] or "0"
            # Six digits after a dash are rather the file's end than microseconds.
            ends = not found[7] and len(digits) == 6 and digits[:2] in (found[4], _next(found[4]))
            return moment if ends else moment + timedelta(seconds=float(f"0.{digits}"))
        if found := _TO_THE_MINUTE.search(name):
            return _moment((*found.groups(), "00"))
    if found := _UNIX.search(name):
        fraction = timedelta(seconds=float(f"0.{found[2] or found[3] or 0}"))
        return datetime.fromtimestamp(int(found[1]), UTC) + fraction
    return None


def picture_times(names: Iterable[str]) -> list[datetime] | None:
    """The time in each name; None unless each has one of its own.

    Pictures that are named after their video share its time, and their numbers may look like
    fractions of a second.
    """
    moments: list[datetime] = []
    for name in names:
        if (moment := moment_in(name)) is None:
            return None
        moments.append(moment)
    seconds = sorted(map(unix_time, moments))
    steps = [after - before for before, after in pairwise(seconds)]
    if steps and (min(steps) == 0 or median(steps) < _SHORTEST_INTERVAL):
        return None
    counted = len(seconds) > _MOST_IN_A_SECOND and int(seconds[0]) == int(seconds[-1])
    return None if counted else moments


def moment_of(path: PurePath) -> datetime | None:
    """From a file's name, or from a time in it and a date in the folders above it."""
    if moment := moment_in(path.stem):
        return moment
    whole = path.with_name(path.stem).as_posix()
    with suppress(ValueError):
        if found := _UNDER_AN_HOUR.search(whole) or _UNDER_A_DATE.search(whole):
            return _moment(found.groups())
    return None


def without_moments(name: str) -> str:
    """What is left of a name for its camera: `door` of `door_20250601_100030`."""
    for pattern in (_DATED, _TO_THE_MINUTE, _UNIX):
        name = pattern.sub("_", name)
    return re.sub(r"([-_. ])[-_. ]+", r"\1", name).strip("-_. ")


def unix_time(moment: datetime) -> float:
    """Seconds since 1970. A local time counts as UTC, and never as this machine's zone."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def summer_time_may_change(moment: datetime) -> bool:
    """Whether it is a local time in the small hours of a Sunday, in spring or in autumn."""
    night = moment.weekday() == 6 and moment.hour < 4 + (moment.minute == 0)
    return moment.tzinfo is None and night and moment.month in (3, 4, 9, 10, 11)


def _moment(parts: tuple[str, ...], zone: str | None = None) -> datetime:
    return datetime.fromisoformat("{}-{}-{}T{}:{}:{}".format(*parts) + (zone or ""))


def _next(hour: str) -> str:
    return f"{(int(hour) + 1) % 24:02}"
