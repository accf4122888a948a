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
from sgccca.pipeline.detector_outputs import Detected, PersonClasses, as_array, read_detected

_LARGEST = float(np.finfo(np.float32).max)


class Instant:
    """One instant's boxes from a live system, checked, and without the cost of a table.

    `fields` and `embedding` hold only the people, which `is_person` marks among the given boxes.
    """

    def __init__(
        self,
        cameras: tuple[str, ...],
        people: PersonClasses,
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
        views = [read_detected(name, given) for name, given in boxes.items()]
        counts = [len(view.corners) for view in views]
        edges = pairwise(accumulate(counts, initial=0))
        self.rows = dict(zip(boxes, starmap(slice, edges), strict=True))  # each camera's
        corners = np.concatenate([np.empty((0, 4)), *(view.corners for view in views)])
        self.is_person = people(views)
        if (count := self.is_person.sum()) > MOST_BOXES:
            cause = f"the instant has {count:,} boxes, and the limit is {MOST_BOXES:,}"
            raise InputError(cause, "drop boxes with a low score")
        camera = np.array([cameras.index(name) for name in boxes], np.int64).repeat(counts)
        sound = (abs(corners) <= FARTHEST_PIXEL).all(1) & (corners[:, 2:] >= corners[:, :2]).all(1)
        if not (sound := sound | ~self.is_person).all():
            first = sound.argmin()
            raise InputError(
                f'camera "{cameras[camera[first]]}" has the box {corners[first].tolist()}',
                "give finite corners x1, y1, x2, y2 in pixels, and not a width and a height",
            )
        corners[:, 2:] -= corners[:, :2]
        self.fields = {"frame": np.zeros_like(camera), "camera": camera}
        self.fields |= dict(zip(BOX_COLUMNS, corners.T, strict=True))
        if (score := self._per_box(views, scores, "scores")) is not None:
            known = np.where(np.isfinite(score), score, np.nan)  # as in a table
            self.fields["score"] = known.clip(-_LARGEST, _LARGEST).astype(np.float32)
        if (local_id := self._per_box(views, ids, "ids")) is not None:
            self.fields["local_id"] = np.where(abs(local_id) < 2**53, local_id, -1).astype(np.int64)
        self.embedding = self._features(embeddings) if embeddings is not None and count else None
        if count < len(camera):
            self.fields = {name: values[self.is_person] for name, values in self.fields.items()}

    def batch(self, rig: Rig, locate: bool = True) -> Batch:
        """Its `row` runs through the people's boxes in the order that they were given in."""
        return pack(rig, self.fields, self.embedding, locate)

    def _per_box(
        self, views: list[Detected], given: Mapping[str, Any] | None, what: str
    ) -> np.ndarray | None:
        """From `given`, else from the detector's output; NaN where unknown."""
        values = None
        for (name, own), detected in zip(self.rows.items(), views, strict=True):
            view = (given or {}).get(name, getattr(detected, what))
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
        return torch.from_numpy(np.concatenate(views)[self.is_person]).float()
