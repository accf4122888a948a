"""One instant's boxes from a live system, as a batch, without the cost of a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from sgccca.core.batch import Batch
from sgccca.errors import InputError, require_choice
from sgccca.geometry.projective import foot_points
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig.boxes import FARTHEST_PIXEL, MOST_BOXES

_LARGEST_FEATURE = float(np.finfo(np.float32).max)


def instant_batch(
    rig: Rig, boxes: Mapping[str, Any], embeddings: Mapping[str, Any] | None, locate: bool = True
) -> tuple[Batch, list[int]]:
    """The batch, whose rows run through `boxes` in order, and how many each camera has."""
    if not isinstance(boxes, Mapping) or not isinstance(embeddings, Mapping | None):
        fix = 'give a mapping such as {"door": ...} for the boxes, and another for any features'
        raise InputError("the instant is not listed by camera", fix)
    for name in boxes:
        if name not in rig.names:
            require_choice("camera", name, rig.names)
    views = [_corners(name, given) for name, given in boxes.items()]
    counts = [len(view) for view in views]
    if sum(counts) > MOST_BOXES:
        cause = f"the instant has {sum(counts):,} boxes, and the limit is {MOST_BOXES:,}"
        raise InputError(cause, "drop boxes with a low score")
    corners = np.concatenate([np.empty((0, 4)), *views])
    cameras = np.repeat(np.array([rig.names.index(name) for name in boxes], np.int64), counts)
    sound = (abs(corners) <= FARTHEST_PIXEL).all(1) & (corners[:, 2:] >= corners[:, :2]).all(1)
    if not sound.all():
        first = sound.argmin()
        raise InputError(
            f'camera "{rig.names[cameras[first]]}" has the box {corners[first].tolist()}',
            "give finite corners x1, y1, x2, y2 in pixels, and not a width and a height",
        )
    order = np.lexsort([*corners.T[::-1], cameras])  # as `scenes.to_batch` sorts them
    corners, frame, scene = corners[order], np.zeros(1, np.int64), np.zeros_like(order)
    columns = frame, order, scene, cameras[order], corners.astype(np.float32)
    frames, row, scenes, camera, box = map(torch.from_numpy, columns)
    ground = features = None
    if locate:
        ground = rig.to_ground(foot_points(torch.from_numpy(corners)), camera).float()
    if embeddings is not None and len(order):
        features = normalize(_features(embeddings, dict(zip(boxes, counts, strict=True)))[row])
    return Batch(rig, frames, row, scenes, camera, box, ground, features), counts


def as_array(values: Any, what: str) -> np.ndarray:
    """float64, from an array, a list, or a tensor on any device."""
    try:
        if isinstance(values, torch.Tensor):
            return values.detach().cpu().double().numpy()
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} are not numbers", "give an array or a tensor") from None


def _corners(name: str, given: Any) -> np.ndarray:
    corners = as_array(getattr(given, "xyxy", given), f'the boxes of camera "{name}"')
    if corners.size and (corners.ndim != 2 or corners.shape[1] != 4):
        cause = f'the boxes of camera "{name}" have the shape {corners.shape}'
        raise InputError(cause, "give [boxes, 4] corners x1, y1, x2, y2")
    return corners.reshape(-1, 4)


def _features(embeddings: Mapping[str, Any], counts: dict[str, int]) -> torch.Tensor:
    views: list[np.ndarray] = []
    for name, count in counts.items():
        if count:
            views.append(as_array(embeddings.get(name, ()), f'the features of camera "{name}"'))
            fits = views[-1].ndim == 2 and views[-1].shape == (count, views[0].shape[1])
            if not fits or not views[-1].size or not (abs(views[-1]) < _LARGEST_FEATURE).all():
                raise InputError(
                    f'camera "{name}" has {count} boxes, and features of shape {views[-1].shape}',
                    "give one finite row per box, of one length in all cameras",
                )
    return torch.from_numpy(np.concatenate(views)).float()
