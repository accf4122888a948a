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
        ("covering_cameras", "i4"),  # how many other cameras have its place in view
        # From `links`.
        ("previous", "i8"),  # how many records back the same person's box in this camera lies
        ("next", "i8"),  # and how many ahead; 0 for none
        ("strength", "f4"),  # log-odds of the link to `previous`
        ("interval", "f4"),  # seconds between its camera's pictures
        ("velocity", "f4", 2),  # pixels a second
        # From `evidence`.
        ("group", "i8"),  # the group's first box, counted within its instant
        ("confidence", "f4"),  # log-odds that the group is exactly right
        # From `lifecycle`.
        ("track", "i8"),
        ("usual_track", "i8"),  # the one that its chain of links has mostly been in of late
        ("lead", "f4"),  # the seconds by which that track leads the others
        ("piece", "i8"),  # a stretch of the track within which no swap is suspected
        ("faint", "?"),  # whether the piece rests on one faint box at a time
        ("continuity", "f4"),  # log-odds that the piece shows the person of the track's last piece
        ("existence", "f4"),  # log-odds, so far, that the track is a person
        ("position", "f8", 2),  # the Kalman filter's, in metres
    ],
    align=True,
)


class Settings(NamedTuple):
    """One set for all recordings. Gains and costs are log-odds."""

    # Links within a camera.
    link_gap: float = 0.4  # seconds, or 2.5 pictures if that is longer
    score_change_cost: float = 2.0  # from a sure box to a false one
    # Evidence for pairs.
    independent: float = 0.5  # seconds after which a pair's evidence counts as new
    decision: float = 0.75  # for the method's own grouping of a pair
    affinity: float = 0.75  # the weight of its log-odds
    unlisted: float = -2.0  # for a pair that it did not score
    surest_link: float = 13.0  # and so the most that a pair's past can count
    # Motion.
    max_absence: float = LONGEST_ABSENCE  # seconds without a box after which a track ends
    acceleration: float = 0.3  # m²/s³, the density of a walker's random acceleration
    speed: float = 1.0  # m/s, the standard deviation of a newcomer's velocity
    jitter: float = 0.16  # metres that no number of views removes
    camera_bias: float = 0.25  # metres by which a single camera may be off
    lasting: float = 0.2  # seconds for which an error of position lasts
    # Matching groups to tracks.
    track_gain: float = 4.0
    view_gain: float = 0.25  # for each box
    birth_cost: float = 1.0  # the weight of how seldom people arrive
    vote: float = 3.0  # the most that one link counts for its track
    usual_share: float = 0.8  # the share of that which goes to the chain's usual track
    usual_seconds: float = 4.0  # for which that is remembered
    dissent: float = 0.3  # the share of that which counts against the others
    faint_cost: float = 2.0
    absence_cost: float = 1.0  # for each second missed, since a newcomer may enter where one left
    tentative_cost: float = 2.0  # for a track that may be false
    join_cost: float = 1.0  # for a box that joins a track by itself
    leave_cost: float = 1.0  # if it leaves its group for that
    probation: float = 4.0  # seconds in which a track may turn out to be part of another
    # Existence.
    birth: float = -3.0
    box_gain: float = 2.0  # for a sure box; this and the three costs are for each 0.3 s
    time_cost: float = 1.1
    unseen_cost: float = 0.15  # for each camera that misses someone whom just one sees
    miss_cost: float = 0.5  # for a picture that lacks an unconfirmed track
    termination: float = -4.0  # at which a track ends
    offline_existence: float = 2.0  # that a person reaches; online, 0 is enough
    # Relinking by appearance.
    close: float = 0.6  # metres within which two people may be swapped
    close_continuity: float = 3.0  # that they were not
    least_margin: float = 8.0  # the margin of a match below which a swap was possible
    newcomer: float = 3.0  # that someone who arrives has not been seen before
    averaged: float = 0.6  # the share of the variance of a cosine that averages out over pieces


def joined(*parts: np.ndarray) -> np.ndarray:
    """`np.concatenate` for records, as bytes: NumPy would copy them field by field."""
    raw = np.dtype((np.void, parts[0].itemsize))
    return np.concatenate([part.view(raw) for part in parts]).view(parts[0].dtype)


def leaders(boxes: np.ndarray) -> np.ndarray:
    """[N] the first box of each box's group, for `BOX` records of whole instants."""
    frame = np.ascontiguousarray(boxes["frame"])
    return frame.searchsorted(frame) + boxes["group"]
