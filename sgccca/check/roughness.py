"""Whether a calibration is so rough that `calibrate --refine` would clearly help."""

from collections.abc import Sequence

import numpy as np

from sgccca.check.agreement import (
    BOXES,
    FAIR,
    LOOSE,
    TOLERANCE,
    pair_agreement,
    pair_scores,
    probe_of,
)
from sgccca.check.alignment import ROUGH, metres_moved, warp
from sgccca.check.findings import Problem
from sgccca.check.views import View
from sgccca.utils.arrays import mutual_best

_MISPAIRED = 0.25  # share of matches that are not each other's nearest until the ground is warped
_MIN_METRES = 0.7


class Warped:
    """A camera's agreement before and after its ground is warped onto each partner's in turn."""

    def __init__(self, view: View, partners: Sequence[View], independent: float) -> None:
        self.name, probe = view.name, probe_of(view, partners, BOXES)
        before, after, metres, kept, total = [], [], [], 0, 0
        for partner in partners:
            matrix = warp(probe, [partner])
            before.append(pair_agreement(probe, partner, independent))
            after.append(pair_agreement(probe.moved(matrix), partner, independent))
            metres.append(metres_moved(probe, matrix))
            right = _matches(probe.moved(matrix), partner, TOLERANCE, 0.3)
            kept += np.isin(right, _matches(probe, partner, 2 * LOOSE, 0)).sum()
            total += len(right)
        self.before, self.after = (sum(side[1:], side[0]) for side in (before, after))
        self.metres = float(np.median(metres))  # by which its people move
        self.mispaired = 1 - kept / max(total, 1)  # of the matches, those that were not nearest

    @property
    def helps(self) -> bool:
        was, now = max(self.before.excess, 0), self.after
        sure = now.excess > max(1.8 * was, was + 3 * now.error) and now.quality > FAIR
        return sure and self.metres > _MIN_METRES and self.mispaired > _MISPAIRED


def refining_advice(cameras: Sequence[Warped]) -> Problem | None:
    """It names a camera if only one would gain."""
    helped = [camera for camera in cameras if camera.helps]
    if not helped:
        return None
    before, after = (
        np.mean([getattr(c, side).quality for c in helped]) for side in ("before", "after")
    )
    metres = np.median([camera.metres for camera in helped])
    alone = helped[0].name if len(helped) == 1 else None
    whose = "its calibration" if alone else "the calibration"
    cause = (
        f"{whose} is rough: a person is put {metres:.1f} m from where another camera has them, and "
        f"the agreement of {max(before, 0):.0%} could be {min(after, 1):.0%}"
    )
    fix = "run sgccca calibrate RIG --refine -o NEW_RIG"
    return Problem(alone, ROUGH, cause, fix, {"cameras": [camera.name for camera in helped]})


def _matches(probe: View, partner: View, slack: float, least: float) -> np.ndarray:
    """The pairs of boxes that are each other's nearest, each as one number."""
    own, other, score, _ = pair_scores(probe, partner, probe.frame, slack)
    return (own * len(partner) + other)[mutual_best(own, other, score) & (score > least)]
