"""Where each fitted group lies on the rig's ground, and which stated cameras it replaces.

Ground points are complex numbers, and a frame is a 4 × 4 matrix from old coordinates to new.
"""

import numpy as np
import torch

from sgccca.calibrate.matching import locate
from sgccca.calibrate.observations import Observations, stated_ground
from sgccca.calibrate.pinholes import Pinholes
from sgccca.calibrate.self_calibration import Reconstruction
from sgccca.core.recording import Recording
from sgccca.geometry.person import foot_covariance, head_rays, squared_mahalanobis
from sgccca.geometry.projective import foot_points, jacobian, transform
from sgccca.geometry.rig import Camera, Rig
from sgccca.utils.arrays import thinned

_COMPARED, _MIN_COMPARED = 1000, 30  # boxes, on which a refinement must prove itself
_CLEARLY, _FAR, _HARDLY = 0.7, 0.4, 1.1  # the refined cameras' gap over the stated ones'
_ENOUGH_MEETINGS, _MIN_POINTS = 100, 10  # boxes that tie a group to the stated ground
_APART = 30.0  # metres between groups, so that no method matches across them
_DISPUTED = 0.5  # metres by which a calibrated camera may miss the others' people
_CLEARLY_SKEWED = 0.4  # share of its error that a similarity must lose to an affine map
_NEGLIGIBLE = 0.2  # metres


def place(
    recording: Recording, found: Reconstruction, refine: bool
) -> tuple[dict[int, Camera], list[int], list[int]]:
    """Lay each group on its calibrated cameras' ground, or else in a row beyond that ground.

    Returns the fitted cameras in the user's frame, those of them that no calibrated one ties to
    it, and the calibrated cameras that the boxes contradict.
    """
    rig, pinholes, given = recording.rig, found.pinholes, recording.rig.has_homography.numpy()
    own = Rig.from_cameras([pinholes.camera(rig, index, np.eye(4)) for index in range(len(rig))])
    taken = stated_ground(recording, thinned(pinholes.obs.row, 5000)).real
    edge = np.nanquantile(taken, 0.99) + _APART if np.isfinite(taken).any() else None
    to_user = _users_frame(rig) if given.any() else np.eye(4)
    fitted: dict[int, Camera] = {}
    adrift, disputed = [], []
    for group, matches in found.matches.items():
        stays = given & ~_improvable(recording, pinholes, own, matches) if refine else given
        frame, contradicted = _anchor(recording, pinholes.obs, own, matches, stays)
        disputed += contradicted
        if frame is None:
            if given[list(group)].all():
                continue
            ground = locate(pinholes, matches.ravel()).ground
            east = -np.median(ground.real) if edge is None else edge - ground.real.min()
            frame, stays = _frame(1, 0, complex(east, -np.median(ground.imag))), given
            edge = east + ground.real.max() + _APART
            adrift += [camera for camera in group if not given[camera]]
        fitted |= {c: pinholes.camera(rig, c, to_user @ frame) for c in group if not stays[c]}
    return fitted, adrift, disputed


def stated_camera(rig: Rig, index: int) -> Camera:
    """The rig's own camera, back in the user's frame."""
    frame = _users_frame(rig)
    homography = frame[np.ix_([0, 1, 3], [0, 1, 3])] @ rig.homography[index].numpy()
    projection = rig.projection[index].numpy() @ np.linalg.inv(frame)
    width, height = rig.size[index].tolist()
    return Camera(
        rig.names[index],
        (width, height),
        homography if rig.has_homography[index] else None,
        projection if rig.has_projection[index] else None,
        **rig.lens(index),
    )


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
    return _frame(*found), error


def _anchor(
    recording: Recording, obs: Observations, own: Rig, matches: np.ndarray, stays: np.ndarray
) -> tuple[np.ndarray | None, list[int]]:
    """The group's frame, if it has calibrated cameras, and those of them that disagree with it.

    It is fitted where the cameras that stay meet the others; if none stays, to all stated ones.
    """
    camera, given = obs.camera[matches], recording.rig.has_homography.numpy()
    anchoring = stays[camera] if stays[camera].any() else given[camera]
    meeting = anchoring & ~anchoring[:, ::-1]
    used = meeting if meeting.sum() > _ENOUGH_MEETINGS else anchoring
    rows = obs.row[matches[used]]
    ours, theirs = stated_ground(recording, rows, own), stated_ground(recording, rows)
    known = np.isfinite(ours) & np.isfinite(theirs)
    if known.sum() < _MIN_POINTS:
        return None, []
    camera = camera[used][known]
    frame, error = fit_frame(ours[known], theirs[known], camera)
    judged = np.flatnonzero(np.bincount(camera) >= _MIN_POINTS).tolist()
    return frame, [index for index in judged if np.median(error[camera == index]) > _DISPUTED]


def _improvable(recording: Recording, fit: Pinholes, new: Rig, matches: np.ndarray) -> np.ndarray:
    """[C] whether `new` beats the recording's own rig at finding a close partner for a box.

    It holds for all cameras if `new` is clearly better overall, else for those where it is by far.
    Each rig chooses the partner for itself, so neither is judged on the other's matches. Feet count
    for the boxes that reach them, and heads where the recording's cameras have projections.
    """
    obs, old = fit.obs, recording.rig
    matches = thinned(matches[old.has_homography.numpy()[obs.camera[matches]].all(1)], _COMPARED)
    if len(matches) == 0:
        return np.zeros(len(new), bool)
    cameras = obs.camera[matches]
    footed = locate(fit, matches.ravel()).footed.reshape(-1, 2).min(1) > 0.5
    headed = old.has_projection.numpy()[cameras].all(1)
    owner, partner = obs.at(cameras[:, 1], obs.tick[matches[:, 1]])
    pairs = recording.take(obs.row[np.column_stack([matches[owner, 0], partner]).ravel()])
    first = np.searchsorted(owner, np.arange(len(matches)))
    nearest = [
        (kept, *(np.minimum.reduceat(gaps(rig, pairs), first) for rig in (new, old)))
        for gaps, kept in ((_foot_gaps, footed), (_head_gaps, headed))
        if kept.any()
    ]

    def better(among: np.ndarray, by: float) -> bool:
        ratios = [
            np.median(after[kept & among]) / (np.median(before[kept & among]) + 1e-12)
            for kept, after, before in nearest
            if (kept & among).sum() >= _MIN_COMPARED
        ]
        return bool(ratios and min(ratios) < by and max(ratios) < _HARDLY)

    if better(np.ones(len(first), bool), _CLEARLY):
        return np.ones(len(new), bool)
    return np.array([better((cameras == camera).any(1), _FAR) for camera in range(len(new))])


@np.errstate(all="ignore")
def _foot_gaps(rig: Rig, pairs: Recording) -> np.ndarray:
    """Of rows 2k and 2k + 1: the Mahalanobis distance on the ground, in box heights."""
    height, homography = pairs.box[:, 3] - pairs.box[:, 1], rig.homography[pairs.camera]
    foot = rig.undistort(foot_points(pairs.box), pairs.camera)
    ground = transform(homography, foot)[0].numpy() @ [1, 1j]
    covariance = foot_covariance(*(jacobian(homography, foot).numpy().T * height.numpy()))
    gap, joint = ground[::2] - ground[1::2], covariance[:, ::2] + covariance[:, 1::2]
    return np.nan_to_num(np.sqrt(squared_mahalanobis(gap, joint)), nan=1e9)


def _head_gaps(rig: Rig, pairs: Recording) -> np.ndarray:
    """How far the rays through two heads pass each other, over the cameras' distance apart."""
    centre, ray = head_rays(rig, rig.projection, pairs.box, pairs.camera)
    across, baseline = torch.linalg.cross(ray[::2], ray[1::2]), centre[::2] - centre[1::2]
    return torch.cosine_similarity(across, baseline, eps=1e-100).abs().nan_to_num(1e9).numpy()


def _users_frame(rig: Rig) -> np.ndarray:
    """From the rig's metres to the coordinates that its calibration was given in."""
    frame = _frame(1, 0, complex(*rig.origin[0].tolist()))
    frame[:3] *= float(rig.units_per_metre[0])
    return frame


def _frame(turn: complex, stretch: complex, step: complex) -> np.ndarray:
    """Of z -> turn z + stretch conj(z) + step. Heights scale as lengths do on average."""
    columns = np.array([turn + stretch, 1j * (turn - stretch), 0, step])
    rise = np.sqrt(abs(abs(turn) ** 2 - abs(stretch) ** 2))
    return np.array([columns.real, columns.imag, [0, 0, rise, 0], [0, 0, 0, 1]])
