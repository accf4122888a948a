"""Where each fitted group lies on the rig's ground, and which stated cameras it replaces.

Ground points are complex numbers, and a frame is a 4 × 4 matrix from old coordinates to new.
"""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from sgccca.calibrate.agreement import Agreement, match, standard_errors
from sgccca.calibrate.correspondences import nearest_pairs
from sgccca.calibrate.likelihood import USUAL
from sgccca.calibrate.registration import Group, Registration
from sgccca.calibrate.views import People, View
from sgccca.geometry.rig import Camera, Rig

_BETTER = np.array([1.5, 1.2])  # factors by which a fitted camera agrees better: by far, clearly
_MIN_POINTS = 10  # boxes that tie a group to the stated ground
_APART = 100.0  # metres between places, so that no method matches across them
_DISPUTED = 0.5  # metres by which a calibrated camera may miss the others' people
_CLEARLY_SKEWED = 0.4  # share of its error that a similarity must lose to an affine map
_NEGLIGIBLE = 0.2  # metres


class Placement(NamedTuple):
    fitted: dict[int, Camera]  # in the user's frame
    adrift: list[Group]  # that no calibrated camera ties to it
    disputed: list[int]  # calibrated cameras that the boxes contradict


def place(views: list[View], found: Registration, refine: bool) -> Placement:
    """Lay each group on its calibrated cameras' ground, or else in a row beyond that ground."""
    stated = {
        camera: view.people(found.held_out + found.lags[camera])
        for camera, view in enumerate(views)
        if view.calibrated
    }
    taken = np.concatenate([[], *(people.ground.real for people in stated.values())])
    edge = np.quantile(taken, 0.99) + _APART if len(taken) else None
    to_user = users_frame(views[0].rig) if stated else np.eye(4)
    placement = Placement({}, [], [])
    for group in found.groups:
        given = {camera: stated[camera] for camera in group if camera in stated}
        stays = set(given) - (_improvable(found, given) if refine else set())
        frame, contradicted = _anchor(found, group, {c: given[c] for c in stays or given})
        placement.disputed.extend(contradicted)
        if frame is None:
            if len(given) == len(group):
                continue
            ground = np.concatenate([found.people(camera).ground for camera in group])
            west, middle, east = np.quantile(ground.real, [0.01, 0.5, 0.99])
            step = -middle if edge is None else edge - west
            frame, stays = ground_frame(1, 0, complex(step, -np.median(ground.imag))), set(given)
            edge = step + east + _APART
            placement.adrift.append(tuple(sorted(set(group) - stays)))
        for camera in set(group) - stays:
            placement.fitted[camera] = found.pinholes.camera(views[camera], camera, to_user @ frame)
    return placement


def fit_frame(
    own: np.ndarray, stated: np.ndarray, camera: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The frame that takes `own` points nearest to `stated` ones, and their errors in metres.

    It is a similarity, mirrored if need be, unless the stated ground is clearly skewed. The fit is
    by iteratively reweighted least squares, and starting from each `camera`'s points in turn keeps
    one very wrong camera from dragging it. All arguments are [N].
    """
    terms = np.column_stack([own, own.conj(), np.ones_like(own)])
    starts = [np.ones(len(own)), *(camera == index for index in np.unique(camera))]

    def fit(columns: list[int], weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        terms_used, found = terms[:, columns], np.zeros(3, complex)
        for _ in range(5):
            root = np.sqrt(weight.astype(float))
            found[columns] = np.linalg.lstsq(terms_used * root[:, None], stated * root, None)[0]
            error = abs(terms @ found - stated)
            weight = 1 / (1 + (error / (3 * np.median(error) + 1e-9)) ** 2) ** 2
        area = abs(abs(found[0]) ** 2 - abs(found[1]) ** 2)
        return error / np.sqrt(area + 1e-18), found

    similar = (fit(columns, weight) for columns in ([0, 2], [1, 2]) for weight in starts)
    error, found = min(similar, key=lambda result: float(np.median(result[0])))
    affine, typical = fit([0, 1, 2], starts[0]), np.median(error)
    if typical > _NEGLIGIBLE and np.median(affine[0]) < _CLEARLY_SKEWED * typical:
        error, found = affine
    return ground_frame(*found), error


def _anchor(
    found: Registration, group: Group, stated: dict[int, People]
) -> tuple[np.ndarray | None, list[int]]:
    """The frame that takes a group to its `stated` cameras, and those of them that disagree.

    It is fitted where they meet the rest of the group, if there is a rest.
    """
    own, points = {camera: found.people(camera) for camera in group}, []
    for camera, people in stated.items():
        others = [own[c] for c in group if c not in stated] or [
            own[c] for c in group if c != camera
        ]
        met = np.any([match(own[camera], other)[1][0] > 0 for other in others], 0)
        points.append([own[camera].ground[met], people.ground[met], np.full(met.sum(), camera)])
    ours, theirs, cameras = np.hstack([np.empty((3, 0)), *points])
    if len(ours) < _MIN_POINTS:
        return None, []
    frame, error = fit_frame(ours, theirs, cameras)
    judged = [camera for camera in stated if (cameras == camera).sum() >= _MIN_POINTS]
    return frame, [c for c in judged if np.median(error[cameras == c]) > _DISPUTED]


def _improvable(found: Registration, stated: dict[int, People]) -> set[int]:
    """The cameras that agree clearly better with most partners when fitted; all, if most do.

    If a few agree better by far, they were knocked, and the rest stay.
    Both calibrations are judged with the usual detector, so that only the cameras differ.
    """
    fitted, pairs = {}, nearest_pairs(list(permutations(stated, 2)), found.pinholes.pivot)
    for camera in stated:
        view = found.view(camera)
        for name in ("girth", "lowest", "noise", "hidden", "sway"):
            view.model[name] = USUAL[name]
        fitted[camera] = view.people(found.held_out + found.lags[camera])
    votes = np.zeros((len(_BETTER), len(found.lags)))
    for a, b in pairs:
        new, old = (Agreement.of(side[a], [side[b]]).gain for side in (fitted, stated))
        better = (new.sum() > _BETTER * old.sum()) & (standard_errors(new - old, new.clip(0)) > 3)
        votes[:, a] += (max(old.sum(), 0) + 1) * np.where(better, 1, -1)
    by_far, clearly = (set(np.flatnonzero(each > 0).tolist()) for each in votes)
    improvable = by_far or clearly
    return set(stated) if len(improvable) > len(stated) / 2 else improvable


def users_frame(rig: Rig) -> np.ndarray:
    """From the rig's metres to the coordinates that its calibration was given in."""
    frame = ground_frame(1, 0, complex(*rig.origin[0].tolist()))
    frame[:3] *= float(rig.units_per_metre[0])
    return frame


def ground_frame(turn: complex, stretch: complex, step: complex) -> np.ndarray:
    """Of z -> turn z + stretch conj(z) + step. Heights scale as lengths do on average."""
    columns = np.array([turn + stretch, 1j * (turn - stretch), 0, step])
    rise = np.sqrt(abs(abs(turn) ** 2 - abs(stretch) ** 2))
    return np.array([columns.real, columns.imag, [0, 0, rise, 0], [0, 0, 0, 1]])
