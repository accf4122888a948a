"""Cameras that have plenty of boxes and no agreement, although no correction has helped."""

from collections.abc import Collection

from sgccca.check.agreement import (
    BOXES,
    FAIR,
    LOOSE,
    TOLERANCE,
    RigAgreement,
    agreement,
    best_scores,
    degraded_by_hidden_feet,
)
from sgccca.check.findings import Problem
from sgccca.check.lags import MAX_LAG
from sgccca.check.views import View, observations
from sgccca.core.floor import share_that_meets
from sgccca.utils.arrays import thinned

PLENTY = 30  # independent boxes, to say that something never happens
_CHANCE = 0.08  # a quality that is as good as none
_ROUGH = 0.6  # person heights of slack, which forgive a rough calibration
_FAR_WORSE = 0.4  # share of the other cameras' quality
_BUSY, _CAMERAS = 120, 8  # boxes of a camera, and how many cameras stand for a whole rig
_OFTEN_SHORT = 0.25  # share of boxes


def of_camera(rig: RigAgreement, view: View, partners: list[View], rough: bool) -> Problem | None:
    """If it surely shares no ground, or does far worse there than the other cameras do.

    A camera that is known to be merely `rough` may do far worse, but not as badly as chance.
    """
    count, typical = rig.independent(view.name), rig.typical_quality([view.name])
    if count < PLENTY:
        return None
    found = [agreement(view, partners, 1000, count, slack) for slack in (_ROUGH, LOOSE)]
    if found[0].shared <= 0.02:
        return view.problem(
            "no_overlap",
            "it overlaps no other camera: nobody that it sees stands where another has seen "
            "anybody",
            "check its calibration's origin and unit; if it does watch other ground, take it out "
            "of the rig, or add a camera in between",
        )
    poor = all(a.excess + 2 * a.error < _FAR_WORSE * typical * a.possible for a in found)
    poor &= not (rough or degraded_by_hidden_feet([view, *partners], typical))
    if found[0].evidence < PLENTY or not (poor or _at_chance(view, partners, count, _CHANCE)):
        return None
    return view.problem(
        "no_agreement",
        "its people do not appear where the other cameras see people",
        "check that its calibration and its boxes are its own, and of this recording; "
        "sgccca calibrate --refine can place it anew, and with --max-offset it finds a lag of "
        f"over {MAX_LAG} frames",
    )


def of_rig(rig: RigAgreement, kinds: Collection[str]) -> Problem | None:
    """If no two cameras agree, so that none can be blamed. `kinds` were found of single ones."""
    if len(rig.views) < 2 or rig.qualities() or any(a.significant for a in rig.overall.values()):
        return None
    busy = [name for name, view in rig.views.items() if len(view) >= _BUSY][:_CAMERAS]
    if not (kinds or (len(busy) > 1 and all(_stands_alone(rig, name) for name in busy))):
        return None
    fix = (
        "check that the calibration belongs to these cameras and this recording; "
        "sgccca calibrate --afresh recovers it from the boxes"
    )
    if set(kinds) == {"no_overlap"}:
        cause = "no two cameras overlap: nobody stands where another camera has seen anybody"
        return Problem(None, "no_overlap", cause, fix)
    cause = "no two cameras agree on where anybody stands, although they have plenty of boxes"
    return Problem(None, "no_agreement", cause, fix)


def _stands_alone(rig: RigAgreement, name: str) -> bool:
    view, partners = rig.samples[name], rig.near(rig.samples[name])
    if rig.memory[name]:
        return _at_chance(view, partners, rig.independent(name), FAIR / 2)
    # Nobody moves, so chance is unknown; but sound cameras would see them in the same places.
    return all(best_scores(view, p, view.frame, LOOSE).mean() < FAIR for p in partners)


def _at_chance(view: View, partners: list[View], independent: float, most: float) -> bool:
    """Whether it is so even with room for a poor calibration, or for hidden legs."""
    views, frames = [view, *partners], thinned(view.frames, 100)
    if all(each.has_projection for each in views):  # rays can tell, with or without feet
        pairs = ([view.at_frames(frames), other.at_frames(frames)] for other in partners[:3])
        legless = view.short.mean() > _OFTEN_SHORT
        if legless and any(share_that_meets(*observations(pair)) for pair in pairs):
            return False
    elif degraded_by_hidden_feet(views, 0):
        return False
    found = (agreement(view, partners, BOXES, independent, s) for s in (TOLERANCE, _ROUGH))
    return all(each.excess < 3 * each.error and each.quality < most for each in found)
