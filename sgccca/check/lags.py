"""A camera that runs early or late. Lag L: its frame t + L shows the others' frame t."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from sgccca.check.agreement import best_scores, probe_of, shifted_scores
from sgccca.check.alignment import PROJECTIVE, align
from sgccca.check.views import Correction, View

MAX_LAG = 300  # pictures, either way
_NEAR = (1, 2, 3, 5, 8, 12, 18, 27)
_TIGHT = 0.04  # person heights of slack, once the calibration's own error is taken out
_MIN_GAIN = 0.15  # of the agreement at the best lag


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


def far_lag(view: View, partners: Sequence[View]) -> int:
    """The lag that fits best, of all within reach of none or of aligning the first frames."""
    few, many = probe_of(view, partners, 100), probe_of(view, partners, 600)
    lags = _step(view, partners) * np.arange(-MAX_LAG, MAX_LAG + 1)
    if abs(start := view.frame[0] - min(partner.frame[0] for partner in partners)) > lags[-1]:
        lags = np.concatenate([lags, start + lags])
    partners = sorted(partners, key=lambda partner: -shifted_scores(few, partner).sum())
    coarse = LagSearch(lambda lag: np.sum([best_scores(few, p, lag) for p in partners[:3]], 0))
    fine = LagSearch(lambda lag: np.sum([best_scores(many, p, lag) for p in partners], 0))
    return fine.best(sorted(lags.tolist(), key=lambda lag: (-coarse.total(lag), abs(lag)))[:8])


def near_lag(
    view: View, partners: Sequence[View], independent: float, min_gain: float = _MIN_GAIN
) -> tuple[int, float]:
    """A lag too small to break the agreement, and the share of it that it costs; else zeros.

    The view is first aligned to each partner, since a calibration's error would hide such a lag.
    """
    probe, step = probe_of(view, partners, 800), _step(view, partners)
    slacks = (0.5, 0.35, 0.25, 0.15, 0.1)
    pairs = [(probe.moved(align(probe, [p], PROJECTIVE, slacks)), p) for p in partners]
    search = LagSearch(lambda lag: np.sum([best_scores(*pair, lag, _TIGHT) for pair in pairs], 0))
    best = search.best([0, *(sign * step * lag for lag in _NEAR for sign in (1, -1))])
    reach = (abs(best) // step // 4 + 1) * step
    best = search.best([best, *range(best - reach, best + reach + 1, step)])
    chance = sum(shifted_scores(*pair, slack=_TIGHT) for pair in pairs)
    scores = search.scores(best)
    share = float((scores - search.scores(0)).mean() / max((scores - chance).mean(), 0.05))
    significant = search.beats(best, 0, errors=4, samples=2 * independent, min_std=0.02)
    return (best, share) if significant and share > min_gain else (0, 0.0)


def lag_correction(view: View, lag: int, timed: bool) -> Correction:
    """`timed` says that the instants come from a column of times."""
    frames = f"{abs(lag):,} {'instant' if timed else 'frame'}{'s' * (abs(lag) != 1)}"
    when = "late: it shows things after" if lag > 0 else "early: it shows things before"
    cause, details = f"it runs {frames} {when} the other cameras do", {"frames": lag}
    if timed:
        fix = f"move its times {'back' if lag > 0 else 'forward'} by {frames}"
    else:
        details["frame_offset"] = view.frame_offset + lag
        fix = f"give it frame_offset: {details['frame_offset']} in rig.yaml"
    problem = view.problem("time_offset", cause, fix, **details)
    return Correction(replace(view, frame=view.frame - lag), problem)


def _step(view: View, partners: Sequence[View]) -> int:
    """Between one picture's number and the next, which is not 1 if only every fifth was kept."""
    frames = np.concatenate([view.frames, *(partner.frames for partner in partners)])
    return max(int(np.gcd.reduce(frames - frames[0])), 1)
