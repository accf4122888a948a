"""What the steps of tracking know of a box, and the constants that they share."""

from typing import NamedTuple

import numpy as np

from sgccca.metrics.tracking import LONGEST_ABSENCE

NONE = -1  # no box, track or person
ROUNDING = 1e-5  # seconds by which a time may be off

BOX = np.dtype(
    [
        # From the batch and the method.
        ("frame", "i8"),
        ("time", "f8"),  # seconds; equal within an instant
        ("camera", "i8"),
        ("corners", "f4", 4),  # xyxy pixels
        ("information", "f8", 5),  # where its person stands, as `box_information` gives it
        ("local_id", "i8"),
        ("real", "f4"),  # the probability that its score stands for a person
        ("witnesses", "i4"),  # how many other cameras have its place in view
        # From `links`.
        ("previous", "i8"),  # how many records back the same person's box in this camera lies
        ("next", "i8"),  # and how many ahead; 0 for none
        ("strength", "f4"),  # log-odds of the link to `previous`
        ("velocity", "f4", 2),  # pixels a second
        # From `evidence`.
        ("group", "i8"),  # the group's first box, counted within its instant
        ("confidence", "f4"),  # log-odds that the group is exactly right
        # From `tracks`.
        ("track", "i8"),
        ("piece", "i8"),  # a stretch of the track within which no swap is suspected
        ("continuity", "f4"),  # log-odds that the piece shows the person of the track's last piece
        ("existence", "f4"),  # log-odds, so far, that the track is a person
        ("position", "f8", 2),  # the Kalman filter's, in metres
    ],
    align=True,
)


class Settings(NamedTuple):
    """One set for all recordings. Gains and costs are log-odds."""

    link_gap: float = 0.4  # seconds, or 2.5 pictures if that is longer
    link_gain: float = 1.0
    independent: float = 0.5  # seconds after which a pair's evidence counts as new
    unlisted: float = -2.0  # for a pair that the method did not score
    decision: float = 1.5  # for the method's own grouping of a pair
    affinity: float = 0.75
    max_absence: float = LONGEST_ABSENCE  # seconds without a box after which a track ends
    acceleration: float = 1.0  # m²/s³, the density of a walker's random acceleration
    speed: float = 1.0  # m/s, the standard deviation of a newcomer's velocity
    jitter: float = 0.08  # metres that no number of views removes
    lasting: float = 0.2  # seconds for which an error of position lasts
    track_gain: float = 4.0
    vote: float = 3.0  # the most that one link counts
    view_gain: float = 0.5
    absence_cost: float = 1.0  # a second
    tentative_cost: float = 1.0
    join_cost: float = 2.0
    leave_cost: float = 2.0
    faint_cost: float = 1.0
    close: float = 0.6  # metres within which two people may be swapped
    doubt: float = 8.0
    close_continuity: float = 3.0
    birth: float = -3.0
    upkeep: float = 0.8
    witness_cost: float = 0.3
    offline_existence: float = 2.0
    newcomer: float = 3.0


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`np.concatenate` for records, as bytes: NumPy would copy them field by field."""
    raw = np.dtype((np.void, first.itemsize))
    return np.concatenate([first.view(raw), second.view(raw)]).view(first.dtype)


def leaders(boxes: np.ndarray) -> np.ndarray:
    """[N] the first box of each box's group, for `BOX` records of whole instants."""
    frame = np.ascontiguousarray(boxes["frame"])
    return frame.searchsorted(frame) + boxes["group"]
