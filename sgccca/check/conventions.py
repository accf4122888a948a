"""One mistake made for all cameras, such as another tool's meaning of t, or of x and y.

No camera is then right, so none can be judged against the others. Each convention is undone in
all of them at once, and the floor is sought anew, since it too was found under the mistake.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from sgccca.check import faults
from sgccca.check.agreement import (
    FAIR,
    TIGHT,
    TOLERANCE,
    Agreement,
    RigAgreement,
    agreement,
    degraded_by_hidden_feet,
    quick_excess,
)
from sgccca.check.views import Correction, View, observations
from sgccca.core.floor import Floor, find_floor
from sgccca.utils.arrays import thinned

_CAMERAS, _FRAMES, _BOXES, _FINALISTS = 5, 100, 300, 3
_RAISED = (0.0, 0.03, 0.06)  # shares of a box's height
_SOUND = 0.5  # a quality that rules gross faults out
_BETTER = {TIGHT: 1.1, TOLERANCE: 1.8}  # the factor by which the agreement must grow


def shared_convention(rig: RigAgreement) -> list[Correction]:
    """Each camera that has the likeliest convention, with it undone; empty if none helps.

    If the floor then turns out to be elsewhere, `rig` is moved onto it.
    """
    usable = [view for name, view in rig.samples.items() if rig.memory[name]]
    if len(usable) < 2:
        return []
    busiest = max(usable, key=len)
    others = sorted(usable, key=lambda view: np.nan_to_num(abs(view.centre - busiest.centre)))
    frames = thinned(busiest.frames, _FRAMES)
    views = [sample for view in others[:_CAMERAS] if len(sample := view.at_frames(frames))]
    counts = [rig.independent(view.name) for view in views]
    qualities = [rig.overall[view.name].quality for view in views]
    quality = float(np.median(qualities))

    candidates = [(fault, TIGHT, True) for fault in faults.subtle_faults()]
    # Any floor that is sought anew flatters boxes without legs.
    excused = degraded_by_hidden_feet(views, quality) and rig.qualities()
    if quality < _SOUND and min(qualities) < FAIR and len(views) > 1 and not excused:
        gross = [(fault, True) for fault in (*faults.gross_faults(), *faults.subtle_faults())]
        if quality < FAIR / 2:
            gross += [(fault, False) for fault in faults.resolution_faults(busiest.size)]
        gross.sort(key=lambda candidate: -_screen(views, *candidate))
        candidates += [(fault, TOLERANCE, refloor) for fault, refloor in gross[:_FINALISTS]]

    best, most = None, 0.0
    given = {slack: _agreements(views, counts, slack) for slack in {c[1] for c in candidates}}
    for fault, slack, refloor in candidates:
        corrected, prior, floor = _undone(views, fault, refloor)
        if not prior or not _convinces(
            given[slack], _agreements(corrected, counts, slack), _BETTER[slack]
        ):
            continue
        before, after = (_at_their_best(side, counts) for side in (views, corrected))
        gain = prior * sum(found.excess for found in after)
        if gain > most and (slack > TIGHT or _convinces(before, after, _BETTER[slack])):
            best, most = (fault, floor), gain
    if best is None:
        return []
    fault, floor = best
    corrections = list(filter(None, map(fault, rig.views.values())))
    if floor:
        rig.update([_on(view, floor) for view in rig.views.values()])
        corrections = [Correction(_on(c.view, floor), c.problem) for c in corrections]
    whole = {correction.view.name: correction.view for correction in corrections}
    return [correction for correction in corrections if _needs(correction, rig, whole)]


def _undone(
    views: list[View], fault: faults.Fault, refloor: bool
) -> tuple[list[View], float, Floor | None]:
    """The views without the fault, its prior or 0 if none can have it, and any new floor."""
    corrections = [fault(view) for view in views]
    corrected = [c.view if c else view for c, view in zip(corrections, views, strict=True)]
    prior = next((c.prior for c in corrections if c), 0.0)
    floor = None
    if prior and refloor and all(corrections) and all(view.has_projection for view in views):
        floor = find_floor(*observations(corrected))
    return [_on(view, floor) for view in corrected], prior, floor


def _on(view: View, floor: Floor | None) -> View:
    return view.refloored(floor.frame) if floor else view


def _screen(views: list[View], fault: faults.Fault, refloor: bool) -> float:
    corrected, prior, _ = _undone(views if refloor else views[:3], fault, refloor)
    pairs = combinations(corrected[:3], 2) if prior else ()
    return prior * sum(quick_excess(a.sample(100), alike(a, [b])) for a, b in pairs)


def _agreements(views: list[View], counts: list[float], slack: float) -> list[Agreement]:
    return [
        agreement(view, alike(view, [v for v in views if v is not view]), _BOXES, count, slack)
        for view, count in zip(views, counts, strict=True)
    ]


def _at_their_best(views: list[View], counts: list[float]) -> list[Agreement]:
    """With the foot points raised as far as helps.

    A box ends at the toes, which are nearer than the body, so anything that moves boxes up a
    little would otherwise seem to be a correction.
    """

    def raised(view: View, share: float) -> View:
        lift = share * (view.box[:, 3:] - view.box[:, 1:2])
        return replace(view, box=view.box - lift * [0, 1, 0, 1])

    tried = (_agreements([raised(view, s) for view in views], counts, TIGHT) for s in _RAISED)
    return max(tried, key=lambda found: sum(each.excess for each in found))


def _convinces(before: list[Agreement], after: list[Agreement], factor: float) -> bool:
    """Whether most cameras now agree well, and clearly better than before."""
    well = sum(now.significant and now.quality > 0.7 * FAIR for now in after)
    # The same boxes are measured twice, so their changes show more than the two means do.
    changes = [
        now + was.weighted(np.array(-1.0)) if len(was.gain) == len(now.gain) else now
        for was, now in zip(before, after, strict=True)
    ]
    better = sum(change.excess > 3 * change.error for change in changes)
    grown = sum(now.excess for now in after) > factor * sum(was.excess for was in before)
    return grown and min(well, better) > max(len(before) / 2, 1)


def _needs(correction: Correction, rig: RigAgreement, corrected: dict[str, View]) -> bool:
    """Whether the camera has the fault too, or already fits the others once they are corrected."""
    given, view = rig.views[correction.view.name], correction.view
    partners = rig.near(view.sample(_BOXES), rig.views | corrected)
    was, now = (agreement(v, partners, _BOXES, np.inf) for v in (given, view))
    return not (was.significant and was.excess > 1.5 * now.excess)


def alike(view: View, partners: Sequence[View]) -> list[View]:
    """Those whose people are about as tall as the view's, as they must be after a correction."""
    return [partner for partner in partners if 0.65 < view.height / partner.height < 1.5]
