"""A camera that runs early or late. Lag L: its frame t + L shows the others' frame t."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sgccca.check.agreement import SLACK, nearness, probe_of, shuffled
from sgccca.check.alignment import PROJECTIVE, align
from sgccca.check.findings import Problem
from sgccca.check.slips import Mend
from sgccca.check.views import View

FARTHEST_LAG = 300  # pictures, either way
_NEAR = (1, 2, 3, 5, 8, 12, 18, 27)
_TIGHT = 0.04  # person heights of slack, once the calibration's own error is taken out
_LEAST_GAIN = 0.15  # of the agreement at the best lag


def far_lag(view: View, partners: Sequence[View]) -> int:
    """The lag that fits best, of all within reach of none or of aligning the first frames."""
    probe = probe_of(view, partners, 100)
    step = _step(view, partners)
    partners = sorted(
        partners, key=lambda partner: -nearness(probe, partner, shuffled(probe)[0]).sum()
    )
    lags = step * np.arange(-FARTHEST_LAG, FARTHEST_LAG + 1)
    if abs(start := view.frame[0] - min(partner.frame[0] for partner in partners)) > lags[-1]:
        lags = np.concatenate([lags, start + lags])
    lags = lags[np.argsort(abs(lags), kind="stable")]
    totals = [
        sum(nearness(probe, p, probe.frame - lag).sum() for p in partners[:3]) for lag in lags
    ]
    best = lags[np.argsort(-np.array(totals), kind="stable")[:8]]
    probe = probe_of(view, partners, 600)
    return int(max(best, key=lambda lag: _fit([(probe, p) for p in partners], lag, SLACK).sum()))


def near_lag(
    view: View, partners: Sequence[View], independent: float, least_gain: float = _LEAST_GAIN
) -> tuple[int, float]:
    """A lag too small to break the agreement, and the share of it that it costs; else zeros."""
    probe = probe_of(view, partners, 800)
    probes = [
        (probe.moved(align(probe, [partner], PROJECTIVE, (0.5, 0.35, 0.25, 0.15, 0.1))), partner)
        for partner in partners
    ]
    step = _step(view, partners)
    fits = {0: _fit(probes, 0, _TIGHT)}

    def best_of(lags: Sequence[int]) -> int:
        fits.update({lag: _fit(probes, lag, _TIGHT) for lag in lags if lag not in fits})
        return max(fits, key=lambda lag: fits[lag].sum())

    best = best_of([sign * step * lag for lag in _NEAR for sign in (1, -1)])
    reach = (abs(best) // step // 4 + 1) * step
    best = best_of(range(best - reach, best + reach + 1, step))
    gain = fits[best] - fits[0]
    chance = sum(nearness(p, partner, shuffled(p)[0], _TIGHT) for p, partner in probes)
    share = gain.mean() / max((fits[best] - chance).mean(), 0.05)
    error = max(gain.std(), 0.02) / np.sqrt(min(len(probe), 2 * independent))
    return (best, float(share)) if gain.mean() > 4 * error and share > least_gain else (0, 0.0)


def in_step(view: View, lag: int, timed: bool) -> Mend:
    """`timed` says that the instants come from a column of times."""
    frames = f"{abs(lag):,} {'instant' if timed else 'frame'}{'s' * (abs(lag) != 1)}"
    when = "late: it shows things after" if lag > 0 else "early: it shows things before"
    offset = view.frame_offset + lag
    problem = Problem(
        view.name,
        "time_offset",
        f"it runs {frames} {when} the other cameras do",
        f"move its times {'back' if lag > 0 else 'forward'} by {frames}"
        if timed
        else f"give it frame_offset: {offset} in rig.yaml",
        {"frames": lag} if timed else {"frames": lag, "frame_offset": offset},
    )
    return Mend(replace(view, frame=view.frame - lag), problem)


def _fit(probes: Sequence[tuple[View, View]], lag: int, slack: float) -> np.ndarray:
    return np.sum([nearness(p, partner, p.frame - lag, slack) for p, partner in probes], 0)


def _step(view: View, partners: Sequence[View]) -> int:
    """Between one picture's number and the next, which is not 1 if only every fifth was kept."""
    frames = np.concatenate([view.frames, *(partner.frames for partner in partners)])
    return max(int(np.gcd.reduce(frames - frames[0])), 1)
