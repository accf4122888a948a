"""A camera that agrees with the others for only a part of the recording."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sgccca.check.agreement import (
    BOXES,
    FAIR,
    TIGHT,
    Agreement,
    RigAgreement,
    agreement,
    best_scores,
    probe_of,
)
from sgccca.check.alignment import metres_moved, warps
from sgccca.check.findings import Problem, Timing
from sgccca.check.views import Correction, View

_PERIODS = 20
_WORSE = 0.75  # the quality in a lapse over that outside it, at most
_MIN_EVIDENCE = 8  # independent boxes, in a lapse and outside it
_MIN_MOVE = 0.3  # metres
_MIN_SHARE = 0.04  # of a camera's boxes, before and after it is moved
_PRIOR = 0.9


class Lapse(NamedTuple):
    """The frames in which a camera agrees clearly worse than in the others."""

    first: int
    last: int
    within: Agreement
    outside: Agreement

    @property
    def ratio(self) -> float:
        return max(self.within.quality, 0) / self.outside.quality

    @property
    def errors(self) -> float:
        """The standard errors by which it is worse."""
        within, outside = (s.error / max(s.possible, 0.1) for s in (self.within, self.outside))
        return (self.outside.quality - self.within.quality) / float(np.hypot(within, outside))

    @property
    def harmful(self) -> bool:
        return self.errors > 4 and self.ratio < 0.6 and self.outside.quality > FAIR

    def covers(self, view: View) -> np.ndarray:
        return (view.frame >= self.first) & (view.frame <= self.last)


def own_lapse(rig: RigAgreement, name: str) -> Lapse | None:
    """A camera's lapse, unless its partners then agree as much worse among themselves."""
    if not (lapse := _find_lapse(rig.probes[name], rig.overall[name])):
        return None
    within = lapse.covers(rig.probes[name])
    sides = ((pair.among(within), pair.among(~within)) for pair in rig.pairs[name].values())
    ratios = [
        a.quality / b.quality
        for a, b in sides
        if b.quality > 0.5 and a.evidence > 2 * _MIN_EVIDENCE
    ]
    if ratios and min(ratios) < 0.25 and max(ratios) > _WORSE:  # some partners have gone with it
        return lapse
    totals = np.zeros((2, 2))  # gain and room, within the lapse and outside it
    for partner in rig.pairs[name]:
        within = lapse.covers(rig.probes[partner])
        for pair in (pair for other, pair in rig.pairs[partner].items() if other != name):
            totals += np.array([pair.gain, pair.room]) @ np.column_stack([within, ~within])
    theirs = (totals[0] + 1) / (totals[1] + 1)
    usual = np.clip(theirs[0] / theirs[1], 0, 1) if theirs[1] > 0.1 else 1
    return lapse if lapse.ratio < _WORSE * usual else None


def _find_lapse(probe: View, found: Agreement) -> Lapse | None:
    """The run of frames whose quality lies the most standard errors below the rest's.

    This is the scan statistic of Levin and Kline (1985). `found` is of the probe's boxes.
    """
    if len(probe) < 4 * _PERIODS or not found.significant:
        return None
    edges = np.arange(_PERIODS + 1) * len(probe) // _PERIODS
    gain, room = (np.append(0, terms.cumsum())[edges] for terms in (found.gain, found.room))
    start, stop = np.triu_indices(_PERIODS + 1, 1)
    share = ((room[stop] - room[start]) / max(room[-1], 1e-9)).clip(0.02, 0.98)
    deficit = (share * gain[-1] - gain[stop] + gain[start]) / np.sqrt(share * (1 - share))
    best = deficit.argmax()
    first = probe.frame[edges[start[best]]] if start[best] else np.iinfo(np.int64).min
    last = probe.frame[edges[stop[best]]] if stop[best] < _PERIODS else np.iinfo(np.int64).max
    kept = (probe.frame >= first) & (probe.frame <= last)
    within, outside = found.among(kept), found.among(~kept)
    if min(within.evidence, outside.evidence) < _MIN_EVIDENCE or not outside.significant:
        return None
    lapse = Lapse(int(first), int(last), within, outside)
    return lapse if lapse.errors > 2.5 else None


def knocks(
    view: View, partners: Sequence[View], lapse: Lapse, timing: Timing
) -> Iterator[Correction]:
    """The view with its boxes moved in the lapse, as if the camera had been turned or shifted."""
    before = view.take(lapse.covers(view))
    if not (partners and np.isfinite(before.height) and _same_ground(view, lapse)):
        return
    for matrix in warps(before, partners):
        exact = _exact(view, partners, lapse, matrix)
        rows, metres = exact.covers(view), metres_moved(before.sample(BOXES), matrix)
        if metres < _MIN_MOVE or not _MIN_SHARE < rows.mean() < 1 - _MIN_SHARE:
            continue
        rest = view.take(~rows)
        moved, unmoved = (
            agreement(v, partners, BOXES, np.inf, TIGHT) for v in (rest.moved(matrix), rest)
        )
        if moved.excess > 0.5 * unmoved.excess or lapse.outside.quality < FAIR:
            continue  # its calibration is off all the time
        in_picture = np.linalg.solve(view.homography, matrix @ view.homography)
        feet = in_picture[:, :2] @ view.feet.T + in_picture[:, 2:]
        steps = np.nan_to_num((feet[:2] / feet[2]).T - view.feet) * rows[:, None]
        corrected = replace(view, box=view.box + np.tile(steps, 2))
        when, details = _when(view, exact, timing)
        cause = f"it was moved: {when}, its people are {metres:.1f} m off"
        fix = "split the recording there, and run sgccca calibrate --refine on the part that is off"
        problem = view.problem("camera_moved", cause, fix, **details)
        yield Correction(corrected, problem, _PRIOR, (view.take(rows), corrected.take(rows)))


def unexplained(view: View, lapse: Lapse, timing: Timing) -> Problem | None:
    """If a camera that agrees well at other times does not agree at all."""
    within, outside = lapse.within, lapse.outside
    bound = (within.excess + 2 * within.error) / max(within.possible, 0.1)
    if (
        lapse.errors < 5
        or outside.quality < 0.4
        or bound > 0.25 * outside.quality
        or not _same_ground(view, lapse)
    ):
        return None
    when, details = _when(view, lapse, timing)
    cause = f"it does not agree with the other cameras {when}: it was moved, or lost step"
    fix = "look at its pictures of that time, and split the recording there"
    return view.problem("agreement_lost", cause, fix, **details)


def _same_ground(view: View, lapse: Lapse) -> bool:
    """Whether the lapse's people stand where others did; if not, the place may be to blame."""
    rows = lapse.covers(view)
    return bool(view.take(~rows).covers(view.take(rows).sample(BOXES).ground).mean() > 0.4)


def _exact(view: View, partners: Sequence[View], lapse: Lapse, matrix: np.ndarray) -> Lapse:
    """With its ends where `matrix` begins and ceases to fit better than no change."""
    probe = probe_of(view, partners, 5 * BOXES)
    after, before = (
        sum(best_scores(side, partner, probe.frame) for partner in partners)
        for side in (probe.moved(matrix), probe)
    )
    lead = np.append(0, np.cumsum(after - before))
    stop = int((lead - np.minimum.accumulate(lead)).argmax())
    start = int(lead[: stop + 1].argmin())
    noise = 0.04 * (lead[stop] - lead[start])  # an end that gains less is the recording's own
    first = int(probe.frame[start] if -lead[start] > noise else view.frame[0])
    last = int(probe.frame[stop - 1] if lead[stop] - lead[-1] > noise else view.frame[-1])
    return lapse._replace(first=first, last=last)


def _when(view: View, lapse: Lapse, timing: Timing) -> tuple[str, dict[str, int]]:
    first, last = timing.at(lapse.first), timing.at(lapse.last)
    if lapse.first <= view.frame[0]:
        return f"until {last}", {"until_frame": lapse.last}
    if lapse.last >= view.frame[-1]:
        return f"from {first} on", {"from_frame": lapse.first}
    return f"from {first} to {last}", {"from_frame": lapse.first, "until_frame": lapse.last}
