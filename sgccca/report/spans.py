"""Lengths of time and moments, as people say them."""

from datetime import datetime, timedelta

from sgccca.core.clock import WallClock


def spoken(seconds: float) -> str:
    """
    >>> [spoken(seconds) for seconds in (0.42, 42.3, 59.7, 200, 754, 7260)]
    ['0.4 s', '42 s', '1 min', '3 min 20 s', '13 min', '2 h 1 min']
    """
    if seconds < 9.95:
        return f"{round(seconds, 1):g} s"
    whole = round(seconds) if seconds < 600 else round(seconds / 60) * 60
    parts = zip((whole // 3600, whole // 60 % 60, whole % 60), ("h", "min", "s"), strict=True)
    return " ".join(f"{count:,} {unit}" for count, unit in parts if count)


def moment(seconds: float, wall: WallClock | None, with_day: bool = False) -> str:
    """The time of day; or without a wall clock, that of the recording, as a player shows it.

    >>> moment(75, None), moment(75, WallClock(datetime(2026, 6, 1, 10)), with_day=True)
    ('1:15', 'Mon 1 Jun, 10:01:15')
    """
    if wall is None:
        hours, rest = divmod(max(int(seconds), 0), 3600)
        return (
            f"{hours}:{rest // 60:02}:{rest % 60:02}" if hours else f"{rest // 60}:{rest % 60:02}"
        )
    at = local(seconds, wall)
    return f"{at:%a} {at.day} {at:%b, %H:%M:%S}" if with_day else f"{at:%H:%M:%S}"


def period(first: float, last: float, wall: WallClock | None) -> str:
    """
    >>> period(0, 8 * 3600, WallClock(datetime(2026, 6, 1, 10)))
    'Monday 1 June 2026, 10:00 to 18:00'
    """
    if wall is None:
        return f"A recording of {spoken(last - first)}"
    clock = "%H:%M" if last - first > 120 else "%H:%M:%S"
    start, end = (local(seconds, wall) for seconds in (first, last))
    days = [f"{at:%A} {at.day} {at:%B %Y}, " for at in (start, end)]
    return f"{days[0]}{start:{clock}} to {days[1] * (days[0] != days[1])}{end:{clock}}"


def local(seconds: float, wall: WallClock) -> datetime:
    """As a clock at the site shows it."""
    return wall.origin.replace(tzinfo=None) + timedelta(seconds=float(seconds))
