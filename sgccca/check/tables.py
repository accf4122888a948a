"""Faults of the table itself, which need no calibration: doubled rows, time stamps, counters."""

from dataclasses import replace
from statistics import fmean

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sgccca.calibrate.views import View
from sgccca.check.faults.time import restart_words
from sgccca.check.findings import Problem, Timing
from sgccca.core.recording import Recording
from sgccca.geometry.boxes import iou
from sgccca.utils.arrays import thinned

_TWIN, _NEXT_PICTURE = 0.8, 0.4  # IoU of a box with a copy of it, and with itself a moment later
_DOUBLED, _DOUBLED_WITH_SCORES = 0.07, 0.12  # shares of boxes; a raw detector doubles 2%
_MIN_BOXES, _BOXES, _MAX_PAIRS = 50, 1500, 300_000  # of a camera
_COARSE = (60.0, 1.0, 0.1)  # seconds to which stamps may be rounded
_SLOWEST = 15.0  # seconds between pictures in which people cannot still be in the same place
_SMALL_UNITS = ("milliseconds", "ms"), ("microseconds", "us"), ("nanoseconds", "ns")
_MOST_RESTARTS = 5
_FOLLOWING = 40  # boxes, among which a person's next one lies


def doubled_boxes(views: list[View], scored: bool) -> list[Problem]:
    """One finding, or one for each camera if only some have it."""
    shares = {view.name: _twin_share(view) for view in views if len(view) >= _MIN_BOXES}
    limit = _DOUBLED_WITH_SCORES if scored else _DOUBLED
    fix = "remove the copies, or apply non-maximum suppression to the detector's output"

    def problem(camera: str | None, share: float, boxes: str) -> Problem:
        twice = share / (1 - share)
        cause = f"at least {twice:.0%} of {boxes} are there twice"
        cause = cause if twice < 1.2 else f"{boxes} are there {twice + 1:.0f} times each"
        return Problem(camera, "doubled_boxes", cause, fix, {"share": round(twice, 3)})

    mean = fmean(shares.values()) if shares else 0
    if mean > limit and min(shares.values()) > limit / 2:
        return [problem(None, mean, "the boxes")]
    return [problem(name, s, "its boxes") for name, s in shares.items() if s > 1.5 * limit]


def stamp_problems(recording: Recording, views: list[View], whole: bool) -> list[Problem]:
    """Of a rig whose instants come from a column of times that cannot tell pictures apart."""
    fields, found = recording.fields(), []
    judged = [(k, view) for k, view in enumerate(views) if len(view) >= _MIN_BOXES]
    for index, view in judged if "time" in fields else ():
        stamps = np.unique(fields["time"][fields["camera"] == index])
        rounded = any((abs(stamps / g - np.rint(stamps / g)) < 1e-3).all() for g in _COARSE)
        if rounded and (pictures := _pictures_per_stamp(view)) > 1:
            cause = f"the time stamps are too coarse: about {pictures} pictures share each one"
            fix = "write the times with their fractions of a second, or add a column frame"
            found.append(Problem(view.name, "coarse_stamps", cause, fix, {"pictures": pictures}))
        elif whole and _stamped_by_box(view):
            cause = "the time stamps differ from box to box, so each box counts as a picture"
            fix = "give a picture's boxes the time at which it was taken, or add a column frame"
            found.append(Problem(view.name, "stamps_per_box", cause, fix))
    if len(found) > max(len(judged) / 2, 1):
        found.sort(key=lambda problem: problem.details.get("pictures", 0))
        return [replace(found[len(found) // 2], camera=None)]
    return found


def time_unit_problem(recording: Recording, views: list[View]) -> Problem | None:
    """Times in a smaller unit than the second: people take minutes for each step."""
    fields = recording.fields()
    if "time" not in fields or recording.fps or not (busiest := max(views, key=len)):
        return None
    time = fields["time"][fields["camera"] == views.index(busiest)]
    stamps = np.unique(time[np.isfinite(time)])
    if len(stamps) < _MIN_BOXES / 2 or (interval := np.median(np.diff(stamps))) < _SLOWEST:
        return None
    stays, by_chance = (_stays(busiest, step) for step in (1, len(busiest.frames) // 2))
    if stays < by_chance + 0.4:
        return None
    unit, short = _SMALL_UNITS[int(np.clip(np.log10(interval / _SLOWEST) // 3, 0, 2))]
    cause = f"the times seem to be in {unit}: people hardly move in a step of {interval:,.0f}"
    return Problem(None, "time_unit", cause, f'head the column "time ({short})", or give seconds')


def restarted_counters(recording: Recording) -> list[Problem]:
    """From the order of the rows: a camera's frames rise, fall back to the start, and rise again.

    Files that are sorted by track or by score do that too. Their runs have one box a frame, or
    they all last to the end, and nobody walks on from one run into the next.
    """
    table, problems = recording.table, []
    order = np.argsort(table["row"].to_numpy()) if "row" in table else np.arange(len(table))
    frame, box = table["frame"].to_numpy(np.int64), recording.box.numpy()
    camera = table["camera"].to_numpy()
    for place in table.iloc[order].groupby("camera").indices.values():
        rows = order[place]
        runs = np.split(rows, np.flatnonzero(np.diff(frame[rows]) < 0) + 1)
        if not 1 < len(runs) <= _MOST_RESTARTS + 1:
            continue
        pictures = [np.unique(frame[run]) for run in runs]
        crowded = all(len(r) > 1.2 * len(p) > 12 for r, p in zip(runs, pictures, strict=True))
        (before, after), (last, first) = pictures[:2], (frame[runs[0][-1]], frame[runs[1][0]])
        ending = box[runs[0][frame[runs[0]] == last]]
        opening = box[runs[1][frame[runs[1]] == first]]
        goes_on = [iou(opening, one[None]).max() > _NEXT_PICTURE for one in ending]
        unequal = abs(before[-1] - after[-1]) > 0.2 * (max(before[-1], after[-1]) - first)
        if crowded and first <= before[:2].max() and (np.mean(goes_on) >= 0.5 or unequal):
            name = recording.rig.names[camera[rows[0]]]
            problems.append(Problem(name, *restart_words(int(last) + 1, Timing())))
    ends = table.groupby("camera")["frame"].max()
    if len(problems) == len(ends):
        return problems
    # A counter that restarts alone ends before the others do.
    early = {recording.rig.names[k] for k in ends.index[ends < ends.max() - 0.05 * np.ptp(frame)]}
    return [problem for problem in problems if problem.camera in early]


def _overlaps(view: View, frame: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """The `rows` against every box in their `frame`: (place in `rows`, other row, IoU)."""
    place, other = view.rows_in(frame)
    return place, other, iou(view.box[rows[place]], view.box[other])


def _crowd(view: View) -> float:
    return len(view) / max(len(view.frames), 1)


def _some_rows(view: View) -> np.ndarray:
    return thinned(np.arange(len(view)), min(_BOXES, int(_MAX_PAIRS / _crowd(view)) + 1))


def _twin_share(view: View) -> float:
    """Of the boxes that repeat an earlier one of their picture."""
    rows = _some_rows(view)
    place, other, overlap = _overlaps(view, view.frame[rows], rows)
    twins = np.bincount(place, (overlap > _TWIN) & (other != rows[place]), len(rows))
    return float((twins / (twins + 1)).mean())


def _stays(view: View, step: int) -> float:
    """The share of boxes that another one overlaps so many pictures later."""
    rows, frames = _some_rows(view), view.frames
    later = frames[(np.searchsorted(frames, view.frame[rows]) + step) % len(frames)]
    place, _, overlap = _overlaps(view, later, rows)
    return len(np.unique(place[overlap > _NEXT_PICTURE])) / len(rows)


def _pictures_per_stamp(view: View) -> int:
    """How many overlapping boxes a person most often has under one stamp."""
    frames = thinned(view.frames, int(_MAX_PAIRS / _crowd(view) ** 2 / 10) + 1)
    view = view.take(view.rows_in(frames)[1])
    place, other, overlap = _overlaps(view, view.frame, np.arange(len(view)))
    near = overlap > _NEXT_PICTURE
    links = coo_array((overlap[near], (place[near], other[near])), (len(view), len(view)))
    sizes = np.bincount(connected_components(links, directed=False)[1])
    return int(np.bincount(sizes, np.sqrt(sizes)).argmax())


def _stamped_by_box(view: View) -> bool:
    """Whether it seems to see one person at a time, yet the next boxes are of other people."""
    if _crowd(view) > 1.5:
        return False
    box = view.box[:_BOXES]
    count = len(box) - _FOLLOWING
    later = [iou(box[:count], box[step:][:count]) for step in range(1, _FOLLOWING + 1)]
    overlapping = np.array(later) > _NEXT_PICTURE
    return bool(overlapping[0].mean() < 0.5 and overlapping.any(0).mean() > 0.7)
