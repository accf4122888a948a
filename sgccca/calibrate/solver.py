"""The one solver: robust bundle adjustment of cameras to boxes (Triggs et al. 2000).

It alternates as expectation maximisation does. The likelihood weighs each reading of each person's
boxes. Then the cameras take a damped Gauss-Newton step, from which the Schur complement has removed
the bodies, and each detector's noise and share of legless boxes are estimated anew.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from sgccca.calibrate.likelihood import (
    LEGS,
    STATURE,
    Explanation,
    Sightings,
    explain,
    fit_bodies,
    prior_around,
    shrinkage,
)

_FITTED = 16  # the leading numbers of a model: projection, bend, girth and lowest
_WORTH = 100  # boxes that a camera's matches are worth at most, since their errors are alike
_NOISE_RANGE = np.array([[0.02, 0.015, 0.015, 0.04], [0.14, 0.14, 0.1, 0.35]])  # metres
_ANNEALING = 0.85  # a step; noise that falls faster locks in whichever matches happen to fit
_DELTA = 1e-6
_DAMPING = (0.3, 30.0)  # of the first step and the last, which must leave no error of its own
_OWN_STATURE = 0.3  # see `_Linearised`
_CUT_WEIGHT = 0.05  # of an edge on the picture's border, which helps to match but would bias a fit


@dataclass(frozen=True, eq=False)
class Unknowns:
    """What is to be fitted: K numbers for each of C cameras, and what is known of them."""

    # From params [..., C, K] and the models [C] so far, to the models [..., C] that they mean.
    models: Callable[[np.ndarray, np.ndarray], np.ndarray]
    mean: np.ndarray  # [C, K] of a Gaussian prior
    std: np.ndarray  # [C, K] by which a camera differs from the others
    common: np.ndarray  # [K] by which all cameras may differ from `mean` together
    step: np.ndarray  # [K] the largest one
    bounds: tuple[np.ndarray | float, np.ndarray | float] = (-np.inf, np.inf)

    def precision(self, cameras: np.ndarray) -> np.ndarray:
        """[c, K, c, K] of the prior, by the Sherman-Morrison formula."""
        own = self.std[cameras].T ** -2.0
        shared = self.common**2 / (1 + self.common**2 * own.sum(1))
        blocks = own[:, None] * (np.eye(len(cameras)) - (shared[:, None] * own)[..., None])
        return np.einsum("kab,kl->akbl", blocks, np.eye(len(own)))


def adjust(
    unknowns: Unknowns,
    params: np.ndarray,
    models: np.ndarray,
    seen: Sightings,
    steps: int,
    held: Collection[int] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """The params [C, K] and models [C] that best explain the boxes. `held` cameras stay put."""
    seen, params = seen.take(np.lexsort(seen.camera.T)), params.copy()
    cameras, size = np.unique(seen.camera), params.shape[1]
    movable = np.repeat(~np.isin(cameras, list(held)), size)
    worth = min(1, _WORTH * len(cameras) / max(seen.camera.size, 1))
    precision = unknowns.precision(cameras).reshape(len(cameras) * size, -1)
    damping = np.diag(np.tile(unknowns.step**-2.0, len(cameras)))
    for caution in np.geomspace(*_DAMPING, steps) if movable.any() else ():
        varied = unknowns.models(params + _DELTA * np.eye(size + 1, size, -1)[:, None], models)
        numbers = varied.view(float).reshape(*varied.shape, -1)[:, cameras, :_FITTED]
        tangent = ((numbers[1:] - numbers[0]) / _DELTA).transpose(1, 2, 0)  # [c, 16, K]
        linear = _Linearised(varied[0], seen, explain(varied[0], seen))
        normal, gradient = linear.normal_equations(cameras, tangent)
        normal = worth * normal + precision + caution * damping
        gradient = worth * gradient + precision @ (params - unknowns.mean)[cameras].ravel()
        low, high = ((params[cameras] == bound).ravel() for bound in unknowns.bounds)
        free = np.flatnonzero(movable & ~np.where(gradient > 0, low, high))
        step = np.zeros((len(cameras), size))
        step.flat[free] = -np.linalg.solve(normal[np.ix_(free, free)], gradient[free])
        length = abs(step / unknowns.step).max(1, keepdims=True)
        length = length.max() if seen.camera.shape[1] > 1 else length  # else they are independent
        params[cameras] = (params[cameras] + step / np.maximum(length, 1)).clip(*unknowns.bounds)
        models = linear.detectors()
    return params, unknowns.models(params, models)


class _Linearised:
    """The R probable readings of people's boxes. Residuals [R, V, 4] are over their std.

    They are differentiated as errors in the picture, at the edge that the body would have. As
    errors in metres, they would all be lessened by shrinking the world. Likewise the body is given
    a nearly usual stature, or else the fit would favour cameras that make all people alike.
    """

    def __init__(self, models: np.ndarray, seen: Sightings, found: Explanation) -> None:
        posterior = found.posterior(models["hidden"][seen.camera])
        self.hidden = _legless_shares(models, seen, posterior @ found.reading)
        person, which = np.nonzero(posterior > 0.08)
        self.models, self.seen, self.edges = models, seen.take(person), found.edges
        views = seen.camera.shape[1]
        self.box, self.legless = person[:, None] * views + np.arange(views), found.reading[which]
        self.body, self.chance = found.body[person, which], posterior[person, which]
        self.weight = self.chance * found.weight[person, which]
        self.terms = found.edges.terms[self.box, self.legless]
        self.residual = (self.terms[..., :4] @ self.body[:, None, :, None])[..., 0]
        self.residual += self.terms[..., 4]
        self.covariance = found.covariance[person, which]

    def normal_equations(
        self, cameras: np.ndarray, tangent: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """[c K, c K] and [c K], given each camera's d model / d params [c, 16, K]."""
        usual = self.body.copy()
        usual[:, 2:] = STATURE + _OWN_STATURE * (usual[:, 2:] - STATURE)
        by_model, by_body, residual = self._derivatives(usual)
        terms = np.concatenate([by_body, residual], 2)
        step, covariance, _, _ = fit_bodies(terms, prior_around(usual))
        residual, weight = residual + by_body @ step[..., None], self.weight[:, None, None]
        count, _, size = tangent.shape
        normal, gradient = np.zeros((count * size,) * 2), np.zeros(count * size)
        camera = np.searchsorted(cameras, self.seen.camera)
        starts = np.flatnonzero(np.diff(camera, axis=0, prepend=-1).any(1))
        for rows in map(slice, starts, [*starts[1:], None]):
            own, views = camera[rows.start], camera.shape[1]
            jacobian = np.zeros((*residual[rows].shape[:2], views * size))
            for v in range(views):
                block = by_model[rows, v].reshape(-1, _FITTED) @ tangent[own[v]]
                jacobian[:, 4 * v : 4 * v + 4, v * size : (v + 1) * size] = block.reshape(
                    -1, 4, size
                )
            taken_up = covariance[rows] @ by_body[rows].swapaxes(1, 2) @ jacobian
            reduced = (jacobian - by_body[rows] @ taken_up).reshape(-1, views * size)
            weighted = (weight[rows] * jacobian).reshape(-1, views * size).T
            columns = (own[:, None] * size + np.arange(size)).ravel()
            normal[np.ix_(columns, columns)] += weighted @ reduced
            gradient[columns] += weighted @ residual[rows].ravel()
        return normal, gradient

    def detectors(self) -> np.ndarray:
        """The models, with the noise and the share of legless boxes that the residuals show."""
        models, camera, cut = self.models.copy(), self.seen.camera, self.seen.cut

        models["hidden"] = self.hidden
        if camera.shape[1] > 1:  # one box alone fits almost any body
            slope = self.terms[..., :4]
            leverage = np.einsum("rvei,rvei->rve", slope @ self.covariance[:, None], slope)
            key = 4 * camera[..., None] + self.edges.part[self.box, self.legless]
            squares, freedom = (
                np.bincount(key[~cut], values[~cut], 4 * len(models)).reshape(-1, 4)
                for values in (
                    self.weight[:, None, None] * self.residual**2,
                    self.chance[:, None, None] * (1 - leverage),
                )
            )
            pooled = (squares[:, :LEGS].sum(1) + 1) / (freedom[:, :LEGS].sum(1) + 1)
            usual = np.ones(squares.shape)
            usual[:, :LEGS] = pooled[:, None]
            factor = np.sqrt((squares + 10 * usual) / (freedom + 10)).clip(_ANNEALING)
            models["noise"] = (models["noise"] * factor).clip(*_NOISE_RANGE)
        return models

    def _derivatives(self, body: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the residuals: [R, V, 4, 16] by the model, and [R, 4 V, 4] by the body."""
        edges, box, model = self.edges, self.box, self.models[self.seen.camera]
        std, level = edges.std[box, self.legless], edges.level[box, self.legless]
        line, normal = edges.line[box] / std[..., None], edges.normal[box]
        x, y, height, radius = body.T[..., None, None]
        residual = (self.terms[..., :4] @ body[:, None, :, None])[..., 0] + self.terms[..., 4]
        reach = edges.girth[box] * radius / np.hypot(normal[..., 0], normal[..., 1]).clip(1e-6)
        touch = [x + reach * normal[..., 0], y + reach * normal[..., 1], level * height]
        point = np.stack([*touch, np.ones_like(reach)], -1)
        ahead = model["projection"][..., None, 2, :]  # [R, V, 1, 4]
        depth = (point @ ahead.swapaxes(2, 3))[..., 0].clip(0.3)
        line[..., 2] -= residual / depth

        by_model = np.empty((*std.shape, _FITTED))
        by_model[..., :12] = np.einsum("rvei,rvej->rveij", line, point).reshape(*std.shape, 12)
        points = self.seen.points
        offset = (points[:, :, ::2] + points[:, :, 1::2]) / 2 - model["axis"][:, :, None]
        across = line[..., :2]
        offset += across * (residual / depth / np.square(across).sum(3).clip(1e-18))[..., None]
        outward = np.einsum("rvei,rvei->rve", line[..., :2], offset) * depth
        by_model[..., 12:14] = -outward[..., None] * (offset / shrinkage(model, offset)) ** 2
        by_model[..., 14] = self.terms[..., 3] * radius / model["girth"][..., None]
        by_model[..., 15] = normal[..., 2] * height / std * (level != edges.level[box, 0])

        by_body, recession = self.terms[..., :4].copy(), residual / depth
        by_body[..., :2] -= recession[..., None] * ahead[..., :2]
        by_body[..., 2] -= recession * ahead[..., 2] * level
        heed = np.where(self.seen.cut, _CUT_WEIGHT, 1.0)
        by_model, by_body, residual = (
            by_model * heed[..., None],
            by_body * heed[..., None],
            residual * heed,
        )
        return by_model, by_body.reshape(len(body), -1, 4), residual.reshape(len(body), -1, 1)


def _legless_shares(models: np.ndarray, seen: Sightings, legless: np.ndarray) -> np.ndarray:
    """[C] from each box's chance [M, V]. One that the picture cuts says nothing of furniture."""
    inside = ~seen.cut[..., 3]
    boxes, total = (
        np.bincount(seen.camera[inside], w, len(models)) for w in (None, legless[inside])
    )
    return ((total + 3 * models["hidden"]) / (boxes + 3)).clip(0.01, 0.95)
