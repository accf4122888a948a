"""A camera whose clock is not the others'."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from sgccca.calibrate.clocks import RATIOS, Clock, ClockSearch
from sgccca.calibrate.views import View
from sgccca.check.evidence import Correction, Evidence
from sgccca.check.faults.registry import fault
from sgccca.check.findings import Timing

MAX_LAG = 300  # pictures
_MIN_PICTURES = 20  # in fewer, a shift in time leaves too few to compare, and rest is no freeze


@fault(factor=1.06, relative=True)
def other_clock(view: View, rig: Evidence) -> Iterator[Correction]:
    """A lag, lags that change, or a drift."""
    if len(view.frames) < _MIN_PICTURES:
        return
    sway = 0.0 if rig.typical([view.name]) > 0.3 else 0.5
    search = ClockSearch(view, rig.partners(view.name, 3), rig.pace, sway=sway)
    for clock in search.clocks(_reach(view)):
        if (lag := clock.lag(view.frame)).round().any():
            describe = _drift if clock.slope else _slip if clock.jumps else _offset
            yield describe(view.retimed(view.frame - lag), clock, view.frame[[0, -1]], rig.timing)


@fault(factor=0, relative=True)
def frozen(view: View, rig: Evidence) -> Iterator[Correction]:
    """The very same boxes for long, where the others see nobody stand. People may sit still."""
    sums = np.add.reduceat(
        view.box @ [1, np.e, np.pi, 5**0.5], np.searchsorted(view.frame, view.frames)
    )
    edges = np.flatnonzero(np.diff(sums, prepend=np.nan, append=np.nan) != 0)
    start, stop = edges[np.diff(edges).argmax() :][:2]
    first, last = round(view.frames[start]), round(view.frames[stop - 1])
    found, frame = rig.agreement[view.name], rig.instants[rig.people[view.name].instant]
    score, within = found.score.max(0, initial=0), (frame >= first) & (frame <= last)
    then, otherwise = (score[side & found.shared.any(0)] for side in (within, ~within))
    lasts = stop - start > max(len(view.frames) / 10, _MIN_PICTURES)
    several = np.count_nonzero(view.frame == view.frames[start]) > 1  # one may be a false box
    if lasts and several and len(then) and len(otherwise) and then.mean() < 0.6 * otherwise.mean():
        yield Correction(
            view.take((view.frame <= view.frames[start]) | (view.frame > view.frames[stop - 1])),
            "frozen",
            f"its picture is frozen from {rig.timing.at(first)} to {rig.timing.at(last)}",
            "remove its boxes of that time, and look at its stream",
            {"from_frame": first, "until_frame": last},
            certain=True,
        )


@fault(factor=1.08, relative=True)
def counter_restart(view: View, rig: Evidence) -> Iterator[Correction]:
    """It ends early: its later boxes lie among its earlier ones. Each is tried at both times."""
    first, last = view.frame[[0, -1]]
    end = max(other.frame[-1] for other in rig.views.values())
    if end - last < 0.1 * (end - first):
        return
    twice = view.take(np.tile(np.arange(len(view)), 2))
    for guess in (last + view.stride - first, end - last):  # its first run is longer, or its second
        search = ClockSearch(view.delayed(guess), rig.partners(view.name, 3), rig.pace)
        delay = guess - next(search.clocks(_reach(view) / 2)).lags[0]
        words = restart_words(round(first + delay), rig.timing)
        corrected = twice.retimed(np.append(view.frame, view.frame + delay))
        yield Correction(corrected, *words, during=(last + 1, np.inf))


def restart_words(frame: int, timing: Timing) -> tuple[str, str, str, dict[str, int]]:
    cause = f"its frame counter restarts at {timing.at(frame)}, so two times share each number"
    fix = "number the later frames on from there, or split the recording"
    if timing.by_time:
        cause = f"its clock jumps back to the start at {timing.at(frame)}"
        fix = "correct its later times, or split the recording"
    return "counter_restart", cause, fix, {"from_frame": frame}


def _reach(view: View) -> float:
    return min(MAX_LAG, 0.6 * len(view.frames)) * view.stride


def _offset(view: View, clock: Clock, _: np.ndarray, timing: Timing) -> Correction:
    lag = int(clock.lags[0])
    shows = f"it shows things {'after' if lag > 0 else 'before'} the other cameras do"
    cause, details = f"it runs {_lateness(lag, timing)}: {shows}", {"frames": lag}
    if timing.by_time:
        fix = f"move its times {'back' if lag > 0 else 'forward'} by {timing.count(lag)}"
    else:
        details["frame_offset"] = int(view.rig.frame_offset[0]) + lag
        fix = f"give it frame_offset: {details['frame_offset']} in rig.yaml"
    return Correction(view, "time_offset", cause, fix, details)


def _slip(view: View, clock: Clock, ends: np.ndarray, timing: Timing) -> Correction:
    pieces = list(zip(map(int, [ends[0], *clock.jumps]), map(int, clock.lags), strict=True))
    told = pieces if pieces[0][1] else pieces[1:]
    runs = [f"{_lateness(lag, timing)} from {timing.at(frame)}" for frame, lag in told]
    lost = all(after < before for before, after in pairwise(clock.lags))
    cause = f"it runs {', and '.join(runs)}" + (", as if it had lost frames" if lost else "")
    numbers = "times" if timing.by_time else "frame numbers"
    fix = f"correct its {numbers} from there on, or split the recording"
    slips = [{"from_frame": frame, "frames": lag} for frame, lag in told]
    details = {"from_frame": pieces[1][0], "frames": pieces[1][1], "slips": slips}
    return Correction(view, "time_slip", cause, fix, details, 0.85, (told[0][0], np.inf))


def _drift(view: View, clock: Clock, ends: np.ndarray, timing: Timing) -> Correction:
    ratio, (first, last) = 1 / (1 - clock.slope), map(round, clock.lag(ends))
    usual = min([*RATIOS, *1 / RATIOS], key=lambda each: abs(each - ratio))
    if abs(usual - ratio) < min(0.012, 0.1 * abs(ratio - 1)):
        ratio = usual
    ratio = round(float(ratio), 2 - int(np.floor(np.log10(abs(ratio - 1)))))
    about, unit = (
        "about " * bool(abs(ratio - usual) > 1e-3),
        "seconds" if timing.by_time else "frames",
    )
    cause = (
        f"it counts {about}{ratio:.10g} {unit} for each of the others', so it drifts: it starts "
        f"{_lateness(first, timing)} and ends {_lateness(last, timing)}"
    )
    fix = f"give it its own fps in rig.yaml, {ratio:.10g} times that of the others"
    fix = f"divide its times, counted from the start, by {ratio:.10g}" if timing.by_time else fix
    return Correction(
        view, "frame_rate", cause, fix, {"ratio": ratio, "frames": [first, last]}, 0.88
    )


def _lateness(lag: int, timing: Timing) -> str:
    return f"{timing.count(lag)} {'late' if lag > 0 else 'early'}" if lag else "in step"
