"""The map of the ground that brings one camera's people onto those of others.

If it is far from the identity, the camera was calibrated in a ground frame of its own.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np
from scipy.ndimage import uniform_filter

from sgccca.check.agreement import (
    LOOSE,
    agreement,
    degraded_by_hidden_feet,
    pair_scores,
    probe_of,
    rotated_frames,
)
from sgccca.check.views import Correction, View
from sgccca.geometry.person import PERSON_HEIGHT

ROUGH = "rough_calibration"  # the kind of a correction that is too small to be a fault's

_ENTRY = np.eye(9).reshape(9, 3, 3)
PROJECTIVE = _ENTRY[:8]  # the directions in which a map may leave the identity
_SIMILARITY = np.array([_ENTRY[2], _ENTRY[5], _ENTRY[0] + _ENTRY[4], _ENTRY[3] - _ENTRY[1]])

_TURNS = np.exp(2j * np.pi * np.arange(36) / 36)
_CELL = 0.35  # person heights
_CELLS = 64  # the votes wrap around beyond as many
_VOTES, _CANDIDATES = 12_000, 3

_MIN_SHIFT, _MIN_SHIFT_WITHOUT_FEET = 0.5, 3.0  # person heights; fine rigs differ by nearly 0.5
_QUALITIES, _FORGIVEN = (0.2, 0.45), (1.5, 0.8)  # person heights, at each typical quality
_GROSS = 0.45  # as of a turn by 26°: no careless calibration turns or scales by as much
_PRIOR = 0.85


def frame_corrections(
    view: View, sample: View, partners: Sequence[View], typical: float
) -> Iterator[Correction]:
    """The view in the partners' ground frame, if its `sample` suggests that it is not in it.

    The lower the `typical` quality, the farther off a camera may be and still be only rough.
    """
    if not partners or not np.isfinite(sample.height):
        return
    unit = float(np.median([partner.height for partner in partners]))
    apart = agreement(sample, partners, 200, np.inf).shared < 0.05
    legless = degraded_by_hidden_feet([sample, *partners], typical)
    for matrix in _similarities(sample, partners, unit):
        moves = abs(sample.moved(matrix).ground - sample.ground)
        distance = float(np.nanmedian(np.append(moves, 0))) / unit
        gross = np.linalg.norm(matrix[:2, :2] - np.eye(2), 2) > _GROSS
        if distance <= (_MIN_SHIFT_WITHOUT_FEET if legless and not gross else _MIN_SHIFT):
            continue
        metres = distance * PERSON_HEIGHT
        if gross or distance > np.interp(typical, _QUALITIES, _FORGIVEN):
            problem = view.problem(
                "ground_frame",
                f"its ground frame disagrees with the rest: it is {_difference(matrix, metres)}"
                + (", so that it overlaps no other camera" if apart else ""),
                "calibrate it with the same origin, axes and unit as the others, or multiply its "
                f"homography from the left by {_written(matrix)}",
                correction=matrix.tolist(),
                overlaps=not apart,
            )
        else:
            cause = f"its calibration is about {metres:.1f} m off"
            problem = view.problem(ROUGH, cause, "sgccca calibrate --refine improves it")
        yield Correction(view.moved(matrix), problem, _PRIOR)


def warp(view: View, partners: Sequence[View]) -> np.ndarray:
    """[3, 3] the projective map onto the partners, for a view that is up to metres off."""
    probe = probe_of(view, partners, 400)
    start = align(probe, partners, _SIMILARITY, LOOSE * np.array([1.5, 1.2, 1, 0.8]))
    return align(probe.moved(start), partners, PROJECTIVE, (0.8, 0.6, 0.5, 0.4, 0.3, 0.2)) @ start


def warps(view: View, partners: Sequence[View]) -> Iterator[np.ndarray]:
    """The same, and then such maps for a view that may be anywhere."""
    yield warp(view, partners)
    unit = float(np.median([partner.height for partner in partners]))
    for start in _similarities(view, partners, unit)[:1]:
        yield warp(view.moved(start), partners) @ start


def metres_moved(view: View, matrix: np.ndarray) -> float:
    """How far a [3, 3] map moves the view's people, typically."""
    moves = abs(view.moved(matrix).ground - view.ground)
    return float(np.nanmedian(np.append(moves, 0))) / view.height * PERSON_HEIGHT


def align(
    probe: View, partners: Sequence[View], generators: np.ndarray, slacks: Iterable[float]
) -> np.ndarray:
    """[3, 3] by iterative closest points (Besl and McKay 1992), from a nearly right start.

    For each slack, boxes are matched and the map takes one damped Gauss-Newton step on their
    Mahalanobis distances. A step is I + Σ aₖ Gₖ, where `generators` [K, 3, 3] holds the G.
    """
    total = np.eye(3)
    for slack in slacks:
        moved = probe.moved(total)
        if not np.isfinite(moved.height):
            break
        found = [_matches(moved, partner, slack) for partner in partners]
        own, target, covariance, weight = (np.concatenate(v, -1) for v in zip(*found, strict=True))
        unit = moved.height
        point, gap = (moved.ground[own] - moved.centre) / unit, (target - moved.ground[own]) / unit
        xx, xy, yy = covariance / unit**2 + np.array([[slack**2], [0], [slack**2]])
        precision = np.array([[yy, -xy], [-xy, xx]]) * weight / (xx * yy - xy**2)  # [2, 2, M]
        local = np.array([point.real, point.imag, np.ones(len(point))])
        step = generators @ local
        jacobian = step[:, :2] - local[:2] * step[:, 2:]  # [K, 2, M]
        weighted = np.einsum("kim,ijm->kjm", jacobian, precision).reshape(len(generators), -1)
        normal = weighted @ jacobian.reshape(len(generators), -1).T + 10 * np.eye(len(generators))
        amount = np.linalg.solve(normal, weighted @ np.concatenate([gap.real, gap.imag]))
        to_ground = _matrix(unit, moved.centre)
        change = np.eye(3) + np.tensordot(amount, generators, 1)
        total = to_ground @ change @ np.linalg.inv(to_ground) @ total
    return total


def _similarities(view: View, partners: Sequence[View], unit: float) -> list[np.ndarray]:
    """The likeliest [3, 3] maps that mirror, turn, scale and shift the view onto its partners.

    A Hough transform (Ballard 1981). The partners' person height, `unit`, gives the scale. For
    each turn, simultaneous pairs of boxes vote for a shift, and pairs from other times against it.
    """
    crowd = sum(len(partner) / len(partner.frames) for partner in partners)
    probe = probe_of(view, partners, int(np.clip(_VOTES / crowd, 100, 600)))
    cell, scale, centre = _CELL * unit, unit / probe.height, partners[0].centre
    sources, targets, signs = [], [], []
    for partner, (frame, sign) in product(
        partners, zip(rotated_frames(probe), (1, -1), strict=False)
    ):
        own, other = partner.rows_in(frame)
        sources.append((probe.ground[own] - probe.centre) * scale / cell)
        targets.append((partner.ground[other] - centre) / cell)
        signs.append(np.full(len(own), sign))
    source, target, vote = map(np.concatenate, (sources, targets, signs))
    near = np.flatnonzero((abs(source) < _CELLS) & (abs(target) < 1e6))[: 20 * _VOTES]
    peaks = _peaks(source[near], target[near], vote[near]) if len(near) else []

    maps = []
    for _, mirrored, turn, shift in peaks[:_CANDIDATES]:
        flip = np.diag([1, -1 if mirrored else 1, 1])
        start = _matrix(turn * scale, centre + shift * cell) @ flip @ _matrix(1, -probe.centre)
        polish = align(probe.moved(start), partners, _SIMILARITY, (0.5, 0.4, 0.3, 0.3, 0.2))
        maps.append(polish @ start)
    return maps


def _peaks(
    source: np.ndarray, target: np.ndarray, vote: np.ndarray
) -> list[tuple[float, bool, complex, complex]]:
    """(votes, mirrored, turn, shift in cells) for each turn's best shift, the most votes first."""
    peaks = []
    for mirrored, turn in product((False, True), _TURNS):
        shift = target - turn * (source.conj() if mirrored else source)
        x, y = (np.floor(part).astype(int) % _CELLS for part in (shift.real, shift.imag))
        votes = np.bincount(x * _CELLS + y, vote, _CELLS**2).reshape(_CELLS, _CELLS)
        votes = uniform_filter(votes, 3, mode="wrap")
        voters = shift[x * _CELLS + y == votes.argmax()]
        if len(voters):
            peaks.append((votes.max(), mirrored, turn, np.sort(voters)[len(voters) // 2]))
    return sorted(peaks, key=lambda peak: -peak[0])


def _matches(probe: View, partner: View, slack: float) -> tuple[np.ndarray, ...]:
    """The probe's rows that have a match: (rows, its point, joint covariance, score)."""
    own, other, weight, best = pair_scores(probe, partner, probe.frame, slack)
    kept = (weight == best[own]) & (weight > 0.01)
    own, other = own[kept], other[kept]
    covariance = probe.covariance[:, own] + partner.covariance[:, other]
    return own, partner.ground[other], covariance, weight[kept]


def _matrix(factor: complex, shift: complex) -> np.ndarray:
    """Of z -> factor * z + shift."""
    return np.array(
        [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1]]
    )


def _difference(matrix: np.ndarray, metres: float) -> str:
    determinant = np.linalg.det(matrix)
    scale = abs(determinant) ** -0.5
    angle = abs(np.degrees(np.arctan2(matrix[1, 0], matrix[0, 0])))
    ways = []
    if determinant < 0:
        ways.append("mirrored (one axis has the other sign, or x and y are exchanged)")
    elif angle > 7:
        ways.append(f"turned by {angle:.0f}°")
    if abs(np.log(scale)) > 0.2:
        ways.append(f"in another unit (its lengths are {scale:.3g} times theirs)")
    return " and ".join(ways) or f"shifted by about {metres:,.1f} m"


def _written(matrix: np.ndarray) -> str:
    """With digits enough for map coordinates."""
    digits = 4 if abs(matrix).max() < 1e4 else 11
    rows = (", ".join(f"{value:.{digits}g}" for value in row) for row in matrix.round(12) + 0.0)
    return f"[[{'], ['.join(rows)}]]"
