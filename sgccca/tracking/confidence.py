"""The filter's matches as an answer for each box, with the probability that its group is right."""

import numpy as np
from scipy.special import expit

from sgccca.tracking.base import Tracks
from sgccca.utils.arrays import NONE

# A logistic fit on the simulator's `room` and `sport`: whether a detector's box counts as showing
# its person, at an IoU of 0.5, given how well it fills the body's own box.
_WHOLE = 10.5, -5.85
_FRAGMENT = 0.45  # the fill below which a box that others cover is only a part of its person
_TEMPERATURE = 1.5  # of the margins
_MISSED, _CONTESTED = 0.03, 0.3  # the probability that a box which is left alone is somebody's


def tracks_of(boxes: np.ndarray, sightings: np.ndarray, label: np.ndarray, scored: bool) -> Tracks:
    """For `BOX` and `SIGHTING` records, and each sighting's `label`.

    A box that no body makes is a group of its own. So is a fragment, such as a head above a
    shoulder, of somebody whom another camera shows far better. It has helped to place them.
    Boxes that are not `scored` are taken for labels, and so for whole.
    """
    member, fill, count = boxes["sighting"], boxes["fill"], len(boxes)
    best = np.zeros(len(sightings) + 1)
    np.maximum.at(best, member, fill)
    whole = np.where(scored, expit(_WHOLE[0] * fill + _WHOLE[1]), 1.0)
    fragment = scored & (fill < np.minimum(_FRAGMENT, 0.6 * best[member]))
    fragment &= (member != NONE) & (boxes["covered"] > 0.25)
    made = (member != NONE) & ~fragment
    own = sightings[member[made]]

    cluster = np.where(made, member, len(sightings) + np.arange(count))
    sure = np.log(whole * expit(boxes["margin"] / _TEMPERATURE) + 1e-9)
    alone = 1 - _MISSED - _CONTESTED * expit(boxes["rival"] / _TEMPERATURE) * (member == NONE)
    confidence = np.where(fragment, 1 - whole, alone)
    there = expit(own["existence"])
    grouped = np.exp(np.bincount(cluster, sure))[cluster[made]] * own["complete"]
    confidence[made] = there * grouped + (1 - there) * alone[made] * (own["views"] == 1)

    track, existence = np.full(count, NONE), np.full(count, np.nan)
    position, covariance = boxes["alone"].copy(), np.full((count, 2, 2), np.nan)
    track[made], existence[made] = label[member[made]], expit(own["total_support"])
    position[made], covariance[made] = own["position"], own["measurement"][:, [[2, 3], [3, 4]]]
    return Tracks(track, cluster, confidence, position, covariance, existence)
