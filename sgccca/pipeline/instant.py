"""One instant's boxes, as a live system hands them over."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sgccca.core.recording import BOX_COLUMNS
from sgccca.errors import InputError, require_choice
from sgccca.io.own_rig.boxes import FARTHEST_PIXEL, MOST_BOXES
from sgccca.pipeline.detector_outputs import Detected, PersonClasses, as_array, read_detected

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Instant:
    """The N boxes that the cameras saw together, without the cost of a table. N may be 0."""

    fields: dict[str, np.ndarray]  # [N] each, as `Recording.fields` has them
    embedding: Tensor | None  # [N, D]
    rows: np.ndarray  # [N] the boxes' numbers at their source
    time: float | None = None  # seconds
    examined: np.ndarray | None = None  # [cameras] which of them gave a picture, if that is known


class CameraBoxes:
    """One instant's boxes as a live system lists them, by camera, and checked.

    Attributes:
        rows: Each camera's part of the given boxes.
        is_person: For each given box. Only these enter the `instant`.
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
        self.fields = {"camera": camera} | dict(zip(BOX_COLUMNS, corners.T, strict=True))
        if (score := self._per_box(views, scores, "scores")) is not None:
            known = np.where(np.isfinite(score), score, np.nan)  # as in a table
            self.fields["score"] = known.clip(-_LARGEST, _LARGEST).astype(np.float32)
        if (local_id := self._per_box(views, ids, "ids")) is not None:
            self.fields["local_id"] = np.where(abs(local_id) < 2**53, local_id, -1).astype(np.int64)
        self.embedding = self._features(embeddings) if embeddings is not None and count else None
        if count < len(camera):
            self.fields = {name: values[self.is_person] for name, values in self.fields.items()}

    def instant(
        self, frame: int = 0, time: float | None = None, examined: np.ndarray | None = None
    ) -> Instant:
        rows = np.flatnonzero(self.is_person)
        when = {"frame": np.full(len(rows), frame)}
        if time is not None:
            when["time"] = np.full(len(rows), time)
        return Instant(self.fields | when, self.embedding, rows, time, examined)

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
                values = np.full(len(self.is_person), np.nan) if values is None else values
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
