"""Which cameras one calibration fits clearly better than another, without labels."""

import numpy as np
import torch
from torch import Tensor

from sgccca.core.recording import Recording
from sgccca.geometry.projective import camera_centre, foot_points, homogeneous, jacobian, transform
from sgccca.geometry.rig import Rig

_ENOUGH = 30  # boxes for a median
_CLEARLY, _FAR, _HARDLY = 0.7, 0.4, 1.1  # the new gap over the old


def better_fitted(new: Rig, pairs: Recording, owner: np.ndarray, footed: np.ndarray) -> np.ndarray:
    """[C] whether `new` beats the recording's own rig at finding a close partner for M boxes.

    It holds for all cameras if `new` is clearly better overall, else for those where it is by far.
    Rows 2k and 2k + 1 are box `owner[k]` and one of its possible partners. Each rig chooses for
    itself, so neither is judged on the other's matches. Feet count for the boxes that reach them
    (`footed` [M]), and heads where the recording's cameras have projections.
    """
    first = np.searchsorted(owner, np.arange(len(footed)))
    cameras = pairs.camera.view(-1, 2).numpy()[first]
    headed = pairs.rig.has_projection.numpy()[cameras].all(1)
    nearest = [
        (kept, *(np.minimum.reduceat(gaps(rig, pairs), first) for rig in (new, pairs.rig)))
        for gaps, kept in ((_foot_gaps, footed), (_head_gaps, headed))
        if kept.any()
    ]

    def better(among: np.ndarray, by: float) -> bool:
        ratios = [
            np.median(after[kept & among]) / (np.median(before[kept & among]) + 1e-12)
            for kept, after, before in nearest
            if (kept & among).sum() >= _ENOUGH
        ]
        return bool(ratios and min(ratios) < by and max(ratios) < _HARDLY)

    if better(np.ones(len(first), bool), _CLEARLY):
        return np.ones(len(new), bool)
    return np.array([better((cameras == camera).any(1), _FAR) for camera in range(len(new))])


def _foot_gaps(rig: Rig, pairs: Recording) -> np.ndarray:
    """In box heights: the Mahalanobis distance on the ground, which no unit or warp changes."""
    box, homography = pairs.box, rig.homography[pairs.camera]
    pixels = rig.undistort(foot_points(box), pairs.camera)
    first, second = _ends(transform(homography, pixels)[0])
    spread = jacobian(homography, pixels) * (box[:, 3] - box[:, 1])[:, None, None]
    covariance = torch.add(*_ends(spread @ spread.mT))
    scaled = torch.linalg.solve_ex(covariance, first - second).result
    return (scaled * (first - second)).sum(1).sqrt().nan_to_num(1e9).numpy()


def _head_gaps(rig: Rig, pairs: Recording) -> np.ndarray:
    """How far the rays through two heads pass each other, over the cameras' distance apart."""
    box, projection = pairs.box, rig.projection[pairs.camera]
    pixels = rig.undistort(torch.stack([foot_points(box)[:, 0], box[:, 1]], 1), pairs.camera)
    ray = torch.linalg.solve_ex(projection[..., :3], homogeneous(pixels)).result
    across, baseline = torch.linalg.cross(*_ends(ray)), torch.sub(*_ends(camera_centre(projection)))
    return torch.cosine_similarity(across, baseline, eps=1e-100).abs().nan_to_num(1e9).numpy()


def _ends(values: Tensor) -> tuple[Tensor, Tensor]:
    return values[0::2], values[1::2]
