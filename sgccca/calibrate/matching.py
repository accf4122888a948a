"""Where fitted cameras put each box's person, which boxes then match, and how many by chance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from sgccca.calibrate import pinholes as model
from sgccca.calibrate.pinholes import Pinholes
from sgccca.check.agreement import SHIFTS, Agreement
from sgccca.geometry import person
from sgccca.geometry.person import HIDDEN_MEAN, HIDDEN_STD, PERSON_HEIGHT
from sgccca.utils.arrays import equal_pairs, mutual_best, to_xy

_SWAY = 0.04  # metres by which a body is no upright line
_CUT_HEAD_WEIGHT = 0.3  # of a head's height where the picture cuts it off
_GATE = 14.0  # squared Mahalanobis distance
_SPOT = 0.7  # metres


@dataclass(frozen=True, eq=False)
class Heads:
    """Each box's head as a Gaussian that is long along the viewing ray."""

    box: np.ndarray  # [n] into the observations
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


def locate_at(pinholes: Pinholes, camera: int, ticks: np.ndarray) -> Heads:
    """The camera's boxes at these ticks of its group's clock."""
    instant, box = pinholes.obs.at(camera, ticks + pinholes.shift[camera])
    return locate(pinholes, box, instant)


def locate(pinholes: Pinholes, box: np.ndarray, instant: np.ndarray | None = None) -> Heads:
    """Where each of the boxes [n] alone puts its person's head.

    The box's width gives a first distance. Two Kalman updates add that the head is at a typical
    height, and that the lower edge is on the floor, or else at the height where hidden legs end.
    The last two cases are mixed by their likelihoods.
    """
    obs, camera = pinholes.obs, pinholes.obs.camera[box]
    if len(box) and (camera == camera[0]).all():
        camera = camera[:1]  # broadcasts, which is faster
    params = pinholes.params.T[:, camera]
    rotation, centre = (x[..., camera] for x in model.pose(pinholes.params.T, pinholes.pivot.T))
    focal = np.exp(params[model.FOCAL])
    middle, top, bottom, width = obs.edges[:, box]
    side_cut, top_cut, bottom_cut = obs.cut[:, box]

    # Per metre of depth: across [n], and down [3, n] to the box's centre, top and bottom.
    across = (middle - params[model.AXIS_U]) / focal
    down = np.array([(top + bottom) / 2, top, bottom]) - params[model.AXIS_V]
    down /= focal * np.exp(params[model.ASPECT])
    shrink = np.ones_like(down)
    for _ in range(4):
        shrink = model.radial_factor(params[model.BARREL], (across**2 + down**2) / shrink**2)
    across, down, shrink = across / shrink[0], down / shrink, shrink[0]

    bearing = rotation[0, :2] * across + rotation[1, :2] * down[0] + rotation[2, :2]
    reach = np.hypot(*bearing) + 1e-6  # metres over the ground per metre of depth
    bearing /= reach
    row = rotation[1, :, None] - down[1:] * rotation[2, :, None]  # normals of the edges' planes
    upright = np.maximum(-row[2], 0.15)
    slope = (row[0] * bearing[0] + row[1] * bearing[1]) / upright  # rise per metre: head, foot

    full_width, angle = model.box_width(params, rotation, across), width / focal / shrink
    depth = full_width / angle
    depth = np.where(side_cut, np.minimum(depth, PERSON_HEIGHT * focal / (bottom - top)), depth)
    mean = depth * reach
    by_width = _Distance(mean, (mean * np.where(side_cut, 1.0, person.WIDTH_STD)) ** 2)
    edge = (PERSON_HEIGHT * pinholes.noise[camera]) ** 2
    edge = edge + (0.5 * obs.pixel[camera] * depth / focal) ** 2

    head_variance = 2 * person.HEIGHT_STD**2 + edge / upright[0] ** 2 + top_cut
    by_head = by_width.given(slope[0], PERSON_HEIGHT - centre[2], head_variance)
    floor = slope[1] * person.FOOT_RADIUS - centre[2]
    whole = by_head.given(slope[1], floor, edge / upright[1] ** 2)
    legless = by_head.given(slope[1], floor + HIDDEN_MEAN, HIDDEN_STD**2 * (1 + bottom_cut))
    hidden = np.where(bottom_cut, 1, pinholes.hidden[camera])
    footed = (1 - hidden) * whole.likelihood
    footed = footed / (footed + hidden * legless.likelihood + 1e-300)
    distance = (footed * whole.mean + (1 - footed) * legless.mean).clip(0.2)
    variance = footed * whole.variance + (1 - footed) * legless.variance + (0.015 * distance) ** 2
    variance += footed * (1 - footed) * (whole.mean - legless.mean) ** 2

    ray = np.array([*bearing, slope[0]])
    head = centre + distance * ray
    head[2] = np.where(top_cut, head[2].clip(PERSON_HEIGHT), head[2])
    ray[2] *= ~top_cut
    beyond = obs.side[box] * (full_width - angle * distance / reach).clip(0) / 2
    return Heads(
        box=box,
        instant=np.zeros_like(box) if instant is None else instant,
        head=head + beyond * rotation[0],
        ray=np.sqrt(variance) * ray,
        blur=edge + _SWAY**2 + 0.08**2 * side_cut,
        size=PERSON_HEIGHT * focal * shrink * upright[0] * reach / distance.clip(1),
        footed=footed,
        headed=~top_cut,
    )


class _Distance(NamedTuple):
    """A Gaussian over each person's metres from the camera, over the ground."""

    mean: np.ndarray
    variance: np.ndarray
    likelihood: np.ndarray | float = 1.0  # of the latest cue

    def given(self, rise: np.ndarray, height: np.ndarray, noise: np.ndarray) -> "_Distance":
        """After the cue that rise × distance = height, whose variance is `noise`."""
        total, innovation = noise + rise**2 * self.variance, height - rise * self.mean
        return _Distance(
            self.mean + innovation * rise * self.variance / total,
            self.variance * noise / total,
            (1 + innovation**2 / total / 6) ** -3.5 / np.sqrt(total),
        )


def match(
    first: Heads, second: Heads, slack: float = 1.0, instant: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Simultaneous boxes that are mutual nearest neighbours: (i, j, squared Mahalanobis distance).

    `slack` multiplies all standard deviations. `instant` replaces those of `first`.
    """
    i, j = equal_pairs(first.instant if instant is None else instant, second.instant)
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
        vector[2] *= np.where(first.headed[i] & second.headed[j], 1, _CUT_HEAD_WEIGHT)
    aa, bb, ab = (a * a).sum(0) + blur, (b * b).sum(0) + blur, (a * b).sum(0)
    along_a, along_b = (a * gap).sum(0), (b * gap).sum(0)
    determinant = aa * bb - ab**2
    explained = (bb * along_a**2 - 2 * ab * along_a * along_b + aa * along_b**2) / determinant
    distance2 = ((gap * gap).sum(0) - explained).clip(0) / blur / slack**2

    likelihood = -4.5 * np.log1p(distance2 / 6) - np.log(determinant * blur) / 2
    kept = mutual_best(i, j, likelihood) & (distance2 < _GATE)
    return i[kept], j[kept], distance2[kept]


@dataclass(frozen=True)
class Confirmation:
    """How many of some cameras' boxes the others confirm, less those that they would by chance.

    The quality is `check`'s `Agreement`, of heads under the fitted model. Boxes are weighted by
    visit, which is one spot in one period, so that someone who stands counts about once.
    """

    boxes: float
    visits: float
    quality: float  # those as a share of the visits to ground that the others cover: 0 to 1
    breadth: float  # metres: the confirmed visits' standard deviation across their main line


def confirmation(own: list[Heads], others: list[Heads], ticks: int, periods: int) -> Confirmation:
    """Of the boxes in `own` against those in `others`, all sampled at the same so many `ticks`."""
    spots = np.unique((np.concatenate([other.ground for other in others]) / _SPOT).round()) * _SPOT
    if len(spots) == 0:
        return Confirmation(0, 0, 0, 0)
    covered, parts = KDTree(to_xy(spots)), []
    for heads in own:
        shared = covered.query(heads.head[:2].T, distance_upper_bound=_SPOT)[0] < np.inf
        columns = heads.ground, heads.instant * periods // ticks, *_matched(heads, others, ticks)
        parts.append([column[..., shared] for column in columns])
    ground, period, partner, scores = (np.concatenate(v, -1) for v in zip(*parts, strict=True))
    if len(ground) == 0:
        return Confirmation(0, 0, 0, 0)

    visit = np.unique((ground / _SPOT).round(), return_inverse=True)[1] * periods + period
    weight = 1 / (np.bincount(visit)[visit] + 1)
    by_box = Agreement.of(scores, np.ones(len(ground)))
    by_visit = by_box.weighted(weight / weight.mean())
    visits, breadth = by_visit.excess * weight.sum(), _breadth(ground, partner, weight * scores[0])
    return Confirmation(by_box.gain.sum(), max(visits, 0), max(by_visit.quality, 0), breadth)


def _matched(heads: Heads, others: list[Heads], ticks: int) -> tuple[np.ndarray, np.ndarray]:
    """Where a match of each box stands [n], and its best score [3, n] at each of `SHIFTS`."""
    partner, scores = heads.ground, np.zeros((len(SHIFTS), len(heads.box)))
    for best, shift in zip(scores, SHIFTS, strict=True):
        instant = (heads.instant + round(shift * ticks)) % ticks
        for other in others:
            i, j, distance2 = match(heads, other, instant=instant)
            best[i] = np.maximum(best[i], 1 - (distance2 / _GATE) ** 2)
            if not shift:
                partner[i] = other.ground[j]
    return partner, scores


def _breadth(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> float:
    """From the covariance between two cameras' positions, in which their noises cancel."""
    if weight.sum() == 0:
        return 0
    first, second = (side - np.average(side, weights=weight) for side in (first, second))
    both = np.average(first * second.conj(), weights=weight).real
    difference = abs(np.average(first * second, weights=weight))
    return float(np.sqrt(max(both - difference, 0) / 2))
