"""What a simulated recording is like, and the ranges that it is drawn from."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from sgccca.errors import InputError, require_between, require_choice

_BORDERS = ("cut", "loose", "whole")
_SHARES = (
    *("together", "stooping", "missed", "false", "occlusion", "hidden_feet", "appearance"),
    *("returning", "lasting", "correlation", "doubled", "parts", "merged"),
)
_POSITIVE = ("area", "fps", "stay", "camera_height", "reach", "setback", "zoom", "stretch")
_LEAST, _MOST = 1e-9, 10**9  # beyond these, the geometry overflows
_ROOM_PER_PERSON = 6.0  # square metres


@dataclass(frozen=True)
class Conditions:
    """The defaults are a mild rig: four cameras around a small square, as in the EPFL sets."""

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

    def __post_init__(self) -> None:
        require_choice("border", self.border, _BORDERS)
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is bool and value not in (True, False):
                raise InputError(f"{field.name} is {value!r}", "give true or false")
            if field.type is int:
                require_between(field.name, value, 1, _MOST)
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


def draw_conditions(rng: Generator, preset: str, overrides: dict[str, Any]) -> Conditions:
    """A preset's conditions with the overrides. A crowd gets room unless `area` is given too."""
    require_choice("preset", preset, ("mild", "broad", "detector"))
    for name in overrides:
        require_choice("simulator setting", name, (field.name for field in fields(Conditions)))
    drawn = (
        _broad(rng) if preset == "broad" else _DETECTOR if preset == "detector" else Conditions()
    )
    chosen = replace(drawn, **overrides)
    if "people" in overrides and "area" not in overrides:
        return replace(chosen, area=max(chosen.area, _ROOM_PER_PERSON * chosen.people))
    return chosen


def _broad(rng: Generator) -> Conditions:
    """Anything from an operating room to a car park."""

    def spread(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def sometimes(chance: float, low: float, high: float) -> float:
        return rng.uniform(low, high) * (rng.random() < chance)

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
