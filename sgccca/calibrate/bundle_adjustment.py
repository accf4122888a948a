"""Robust bundle adjustment of cameras and people to boxes (Triggs et al. 2000).

Each of M people is seen in V boxes: one, to level a camera on its own, or two. A person is a
ground position and a height. Residuals are [M, V, 5]: middle column, top, bottom, log width, and
the bottom again as that of a box without legs. All but the width are in body heights.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sgccca.calibrate.matching import locate
from sgccca.calibrate.pinholes import LOWER, PARAMETERS, UPPER, Pinholes, draw_boxes
from sgccca.geometry.person import HEIGHT_STD, HIDDEN_MEAN, HIDDEN_STD, PERSON_HEIGHT, WIDTH_STD

MAX_NOISE = 0.08  # beyond this the model does not describe the boxes
_NOISE_RANGE, _HIDDEN_RANGE = (0.008, MAX_NOISE), (0.01, 0.95)
_MAX_FOOT_NOISE = 0.035  # or else hidden legs would pass for noisy boxes of short people
_ANNEALING = 0.85  # a step; noise that falls faster locks in whichever matches happen to fit
_SURE = 0.8  # probability that a box ends at the feet
_EFFECTIVE_BOXES = 150  # that a camera's matches are worth at most, against the priors
_MAX_STEP = np.array([0.2, 0.2, 0.3, 0.5, 0.15, 0.1, 0.35, 0.1, 0.05, 0.05, 0.1, 0.3])
_CONVERGED = 0.01  # of the largest step
_DELTA = 1e-6  # of finite differences


def adjust(pinholes: Pinholes, boxes: np.ndarray, steps: int, held: Sequence[int] = ()) -> Pinholes:
    """The cameras that best explain `boxes` [M, V], whose rows each show one person.

    Damped Gauss-Newton steps minimise Σ w r² plus the cameras' Gaussian priors. Before each, the
    weights w, each camera's noise and its share of hidden feet are estimated anew, as in EM.
    The `held` cameras stay as they are.
    """
    bundle = _Bundle(pinholes, boxes[np.lexsort(pinholes.obs.camera[boxes].T)])
    cameras, worth = bundle.cameras, min(1, _EFFECTIVE_BOXES * len(bundle.cameras) / boxes.size)
    mean, precision = pinholes.prior_mean[cameras], pinholes.prior_std[cameras] ** -2.0
    free = np.flatnonzero(np.repeat(~np.isin(cameras, held), PARAMETERS))
    for _ in range(steps):
        bundle.reweight()
        normal, gradient = bundle.reduced_camera_system()
        normal = worth * normal + np.diag((precision + 0.05 / _MAX_STEP**2).ravel())
        gradient = worth * gradient + (precision * (mean - bundle.params)).ravel()
        step = np.zeros_like(bundle.params)
        step.flat[free] = np.linalg.solve(normal[np.ix_(free, free)], gradient[free])
        size = abs(step / _MAX_STEP).max()
        bundle.params = (bundle.params + step / max(size, 1)).clip(LOWER, UPPER)
        bundle.move_people()
        if size < _CONVERGED:
            break
    params, noise, hidden = pinholes.params.copy(), pinholes.noise.copy(), pinholes.hidden.copy()
    params[cameras], noise[cameras], hidden[cameras] = bundle.params, bundle.noise, bundle.hidden
    return replace(pinholes, params=params, noise=noise, hidden=hidden)


class _Bundle:
    """The state of one adjustment, over the C cameras that its boxes are of."""

    def __init__(self, pinholes: Pinholes, boxes: np.ndarray) -> None:
        obs, alone = pinholes.obs, locate(pinholes, boxes.ravel())
        self.cameras, camera = np.unique(obs.camera[boxes], return_inverse=True)
        self.camera: np.ndarray = camera.reshape(boxes.shape)  # [M, V] into `cameras`
        self.params, self.pivot = pinholes.params[self.cameras], pinholes.pivot[self.cameras]
        self.noise, self.hidden = pinholes.noise[self.cameras], pinholes.hidden[self.cameras]
        self.cut, self.side = obs.cut[:, boxes], obs.side[boxes.ravel()]
        edges = obs.edges[:, None, boxes.ravel()]
        size = np.maximum(alone.size, edges[2] - edges[1])
        self.seen = np.array([*edges[:3], np.log(edges[3]), edges[2]])  # [5, 1, M × V]
        self.unit = np.array([size, size, size, np.ones_like(size), size])
        self.pixel_variance = (0.5 * obs.pixel[obs.camera[boxes]] / size.reshape(boxes.shape)) ** 2

        trust = 1 / (alone.ray**2).sum(0).reshape(boxes.shape)
        self.person = (alone.head.reshape(3, *boxes.shape) * trust).sum(2) / trust.sum(1)  # [3, M]
        self.footed, self.paired = alone.footed.reshape(boxes.shape), boxes.shape[1] > 1
        self.residual: np.ndarray = np.zeros((*boxes.shape, 5))
        # An uncertain foot must not place its person, or it would go on to confirm itself.
        self._set_weights(self.footed * (self.footed > _SURE) if self.paired else self.footed)
        self.move_people()
        self.move_people()

    def reweight(self) -> None:
        self._linearise()
        if self.paired:
            self.footed = self._foot_probability()
            self.noise = self._noise()
        # Boxes that the picture cuts say nothing of how often furniture hides feet.
        camera, inside = self.camera.ravel(), ~self.cut[2].ravel()
        legless = np.bincount(camera, inside * (1 - self.footed.ravel())) + 3 * self.hidden
        self.hidden = (legless / (np.bincount(camera, inside) + 3)).clip(*_HIDDEN_RANGE)
        self._set_weights(self.footed)

    def move_people(self) -> None:
        """One Gauss-Newton step under fixed cameras and weights."""
        self._linearise()
        step = self._solve_people()[2][..., 0].T
        self.person = self.person + step / np.maximum(np.hypot(step[0], step[1]) / 3, 1)
        self.person[2] = self.person[2].clip(0.6, 2.6)

    def reduced_camera_system(self) -> tuple[np.ndarray, np.ndarray]:
        """Normal equations [12 C, 12 C] and [12 C], with people removed by the Schur complement."""
        people, views = self.camera.shape
        varied = self.params.T[:, None] + _DELTA * np.eye(PARAMETERS)[..., None]
        moved = self._residuals(varied, self.person[:, None])
        blocks = np.zeros((people, views, 5, views, PARAMETERS))
        for view in range(views):
            blocks[:, view, :, view] = (self.residual[:, view, :, None] - moved[:, view]) / _DELTA
        by_camera = blocks.reshape(people, 5 * views, -1)

        weighted, covariance, step = self._solve_people()
        left = self.weight * (self.residual.reshape(people, -1, 1) - self.by_person @ step)
        reduced = self.weight * (by_camera - self.by_person @ (covariance @ weighted @ by_camera))
        normal, gradient = np.zeros((self.params.size,) * 2), np.zeros(self.params.size)
        starts = np.flatnonzero(np.diff(self.camera, axis=0, prepend=-1).any(1))
        for start, end in zip(starts, [*starts[1:], people], strict=True):
            own = (self.camera[start, :, None] * PARAMETERS + np.arange(PARAMETERS)).ravel()
            block = by_camera[start:end].reshape(-1, len(own)).T
            normal[np.ix_(own, own)] += block @ reduced[start:end].reshape(-1, len(own))
            gradient[own] += block @ left[start:end].ravel()
        return normal, gradient

    def _residuals(self, params: np.ndarray, person: np.ndarray) -> np.ndarray:
        """[M, V, 5, S] for S variants of the params [12, S, C] or of the people [3, S, M]."""
        person = np.repeat(person, self.camera.shape[1], 2)
        row = (self.seen[1, 0] + self.seen[2, 0]) / 2
        drawn = draw_boxes(params, self.pivot, self.camera.ravel(), person, row)
        waist = drawn[2] + (drawn[1] - drawn[2]) * HIDDEN_MEAN / PERSON_HEIGHT
        drawn = np.concatenate([drawn, waist[None]])
        drawn[0] -= self.side * (np.exp(drawn[3]) - np.exp(self.seen[3])).clip(0) / 2
        residuals = (self.seen - drawn) / self.unit
        return residuals.transpose(2, 0, 1).reshape(*self.camera.shape, 5, -1)

    def _linearise(self) -> None:
        """Sets the residuals, and how each person's three numbers reduce them [M, 5 V, 3]."""
        varied = self.person[:, None] + _DELTA * np.eye(3, 4, 1)[..., None]
        moved = self._residuals(self.params.T[:, None], varied)
        self.residual = moved[..., 0]
        self.by_person = ((moved[..., :1] - moved[..., 1:]) / _DELTA).reshape(len(moved), -1, 3)

    def _solve_people(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Weighted Jacobians [M, 3, 5 V], each person's covariance [M, 3, 3] and step [M, 3, 1]."""
        weighted = (self.by_person * self.weight).transpose(0, 2, 1)
        normal = weighted @ self.by_person + 0.01 * np.eye(3)
        normal[:, 2, 2] += self.height_weight
        gradient = weighted @ self.residual.reshape(self.weight.shape)
        gradient[:, 2, 0] += self.height_weight * (PERSON_HEIGHT - self.person[2])
        covariance = _inverse(normal)
        return weighted, covariance, covariance @ gradient

    def _set_weights(self, footed: np.ndarray) -> None:
        """Precisions under Student's t: of the residuals [M, 5 V, 1], and of the heights [M]."""
        variance = self.noise[self.camera] ** 2 + self.pixel_variance
        middle = 1 / (variance + 0.05**2 * self.cut[0])
        edge = np.dstack([middle, ~self.cut[1] / variance, footed / variance])
        inlier = 1 / (1 + (edge * self.residual[..., :3] ** 2).sum((1, 2)) / 8)
        # One person's girth repeats in all their boxes, so a width counts for less than it seems.
        width = 0.4 * ~self.cut[0] / (WIDTH_STD**2 + self.residual[..., 3] ** 2 / 4) + 0.1
        height = 1 / (HEIGHT_STD**2 + (self.person[2] - PERSON_HEIGHT) ** 2 / 4)
        waist = (1 - footed) * ~self.cut[2] * (PERSON_HEIGHT / HIDDEN_STD) ** 2
        weight = np.dstack([edge, width, waist]).reshape(len(edge), -1, 1)
        self.weight, self.height_weight = weight * inlier[:, None, None], height * inlier

    def _noise(self) -> np.ndarray:
        """[C] from the best-fitting third of the people, so that wrong matches hardly raise it."""
        trusted = np.dstack([~self.cut[0], ~self.cut[1], self.footed > _SURE])
        error = (trusted * self.residual[..., :3] ** 2).sum((1, 2))
        counted = (freedom := trusted.sum((1, 2)) - 3) > 0
        ratio = error[counted] / (0.45 * (freedom[counted] - 0.6) ** 1.17)  # near χ²'s own quantile
        noise = self.noise.copy()
        for camera in range(len(noise)):
            if len(own := ratio[(self.camera[counted] == camera).any(1)]) >= 10:
                noise[camera] = np.sqrt(np.partition(own, rank := int(0.35 * len(own)))[rank])
        return noise.clip(_ANNEALING * self.noise).clip(*_NOISE_RANGE)

    def _foot_probability(self) -> np.ndarray:
        """[M, V] that each box ends at the feet."""
        above, hidden = -self.residual[..., 2] * PERSON_HEIGHT, self.hidden[self.camera]
        noise = self.noise.clip(max=_MAX_FOOT_NOISE)[self.camera]
        std = PERSON_HEIGHT * np.sqrt(noise**2 + self.pixel_variance)
        whole = (1 - hidden) * (1 + (above / std) ** 2 / 6) ** -3.5 / std
        legless = np.exp(-(((above - HIDDEN_MEAN) / HIDDEN_STD) ** 2) / 2) / HIDDEN_STD
        legless *= hidden * np.where(above > 0, 1, 0.3)
        # The box's shape tells too, and does not depend on where the floor is taken to be.
        slim = np.log((1 - above / PERSON_HEIGHT).clip(0.1)) - self.residual[..., 3]
        legless *= np.exp((-(slim + 0.3) * 6).clip(-1.5, 2.5) * ~self.cut[0] * ~self.cut[1])
        return ~self.cut[2] * whole / (whole + legless)


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """Of symmetric [M, 3, 3], by cofactors: several times faster than LAPACK's loop."""
    (a, b, c), (_, d, e), (_, _, f) = matrix.transpose(1, 2, 0)
    first = [d * f - e * e, c * e - b * f, b * e - c * d]
    middle = b * c - a * e
    rest = [[first[1], a * f - c * c, middle], [first[2], middle, a * d - b * b]]
    inverse = np.array([first, *rest]) / (a * first[0] + b * first[1] + c * first[2])
    return np.ascontiguousarray(inverse.transpose(2, 0, 1))
