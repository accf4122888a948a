"""Where one box alone puts its person."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sgccca.calibrate import pinholes as model
from sgccca.calibrate.pinholes import Pinholes
from sgccca.calibrate.sightings import Sightings
from sgccca.core.scale import PERSON_HEIGHT

HIDDEN_UP_TO, HIDDEN_SPREAD = 0.7, 0.32  # metres above the floor at which a legless box ends
_SWAY = 0.04  # metres by which a body is no upright line


@dataclass(frozen=True, eq=False)
class Located:
    """Each box's head as a Gaussian that is long along the viewing ray."""

    box: np.ndarray  # [n] into the sightings
    instant: np.ndarray  # [n] rising
    head: np.ndarray  # [3, n] metres
    ray: np.ndarray  # [3, n] one standard deviation along the ray
    blur: np.ndarray  # [n] variance in every direction
    size: np.ndarray  # [n] how tall a whole person there is in the picture
    footed: np.ndarray  # [n] probability that the box ends at the feet
    headed: np.ndarray  # [n] whether the head is in the picture; if not, its height is a guess

    @property
    def ground(self) -> np.ndarray:
        """[n] as complex numbers."""
        return self.head[0] + 1j * self.head[1]


def locate_at(sightings: Sightings, pinholes: Pinholes, camera: int, ticks: np.ndarray) -> Located:
    """The camera's boxes at these ticks of its group's clock."""
    instant, box = sightings.at(camera, ticks + pinholes.shift[camera])
    return locate(sightings, pinholes, box, instant)


def locate(
    sightings: Sightings, pinholes: Pinholes, box: np.ndarray, instant: np.ndarray | None = None
) -> Located:
    """Fuses three cues to distance: the box's width, a usual head height, and feet on the floor."""
    camera = sightings.camera[box]
    if len(box) and (camera == camera[0]).all():
        camera = camera[:1]  # broadcasts, which is faster
    values = pinholes.values.T[:, camera]
    rotation, centre = (
        part[..., camera] for part in model.pose(pinholes.values.T, pinholes.pivot.T)
    )
    focal = np.exp(values[model.FOCAL])
    middle, top, bottom, width = sightings.edges[:, box]
    side_cut, top_cut, bottom_cut = sightings.cut[:, box]

    across, down, shrink = _through_lens(values, middle, top, bottom)
    bearing = rotation[0, :2] * across + rotation[1, :2] * down[0] + rotation[2, :2]
    reach = np.hypot(*bearing) + 1e-6  # metres over the ground per metre of depth
    bearing /= reach
    row = rotation[1, :, None] - down[1:] * rotation[2, :, None]  # normals of the edges' planes
    upright = np.maximum(-row[2], 0.15)
    slope = (row[0] * bearing[0] + row[1] * bearing[1]) / upright  # rise per metre: head, foot

    full_width, angle = model.box_width(values, rotation, across), width / focal / shrink
    depth = full_width / angle
    depth = np.where(side_cut, np.minimum(depth, PERSON_HEIGHT * focal / (bottom - top)), depth)
    mean = depth * reach
    by_width = _Distance(mean, (mean * np.where(side_cut, 1.0, model.WIDTH_SPREAD)) ** 2)
    edge = (PERSON_HEIGHT * pinholes.noise[camera]) ** 2
    edge = edge + (0.5 * sightings.pixel[camera] * depth / focal) ** 2

    head_spread = 2 * model.HEIGHT_SPREAD**2 + edge / upright[0] ** 2 + top_cut
    by_head = by_width.given(slope[0], PERSON_HEIGHT - centre[2], head_spread)
    floor = slope[1] * model.FOOT_RADIUS - centre[2]
    footed, distance, variance = _mixed(
        whole=by_head.given(slope[1], floor, edge / upright[1] ** 2),
        legless=by_head.given(slope[1], floor + HIDDEN_UP_TO, HIDDEN_SPREAD**2 * (1 + bottom_cut)),
        hidden=np.where(bottom_cut, 1, pinholes.hidden[camera]),
    )

    ray = np.array([*bearing, slope[0]])
    head = centre + distance * ray
    head[2] = np.where(top_cut, head[2].clip(PERSON_HEIGHT), head[2])
    ray[2] *= ~top_cut
    beyond = sightings.side[box] * (full_width - angle * distance / reach).clip(0) / 2
    return Located(
        box=box,
        instant=np.zeros_like(box) if instant is None else instant,
        head=head + beyond * rotation[0],
        ray=np.sqrt(variance) * ray,
        blur=edge + _SWAY**2 + 0.08**2 * side_cut,
        size=PERSON_HEIGHT * focal * shrink * upright[0] * reach / distance.clip(1),
        footed=footed,
        headed=~top_cut,
    )


def _through_lens(
    values: np.ndarray, middle: np.ndarray, top: np.ndarray, bottom: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per metre of depth: across [n], and down [3, n] to the box's centre, top and bottom.

    The third is the lens's shrinkage at the centre.
    """
    focal = np.exp(values[model.FOCAL])
    across = (middle - values[model.AXIS_U]) / focal
    down = np.array([(top + bottom) / 2, top, bottom]) - values[model.AXIS_V]
    down /= focal * np.exp(values[model.ASPECT])
    shrink = np.ones_like(down)
    for _ in range(4):
        shrink = model.bend(values[model.BARREL], (across**2 + down**2) / shrink**2)
    return across / shrink[0], down / shrink, shrink[0]


class _Distance(NamedTuple):
    """A belief about each person's metres from the camera, over the ground."""

    mean: np.ndarray
    variance: np.ndarray
    likelihood: np.ndarray | float = 1.0  # of the latest cue

    def given(self, rise: np.ndarray, gap: np.ndarray, spread: np.ndarray) -> "_Distance":
        """After the cue that rise × distance = gap, whose variance is `spread`."""
        total, surprise = spread + rise**2 * self.variance, gap - rise * self.mean
        return _Distance(
            self.mean + surprise * rise * self.variance / total,
            self.variance * spread / total,
            (1 + surprise**2 / total / 6) ** -3.5 / np.sqrt(total),
        )


def _mixed(
    whole: _Distance, legless: _Distance, hidden: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The probability that a box ends at the feet, and the distance and variance over both."""
    footed = (1 - hidden) * whole.likelihood
    footed = footed / (footed + hidden * legless.likelihood + 1e-300)
    distance = (footed * whole.mean + (1 - footed) * legless.mean).clip(0.2)
    variance = footed * whole.variance + (1 - footed) * legless.variance + (0.015 * distance) ** 2
    variance += footed * (1 - footed) * (whole.mean - legless.mean) ** 2
    return footed, distance, variance
