"""The one search for time offsets: the clock under which a camera's boxes score best.

The other cameras' boxes are moved along their tracks to the very frame that is tried, so a lag is
found more finely than the pictures were examined.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sgccca.calibrate.agreement import match, standard_errors
from sgccca.calibrate.views import View, spread_instants

_PACES = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 100])  # pictures
_PERIODS = 20
_JUMP_COST = 0.035  # share of the best score beyond chance that each change of lag must gain
RATIOS = np.array([6 / 5, 25 / 24, 5 / 4, 4 / 3, 3 / 2, 5 / 3, 2, 5 / 2, 3])  # of usual rates


class Clock(NamedTuple):
    """By how many frames a camera is late: `lags` between its `jumps`, plus slope × frame."""

    lags: tuple[float, ...]
    jumps: tuple[float, ...] = ()
    slope: float = 0.0

    def lag(self, frame: np.ndarray) -> np.ndarray:
        return np.take(self.lags, np.searchsorted(self.jumps, frame, "right")) + self.slope * frame


def pace(views: Sequence[View]) -> int:
    """The frames in which walkers move a few decimetres. It stands in for the frame rate."""
    stride = int(np.median([view.stride for view in views]))
    views = sorted(views, key=len)[-3:]
    lags = stride * _PACES.clip(max=max(len(views[-1].frames) // 3, 1))
    like = sum(ClockSearch(v, [v], stride, 150, 0.15).scores(lags[:, None]).sum(1) for v in views)
    like = np.asarray(like)
    slow = like[:-1] - like[-1] > 0.8 * abs(like[0] - like[-1])
    pictures = min(_PACES[max(np.cumprod(slow).sum() - 1, 0)], len(views[-1].frames) // 100)
    return stride * max(int(pictures), 1)


class ClockSearch:
    """For one camera against its `partners`, from about so many of its `boxes`."""

    def __init__(
        self, view: View, partners: Sequence[View], pace: int, boxes: int = 600, sway: float = 0.0
    ) -> None:
        self._partners, self._pace, self._sway = partners, pace, sway
        # On a grid, the lags that are tried share the partners' pictures.
        frames, start = spread_instants([view], boxes, least=12), view.frame[0].round()
        self.frames = np.unique((frames - start) // pace) * pace + start
        self._own, self._people = view.frames, view.people(self.frames)

    def scores(self, lags: np.ndarray, fair: bool = False) -> np.ndarray:
        """[L, T] at each of its `frames`, under the `lags` [L, 1] or [L, T].

        If `fair`, a partner counts only where it has pictures under all of them. Otherwise a lag
        loses whatever it moves beyond the end of a stretch.
        """
        instants, when = np.unique((self.frames - lags).round(), return_inverse=True)
        total, when = (
            np.zeros((len(lags), len(self._people.instant) + 1)),
            when.reshape(len(lags), -1),
        )
        for partner in self._partners:
            other = partner.people(instants)
            seen = np.diff(other.first)[when].min(0) > 0
            counts = seen[self._people.instant] | (not fair)
            total[:, 1:] += counts * match(self._people, other, when, self._sway)[1]
        return np.diff(total.cumsum(1)[:, self._people.first])

    def clocks(self, reach: float) -> Iterator[Clock]:
        """The best of each kind: constant, with jumps, and drifting."""
        lags = self._grid(reach)
        table = self.scores(lags[:, None])
        yield self.polished(Clock((lags[table.sum(1).argmax()],)))
        periods = min(_PERIODS, len(self.frames) // 3)
        if periods < 4:
            return
        starts = np.arange(periods) * len(self.frames) // periods
        by_period = np.add.reduceat(table, starts, 1)
        clear = by_period.max(0) - np.median(by_period, 0)
        path = _viterbi(by_period, _JUMP_COST * clear.sum())
        if len(jumps := np.flatnonzero(np.diff(path)) + 1):
            pieces = lags[path[[0, *jumps]]]
            yield self.polished(Clock(tuple(pieces), tuple(self.frames[starts[jumps]])))

        # Lines through the best lags of two periods, and usual rates from a common start.
        middle = self.frames[starts + len(self.frames) // periods // 2]
        peak = lags[by_period.argmax(0)]
        a, b = np.array(list(combinations(np.argsort(-clear)[:8], 2))).T
        usual = 1 - np.append(RATIOS, 1 / RATIOS)
        slope = np.append((peak[b] - peak[a]) / (middle[b] - middle[a]), usual)
        start = np.append(peak[a] - slope[: len(a)] * middle[a], -usual * self.frames[0])
        lines = (start[:, None] + slope[:, None] * self.frames) / self._pace
        best = (self.scores(lines.round() * self._pace).sum(1) * (slope < 0.7)).argmax()
        if slope[best]:
            yield self.polished(Clock((start[best],), slope=slope[best]))

    def beats(self, lag: float, other: float) -> float:
        """By so many standard errors."""
        first, second = self.scores(np.array([[lag], [other]]))
        return standard_errors(first - second, first + second)

    def polished(self, clock: Clock) -> Clock:
        """To the frame. Each lag, or each end of a drift, is moved in turn, and then each jump."""
        frames = self.frames
        if clock.slope:
            for pivot, end in 2 * [frames[[0, -1]], frames[[-1, 0]]]:
                tilt = self._best_move(clock, (frames - pivot) / (end - pivot)) / (end - pivot)
                clock = Clock((clock.lags[0] - tilt * pivot,), slope=clock.slope + tilt)
            return clock
        piece = np.searchsorted(clock.jumps, frames, "right")
        lags = [round(lag + self._best_move(clock, piece == k)) for k, lag in enumerate(clock.lags)]
        lags = [lag * (abs(lag) > self._pace // 2 or not clock.jumps) for lag in lags]
        scores, jumps = self.scores(np.array(lags)[:, None]) if clock.jumps else np.empty(0), []
        for k in range(len(clock.jumps)):
            own = np.flatnonzero((piece == k) | (piece == k + 1))
            last = own[(scores[k, own] - scores[k + 1, own]).cumsum()[:-1].argmax()]
            jumps.append(
                self._own[self._own <= frames[last : last + 2].mean()].max(initial=frames[last]) + 1
            )
        kept = np.flatnonzero(np.diff(lags))
        return Clock((lags[0], *(lags[k + 1] for k in kept)), tuple(sorted(jumps[k] for k in kept)))

    def _best_move(self, clock: Clock, share: np.ndarray) -> float:
        """Neighbouring frames differ by less than the noise, so a parabola finds the peak."""
        moves = np.arange(-4, 5) * max(self._pace // 2, 1)
        totals = self.scores(clock.lag(self.frames) + moves[:, None] * share, fair=True).sum(1)
        best = int((totals - 1e-9 * abs(moves)).argmax())
        near = abs(moves - moves[best]) <= self._pace
        if self._pace == 1 or near.sum() < 3:
            return float(moves[best])
        bend, slope, _ = np.polyfit(moves[near] - moves[best], totals[near], 2)
        return float(moves[best] + (np.clip(-slope / 2 / bend, *moves[[3, 5]]) if bend < 0 else 0))

    def _grid(self, reach: float) -> np.ndarray:
        """Lags, the smallest first, so that it wins a tie."""
        lags = self._pace * np.arange(-(count := int(reach // self._pace)), count + 1.0)
        return lags[np.argsort(abs(lags), kind="stable")]


def _viterbi(scores: np.ndarray, penalty: float) -> np.ndarray:
    """[T] the path through `scores` [L, T] with the highest sum, less `penalty` for each change."""
    totals = [scores[:, 0]]
    for column in scores.T[1:]:
        totals.append(np.maximum(totals[-1], totals[-1].max() - penalty) + column)
    path = [totals[-1].argmax()]
    for total in totals[-2::-1]:
        path.append(path[-1] if total[path[-1]] >= total.max() - penalty else total.argmax())
    return np.array(path[::-1])
