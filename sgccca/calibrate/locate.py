"""Where one box alone puts its person, and which boxes of two cameras agree."""

from dataclasses import dataclass

import numpy as np

from sgccca.calibrate import pinholes as model
from sgccca.calibrate.pinholes import Pinholes
from sgccca.calibrate.sightings import Sightings, mutual_best, simultaneous
from sgccca.scale import PERSON_HEIGHT

HIDDEN_UP_TO, HIDDEN_SPREAD = 0.7, 0.32  # metres above the floor at which a legless box ends
_SWAY = 0.04  # metres by which a body is no upright line
_GUESSED = 0.3  # the weight of a head's height where the picture cuts it off
_GATE = 14.0  # squared Mahalanobis distance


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
    middle, top, bottom, width = sightings.edges[:, box]
    side_cut, top_cut, bottom_cut = sightings.cut[:, box]

    focal = np.exp(values[model.FOCAL])
    across = (middle - values[model.AXIS_U]) / focal
    down = np.array([(top + bottom) / 2, top, bottom]) - values[model.AXIS_V]
    down /= focal * np.exp(values[model.ASPECT])
    shrink = np.ones_like(down)
    for _ in range(4):
        shrink = model.bend(values[model.BARREL], (across**2 + down**2) / shrink**2)
    across, down = across / shrink[0], down / shrink

    bearing = rotation[0, :2] * across + rotation[1, :2] * down[0] + rotation[2, :2]
    reach = np.hypot(*bearing) + 1e-6  # metres over the ground per metre of depth
    bearing /= reach
    row = rotation[1, :, None] - down[1:] * rotation[2, :, None]  # normals of the edges' planes
    upright = np.maximum(-row[2], 0.15)
    slope = (row[0] * bearing[0] + row[1] * bearing[1]) / upright  # rise per metre: head, foot

    full_width, angle = model.box_width(values, rotation, across), width / focal / shrink[0]
    depth = full_width / angle
    depth = np.where(side_cut, np.minimum(depth, PERSON_HEIGHT * focal / (bottom - top)), depth)
    mean = depth * reach
    variance = (mean * np.where(side_cut, 1.0, model.WIDTH_SPREAD)) ** 2
    edge = (PERSON_HEIGHT * pinholes.noise[camera]) ** 2
    edge = edge + (0.5 * sightings.pixel[camera] * depth / focal) ** 2

    def observe(rise: np.ndarray, gap: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, ...]:
        """The distance, its variance and the likelihood, given that rise × distance = gap."""
        total, surprise = spread + rise**2 * variance, gap - rise * mean
        likelihood = (1 + surprise**2 / total / 6) ** -3.5 / np.sqrt(total)
        return mean + surprise * rise * variance / total, variance * spread / total, likelihood

    head_spread = 2 * model.HEIGHT_SPREAD**2 + edge / upright[0] ** 2 + top_cut
    mean, variance, _ = observe(slope[0], PERSON_HEIGHT - centre[2], head_spread)
    floor = slope[1] * model.FOOT_RADIUS - centre[2]
    whole = observe(slope[1], floor, edge / upright[1] ** 2)
    legless = observe(slope[1], floor + HIDDEN_UP_TO, HIDDEN_SPREAD**2 * (1 + bottom_cut))
    hidden = np.where(bottom_cut, 1, pinholes.hidden[camera])
    footed = (1 - hidden) * whole[2] / ((1 - hidden) * whole[2] + hidden * legless[2] + 1e-300)

    distance = (footed * whole[0] + (1 - footed) * legless[0]).clip(0.2)
    variance = footed * whole[1] + (1 - footed) * legless[1] + (0.015 * distance) ** 2
    variance += footed * (1 - footed) * (whole[0] - legless[0]) ** 2
    ray = np.array([*bearing, slope[0]])
    head = centre + distance * ray
    head[2] = np.where(top_cut, head[2].clip(PERSON_HEIGHT), head[2])
    ray[2] *= ~top_cut
    beyond = sightings.side[box] * (full_width - angle * distance / reach).clip(0) / 2
    blur = edge + _SWAY**2 + 0.08**2 * side_cut
    return Located(
        box,
        np.zeros_like(box) if instant is None else instant,
        head + beyond * rotation[0],
        np.sqrt(variance) * ray,
        blur,
        PERSON_HEIGHT * focal * shrink[0] * upright[0] * reach / distance.clip(1),
        footed,
        ~top_cut,
    )


def match(
    first: Located, second: Located, slack: float = 1.0, instant: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Simultaneous boxes that prefer each other: (i, j, squared Mahalanobis distance).

    `slack` multiplies all standard deviations. `instant` replaces those of `first`.
    """
    i, j = simultaneous(first.instant if instant is None else instant, second.instant)
    reach = [
        (slack**2 * _GATE * (side.blur + side.ray[0] ** 2 + side.ray[1] ** 2)).clip(max=8 * slack)
        for side in (first, second)
    ]
    east, north = first.head[0][i] - second.head[0][j], first.head[1][i] - second.head[1][j]
    near = np.flatnonzero(east * east + north * north < reach[0][i] + reach[1][j])
    i, j = i[near], j[near]

    # The covariance is blur × I + a aᵀ + b bᵀ, inverted by the Woodbury identity.
    gap = first.head.take(i, 1) - second.head.take(j, 1)
    a, b, blur = first.ray.take(i, 1), second.ray.take(j, 1), first.blur[i] + second.blur[j]
    for vector in (gap, a, b):
        vector[2] *= np.where(first.headed[i] & second.headed[j], 1, _GUESSED)
    aa, bb, ab = (a * a).sum(0) + blur, (b * b).sum(0) + blur, (a * b).sum(0)
    along_a, along_b = (a * gap).sum(0), (b * gap).sum(0)
    determinant = aa * bb - ab**2
    explained = (bb * along_a**2 - 2 * ab * along_a * along_b + aa * along_b**2) / determinant
    apart = ((gap * gap).sum(0) - explained).clip(0) / blur / slack**2

    likelihood = -4.5 * np.log1p(apart / 6) - np.log(determinant * blur) / 2
    kept = mutual_best(i, j, likelihood) & (apart < _GATE)
    return i[kept], j[kept], apart[kept]


def closeness(apart: np.ndarray) -> np.ndarray:
    """What a match counts for: 1 if it is exact, and 0 at the gate."""
    return 1 - (apart / _GATE) ** 2
