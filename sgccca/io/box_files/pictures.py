"""Frames from the names of pictures, or of files that are named after pictures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from pathlib import Path, PurePosixPath

from sgccca.core.moments import picture_times, unix_time, without_moments
from sgccca.errors import InputError
from sgccca.io.box_files.record import Request
from sgccca.io.tables.table import column_key
from sgccca.utils.files import frame_files


@dataclass(frozen=True)
class Numbering:
    """How a file's frames count.

    Args:
        first: As in `BoxFile`, and so is `names_zero`.
        times: Set if the pictures are named by their times. A frame is then only a place in it.
    """

    first: int | None
    names_zero: bool = False
    times: Sequence[datetime] = ()


def number_pictures(
    names: Sequence[str], request: Request, path: Path
) -> tuple[dict[str, int], Numbering]:
    """The frame of each name that is this camera's, and how those frames count.

    A name that is among the camera's images has that image's place. Any other has its time, if
    each has its own, or else the last number in it that varies. What stands around that time or
    number tells one camera's series from another's.
    """
    plain = {name: _without_suffix(name) for name in names}
    if request.images and not request.shared:
        place = {file.stem: number for number, file in enumerate(frame_files(request.images))}
        found = {name: place.get(picture.name, -1) for name, picture in plain.items()}
        if -1 not in found.values() and len(set(found.values())) == len(found):
            return found, Numbering(0)
    timed = _series_of_times(plain)
    moments = {name: moment for own in timed.values() for name, moment in own.items()}
    series = {pattern: dict(enumerate(own)) for pattern, own in timed.items()}
    series = series or _series_of_numbers(plain, request, path)
    chosen = list(series)
    if request.shared or len(series) > 1:
        chosen = [pattern for pattern in series if _belongs(pattern, request)]
        if len(chosen) != 1:
            patterns = ", ".join(pattern[:60] for pattern in sorted(series)[:10])
            raise InputError(
                f'does not show which pictures are those of camera "{request.camera}" ({patterns})',
                f"give each camera its own, or name them as in {request.camera}_17; names "
                "that are times need their date, as in 20260601_100030_120",
                path,
            )
    frames = {name: number for one in chosen for number, name in series[one].items()}
    if moments:
        return frames, Numbering(0, times=[moments[name] for name in frames])
    return frames, Numbering(None, 0 in frames.values())


def _series_of_times(plain: dict[str, PurePosixPath]) -> dict[str, dict[str, datetime]]:
    """The names of each pattern with their rising times, if every series is named by times."""
    rests = {name: without_moments(picture.name) for name, picture in plain.items()}
    if len(set(rests.values())) > max(len(plain) / 2, 1):  # a number beside the time counts them
        rests = {name: re.sub(r"\d+(\D*)$", r"\1", rest) for name, rest in rests.items()}
    series: dict[str, list[str]] = {}
    for name, picture in plain.items():
        series.setdefault(str(picture.parent / f"{rests[name]}*"), []).append(name)
    if len(series) > max(len(plain) / 2, 1):
        return {}
    timed = {}
    for pattern, names in series.items():
        if not (times := picture_times(plain[name].name for name in names)):
            return {}
        timed[pattern] = dict(sorted(zip(names, times, strict=True), key=lambda k: unix_time(k[1])))
    return timed


def _series_of_numbers(
    plain: dict[str, PurePosixPath], request: Request, path: Path
) -> dict[str, dict[int, str]]:
    tail = "" if request.shared else _common_tail({picture.name for picture in plain.values()})
    series: dict[str, dict[int, str]] = {}
    for name, picture in plain.items():
        if not (parts := re.fullmatch(r"(.*\D)?(\d{1,15})(\D*)", picture.name.removesuffix(tail))):
            fix = "end each name in its frame's number, as in door_17, or give the camera's images"
            raise InputError(f'"{name[:80]}" has no frame number in its name', fix, path)
        own = series.setdefault(str(picture.parent / f"{parts[1] or ''}*{parts[3]}{tail}"), {})
        if (other := own.setdefault(int(parts[2]), name)) != name:
            raise InputError(f'"{other[:80]}" and "{name[:80]}" are one frame', "keep one", path)
    return series


def _without_suffix(name: str) -> PurePosixPath:
    name = re.sub(r"_(jpe?g|png)\.rf\.\w+", "", name.replace("\\", "/"))  # Roboflow's hash
    return PurePosixPath(re.sub(r"(?i)(\.(txt|xml|json|jpe?g|png|bmp|tiff?|webp))+$", "", name))


def _common_tail(names: set[str]) -> str:
    """What follows the last number that varies: `_cam1` in 000017_cam1 and 000018_cam1."""
    backwards = zip(*map(reversed, names), strict=False) if len(names) > 1 else ()
    shared = [letters[0] for letters in takewhile(lambda c: len(set(c)) == 1, backwards)]
    tail = "".join(reversed(shared)).lstrip("0123456789")
    return tail if all(name.removesuffix(tail)[-1:].isdigit() for name in names) else ""


def _belongs(pattern: str, request: Request) -> bool:
    """Whether the series, or a folder that it is in, is called as the camera or its video is."""
    own = {request.camera, request.video.stem if request.video else request.camera}
    parts = re.sub(r"(?i)(frame|img|image)?[\W_]*\*.*", "", pattern).split("/")
    return not set(map(column_key, own)).isdisjoint(map(column_key, parts))
