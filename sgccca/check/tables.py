"""Faults of the table itself, which need no calibration: doubled rows, time stamps, counters."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sgccca.check.findings import Problem
from sgccca.check.lags import restart_problem
from sgccca.check.views import View
from sgccca.core.recording import Recording
from sgccca.utils.arrays import thinned

_TWIN, _NEXT_PICTURE = 0.8, 0.4  # IoU of a box with a copy of it, and with itself a moment later
_DOUBLED, _DOUBLED_WITH_SCORES = 0.07, 0.12  # shares of boxes; a raw detector doubles 2%
_MIN_BOXES, _BOXES, _MAX_PAIRS = 50, 1500, 300_000  # of a camera
_COARSE = (60.0, 1.0, 0.1)  # seconds to which stamps may be rounded
_SLOWEST = 15.0  # seconds between pictures in which people cannot still be in the same place
_MOST_RESTARTS = 5


def doubled_boxes(views: list[View], scored: bool) -> list[Problem]:
    """One finding, or one for each camera if only some have it."""
    shares = {view.name: _twin_share(view) for view in views if len(view) >= _MIN_BOXES}
    limit = _DOUBLED_WITH_SCORES if scored else _DOUBLED
    fix = "remove the copies, or apply non-maximum suppression to the detector's output"

    def problem(camera: str | None, share: float, boxes: str) -> Problem:
        twice = share / (1 - share)
        cause = f"{twice:.0%} of {boxes} are there twice"
        cause = cause if twice < 1.2 else f"{boxes} are there {twice + 1:.0f} times each"
        return Problem(camera, "doubled_boxes", cause, fix, {"share": round(twice, 3)})

    if (
        shares
        and min(shares.values()) > limit / 2
        and (mean := np.mean([*shares.values()])) > limit
    ):
        return [problem(None, float(mean), "the boxes")]
    return [problem(name, s, "its boxes") for name, s in shares.items() if s > 1.5 * limit]


def stamp_problem(recording: Recording, views: list[View], whole: bool) -> Problem | None:
    """Of a rig whose instants come from a column of times that cannot tell pictures apart."""
    views = [view for view in views if len(view) >= _MIN_BOXES]
    if not views or (time := recording.fields().get("time")) is None:
        return None
    stamps = np.unique(time[np.isfinite(time)])
    grid = next((g for g in _COARSE if (abs(stamps / g - np.rint(stamps / g)) < 1e-3).all()), None)
    if grid and (pictures := int(np.median([_pictures_per_stamp(view) for view in views]))) > 1:
        cause = f"the time stamps are too coarse: about {pictures} pictures share each time stamp"
        fix = "write the times with their fractions of a second, or add a column frame"
        return Problem(None, "coarse_stamps", cause, fix, {"pictures": pictures})
    if whole and np.mean([_stamped_by_box(view) for view in views]) > 0.5:
        cause = "the time stamps differ from box to box, so each box counts as a picture"
        fix = "give the boxes of one picture the time at which it was taken, or add a column frame"
        return Problem(None, "stamps_per_box", cause, fix)
    return None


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
    unit, short = [("milliseconds", "ms"), ("microseconds", "us"), ("nanoseconds", "ns")][
        int(np.clip(np.log10(interval / _SLOWEST) // 3, 0, 2))
    ]
    cause = f"the times seem to be in {unit}: people hardly move in a step of {interval:,.0f}"
    return Problem(None, "time_unit", cause, f'head the column "time ({short})", or give seconds')


def restarted_counters(recording: Recording) -> list[Problem]:
    """From the order of the rows: a camera's frames rise, fall back to the start, and rise again.

    A file that is sorted by track does that too, but then has one box a frame in each run.
    """
    table, problems = recording.table, []
    table = table.sort_values("row") if "row" in table else table
    frames = table["frame"].groupby(table["camera"].to_numpy())
    for camera, column in frames:
        frame = column.to_numpy(np.int64)
        falls = np.flatnonzero(np.diff(frame) < 0) + 1
        if not 0 < len(falls) <= _MOST_RESTARTS:
            continue
        runs = np.split(frame, falls)
        pictures = [np.unique(run) for run in runs]
        crowded = all(
            len(run) > 1.2 * len(own) > 12 for run, own in zip(runs, pictures, strict=True)
        )
        again = np.isin(pictures[1][:10], pictures[0][:20]).mean() > 0.5
        if crowded and again:
            problems.append(restart_problem(recording.rig.names[camera], int(runs[0][-1]) + 1))
    return problems


def _overlaps(view: View, frame: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """The `rows` against every box in their `frame`: (place in `rows`, other row, IoU)."""
    place, other = view.rows_in(frame)
    return place, other, _iou(view.box[rows[place]], view.box[other])


def _iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    both = np.multiply(*sides.clip(0).T)
    areas = sum(np.multiply(*(box[:, 2:] - box[:, :2]).T) for box in (first, second))
    return both / (areas - both + 1e-300)


def _some_rows(view: View) -> np.ndarray:
    return thinned(np.arange(len(view)), min(_BOXES, int(_MAX_PAIRS / view.crowd) + 1))


def _twin_share(view: View) -> float:
    """Of the boxes that repeat an earlier one of their picture."""
    rows = _some_rows(view)
    place, other, iou = _overlaps(view, view.frame[rows], rows)
    twins = np.bincount(place, (iou > _TWIN) & (other != rows[place]), len(rows))
    return float((twins / (twins + 1)).mean())


def _stays(view: View, step: int) -> float:
    """The share of boxes that another one overlaps so many pictures later."""
    rows, frames = _some_rows(view), view.frames
    later = frames[(np.searchsorted(frames, view.frame[rows]) + step) % len(frames)]
    place, _, iou = _overlaps(view, later, rows)
    return len(np.unique(place[iou > _NEXT_PICTURE])) / len(rows)


def _pictures_per_stamp(view: View) -> int:
    """How many overlapping boxes a person most often has under one stamp."""
    view = view.at_frames(thinned(view.frames, int(_MAX_PAIRS / view.crowd**2 / 10) + 1))
    place, other, iou = _overlaps(view, view.frame, np.arange(len(view)))
    near = iou > _NEXT_PICTURE
    links = coo_array((iou[near], (place[near], other[near])), (len(view), len(view)))
    sizes = np.bincount(connected_components(links, directed=False)[1])
    return int(np.bincount(sizes, np.sqrt(sizes)).argmax())


def _stamped_by_box(view: View) -> bool:
    """Whether it seems to see one person at a time, yet the next boxes are of other people."""
    if view.crowd > 1.5:
        return False
    box = view.box[:_BOXES]
    later = [
        _iou(box[: -_MIN_BOXES + 10], box[k:][: len(box) - _MIN_BOXES + 10]) for k in range(1, 41)
    ]
    overlapping = np.array(later) > _NEXT_PICTURE
    return bool(overlapping[0].mean() < 0.5 and overlapping.any(0).mean() > 0.7)
