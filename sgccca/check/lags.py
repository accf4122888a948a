"""A camera whose clock is not the others'. Lag L: its frame t + L shows the others' frame t.

The lag may be constant, grow steadily because the rates differ, or jump where frames were lost.
All three are fitted to one table of how well each box matches at each lag.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, pairwise
from statistics import median_low

import numpy as np

from sgccca.check.agreement import (
    BOXES,
    FAIR,
    TOLERANCE,
    agreement,
    best_scores,
    probe_of,
    rotated_frames,
)
from sgccca.check.alignment import PROJECTIVE, align, warp
from sgccca.check.findings import Problem, Timing
from sgccca.check.views import Correction, View

MAX_LAG = 300  # pictures, either way
_NEAR = np.array([1, 2, 3, 5, 8, 12, 18, 27])
_TIGHT = 0.04  # person heights of slack, once the calibration's own error is taken out
_MIN_GAIN = 0.15  # of the agreement under the best clock
_PERIODS, _BOXES_PER_PERIOD = 24, 12
_PARAMETER_COST = 0.025  # share of the total score that each further parameter must earn
_OVERLAID = 1.5  # times the usual crowd, in frames that hold two times
_PAIRS_AT_ONCE = 200_000
_RATES = np.array([5, 10, 12, 12.5, 15, 20, 24, 25, 30, 50, 60])  # that cameras commonly have
_RATIOS = np.unique((_RATES[:, None] / _RATES).round(6))

_Pairs = Sequence[tuple[View, View]]  # the same boxes of one camera, beside each of its partners


class LagSearch:
    """The search for a time offset between cameras of known geometry, here and in `calibrate`.

    `scores(lag)` is [N]: how well each of N samples matches the other cameras at that lag.
    """

    def __init__(self, scores: Callable[[int], np.ndarray]) -> None:
        self.scores = cache(scores)

    def total(self, lag: int) -> float:
        return self.scores(lag).sum()

    def best(self, lags: Iterable[int]) -> int:
        """The lag with the highest total; of equal ones, the first."""
        return max(lags, key=self.total)

    def beats(
        self, lag: int, other: int, errors: float, samples: float = np.inf, min_std: float = 0
    ) -> bool:
        """A paired z-test at so many standard `errors`, with at most `samples` independent."""
        gain = self.scores(lag) - self.scores(other)
        return gain.mean() > errors * max(gain.std(), min_std) / np.sqrt(min(len(gain), samples))


@dataclass(frozen=True)
class Clock:
    """The lag at a camera's own frame f: that of the last jump before f, plus slope × f."""

    lags: tuple[float, ...]
    jumps: tuple[int, ...] = ()  # the frames at which each further lag begins
    slope: float = 0.0
    step: int = 1  # between one picture's number and the next

    def lag(self, frame: np.ndarray) -> np.ndarray:
        lag = np.take(self.lags, np.searchsorted(self.jumps, frame, "right")) + self.slope * frame
        return np.rint(lag / self.step).astype(np.int64) * self.step

    @property
    def prior(self) -> float:
        return 1 - _PARAMETER_COST * (2 * len(self.jumps) + bool(self.slope))


def far_clock(view: View, partners: Sequence[View], memory: int, slack: float = TOLERANCE) -> Clock:
    """The best one within reach of no lag, or of aligning the first frames.

    `memory` is the view's `decorrelation_time`, which says how finely lags must be tried.
    """
    step, stride = _step(view, partners), memory // 4 + 1
    first, last = min(p.frame[0] for p in partners), max(p.frame[-1] for p in partners)
    lags = step * stride * np.arange(-(MAX_LAG // stride), MAX_LAG // stride + 1)
    if abs(start := view.frame[0] - first) > lags[-1]:
        lags = np.union1d(lags, start + lags)
    lags = lags[(lags >= view.frame[0] - last) & (lags <= view.frame[-1] - first)]
    few, many = (probe_of(view, partners, boxes) for boxes in (240, BOXES))
    table = _scores([(few, p) for p in partners[:2]], lags[:, None], slack)
    fit = _Fit([(many, p) for p in partners], slack, step, stride)

    # Rates that differ by much soon leave the table, but show in how many frames each counts.
    ends = (view.frame[0], first), (view.frame[-1], last)
    spanned = (view.frame[-1] - view.frame[0] + step) / (last - first + step)
    slopes = 1 - 1 / np.append(_RATIOS[abs(np.log(_RATIOS / spanned)) < 0.25], spanned)
    lines = [
        Clock((f - t - s * f,), slope=s, step=step) for s in slopes for f, t in ((0, 0), *ends)
    ]
    return fit.best([*_clocks(table, lags, few.frame, step), fit.best(lines, polish=False)])


def near_clock(view: View, partners: Sequence[View], independent: float) -> tuple[Clock, float]:
    """A clock that is too little out to break the agreement, and the share that it costs, or 0.

    The view is first aligned to each partner, since a calibration's error would hide such a lag.
    """
    pairs, step = _aligned(view, partners), _step(view, partners)
    probe, lags = pairs[0][0], step * np.concatenate([-_NEAR[::-1], [0], _NEAR])
    table = _scores(pairs, lags[:, None], _TIGHT)
    clocks = [clock for clock in _clocks(table, lags, probe.frame, step) if any(clock.lags)]
    if not clocks:
        return Clock((0,)), 0.0
    clock = _Fit(pairs, _TIGHT, step, 2).best([Clock((0,), step=step), *clocks])
    lag = clock.lag(probe.frame)
    if not (changed := lag != 0).any():
        return clock, 0.0
    chance = _scores(pairs, probe.frame - rotated_frames(probe)[1:2], _TIGHT)[0, changed]
    scores = table[len(_NEAR), changed], _scores(pairs, lag[None], _TIGHT)[0, changed]
    share = float((scores[1] - scores[0]).mean() / max((scores[1] - chance).mean(), 0.05))
    # A clock that changes was chosen among many more, so it must show more.
    strict, samples = 1 if clock.prior == 1 else 1.25, 2 * independent * changed.mean()
    sure = LagSearch(scores.__getitem__).beats(1, 0, 4 * strict, samples, min_std=0.02)
    return clock, share * changed.mean() if sure and share > _MIN_GAIN * strict**2 else 0.0


def exact_lag(view: View, partners: Sequence[View]) -> int:
    """What is left of a constant lag that was found without aligning the view."""
    step, lag = _step(view, partners), 0
    for _ in range(3):
        probe = probe_of(view.retimed(view.frame - lag), partners, BOXES)
        pairs = [(probe.moved(warp(probe, [partner])), partner) for partner in partners]
        lags = step * np.array([0, *_NEAR[:6], *-_NEAR[:6]])
        rest = int(lags[_scores(pairs, lags[:, None], _TIGHT).sum(1).argmax()]) if pairs else 0
        lag += rest
        if abs(rest) < 3 * step:
            break
    return lag


def _aligned(view: View, partners: Sequence[View]) -> _Pairs:
    probe = probe_of(view, partners, BOXES)
    few = probe.sample(300)
    return [(probe.moved(align(few, [p], PROJECTIVE, (0.5, 0.3, 0.2, 0.1))), p) for p in partners]


def clock_correction(view: View, clock: Clock, timing: Timing) -> Correction:
    lag = clock.lag(view.frame)
    describe = _slipped if clock.jumps else _drifting if clock.slope else _offset
    problem, corrected = describe(view, clock, timing), view.retimed(view.frame - lag)
    if clock.prior == 1:
        return Correction(corrected, problem)
    changed = abs(lag) > (abs(lag).max() / 3 if clock.slope else 0)
    part = view.take(changed)
    return Correction(
        corrected, problem, clock.prior, (part, part.retimed(part.frame - lag[changed]))
    )


def restart(view: View, partners: Sequence[View], memory: int, timing: Timing) -> Correction | None:
    """For a camera whose frames end early, because its counter began again part-way.

    Boxes of two times then share its first frames, and about half of them fit a large lag.
    """
    first = min(partner.frame[0] for partner in partners)
    last = median_low(partner.frame[-1] for partner in partners)  # one of them may run late
    if view.frame[-1] > first + 0.9 * (last - first):
        return None
    step, probe = _step(view, partners), probe_of(view, partners, 200)
    around = step * np.arange(-MAX_LAG // 4, MAX_LAG // 4 + 1)
    lags = np.append(view.frame[-1] - last + around, view.frame[0] - view.frame[-1] + around)
    if not len(lags := lags[lags < -max(0.05 * (last - first), 4 * memory * step)]):
        return None
    pairs = [(probe, partner) for partner in partners]
    chance = _scores(pairs, probe.frame - rotated_frames(probe)[1:]).mean(0)
    gains = (_scores(pairs, lags[:, None]) - chance) * (probe.frame - lags[:, None] <= last)
    lag = int(lags[gains.sum(1).argmax()])
    both = view.take(view.frame <= min(last + lag, view.frame[0] - lag))
    count = len(both) / memory
    if count < 10:
        return None
    readings = both, both.retimed(both.frame - lag)
    # One partner must confirm both times. Otherwise it is the partners that differ.
    found = [[agreement(reading, [p], BOXES, count) for reading in readings] for p in partners]
    found = [pair for pair in found if min(each.quality for each in pair) > FAIR / 4]
    rest = view.take(view.frame > both.frame[-1])
    errors = 2.5 if 0 < _OVERLAID * rest.crowd < both.crowd else 3.3
    totals = [sum(side[1:], side[0]) for side in zip(*found, strict=True)]
    if not totals or any(total.excess < errors * total.error for total in totals):
        return None
    now, later = _scores([(view, p) for p in partners], np.array([[0], [lag]]))
    problem = restart_problem(view.name, int(view.frame[0] - lag), timing)
    return Correction(view.retimed(view.frame - lag * (later > now)), problem)


def restart_problem(camera: str, frame: int, timing: Timing) -> Problem:
    cause = f"its frame counter restarts at {timing.at(frame)}, so two times share each number"
    fix = "number the later frames on from there, or split the recording"
    if timing.by_time:
        cause = f"its clock jumps back to the start at {timing.at(frame)}"
        fix = "correct its later times, or split the recording"
    return Problem(camera, "counter_restart", cause, fix, {"from_frame": frame})


class _Fit:
    """Clocks scored on a sample of boxes, and moved by `stride` pictures or less to fit it."""

    def __init__(self, pairs: _Pairs, slack: float, step: int, stride: int) -> None:
        self._pairs, self._slack, self._frame = pairs, slack, pairs[0][0].frame
        self._moves = step * np.unique(np.linspace(-stride, stride, 5).round())
        self._step = step

    def best(self, clocks: Sequence[Clock], polish: bool = True) -> Clock:
        if polish:
            clocks = [self._polished(clock) for clock in clocks]
        totals = self._scores(clocks).sum(1) * [clock.prior for clock in clocks]
        return clocks[int(totals.argmax())]

    def _scores(self, clocks: Sequence[Clock]) -> np.ndarray:
        return _scores(self._pairs, np.array([c.lag(self._frame) for c in clocks]), self._slack)

    def _polished(self, clock: Clock) -> Clock:
        for moves in (self._moves, self._step * np.arange(-1, 2)):
            moves = moves[np.argsort(abs(moves), kind="stable")]
            clock = self._tilted(clock, moves) if clock.slope else self._shifted(clock, moves)
        return clock

    def _tilted(self, clock: Clock, moves: np.ndarray) -> Clock:
        """With the lags at its first and its last frame moved in turn."""
        first, last = self._frame[[0, -1]]
        for pivot, end in ((first, last), (last, first)):
            tilts = moves / ((end - pivot) or 1)
            lines = [
                replace(clock, lags=(clock.lags[0] - tilt * pivot,), slope=clock.slope + tilt)
                for tilt in tilts
            ]
            clock = lines[self._scores(lines).sum(1).argmax()]
        return clock

    def _shifted(self, clock: Clock, moves: np.ndarray) -> Clock:
        """With each lag moved, and then each jump to where one lag begins to beat the other."""
        frame, piece = self._frame, np.searchsorted(clock.jumps, self._frame, "right")
        scores = _scores(self._pairs, clock.lag(frame) + moves.astype(int)[:, None], self._slack)
        lags = [
            lag + moves[scores[:, piece == k].sum(1).argmax()] for k, lag in enumerate(clock.lags)
        ]
        if not clock.jumps:
            return replace(clock, lags=tuple(lags))
        scores, jumps = _scores(self._pairs, np.array(lags, int)[:, None], self._slack), []
        for k, jump in enumerate(clock.jumps):
            rows = np.flatnonzero((piece == k) | (piece == k + 1))[:-1]
            lead = (scores[k, rows] - scores[k + 1, rows]).cumsum()
            jumps.append(int(frame[rows[lead.argmax()]]) + 1 if len(rows) else jump)
        kept = [k for k in range(len(jumps)) if lags[k] != lags[k + 1]]
        lags = [lags[0], *(lags[k + 1] for k in kept)]
        return replace(clock, lags=tuple(lags), jumps=tuple(sorted(jumps[k] for k in kept)))


def _clocks(table: np.ndarray, lags: np.ndarray, frame: np.ndarray, step: int) -> Iterator[Clock]:
    """The best of each kind, from the scores [L, N] of the boxes in `frame` [N] at `lags` [L]."""
    if len(lags) == 0:
        yield Clock((0,), step=step)
        return
    table = table - 1e-9 * abs(lags)[:, None]  # of equal lags, the smallest
    yield Clock((lags[table.sum(1).argmax()],), step=step)
    periods = min(_PERIODS, len(frame) // _BOXES_PER_PERIOD)
    if periods < 4:
        return
    starts = np.arange(periods) * len(frame) // periods
    by_period = np.add.reduceat(table, starts, 1)  # [L, periods]
    path = _viterbi(by_period, 2 * _PARAMETER_COST * by_period.max(0).sum())
    if len(jumps := np.flatnonzero(np.diff(path)) + 1):
        pieces = lags[path[[0, *jumps]]]
        yield Clock(tuple(pieces), tuple(frame[starts[jumps]].tolist()), step=step)

    # Each line through the best lags of two periods.
    middle, peak = frame[starts + len(frame) // periods // 2], lags[by_period.argmax(0)]
    a, b = np.array(list(combinations(range(periods), 2))).T
    slope = (peak[b] - peak[a]) / (middle[b] - middle[a]).clip(1)
    start = peak[a] - slope * middle[a]
    rows = np.rint(np.interp(start[:, None] + slope[:, None] * frame, lags, range(len(lags))))
    totals = table[rows.astype(int), np.arange(len(frame))].sum(1) * (abs(slope) < 0.7)
    if slope[best := totals.argmax()] and totals[best] > table.sum(1).max():
        yield Clock((start[best] or 1e-9,), slope=slope[best], step=step)


def _viterbi(scores: np.ndarray, penalty: float) -> np.ndarray:
    """[T] the path through `scores` [L, T] with the highest sum, less `penalty` for each change."""
    totals = [scores[:, 0]]
    for column in scores.T[1:]:
        totals.append(np.maximum(totals[-1], totals[-1].max() - penalty) + column)
    path = [totals[-1].argmax()]
    for total in totals[-2::-1]:
        path.append(path[-1] if total[path[-1]] >= total.max() - penalty else total.argmax())
    return np.array(path[::-1])


def _scores(pairs: _Pairs, lags: np.ndarray, slack: float = TOLERANCE) -> np.ndarray:
    """[L, N] summed over the partners, at `lags` [L, 1] or [L, N]."""
    total = np.zeros((len(lags), len(pairs[0][0])))
    for probe, partner in pairs:
        count = int(_PAIRS_AT_ONCE / (len(probe) * partner.crowd)) + 1
        for rows in (slice(start, start + count) for start in range(0, len(lags), count)):
            total[rows] += best_scores(probe, partner, probe.frame - lags[rows], slack)
    return total


def _offset(view: View, clock: Clock, timing: Timing) -> Problem:
    lag = int(clock.lags[0])
    shows = f"it shows things {'after' if lag > 0 else 'before'} the other cameras do"
    cause, details = f"it runs {_lateness(lag, timing)}: {shows}", {"frames": lag}
    if timing.by_time:
        fix = f"move its times {'back' if lag > 0 else 'forward'} by {timing.count(lag)}"
    else:
        details["frame_offset"] = view.frame_offset + lag
        fix = f"give it frame_offset: {details['frame_offset']} in rig.yaml"
    return view.problem("time_offset", cause, fix, **details)


def _slipped(view: View, clock: Clock, timing: Timing) -> Problem:
    pieces = list(zip([int(view.frame[0]), *clock.jumps], map(int, clock.lags), strict=True))
    told = pieces if pieces[0][1] else pieces[1:]
    runs = [f"{_lateness(lag, timing)} from {timing.at(frame)}" for frame, lag in told]
    lost = all(after < before for before, after in pairwise(clock.lags))
    cause = f"it runs {', and '.join(runs)}" + (", as if it had lost frames" if lost else "")
    numbers = "times" if timing.by_time else "frame numbers"
    fix = f"correct its {numbers} from there on, or split the recording"
    slips = [{"from_frame": frame, "frames": lag} for frame, lag in told]
    return view.problem(
        "time_slip", cause, fix, from_frame=pieces[1][0], frames=pieces[1][1], slips=slips
    )


def _drifting(view: View, clock: Clock, timing: Timing) -> Problem:
    ratio, (first, last) = 1 / (1 - clock.slope), clock.lag(view.frame[[0, -1]]).tolist()
    common = _RATIOS[abs(_RATIOS - ratio).argmin()]
    if abs(common - ratio) < min(0.012, 0.1 * abs(ratio - 1)):
        ratio = common
    ratio = round(ratio, 2 - int(np.floor(np.log10(abs(ratio - 1)))))
    about = "" if abs(ratio - common) < 1e-3 else "about "
    unit = "seconds" if timing.by_time else "frames"
    cause = (
        f"it counts {about}{ratio:.10g} {unit} for each of the others', so it drifts: it starts "
        f"{_lateness(first, timing)} and ends {_lateness(last, timing)}"
    )
    fix = f"give it its own fps in rig.yaml, {ratio:.10g} times that of the others"
    fix = f"divide its times, counted from the start, by {ratio:.10g}" if timing.by_time else fix
    return view.problem("frame_rate", cause, fix, ratio=float(ratio), frames=[first, last])


def _lateness(lag: int, timing: Timing) -> str:
    return f"{timing.count(lag)} {'late' if lag > 0 else 'early'}" if lag else "in step"


def _step(view: View, partners: Sequence[View]) -> int:
    """Between one picture's number and the next, which is not 1 if only every fifth was kept."""
    frames = np.concatenate([view.frames, *(partner.frames for partner in partners)])
    return max(int(np.gcd.reduce(frames - frames[0])), 1)
