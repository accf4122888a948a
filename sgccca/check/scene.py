"""Whether the boxes are upright people, and the ground is in the unit that the rig states."""

import numpy as np

from sgccca.calibrate.views import View
from sgccca.check.evidence import Evidence
from sgccca.check.findings import Problem
from sgccca.core.floor import floor_in_doubt, share_that_meets
from sgccca.core.recording import Recording
from sgccca.geometry.body import viewpoints
from sgccca.geometry.person import LEGLESS_ASPECT, PERSON_HEIGHT
from sgccca.geometry.projective import camera_centre
from sgccca.utils.arrays import thinned

_MIN_BOXES = 30
_SQUARE = 1.15  # a box's height over its width
_STEEP = 1.0  # a camera's height over its distance, above which people too have square boxes
_MEETING = 0.4  # share of boxes whose rays must meet, to show that the calibration is right
_HEIGHTS = (0.77, 2.6)  # metres: from small children to nobody
_DEGREES = (4e-6, 1e-4)  # a person's height: a degree of latitude is 111 km
_UNITS = {
    **{"kilometres": 1e-3, "metres": 1.0, "feet": 3.281, "decimetres": 10.0},
    **{"inches": 39.37, "centimetres": 100.0, "millimetres": 1000.0},
}


def not_people(rig: Evidence, views: list[View]) -> Problem | None:
    """If most cameras that look from the side see boxes that are hardly taller than they are wide.

    People behind desks have square boxes too, but not nearly all of them.
    """
    aspects = []
    for view in (view for view in views if len(view) >= _MIN_BOXES):
        x, y, z = viewpoints(view.rig).centre[0]
        if z < _STEEP * abs(rig.people[view.name].centre - complex(x, y)):
            aspects.append(np.quantile(_slimness(view), 0.8))
    if not aspects or np.median(aspects) > _SQUARE:
        return None
    return Problem(
        None,
        "not_people",
        "the boxes are not upright people: they are about as wide as they are tall, or wider",
        "for other objects on the ground, use --method iterated_hungarian, which assumes no "
        "shape, and give units_per_metre in rig.yaml",
    )


def off_the_ground(views: list[View]) -> Problem | None:
    """Squarish boxes whose rays meet, such as heads: the calibration is right after all."""
    if not all(
        v.rig.has_projection[0] and np.quantile(_slimness(v), 0.7) < LEGLESS_ASPECT for v in views
    ):
        return None
    if share_that_meets(*observations(views, views[0].frames)) <= _MEETING:
        return None
    cause = "the boxes are not whole upright people, and do not stand on the floor"
    fix = "detect whole people; for other objects, use a method that compares appearance"
    return Problem(None, "not_people", cause, fix)


def unverified_floor(recording: Recording, views: list[View]) -> Problem | None:
    """Of a lone, fully calibrated camera that does not stand upright above z = 0."""
    below = (camera_centre(recording.rig.projection)[:, 2] < 0).any()
    alone = len(views) == 1 and views[0].rig.has_projection[0]
    if not (alone and (below or floor_in_doubt(recording.rig))):
        return None
    cause = "z = 0 may not be the floor, and one camera alone cannot verify it"
    fix = "add a camera, or calibrate with z = 0 on the floor"
    return Problem(None, "unverified_floor", cause, fix)


def degrees(views: list[View]) -> Problem | None:
    unit = float(views[0].rig.units_per_metre[0])
    height = unit * np.median([view.height for view in views])
    on_the_globe = (np.sort(abs(unit * views[0].rig.origin[0].numpy())) <= [90, 360]).all()
    flat = not any(view.rig.has_projection[0] for view in views)  # a rotation cannot be in degrees
    if not (flat and on_the_globe and _DEGREES[0] < height < _DEGREES[1]):
        return None
    return Problem(
        None,
        "degrees",
        "the ground is in degrees of latitude and longitude, which differ in length",
        "convert the ground points to metres, as in UTM or a local east-north frame, and "
        "calibrate again",
    )


def wrong_unit(views: list[View]) -> Problem | None:
    """By the height of the people in these cameras."""
    unit, metres = float(views[0].rig.units_per_metre[0]), np.median([v.height for v in views])
    if sum(map(len, views)) < _MIN_BOXES or _HEIGHTS[0] < metres < _HEIGHTS[1]:
        return None
    likely = unit * metres / PERSON_HEIGHT
    name = min(_UNITS, key=lambda name: abs(np.log(_UNITS[name] / likely)))
    named = abs(np.log(_UNITS[name] / likely)) < 0.25
    likely = _UNITS[name] if named else float(f"{likely:.3g}")
    cause = f"with units_per_metre: {unit:g}, people are {_length(metres)} tall"
    fix = f"give units_per_metre: {likely:g}" + (f", for a ground in {name}" if named else "")
    return Problem(None, "wrong_unit", cause, fix, {"units_per_metre": likely})


def observations(
    views: list[View], instants: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Projections, instants, cameras and undistorted boxes, as `core.floor` takes them."""
    instant, _, seen = zip(*(view.boxes(thinned(instants, 100)) for view in views), strict=True)
    points = np.concatenate([each.points[:, 0] for each in seen]).reshape(-1, 4, 2, 2).mean(2)
    camera = np.repeat(np.arange(len(views)), list(map(len, instant)))
    projection = np.concatenate([view.rig.projection for view in views])
    return projection, np.concatenate(instant), camera, points[:, range(4), [0, 1, 0, 1]]


def _slimness(view: View) -> np.ndarray:
    width, height = thinned(view.box[:, 2:] - view.box[:, :2], 300).T
    return height / width.clip(1e-9)


def _length(metres: float) -> str:
    factor, symbol = (1, "m") if metres > 1 else (100, "cm") if metres > 0.01 else (1000, "mm")
    return f"{float(f'{factor * metres:.2g}'):,g} {symbol}"
