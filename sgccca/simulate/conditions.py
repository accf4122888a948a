"""What a simulated recording is like, and the ranges that it is drawn from."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from sgccca.errors import InputError, require_between, require_choice

_BORDERS = ("cut", "loose", "whole")
_SHARES = (
    *("together", "stooping", "missed", "false", "occlusion", "hidden_feet", "appearance"),
    *("returning", "lasting", "correlation", "doubled", "parts", "merged"),
    *("overhead", "rolled", "cropped", "score_floor", "standing", "running"),
)
_POSITIVE = (
    *("area", "fps", "stay", "camera_height", "reach", "setback", "zoom", "stretch"),
    "elongation",
)
_LEAST, _MOST = 1e-9, 10**9  # beyond these, the geometry overflows
_ROOM_PER_PERSON, _STEERING_ROOM = 6.0, 1.5  # square metres


@dataclass(frozen=True)
class Conditions:
    """The defaults are a mild rig: four cameras around a small square, as in the EPFL sets.

    Errors that are independent between frames average out, which flatters any use of time. So the
    share `lasting` of each error's variance follows an AR(1) process along one person's boxes in
    one camera, with sizes and rates left as they are.

    Without `best_box`, doubled boxes, parts and fragments are false detections, and a merged box
    keeps the nearer person's identity if their own box fills half of it. With `label_noise`, a box
    needs an IoU of 0.5 with a loosely drawn label to get its identity.

    With `steering`, people walk at 0.7 to 1.7 m/s, keep their axes about 0.4 m apart, pause for a
    median of 5 s, and sprint for 1 to 3 s at 3 to 6 m/s.

    The mistakes of the preset `detector` are rounded from DETR's boxes on EPFL Terrace, and `room`
    from a Faster R-CNN's on CMC2. No recording shaped `sport`.
    """

    cameras: int = 4
    people: int = 7  # present at once, on average
    area: float = 50.0  # square metres in which they walk
    fps: float = 5.0
    stay: float = 60.0  # seconds that a person stays, on average
    together: float = 0.3  # share of people who walk beside another
    stooping: float = 0.0  # share of people who sit or bend

    camera_height: float = 2.8  # metres; each camera's is within about a third of it
    reach: float = 12.0  # metres: the largest radius that one camera is set up to cover
    setback: float = 1.7  # a camera's distance from its target, in such radii
    zoom: float = 0.9  # focal length in picture widths
    arc: float = 1.0  # share of the full circle on which the cameras stand
    lens_error: float = 0.0  # unreported barrel distortion, off-centre axis and oblong pixels
    calibration_error: float = 0.05  # metres on the ground, roughly
    stretch: float = 1.0  # how much longer one direction is than the other, in the homographies
    projection: bool = False  # whether the rig has full calibration, or homographies only

    noise: float = 0.02  # of each box edge, as a share of the box's height
    drift: float = 0.0  # metres by which boxes trail or lead their people, with rare large slips
    missed: float = 0.03  # share of boxes dropped at random
    false: float = 0.0  # false boxes per true box
    occlusion: float = 0.0  # chance that someone who is covered by a nearer person is missed
    hidden_feet: float = 0.0  # share of boxes that end above the feet
    border: str = "cut"  # boxes end at the picture's border; "loose": near it; "whole": beyond it

    appearance: float | None = None  # quality of features, from 0 (useless) to 1; None for none
    feature_length: int = 32

    returning: float = 0.0  # chance that someone who leaves comes back as the same person
    lasting: float = 0.0  # share of the detector's errors' variance that lasts along a track
    correlation: float = 0.9  # of that share, from one frame to the next
    scores: bool = False  # whether boxes have a detector's `score`
    doubled: float = 0.0  # share of boxes that get a second one
    parts: float = 0.0  # boxes around someone's upper part, per person in view
    merged: float = 0.0  # chance that two people who overlap get one box
    clutter: float = 0.0  # false boxes per picture that stay in one place
    cropped: float = 0.0  # chance that a covered person's box shrinks to what is visible
    fragments: float = 0.0  # further boxes around any piece of someone, per person in view
    best_box: bool = False  # whether an identity goes to the box that fits its person best
    label_noise: float = 0.0  # with `best_box`: the error of labelled boxes, which then decide
    score_gain: float = 1.0  # on the logits of scores: 1 is like DETR, and 0 tells nothing
    score_noise: float = 0.0  # added to those logits, for each box and for each camera
    score_floor: float = 0.3  # the least score that the detector reports

    overhead: float = 0.0  # share of cameras, rounded up, that hang above the people and look down
    rolled: float = 0.0  # share of cameras, rounded up, that are turned about their optical axis
    roll: float = 90.0  # degrees by which they are turned, to either side

    steering: bool = False  # whether people head for goals, avoid each other, and use a door
    standing: float = 0.0  # with steering, the chance that someone stands still on reaching a goal
    running: float = 0.0  # and the chance that they run to the next one
    elongation: float = 1.0  # the area's length over its width, for steering and corners
    corners: bool = False  # whether the cameras hang in the area's corners, then along its sides
    silhouettes: bool = False  # whether all nearer bodies hide a person, and not one nearer box
    score_fall: float = 0.0  # further logits that a score loses when its person is wholly hidden
    score_spread: float = 0.0  # how far the cameras' scales of scores differ, in logits
    colours: bool = False  # whether boxes have the features of the encoder `colour`
    cast: float = 0.06  # standard deviation of the log of each camera's gain on each colour
    teams: int = 0  # that wear one kit each; with 0, everyone has clothes of their own

    @property
    def half_sides(self) -> np.ndarray:
        """[2] metres: with steering, people stay within this of the origin."""
        return np.sqrt(self.area * self.elongation ** np.array([1.0, -1.0])) / 2

    def __post_init__(self) -> None:
        require_choice("border", self.border, _BORDERS)
        require_between("roll", self.roll, 0.0, 90.0)
        if self.colours and self.appearance is not None:
            raise InputError("colours and appearance are both features", "give colours=False")
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is bool and value not in (True, False):
                raise InputError(f"{field.name} is {value!r}", "give true or false")
            if field.type is int:
                require_between(field.name, value, int(field.name != "teams"), _MOST)
            elif field.type is float or (field.name == "appearance" and value is not None):
                least = _LEAST if field.name in _POSITIVE else 0.0
                most = 1.0 if field.name in _SHARES else _MOST
                require_between(field.name, value, least, most)


# About as many mistakes of each kind as DETR makes on EPFL Terrace.
_DETECTOR = Conditions(
    occlusion=0.7,
    false=0.03,
    lasting=0.7,
    scores=True,
    doubled=0.04,
    parts=0.33,
    merged=0.05,
    clutter=0.5,
)
# About the misses, edges and scores of a Faster R-CNN in the CMC room.
_ROOM = Conditions(
    people=12,
    area=28.0,
    elongation=1.75,
    fps=4.0,
    stay=90.0,
    returning=0.7,
    steering=True,
    standing=0.12,
    corners=True,
    camera_height=2.3,
    zoom=0.56,
    projection=True,
    noise=0.025,
    missed=0.02,
    lasting=0.6,
    correlation=0.7,
    silhouettes=True,
    occlusion=0.55,
    cropped=0.6,
    merged=0.08,
    fragments=0.06,
    clutter=0.2,
    best_box=True,
    label_noise=0.05,
    scores=True,
    score_gain=0.8,
    score_fall=3.5,
    score_noise=0.8,
    score_spread=0.6,
    colours=True,
)
_SPORT = replace(
    _ROOM,
    people=10,
    area=420.0,
    elongation=28 / 15,
    fps=20.0,
    stay=600.0,
    together=0.6,
    standing=0.05,
    running=0.6,
    camera_height=5.0,
    zoom=0.65,
    correlation=0.9,
    teams=2,
)
FIXED_PRESETS = {"mild": Conditions(), "detector": _DETECTOR, "room": _ROOM, "sport": _SPORT}


def draw_conditions(rng: Generator, preset: str, overrides: dict[str, Any]) -> Conditions:
    """A preset's conditions with the overrides. A crowd gets room unless `area` is given too."""
    require_choice("preset", preset, (*FIXED_PRESETS, "broad", "varied"))
    for name in overrides:
        require_choice("simulator setting", name, (field.name for field in fields(Conditions)))
    drawn = FIXED_PRESETS.get(preset) or {"broad": _broad, "varied": _varied}[preset](rng)
    chosen = replace(drawn, **overrides)
    if "people" in overrides and "area" not in overrides:
        each = _STEERING_ROOM if chosen.steering else _ROOM_PER_PERSON
        return replace(chosen, area=max(chosen.area, each * chosen.people))
    return chosen


def _broad(rng: Generator) -> Conditions:
    """Anything from an operating room to a car park."""
    spread, sometimes = partial(_log_uniform, rng), partial(_sometimes, rng)
    furnished = rng.random() < 0.15  # a room in which desks or shelves hide most legs
    projection = rng.random() < (0.85 if furnished else 0.3)
    radius = spread(1.2, 4) if furnished else spread(2, 16)
    area = 4 * radius**2
    low = rng.random() < 0.45
    poor = not projection and rng.random() < 0.33
    return Conditions(
        cameras=round(spread(2, 7) if rng.random() < 0.88 else spread(7, 16)),
        people=round(np.clip(spread(3, 12 + 3 * radius), 2, 0.6 * area)),
        area=area,
        together=rng.uniform(0, 0.6),
        stooping=rng.uniform(0, 0.5) if furnished else sometimes(0.25, 0, 0.2),
        camera_height=spread(1.8, 3) if low or furnished else spread(2.5, 4 + 0.8 * radius),
        reach=spread(6, 20),
        setback=spread(1, 2.2) if rng.random() < 0.85 else spread(2, 4),
        zoom=spread(0.55, 1.4),
        arc=1.0 if rng.random() < 0.7 else rng.uniform(0.3, 1),
        lens_error=sometimes(0.7, 0, 0.03 if projection else 0.12),
        calibration_error=spread(0.3, 1.6) * min(1, radius / 6)
        if poor
        else spread(0.02, 0.2 if projection else 0.4),
        stretch=1 if projection else 1 + sometimes(0.4 if poor else 0.1, 0, 0.5),
        projection=projection,
        noise=spread(0.006, 0.06),
        drift=sometimes(0.4, 0, 0.05 + 0.015 * min(radius, 10)),
        missed=sometimes(0.55, 0, 0.3),
        false=sometimes(0.45, 0, 0.15),
        occlusion=sometimes(0.5, 0.3, 1),
        hidden_feet=rng.uniform(0.4, 1) if furnished else sometimes(0.3, 0, 0.15),
        border=str(rng.choice(_BORDERS, p=[0.55, 0.3, 0.15])),
    )


def _varied(rng: Generator) -> Conditions:
    """A broad rig, often with a real detector, and at times with odd cameras or very few people."""
    spread, sometimes = partial(_log_uniform, rng), partial(_sometimes, rng)
    rig = _broad(rng)
    furnished, kind = rig.hidden_feet >= 0.4, rng.random()
    if kind < 0.06:
        rig = replace(rig, overhead=rng.uniform(0.1, 1), hidden_feet=0.0)
    elif kind < 0.09:
        high = np.sqrt(rig.area) * rng.uniform(0.4, 1.4) + 2
        rig = replace(rig, camera_height=high, setback=spread(0.2, 1), zoom=spread(0.5, 0.9))
        rig = replace(rig, hidden_feet=0.0, calibration_error=spread(0.02, 0.12))
    elif kind < 0.15:
        rig = replace(rig, rolled=rng.uniform(0.1, 1), roll=min(rng.uniform(10, 120), 90))
    if not furnished and rng.random() < 0.15:
        rig = replace(rig, people=int(rng.choice([1, 2, 2, 2, 3])), cameras=min(rig.cameras, 6))
        if rng.random() < 0.65:
            rig = replace(rig, calibration_error=spread(0.3, 1.3), projection=False)
            rig = replace(rig, lens_error=sometimes(0.7, 0, 0.12), false=sometimes(0.2, 0, 0.1))

    if rng.random() < 0.35:
        unsuppressed = rng.uniform(0.3, 1) if rng.random() < 0.65 else rng.uniform(0, 0.15)
        rig = replace(
            rig,
            border=str(rng.choice(_BORDERS, p=[0.55, 0.4, 0.05])),
            noise=spread(0.008, 0.04),
            missed=sometimes(0.4, 0, 0.15),
            false=sometimes(0.3, 0, 0.08),
            occlusion=rng.uniform(0.4, 1),
            scores=rng.random() < 0.87,
            doubled=unsuppressed * sometimes(0.7, 0, 0.1) + sometimes(0.06, 0.1, 0.4),
            parts=unsuppressed * rng.uniform(0, 0.2),
            fragments=unsuppressed * rng.uniform(0.1, 0.6),
            merged=rng.uniform(0, 0.12),
            clutter=sometimes(0.6, 0, 1.2),
            cropped=sometimes(0.85, 0.3, 1),
            best_box=True,
        )
    else:
        rig = replace(rig, scores=rng.random() < 0.15)
    return replace(
        rig,
        score_gain=min(spread(0.15, 1.8), 1.2) * (rng.random() < 0.95),
        score_noise=spread(0.1, 0.9),
        score_floor=rng.uniform(0.05, 0.6),
    )


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _sometimes(rng: Generator, chance: float, low: float, high: float) -> float:
    return rng.uniform(low, high) * (rng.random() < chance)
