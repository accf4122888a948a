"""What can be said of a camera that no other confirms, and that no repair has helped."""

from collections.abc import Sequence

import numpy as np

from sgccca.check.agreement import agreement, spoilt_by_hidden_feet
from sgccca.check.findings import Problem
from sgccca.check.lags import FARTHEST_LAG
from sgccca.check.slips import inverted
from sgccca.check.views import View

_ENOUGH = 30  # independent boxes, to say that something never happens
_LOOSE = (0.6, 1.0)  # person heights of slack, which forgive a poor calibration


def own_symptom(view: View) -> Problem | None:
    """What its boxes and its calibration say of each other."""
    view = view.sample(1000)
    if len(view) < 10:
        return None
    reach = np.quantile(view.box[:, 2:], 0.99, axis=0)
    if view.outside > 0.2 or reach.max() < 2 < view.size.min():
        return Problem(
            view.name,
            "wrong_resolution",
            f"its boxes are at another resolution than its calibration: they reach to "
            f"{reach[0]:.0f}×{reach[1]:.0f}, and its size is {view.size[0]:.0f}×{view.size[1]:.0f}",
            "scale the boxes to the pictures that were calibrated",
        )
    mend = inverted(view)
    if mend and _unevenness(view) > max(0.2, 3 * _unevenness(mend.view)):
        return mend.problem
    if len(view.heights) < len(view) / 2:
        return Problem(
            view.name,
            "above_horizon",
            f"its calibration puts {1 - len(view.heights) / len(view):.0%} of its boxes above the "
            "horizon",
            "check that the calibration is this camera's, and for pictures of this size",
        )
    return None


def isolation(view: View, partners: Sequence[View], independent: float) -> Problem | None:
    if independent < _ENOUGH or agreement(view, partners, 600, independent).shared > 0.02:
        return None
    return Problem(
        view.name,
        "no_overlap",
        "it overlaps no other camera: nobody that it sees stands where another has seen anybody",
        "check its calibration's origin and unit; if it does watch other ground, take it out of "
        "the rig, or add a camera in between",
    )


def disagreement(
    view: View, partners: Sequence[View], independent: float, usual: float
) -> Problem | None:
    """If it surely does far worse than the `usual` quality of the other cameras."""
    if spoilt_by_hidden_feet([view, *partners], usual):
        return None
    for slack in _LOOSE:
        loose = agreement(view, partners, 1000, independent, slack)
        enough = independent * min(loose.shared, 1) >= _ENOUGH
        if not enough or loose.excess + 2 * loose.error >= 0.4 * usual * loose.possible:
            return None
    return Problem(
        view.name,
        "no_agreement",
        "its people do not appear where the other cameras see people: its ground frame disagrees "
        f"with the rest, it overlaps no other camera, or it is over {FARTHEST_LAG} frames out of "
        "step",
        "check that its calibration and its boxes are its own, and of this recording; "
        "sgccca calibrate can place it anew",
    )


def _unevenness(view: View) -> float:
    """By how much its people's heights differ, in logarithms: little under a sound calibration."""
    if len(view.heights) < 0.9 * len(view):
        return np.inf
    return float(np.median(abs(np.log(view.heights / view.height))))
