"""How far boxes lie from those that cameras would draw, and the equations that reduce it.

Each of M people is seen in V boxes: one, to level a camera on its own, or two. A person is a
ground position and a height, and is eliminated by the Schur complement.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sgccca.calibrate import pinholes as model
from sgccca.calibrate.locate import HIDDEN_SPREAD, HIDDEN_UP_TO
from sgccca.calibrate.pinholes import PARAMETERS, Pinholes
from sgccca.calibrate.sightings import Sightings
from sgccca.core.scale import PERSON_HEIGHT

NOISIEST = 0.08  # beyond this the model does not describe the boxes
BEYOND_DOUBT = 0.8  # probability that a box ends at the feet
_NUDGE = 1e-6
_NOISE_RANGE, _HIDDEN_RANGE = (0.008, NOISIEST), (0.01, 0.95)
_COOLING = 0.85  # a step; noise that falls faster locks in whichever matches happen to fit


@dataclass(frozen=True, eq=False)
class Bundle:
    """Residuals are [M, V, 5]: middle column, top, bottom, log width, and the bottom again as
    that of a box without legs. All but the width are in body heights.
    """

    camera: np.ndarray  # [M, V] into the cameras being fitted
    pivot: np.ndarray  # [C, 2]
    seen: np.ndarray  # [5, 1, M × V]
    unit: np.ndarray  # [5, 1, M × V]
    cut: np.ndarray  # [3, M, V]
    side: np.ndarray  # [M × V] the border that cuts the box: -1, 0 or 1
    grain: np.ndarray  # [M, V] variance from the size of a pixel

    @classmethod
    def of(
        cls,
        sightings: Sightings,
        pinholes: Pinholes,
        boxes: np.ndarray,
        cameras: np.ndarray,
        camera: np.ndarray,
        size: np.ndarray,
    ) -> Self:
        edges = sightings.edges[:, None, boxes.ravel()]
        size = np.maximum(size, edges[2] - edges[1])
        return cls(
            camera,
            pinholes.pivot[cameras],
            np.array([*edges[:3], np.log(edges[3]), edges[2]]),
            np.array([size, size, size, np.ones_like(size), size]),
            sightings.cut[:, boxes],
            sightings.side[boxes.ravel()],
            (0.5 * sightings.pixel[cameras][camera] / size.reshape(boxes.shape)) ** 2,
        )

    def _residuals(self, values: np.ndarray, person: np.ndarray) -> np.ndarray:
        """[M, V, 5, S] for values [12, S, C] and people [3, S, M]."""
        person = np.repeat(person, self.camera.shape[1], 2)
        row = (self.seen[1, 0] + self.seen[2, 0]) / 2
        drawn = model.draw_boxes(values, self.pivot, self.camera.ravel(), person, row)
        waist = drawn[2] + (drawn[1] - drawn[2]) * HIDDEN_UP_TO / PERSON_HEIGHT
        drawn = np.concatenate([drawn, waist[None]])
        drawn[0] -= self.side * (np.exp(drawn[3]) - np.exp(self.seen[3])).clip(0) / 2
        return (
            ((self.seen - drawn) / self.unit).transpose(2, 0, 1).reshape(*self.camera.shape, 5, -1)
        )

    def by_person(self, values: np.ndarray, person: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residuals, and how much each person's three numbers reduce them [M, V, 5, 3]."""
        nudged = person[:, None] + _NUDGE * np.eye(3, 4, 1)[..., None]
        residuals = self._residuals(values.T[:, None], nudged)
        return residuals[..., 0], (residuals[..., :1] - residuals[..., 1:]) / _NUDGE

    def noise(self, residual: np.ndarray, footed: np.ndarray, before: np.ndarray) -> np.ndarray:
        """[C] from the best-fitting third of the people, so that wrong matches hardly raise it."""
        trusted = np.dstack([~self.cut[0], ~self.cut[1], footed > BEYOND_DOUBT])
        error, freedom = (trusted * residual[..., :3] ** 2).sum((1, 2)), trusted.sum((1, 2)) - 3
        counted = freedom > 0
        ratio = error[counted] / (0.45 * (freedom[counted] - 0.6) ** 1.17)  # near χ²'s own quantile
        noise = before.copy()
        for camera in range(len(noise)):
            own = ratio[(self.camera[counted] == camera).any(1)]
            if len(own) >= 10:
                noise[camera] = np.sqrt(np.partition(own, rank := int(0.35 * len(own)))[rank])
        return noise.clip(_COOLING * before).clip(*_NOISE_RANGE)

    def hidden(self, footed: np.ndarray, before: np.ndarray) -> np.ndarray:
        """[C] the share of boxes that end above the feet though the picture does not cut them."""
        camera, inside = self.camera.ravel(), ~self.cut[2].ravel()
        legless = np.bincount(camera, inside * (1 - footed.ravel()))
        return ((legless + 3 * before) / (np.bincount(camera, inside) + 3)).clip(*_HIDDEN_RANGE)

    def footed(self, residual: np.ndarray, noise: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """[M, V] the probability that each box ends at the feet."""
        above = -residual[..., 2] * PERSON_HEIGHT
        spread = PERSON_HEIGHT * np.sqrt(noise[self.camera] ** 2 + self.grain)
        whole = (1 - hidden[self.camera]) * (1 + (above / spread) ** 2 / 6) ** -3.5 / spread
        legless = np.exp(-(((above - HIDDEN_UP_TO) / HIDDEN_SPREAD) ** 2) / 2) / HIDDEN_SPREAD
        legless *= hidden[self.camera] * np.where(above > 0, 1, 0.3)
        # The box's shape tells too, and does not depend on where the floor is taken to be.
        slim = np.log((1 - above / PERSON_HEIGHT).clip(0.1)) - residual[..., 3]
        legless *= np.exp((-(slim + 0.3) * 6).clip(-1.5, 2.5) * ~self.cut[0] * ~self.cut[1])
        return ~self.cut[2] * whole / (whole + legless)

    def weights(
        self, noise: np.ndarray, footed: np.ndarray, person: np.ndarray, residual: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Precisions under Student's t: of the residuals [M, V, 5], and of the heights [M]."""
        variance = noise[self.camera] ** 2 + self.grain
        edge = np.dstack(
            [1 / (variance + 0.05**2 * self.cut[0]), ~self.cut[1] / variance, footed / variance]
        )
        belief = 1 / (1 + (edge * residual[..., :3] ** 2).sum((1, 2)) / 8)
        # One person's girth repeats in all their boxes, so a width counts for less than it seems.
        width = 0.4 * ~self.cut[0] / (model.WIDTH_SPREAD**2 + residual[..., 3] ** 2 / 4) + 0.1
        height = 1 / (model.HEIGHT_SPREAD**2 + (person[2] - PERSON_HEIGHT) ** 2 / 4)
        waist = (1 - footed) * ~self.cut[2] * (PERSON_HEIGHT / HIDDEN_SPREAD) ** 2
        return np.dstack([edge, width, waist]) * belief[:, None, None], height * belief

    def _eliminate(
        self,
        person: np.ndarray,
        residual: np.ndarray,
        by_person: np.ndarray,
        weight: tuple[np.ndarray, np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Weighted Jacobians [M, 3, 5 V], each person's covariance [M, 3, 3] and step [M, 3, 1]."""
        people = len(residual)
        slope = by_person.reshape(people, -1, 3)
        weighted = (slope * weight[0].reshape(people, -1, 1)).transpose(0, 2, 1)
        normal = weighted @ slope + 0.01 * np.eye(3)
        normal[:, 2, 2] += weight[1]
        pull = weighted @ residual.reshape(people, -1, 1)
        pull[:, 2, 0] += weight[1] * (PERSON_HEIGHT - person[2])
        covariance = _inverse(normal)
        return weighted, covariance, covariance @ pull

    def settle(
        self, values: np.ndarray, person: np.ndarray, weight: tuple[np.ndarray, np.ndarray]
    ) -> np.ndarray:
        """The people after one Gauss-Newton step under fixed cameras."""
        step = self._eliminate(person, *self.by_person(values, person), weight)[2][..., 0].T
        person = person + step / np.maximum(np.hypot(step[0], step[1]) / 3, 1)
        person[2] = person[2].clip(0.6, 2.6)
        return person

    def reduced(
        self,
        values: np.ndarray,
        person: np.ndarray,
        residual: np.ndarray,
        by_person: np.ndarray,
        weight: tuple[np.ndarray, np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cameras' normal equations: [12 C, 12 C] and [12 C]."""
        people, views = self.camera.shape
        nudged = values.T[:, None] + _NUDGE * np.eye(PARAMETERS)[..., None]
        by_camera = (residual[..., None] - self._residuals(nudged, person[:, None])) / _NUDGE
        blocks = np.zeros((people, views, 5, views, PARAMETERS))
        for view in range(views):
            blocks[:, view, :, view] = by_camera[:, view]
        slope = blocks.reshape(people, 5 * views, -1)

        weighted, covariance, step = self._eliminate(person, residual, by_person, weight)
        by_person, edge = by_person.reshape(people, -1, 3), weight[0].reshape(people, -1, 1)
        left = edge * (residual.reshape(people, -1, 1) - by_person @ step)
        unexplained = edge * (slope - by_person @ (covariance @ weighted @ slope))

        normal, gradient = np.zeros((values.size, values.size)), np.zeros(values.size)
        starts = np.flatnonzero(np.diff(self.camera, axis=0, prepend=-1).any(1))
        for start, end in zip(starts, [*starts[1:], people], strict=True):
            own = (self.camera[start, :, None] * PARAMETERS + np.arange(PARAMETERS)).ravel()
            block = slope[start:end].reshape(-1, len(own)).T
            normal[np.ix_(own, own)] += block @ unexplained[start:end].reshape(-1, len(own))
            gradient[own] += block @ left[start:end].ravel()
        return normal, gradient


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """Of symmetric [M, 3, 3], by cofactors: several times faster than LAPACK's loop."""
    (a, b, c), (_, d, e), (_, _, f) = matrix.transpose(1, 2, 0)
    first = [d * f - e * e, c * e - b * f, b * e - c * d]
    middle = b * c - a * e
    rest = [[first[1], a * f - c * c, middle], [first[2], middle, a * d - b * b]]
    inverse = np.array([first, *rest]) / (a * first[0] + b * first[1] + c * first[2])
    return np.ascontiguousarray(inverse.transpose(2, 0, 1))
