"""One picture's boxes as detectors' libraries return them, and which of those show people."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np
import torch

from sgccca.errors import InputError, warn
from sgccca.io.box_files import people_among

_YOLO_PERSON = "0"
_UPRIGHT = 1.3  # the least usual height of a person's box, over its width
_LAYOUTS = "give rows of x1, y1, x2, y2, which a score from 0 to 1, and then a class, may follow"
_HOW = 'give those that count as people, as in classes=[0] or classes=["person"], or classes="all"'
_SUPERVISION = "confidence", "tracker_id", "class_id"
_people_among = lru_cache(maxsize=64)(people_among)


@dataclass(frozen=True, eq=False)
class Detected:
    """One camera's output. What it lacks is None or empty."""

    corners: np.ndarray  # [boxes, 4]
    scores: Any = None
    ids: Any = None
    numbers: Sequence[str] = ()  # of each box's class
    names: Sequence[str] = ()  # likewise
    vocabulary: Sequence[str] = ()  # the names of all classes that the detector knows
    yolo: bool = False  # whether it has YOLO's form, in which people are usually class 0


def read_detected(camera: str, given: Any) -> Detected:
    """From an array, `supervision.Detections`, or Ultralytics' `Boxes` or `Results`."""
    what = f'the boxes of camera "{camera}"'
    if isinstance(given, list) and len(given) == 1 and hasattr(given[0], "boxes"):
        given = given[0]  # as `model(picture)` returns it
    if hasattr(given, "boxes") and hasattr(given, "names"):
        if given.boxes is None:
            raise InputError(f"{what} are missing", "use a model that detects upright boxes")
        found, known = read_detected(camera, given.boxes), given.names
        names = [known.get(int(number), number) for number in found.numbers]
        return replace(found, names=names, vocabulary=tuple(known.values()))
    rows = as_array(getattr(given, "xyxy", given), what)
    if not rows.size:
        return Detected(rows.reshape(0, 4))
    if rows.ndim != 2 or not 4 <= rows.shape[1] <= 6:
        raise InputError(f"{what} have the shape {rows.shape}", _LAYOUTS)
    if hasattr(given, "conf"):
        return Detected(rows, given.conf, given.id, _numbers(given.cls), yolo=True)
    if hasattr(given, "xyxy"):
        scores, ids, classes = (getattr(given, name, None) for name in _SUPERVISION)
        names = list(map(str, getattr(given, "data", {}).get("class_name", ())))
        return Detected(rows, scores, ids, () if classes is None else _numbers(classes), names)
    if rows.shape[1] == 4:
        return Detected(rows)
    if ((rows[:, 4] < 0) | (rows[:, 4] > 1)).any() or (rows[:, 5:] % 1).any():
        raise InputError(f"{what} have columns that are no score and class", _LAYOUTS)
    return Detected(rows[:, :4], rows[:, 4], None, _numbers(rows[:, 5:].ravel()), yolo=True)


def as_array(values: Any, what: str) -> np.ndarray:
    """float64, from an array, a list, or a tensor on any device."""
    try:
        if isinstance(values, torch.Tensor):
            return values.detach().cpu().double().numpy()
        return np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} are not numbers", "give an array or a tensor") from None


class PersonClasses:
    """Tells people from other things in a stream, by the rule for files: `people_among`.

    An instant shows few of a detector's classes, so the rule is applied to all those seen so far.
    """

    def __init__(self, classes: Sequence[str] = ()) -> None:
        self._classes = tuple(classes)
        self._names: frozenset[str] = frozenset()
        self._numbers: frozenset[str] = frozenset()
        self._yolo_holds = False

    def __call__(self, views: Sequence[Detected]) -> np.ndarray:
        """[boxes] whether each of the views' boxes is a person's."""
        by_number = any(map(str.isdigit, self._classes))
        named = [view for view in views if view.names]
        numbered = [view for view in views if view.numbers and (by_number or not view.names)]
        names = self._people_by_name(named) if named else set()
        numbers = self._people_by_number(numbered) if numbered else set()
        keep: list[bool] = []
        for view in views:
            labels = zip_longest(view.names, view.numbers if view in numbered else ())
            own = [name in names or number in numbers for name, number in labels]
            keep += own or [True] * len(view.corners)
        return np.array(keep, bool)

    def _people_by_name(self, views: list[Detected]) -> set[str]:
        if self._classes and all(map(str.isdigit, self._classes)) and views[0].numbers:
            return set()
        first = not self._names
        self._names = self._names.union(*(view.vocabulary or view.names for view in views))
        if not (people := _people_among(self._names, self._classes)):
            cause = f"none of the classes {_listed(self._names)} is known to be people"
            if any(view.vocabulary for view in views):
                raise InputError(cause, _HOW)
            if first:  # there may well be only cars so far
                warn(f"{cause}, so their boxes get no cluster; to change that, {_HOW}")
        return people or set()

    def _people_by_number(self, views: list[Detected]) -> set[str]:
        seen = self._numbers.union(*(view.numbers for view in views))
        people = _people_among(seen, self._classes)
        chosen = any(word.isdigit() or word == "all" for word in self._classes)
        if not chosen and seen != {_YOLO_PERSON} and all(view.yolo for view in views):
            people = {_YOLO_PERSON} if self._bear_out_yolo(views) else None
        if people is None:
            cause = f"the boxes have the classes {_listed(seen)}, and nothing shows which is people"
            raise InputError(cause, _HOW)
        self._numbers = seen
        return people

    def _bear_out_yolo(self, views: list[Detected]) -> bool:
        """Whether class 0 has at least half of the upright boxes. Once shown, that stands."""
        corners = np.concatenate([view.corners for view in views])
        width, height = (corners[:, 2:] - corners[:, :2]).T
        upright = np.concatenate([view.numbers for view in views])[height > _UPRIGHT * width]
        self._yolo_holds |= len(upright) > 0 and (upright == _YOLO_PERSON).mean() >= 0.5
        return bool(self._yolo_holds or not len(upright))


def _numbers(classes: Any) -> list[str]:
    return [f"{number:.0f}" for number in as_array(classes, "the classes").tolist()]


def _listed(labels: Iterable[str]) -> str:
    shown = sorted(labels)
    return ", ".join(label[:30] for label in shown[:10]) + ", ..." * (len(shown) > 10)
