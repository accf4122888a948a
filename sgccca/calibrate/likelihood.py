"""How well cameras explain boxes: the one likelihood of `calibrate` and `check`.

The residual is that of `geometry.body`: the metres by which a body sticks out of a box's edge. It
is linear in the body (x, y, height, radius), so the body that some boxes show is found by least
squares, and integrated out. Each box ends at the feet, or where furniture hides the legs, and both
readings are weighed. Errors follow Student's t, so that a wrong box does little harm.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from sgccca.geometry import body
from sgccca.geometry.person import PERSON_HEIGHT
from sgccca.utils.jit import kernel

# All that the likelihood knows of one camera and its detector.
MODEL = np.dtype(
    [
        ("projection", float, (3, 4)),  # metres -> pixels, z up
        ("bend", float, 2),  # a pixel at d from the `axis` belongs at d / (1 - bend · d²)
        ("girth", float),  # by which the detector's boxes are wider than a body
        ("lowest", float),  # share of the height at which a legless box ends
        ("axis", float, 2),
        ("noise", float, 4),  # metres, of an edge at a SIDE, the HEAD, the FEET and hidden LEGS
        ("hidden", float),  # share of boxes that are legless
        ("sway", float),  # metres by which the calibration may misplace a body
    ]
)
LEGS = 3
USUAL = np.array((np.nan, 0, 1.18, 0.42, 0, [*body.EDGE_STD, 0.3], 0.2, 0.1), MODEL)

STATURE, _STATURE_STD = np.array([PERSON_HEIGHT, body.RADIUS]), np.array([0.14, 0.04])
_PRIOR = np.column_stack([np.zeros((2, 2)), np.eye(2), -STATURE]) / _STATURE_STD[:, None]
_FREEDOM = 5.0  # of Student's t
_CUT_STD = 2 * body.HIDDEN_STD  # the border is the same in every box, so its errors do not cancel


class Sightings(NamedTuple):
    """M people, each in V boxes."""

    camera: np.ndarray  # [M, V]
    points: np.ndarray  # [M, V, 8, 2] from `body.edge_points`
    cut: np.ndarray  # [M, V, 4] whether an edge lies on the picture's border

    def take(self, rows: np.ndarray | slice) -> "Sightings":
        return Sightings(*(values[rows] for values in self))

    @staticmethod
    def join(parts: list["Sightings"], axis: int = 0) -> "Sightings":
        return Sightings(*(np.concatenate(values, axis) for values in zip(*parts, strict=True)))


class Edges(NamedTuple):
    """The four edges of N boxes. An axis of length 2 is the reading: whole, or legless."""

    line: np.ndarray  # [N, 4, 3] scaled so that line · projection · point is in metres
    normal: np.ndarray  # [N, 4, 3] of its plane
    girth: np.ndarray  # [N, 4] of the disc that it touches
    level: np.ndarray  # [N, 2, 4] likewise
    part: np.ndarray  # [N, 2, 4]
    std: np.ndarray  # [N, 2, 4] metres
    terms: np.ndarray  # [N, 2, 4, 5] residual / std = terms · (body, 1)


class Explanation(NamedTuple):
    """M people under each of H readings of their boxes."""

    edges: Edges
    reading: np.ndarray  # [H, V] 1 where the box is legless
    body: np.ndarray  # [M, H, 4]
    covariance: np.ndarray  # [M, H, 4, 4]
    weight: np.ndarray  # [M, H] of Student's t: low where the boxes fit badly
    evidence: np.ndarray  # [M, H] the logarithm of the boxes' density

    def posterior(self, hidden: np.ndarray) -> np.ndarray:
        """[M, H] how probable each reading is, if these shares [M or 1, V] of boxes are legless."""
        prior = np.where(self.reading, hidden[:, None], 1 - hidden[:, None]).prod(2)
        joint = prior * np.exp(self.evidence - self.evidence.max(1, keepdims=True))
        return joint / joint.sum(1, keepdims=True)


@np.errstate(all="ignore")
def edges_of(model: np.ndarray, points: np.ndarray, cut: np.ndarray) -> Edges:
    """Of boxes [N, 8, 2] under their cameras' `model` [N], or [1] if all are of one."""
    if model["bend"].any():
        offset = points - model["axis"][:, None]
        points = model["axis"][:, None] + offset / shrinkage(model, offset)
    line = body.edge_lines(points)
    plane = line @ model["projection"]
    length = np.sqrt(np.square(plane[..., :3]) @ np.ones((3, 1)))
    line, plane = line / length, plane / length
    flat, up = np.hypot(plane[..., 0], plane[..., 1]), plane[..., 2]
    level, girth, part = body.touched_discs(flat, up)
    girth = girth * model["girth"][:, None]

    raised = (part == body.FEET) & ~cut
    levels = np.stack([level, np.where(raised, model["lowest"][:, None], level)], 1)
    parts = np.stack([part, np.where(raised & (np.arange(4) == 3), LEGS, part)], 1)
    std = model["noise"][np.arange(len(model))[:, None, None], parts]
    std = np.where(cut[:, None], _CUT_STD[part][:, None], std)
    terms = np.empty((*std.shape, 5))
    terms[..., :2], terms[..., 2] = plane[:, None, :, :2], up[:, None] * levels
    terms[..., 3] = (flat * girth)[:, None]
    terms[..., 4] = (plane[..., 3] - cut * body.HIDDEN_MEAN[part])[:, None]
    return Edges(line, plane[..., :3], girth, levels, parts, std, terms / std[..., None])


def shrinkage(model: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """[N, P, 1] of pixels [N, P, 2] from the axis, by the division model (Fitzgibbon 2001)."""
    return (1 - np.square(offset) @ model["bend"][..., None]).clip(0.3)


def explain(models: np.ndarray, seen: Sightings) -> Explanation:
    """The bodies that best explain the boxes, under the cameras' `models` [C]."""
    people, views = seen.camera.shape
    model = models[seen.camera.ravel()] if len(models) > 1 else models
    edges = edges_of(model, seen.points.reshape(-1, 8, 2), seen.cut.reshape(-1, 4))
    reading = np.array(list(product((0, 1), repeat=views)))
    box, shape = np.arange(people * views).reshape(people, 1, views), (people, len(reading))
    terms = edges.terms[box, reading].reshape(-1, 4 * views, 5)
    found, covariance, misfit, occam = fit_bodies(terms, _PRIOR[None])
    freedom, misfit = _FREEDOM + 4 * views - 2, misfit.reshape(shape)
    sharpness = -np.log(edges.std.prod(2))[box, reading].sum(2)
    evidence = sharpness + occam.reshape(shape) - freedom / 2 * np.log1p(misfit / _FREEDOM)
    weight = freedom / (_FREEDOM + misfit)
    bodies = found.reshape(*shape, 4), covariance.reshape(*shape, 4, 4)
    return Explanation(edges, reading, *bodies, weight, evidence)


def prior_around(bodies: np.ndarray) -> np.ndarray:
    """[K, 2, 5] the terms of people's usual stature, for steps away from these bodies [K, 4]."""
    terms = np.tile(_PRIOR, (len(bodies), 1, 1))
    terms[..., 4] += bodies @ _PRIOR[:, :4].T
    return terms


@kernel
def fit_bodies(
    terms: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """K least-squares problems: the b that minimises |terms · (b, 1)|² + |prior · (b, 1)|².

    Returns b [K, 4], its covariance, the minimum, and half the covariance's log determinant. All
    come from sweeping the normal equations (Goodnight 1979). A problem with a NaN gets b = 0.
    """
    count = len(terms)
    bodies, covariance = np.zeros((count, 4)), np.zeros((count, 4, 4))
    misfit, occam, a = np.full(count, 1e9), np.zeros(count), np.empty((5, 5))
    for k in range(count):
        for i in range(5):
            for j in range(i + 1):
                total = 1e-7 * (i == j < 2)  # even a box on the horizon is somewhere
                for row in range(terms.shape[1]):
                    total += terms[k, row, i] * terms[k, row, j]
                for row in range(2):
                    total += prior[k % len(prior), row, i] * prior[k % len(prior), row, j]
                a[i, j] = a[j, i] = total
        determinant = 1.0
        for p in range(4):
            determinant, inverse = determinant * a[p, p], 1 / a[p, p]
            for i in range(5):
                for j in range(5):
                    if i != p and j != p:
                        a[i, j] -= a[i, p] * a[p, j] * inverse
            for i in range(5):
                a[i, p] = a[p, i] = a[i, p] * inverse
            a[p, p] = -inverse
        if determinant > 0 and np.isfinite(a[4, 4]):
            misfit[k], occam[k] = abs(a[4, 4]), -0.5 * np.log(determinant)
            for i in range(4):
                bodies[k, i] = -a[i, 4]
                for j in range(4):
                    covariance[k, i, j] = -a[i, j]
    return bodies, covariance, misfit, occam
