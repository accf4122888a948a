"""The map of the ground that brings one camera's people onto those of others."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.ndimage import uniform_filter

from sgccca.check.agreement import likeness, probe_of, shuffled
from sgccca.check.views import View

_ENTRY = np.eye(9).reshape(9, 3, 3)
PROJECTIVE = _ENTRY[:8]  # the directions in which a map may leave the identity
_SIMILAR = np.array([_ENTRY[2], _ENTRY[5], _ENTRY[0] + _ENTRY[4], _ENTRY[3] - _ENTRY[1]])

_TURNS = np.exp(2j * np.pi * np.arange(36) / 36)
_CELL = 0.35  # person heights
_CELLS = 64  # the votes wrap around beyond as many
_VOTES = 12_000
_CANDIDATES = 3


def align(
    probe: View, partners: Sequence[View], freedom: np.ndarray, slacks: Sequence[float]
) -> np.ndarray:
    """[3, 3] from nearly right: match to the likeliest boxes and fit, once for each slack."""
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
        step = freedom @ local
        slope = step[:, :2] - local[:2] * step[:, 2:]  # [K, 2, M]
        weighted = np.einsum("kim,ijm->kjm", slope, precision).reshape(len(freedom), -1)
        normal = weighted @ slope.reshape(len(freedom), -1).T + 10 * np.eye(len(freedom))
        amount = np.linalg.solve(normal, weighted @ np.concatenate([gap.real, gap.imag]))
        to_ground = _matrix(unit, moved.centre)
        change = np.eye(3) + np.tensordot(amount, freedom, 1)
        total = to_ground @ change @ np.linalg.inv(to_ground) @ total
    return total


def similarities(view: View, partners: Sequence[View]) -> list[np.ndarray]:
    """The likeliest [3, 3] maps that mirror, turn, scale and shift the view onto its partners.

    The people's height gives the scale. For each turn, simultaneous pairs of boxes vote for a
    shift, and shuffled pairs vote against it.
    """
    crowd = sum(len(partner) / len(partner.frames) for partner in partners)
    probe = probe_of(view, partners, int(np.clip(_VOTES / crowd, 100, 600)))
    unit = float(np.median([partner.height for partner in partners]))
    cell, scale, centre = _CELL * unit, unit / probe.height, partners[0].centre
    sources, targets, signs = [], [], []
    for partner, (frame, sign) in product(partners, [(probe.frame, 1), (shuffled(probe)[0], -1)]):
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
        polish = align(probe.moved(start), partners, _SIMILAR, (0.5, 0.4, 0.3, 0.3, 0.2))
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
    """The probe's rows that have a match: (rows, its point, joint covariance, likeness)."""
    own, other = partner.rows_in(probe.frame)
    weight = likeness(probe, own, partner, other, slack)
    best = np.zeros(len(probe))
    np.maximum.at(best, own, weight)
    kept = (weight == best[own]) & (weight > 0.01)
    own, other = own[kept], other[kept]
    covariance = probe.covariance[:, own] + partner.covariance[:, other]
    return own, partner.ground[other], covariance, weight[kept]


def _matrix(factor: complex, shift: complex) -> np.ndarray:
    """Of z -> factor * z + shift."""
    return np.array(
        [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1]]
    )
