"""Dates and times of day, and how recorders and cameras write them into names of files."""

import math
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
_UNIX = re.compile(r"(?<!\d)(1\d{9})(?:(?:\.|_(?=\d{9}))(\d{1,9})|(\d{3}|\d{6}|\d{9}))?(?!\d)")
_YEAR_LAST = re.compile(
    r"(?<!\d)(\d\d?)([-_.])(\d\d?)\2(20\d\d),?[-_ T]{1,3}(\d\d?)[-_.:]?([0-5]\d)[-_.:]?([0-5]\d)"
    rf"{_FRACTION}(?:\s?([AP])M)?"
)
# After a word, 000012 is rather a file's number than a time.
_UNDER_A_DATE = re.compile(
    rf"{_DATE}/(?:[^/]+/){{0,3}}(?:[^/\d]*(?=\d\d\D)|[^/]*?[-_ ](?!0000))?{_CLOCK}(?!\d)[^/]*$"
)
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
        if found := _YEAR_LAST.search(name):
            return _with_year_last(found)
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


def time_of_day_in(name: str) -> tuple[str, float]:
    """The name without its last digits that could be one, and their seconds; NaN if none could."""
    if not (found := re.fullmatch(rf"(.*)(?<!\d){_CLOCK}(?!\d)(.*)", name)):
        return name, math.nan
    return found[1] + found[5], 3600 * int(found[2]) + 60 * int(found[3]) + int(found[4])


def without_moments(name: str) -> str:
    """What is left of a name for its camera: `door` of `door_20250601_100030`."""
    for pattern in (_DATED, _TO_THE_MINUTE, _YEAR_LAST, _UNIX):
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


def _with_year_last(found: re.Match[str]) -> datetime | None:
    """None if day and month could be either way round. Dates with points begin with the day."""
    day, month, year, hour, minute, second = map(int, found.group(1, 3, 4, 5, 6, 7))
    if found[2] != "." and day != month and max(day, month) <= 12:
        return None
    day, month = (month, day) if month > 12 else (day, month)
    hour = hour % 12 + 12 * (found[10] == "P") if found[10] else hour
    fraction = timedelta(seconds=float(f"0.{found[8] or found[9] or 0}"))
    return datetime(year, month, day, hour, minute, second) + fraction


def _next(hour: str) -> str:
    return f"{(int(hour) + 1) % 24:02}"
