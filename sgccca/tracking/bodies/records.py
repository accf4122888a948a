"""What the filter knows of boxes, bodies and cameras. Odds and evidence are natural logarithms."""

from typing import NamedTuple

import numpy as np

from sgccca.geometry.body import Viewpoints
from sgccca.tracking.motion import MOTION
from sgccca.utils.jit import helper


class Settings(NamedTuple):
    """What is assumed of people. All that concerns the detectors is fitted; see `Sensor`."""

    sway: float  # metres by which a body is off its path at any instant
    personal_space: float  # metres between two people's axes, below which they rarely are
    arrivals: float  # the share of the people who are new in each second
    method_weight: float  # log-odds for two boxes of one body, if the method grouped them


class Sensor(NamedTuple):
    """What has been learnt of C cameras. A last axis of 2 holds a running sum and its count."""

    edges: np.ndarray  # [C, parts, COVERS] `EDGE`
    detected: np.ndarray  # [C, SIGHTS, COVERS, 2] the share of people who get a box
    genuine: np.ndarray  # [C, OVERLAPS, SCORES, 2] the share of boxes that show a person
    best_score: np.ndarray  # [C]
    same_id: np.ndarray  # [C, 2] how often the camera's own tracker keeps a person's number
    warp: np.ndarray  # [C, 12] the error of its calibration, as `sensor.warp_terms` has it
    warp_covariance: np.ndarray  # [C, 12, 12]
    shape: np.ndarray  # [2, 2] people's height and radius
    gaits: np.ndarray  # [GAITS, 2]


class Scene(NamedTuple):
    """All that the steps share. The last body, and its views, are spare."""

    bodies: np.ndarray  # [room] `BODY`
    views: np.ndarray  # [room, C] `VIEW`
    counts: np.ndarray  # [3] by ALIVE, BORN and TRACKLETS; the first bodies are those alive
    sensor: Sensor
    cameras: Viewpoints
    settings: Settings


ALIVE, BORN, TRACKLETS = range(3)

# A body as (x, y, height, radius).
GAUSSIAN = np.dtype([("mean", "f8", 4), ("covariance", "f8", (4, 4))], align=True)

# Running sums over the edges of one camera that touch one part of bodies with one cover.
EDGE = np.dtype([(name, "f8") for name in ("all", "hidden", "close", "square", "jumps", "jump")])

BOX = np.dtype(
    [
        # As given.
        ("time", "f8"),
        ("camera", "i8"),
        ("corners", "f8", 4),
        ("score", "f8"),
        ("local_id", "i8"),
        ("group", "i8"),  # the method's cluster, as the index of a box of this instant
        ("slope", "f8", (4, 4)),  # this and the next three are its `Edges`
        ("offset", "f8", 4),
        ("part", "i1", 4),
        ("cut", "i1", 4),
        # By itself.
        ("pixel", "f8"),  # metres by which rounding to pixels moves an edge
        ("score_step", "i8"),
        ("overlap_step", "i8"),
        ("alone", "f8", 2),  # where its person would stand
        ("place", "f8", 2),  # the same, from its camera
        ("odds", "f8"),  # that it shows a person
        ("clutter", "f8"),  # the intensity of false boxes like it
        # As matched.
        ("owner", "i8"),  # the index of the body that makes it
        ("margin", "f8"),  # by how much that match beats the next best
        ("rival", "f8"),  # the best gain that any body has for it
        ("disputed", "?"),  # on a group's first box: whether several bodies share that group
        ("covered", "f8"),  # the share of its body that others hide
        ("fill", "f8"),  # its IoU with the box of its whole body
        ("sighting", "i8"),
    ],
    align=True,
)

BODY = np.dtype(
    [
        ("number", "i8"),
        ("tracklet", "i8"),
        ("seen", "f8"),  # the time of its last box
        ("motion", MOTION),
        ("shape", "f8", 2),  # its lasting height and radius
        ("shape_variance", "f8", 2),
        ("posture", "f8"),  # metres by which its head was last off
        ("prior", GAUSSIAN),  # before this instant's boxes
        ("estimate", GAUSSIAN),  # with those that it has
        ("existence", "f8"),  # that something is there
        ("evidence", "f8"),  # what this instant adds to that
        ("continuity", "f8"),  # that it has not changed places with another since it was last seen
        ("support", "f8"),  # that it is a person, and no lasting false box
        ("anchor", "f8", 2),  # the place at which that is being judged
        ("judged", "f8"),  # how much it has been judged there
        ("strides", "i8"),  # how often it has left such a place
        ("distinct", "f8"),  # seconds for which it may still look like a part of another
    ],
    align=True,
)

VIEW = np.dtype(  # one body in one camera
    [
        ("sight", "i8"),  # in steps, how much of it is in the picture
        ("covered", "f8"),  # how much of it others hide
        ("cover", "i8"),  # the same in steps
        ("expected", "f8"),  # the probability of a box in an examined picture
        ("detection", "f8"),  # the same, or 0 if this picture was not examined
        ("blocked", "f8"),  # the probability that something unknown, such as a wall, hides it
        ("box", "i8"),
        ("site", "f8", (4, 4)),  # that box's part in the estimate, as `sensor.explain` gives it
        ("evidence", "f8"),
        ("margin", "f8"),  # that it makes this box, or none
        # The course of its boxes in the picture.
        ("seen", "f8"),
        ("local_id", "i8"),
        ("reference", "f8", 4),  # the body, when it last had a box
        ("excess", "f8", 4),  # metres by which that body stuck out of each edge
        ("rate", "f8", 4),  # metres a second
        ("trust", "f8"),  # the most that keeping this course can count
    ],
    align=True,
)

SIGHTING = np.dtype(  # one body with its boxes at one instant
    [
        ("body", "i8"),
        ("tracklet", "i8"),
        ("time", "f8"),
        ("seconds", "f8"),  # for which it stands
        ("views", "i8"),
        ("measurement", "f8", 5),  # of the position, by these boxes alone
        ("position", "f8", 2),  # the filter's
        ("height", "f8"),
        ("continuity", "f8"),
        ("existence", "f8"),
        ("support", "f8"),  # what it adds to its body's
        ("total_support", "f8"),
        ("complete", "f8"),  # the probability that the cameras without a box have none of it
        ("clear", "f8"),  # the weight of its look
        ("cameras", "i8"),  # the set of those that see it, as `outages` has it
        ("person", "i8"),
    ],
    align=True,
)


@helper
def sigmoid(odds: float) -> float:
    return 1 / (1 + np.exp(-odds))


@helper
def copy(source: np.void, target: np.void) -> None:
    """Of a `GAUSSIAN`."""
    for i in range(4):
        target["mean"][i] = source["mean"][i]
        for j in range(4):
            target["covariance"][i, j] = source["covariance"][i, j]


@helper
def distance(a: np.void, b: np.void) -> float:
    """Metres between two `GAUSSIAN`s."""
    return np.sqrt((a["mean"][0] - b["mean"][0]) ** 2 + (a["mean"][1] - b["mean"][1]) ** 2)


@helper
def scatter(a: np.void) -> float:
    """Square metres by which a `GAUSSIAN`'s place is uncertain."""
    return a["covariance"][0, 0] + a["covariance"][1, 1]


@helper
def presence(body: np.void) -> float:
    """The probability that a body is there, with the boxes that it has so far."""
    return sigmoid(body["existence"] + body["evidence"])
