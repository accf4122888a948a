"""What is wrong although no correction has helped: roughness, and plain disagreement."""

import numpy as np
import torch

from sgccca.calibrate.agreement import error_of, kappa
from sgccca.calibrate.calibration import calibrate_views
from sgccca.calibrate.problems import share_outside
from sgccca.calibrate.views import View
from sgccca.check.diagnosis import MIN_QUALITY, SURE
from sgccca.check.evidence import Correction, Evidence
from sgccca.check.faults.boxes import OTHER_RESOLUTION, size_of
from sgccca.check.faults.calibration import inverted_homography
from sgccca.check.faults.ground import rough, when
from sgccca.check.faults.time import MAX_LAG
from sgccca.check.findings import ROUGH, Problem
from sgccca.geometry.projective import transform

_PLENTY = 30  # visits, to say that something never happens
_SWAY = 0.6  # metres, which forgive a rough calibration
_WORTHWHILE, _SOUND = 1.3, 0.6  # the factor by which refining must help; a quality that needs none
_REFINED = 2  # of the worst cameras, with their partners, as fitting hundreds takes minutes


def refinement(rig: Evidence) -> dict[str, Correction]:
    """The cameras that `calibrate --refine` would replace, if that clearly helps."""
    worst = sorted(rig.quality, key=rig.quality.__getitem__)[:_REFINED]
    if rig.quality[worst[0]] > _SOUND:
        return {}
    near = {*worst, *(view.name for name in worst for view in rig.partners(name))}
    views = [view for name, view in rig.views.items() if name in near]
    found, refined = calibrate_views(views, refine=True, max_offset=0, starts=1), []
    for view, camera, verdict in zip(views, found.cameras, found.verdicts, strict=True):
        if verdict.status == "refined":
            new = view.recalibrated(camera)
            refined.append(rough(new, _metres_apart(new, view, rig.instants)))
    if not refined or (trial := rig.trial(refined)).after.sum() < _WORTHWHILE * trial.before.sum():
        return {}
    good = trial.ample and kappa(trial.after, trial.room) > max(2 * MIN_QUALITY, rig.typical() / 2)
    return {correction.view.name: correction for correction in refined if good}


def refining_advice(cameras: dict[str, Correction], rig: Evidence) -> Problem:
    """It names a camera if only one would gain."""
    trial = rig.trial(list(cameras.values()))
    after = np.clip(trial.after.sum() / (trial.room.sum() + 1), 0, 1)
    before = max(np.mean([rig.quality[name] for name in cameras]), 0)
    metres = max(correction.details["metres"] for correction in cameras.values())
    alone = next(iter(cameras)) if len(cameras) == 1 else None
    whose, how = ("its", "") if alone else ("the", "up to ")
    cause = (
        f"{whose} calibration is rough: it puts people {how}"
        f"{metres:.1f} m off, and the agreement of {before:.0%} could be {after:.0%}"
    )
    fix = "run sgccca calibrate RIG --refine -o NEW_RIG"
    return Problem(alone, ROUGH, cause, fix, {"cameras": list(cameras)})


def unexplained(rig: Evidence, names: list[str]) -> dict[str | None, Problem]:
    """Of these cameras; one finding if no two cameras agree, so that none can be blamed."""
    found: dict[str | None, Problem] = {}
    for name in names:
        agrees = rig.agreement[name].certainty > SURE and rig.quality[name] > MIN_QUALITY
        if problem := None if agrees else _alone(rig.views[name]) or _among_others(rig, name):
            found[name] = problem
    kinds = {problem.kind for problem in found.values()}
    if (
        len(found) == len(rig.views) > 1
        and len(kinds) == 1
        and not kinds & {"no_overlap", "no_agreement"}
    ):
        return {None: found[names[0]].shared()}
    if len(names) == len(rig.views) > 1 and found and max(rig.quality.values()) < MIN_QUALITY:
        fix = (
            "check that the calibration belongs to these cameras and this recording; "
            "sgccca calibrate --afresh recovers it from the boxes"
        )
        if kinds == {"no_overlap"}:
            cause = "no two cameras overlap: nobody stands where another camera has seen anybody"
            return {None: Problem(None, "no_overlap", cause, fix)}
        if kinds <= {"no_overlap", "no_agreement", "above_horizon"}:
            cause = "no two cameras agree on where anybody stands"
            return {None: Problem(None, "no_agreement", cause, fix)}
    periods = {
        name: period for name in names[len(rig.views) == 2 :] if (period := rig.worst_period(name))
    }
    if periods and not found:
        name, period = min(periods.items(), key=lambda item: item[1].quality)
        if period.otherwise > 0.35 and period.quality < 0.15 * period.otherwise:
            words, details = when(period.first, period.last, rig.timing)
            cause = f"it does not agree with the other cameras {words}: it was moved, or lost step"
            fix = "look at its pictures of that time, and split the recording there"
            found[name] = Problem(name, "agreement_lost", cause, fix, details)
    return found


def _alone(view: View) -> Problem | None:
    """What a camera's boxes and its calibration say of each other."""
    if len(view) < 10:
        return None
    if share_outside(view) > 0.2:
        reach = np.quantile(view.box[:, 2:], 0.99, axis=0)
        sizes = f"they reach to {size_of(reach)}, and its size is {size_of(view.size)}"
        fix = "scale the boxes to the pictures that were calibrated"
        return Problem(view.name, "wrong_resolution", f"{OTHER_RESOLUTION}: {sizes}", fix)
    for inverse in inverted_homography(view):
        if _height_spread(view) > max(0.2, 3 * _height_spread(inverse.view)):
            return inverse.problem
    if (above := np.mean(view.heights <= 0)) > 0.5:
        cause = f"its calibration puts {above:.0%} of its boxes above the horizon"
        fix = "check that the calibration is this camera's, and for pictures of this size"
        return Problem(view.name, "above_horizon", cause, fix)
    return None


def _among_others(rig: Evidence, name: str) -> Problem | None:
    """If it surely shares no ground, or does no better than chance there with much allowed for."""
    found = rig.agreement_of(name, sway=_SWAY)
    visits, shared = found.visits(8), found.shared.any(0)
    if not len(found.shared) or visits.sum() < _PLENTY or len(rig.instants) < _PLENTY / 2:
        return None
    if shared.mean() <= 0.02:
        return Problem(
            name,
            "no_overlap",
            "it overlaps no other camera: nobody stands where another has seen anybody",
            "check its calibration's origin and unit; if it does watch other ground, give it a "
            "place of its own in rig.yaml, as in place: yard",
        )
    chances = visits @ (shared * (1 - found.chance.max(0)))  # to agree, which it has not taken
    most = max(
        (each.gain.sum() + 2 * error_of(each.gain, each.room)) / (each.room.sum() + 1)
        for each in (found, rig.agreement[name])
    )
    crowded = np.median(rig.agreement[name].chance.max(0)[shared]) > 0.5  # any box has a partner
    if chances < _PLENTY or most > MIN_QUALITY or crowded:
        return None
    return Problem(
        name,
        "no_agreement",
        "its people do not appear where the other cameras see people",
        "check that its calibration and its boxes are its own, and of this recording; "
        "sgccca calibrate --refine can place it anew, and with --max-offset it finds a lag of "
        f"over {MAX_LAG} frames",
    )


def _height_spread(view: View) -> float:
    """By how much its people's heights differ, in logarithms: little under a sound calibration."""
    heights = view.heights[view.heights > 0]
    if len(heights) < 0.9 * len(view.heights):
        return np.inf
    return float(np.median(abs(np.log(heights / np.median(heights)))))


def _metres_apart(new: View, old: View, instants: np.ndarray) -> float:
    """Typically, between where people stand by `new`, and where `old` puts the same pixels."""
    ground = torch.from_numpy(new.people(instants).mean[:, :2].copy())
    camera = torch.zeros(len(ground), dtype=torch.long)
    pixels = new.rig.distort(transform(new.rig.homography[0].inverse(), ground)[0], camera)
    return float((old.rig.to_ground(pixels, camera) - ground).norm(dim=1).nanmedian()) / new.unit
