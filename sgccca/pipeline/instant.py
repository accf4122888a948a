"""One instant's boxes, as a live system hands them over."""

from collections.abc import Mapping
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sgccca.core.batch import Batch
from sgccca.core.recording import BOX_COLUMNS
from sgccca.core.scenes import pack
from sgccca.errors import InputError, require_choice
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig.boxes import FARTHEST_PIXEL, MOST_BOXES

_LARGEST = float(np.finfo(np.float32).max)


class Instant:
    """One instant's boxes from a live system, checked, and without the cost of a table."""

    def __init__(
        self,
        cameras: tuple[str, ...],
        boxes: Mapping[str, Any],
        embeddings: Any = None,
        scores: Any = None,
        ids: Any = None,
    ) -> None:
        beside = embeddings, scores, ids
        if not isinstance(boxes, Mapping) or not all(isinstance(m, Mapping | None) for m in beside):
            fix = 'give a mapping such as {"door": ...} for the boxes, and another for any features'
            raise InputError("the instant is not listed by camera", fix)
        for name in boxes:
            if name not in cameras:
                require_choice("camera", name, cameras)
        views = [_corners(name, given) for name, given in boxes.items()]
        counts = [len(view) for view in views]
        edges = pairwise(accumulate(counts, initial=0))
        self.rows = dict(zip(boxes, starmap(slice, edges), strict=True))  # each camera's
        corners = np.concatenate([np.empty((0, 4)), *views])
        if len(corners) > MOST_BOXES:
            cause = f"the instant has {len(corners):,} boxes, and the limit is {MOST_BOXES:,}"
            raise InputError(cause, "drop boxes with a low score")
        camera = np.array([cameras.index(name) for name in boxes], np.int64).repeat(counts)
        sound = (abs(corners) <= FARTHEST_PIXEL).all(1) & (corners[:, 2:] >= corners[:, :2]).all(1)
        if not sound.all():
            first = sound.argmin()
            raise InputError(
                f'camera "{cameras[camera[first]]}" has the box {corners[first].tolist()}',
                "give finite corners x1, y1, x2, y2 in pixels, and not a width and a height",
            )
        corners[:, 2:] -= corners[:, :2]
        self.fields = {"frame": np.zeros_like(camera), "camera": camera}
        self.fields |= dict(zip(BOX_COLUMNS, corners.T, strict=True))
        if (score := self._per_box(boxes, scores, "confidence", "scores")) is not None:
            known = np.where(np.isfinite(score), score, np.nan)  # as in a table
            self.fields["score"] = known.clip(-_LARGEST, _LARGEST).astype(np.float32)
        if (local_id := self._per_box(boxes, ids, "tracker_id", "ids")) is not None:
            self.fields["local_id"] = np.where(abs(local_id) < 2**53, local_id, -1).astype(np.int64)
        self.embedding = (
            self._features(embeddings) if embeddings is not None and len(camera) else None
        )

    def batch(self, rig: Rig, locate: bool = True) -> Batch:
        """Its `row` runs through the boxes in the order that they were given in."""
        return pack(rig, self.fields, self.embedding, locate)

    def _per_box(
        self, boxes: Mapping[str, Any], given: Mapping[str, Any] | None, attribute: str, what: str
    ) -> np.ndarray | None:
        """From `given`, else from that attribute of `supervision.Detections`; NaN where unknown."""
        values = None
        for name, own in self.rows.items():
            view = (given or {}).get(name, getattr(boxes[name], attribute, None))
            if view is not None:
                view = as_array(view, f'the {what} of camera "{name}"')
                if view.shape != (count := own.stop - own.start,):
                    cause = f'camera "{name}" has {count} boxes, and {what} of shape {view.shape}'
                    raise InputError(cause, "give one number per box")
                values = np.full(len(self.fields["frame"]), np.nan) if values is None else values
                values[own] = view
        return values

    def _features(self, embeddings: Mapping[str, Any]) -> Tensor:
        views: list[np.ndarray] = []
        for name, own in self.rows.items():
            if count := own.stop - own.start:
                view = as_array(embeddings.get(name, ()), f'the features of camera "{name}"')
                views.append(view)
                fits = view.ndim == 2 and view.shape == (count, views[0].shape[1])
                if not fits or not view.size or not (abs(view) < _LARGEST).all():
                    raise InputError(
                        f'camera "{name}" has {count} boxes, and features of shape {view.shape}',
                        "give one finite row per box, of one length in all cameras",
                    )
        return torch.from_numpy(np.concatenate(views)).float()


def _corners(name: str, given: Any) -> np.ndarray:
    corners = as_array(getattr(given, "xyxy", given), f'the boxes of camera "{name}"')
    if corners.size and (corners.ndim != 2 or corners.shape[1] != 4):
        cause = f'the boxes of camera "{name}" have the shape {corners.shape}'
        raise InputError(cause, "give [boxes, 4] corners x1, y1, x2, y2")
    return corners.reshape(-1, 4)


def as_array(values: Any, what: str) -> np.ndarray:
    """float64, from an array, a list, or a tensor on any device."""
    try:
        if isinstance(values, torch.Tensor):
            return values.detach().cpu().double().numpy()
        return np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} are not numbers", "give an array or a tensor") from None
