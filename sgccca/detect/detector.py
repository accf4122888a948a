"""What a person detector is, and the two steps that all of them share."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from sgccca.errors import InputError, note, suggest
from sgccca.geometry.boxes import iou
from sgccca.io.box_files import people_among
from sgccca.video.picture import Picture

LOWEST_SCORE = 0.05  # detectors return, and the cache keeps, boxes down to this score
_NMS_IOU = 0.7  # two people in a crowd rarely overlap more
_PERSON_LABELS = ("person", "pedestrian", "people", "human")


class Detector(Protocol):
    """`prepare` runs on another thread, while `find` works on the batch before."""

    name: str
    digest: str  # changes with the weights and the preprocessing

    def prepare(self, pictures: Sequence[Picture]) -> Any:
        """The network's input for pictures of one size."""

    def find(self, prepared: Any, size: tuple[int, int]) -> list[np.ndarray]:
        """For each picture, [K, 5] people: xyxy in pixels of a width and height, and the score."""


def person_classes(labels: Mapping[int, str], wanted: str | None, model: str) -> list[int]:
    """The classes that are called `wanted` or have that number; by default those of people.

    >>> person_classes({0: "N/A", 1: "person", 2: "bicycle"}, None, "detr")
    [1]
    """
    names = [wanted.lower()] if wanted else _PERSON_LABELS
    if found := [n for n, label in labels.items() if label.lower() in names or str(n) == wanted]:
        return found
    if len(labels) == 1 and not wanted and people_among(list(labels.values())):
        note(
            f'detector {model} has only the class "{next(iter(labels.values()))}", taken as people'
        )
        return list(labels)
    missing = wanted or _PERSON_LABELS[0]
    raise InputError(
        f'detector {model} has no class "{missing}"',
        f"name the class of people with --class: {suggest(missing, labels.values())}",
    )


def suppress_overlaps(boxes: np.ndarray) -> np.ndarray:
    """Greedy non-maximum suppression of [K, 5] xyxy and score. The best box comes first.

    >>> suppress_overlaps(np.array([[0, 0, 10, 20, 0.6], [0, 1, 10, 20, 0.9]])).tolist()
    [[0.0, 1.0, 10.0, 20.0, 0.9]]
    """
    left, kept = boxes[np.argsort(-boxes[:, 4], kind="stable")], []
    while len(left):
        kept.append(left[0])
        left = left[1:][iou(left[1:, :4], left[0, :4]) <= _NMS_IOU]
    return np.array(kept, boxes.dtype).reshape(-1, 5)
