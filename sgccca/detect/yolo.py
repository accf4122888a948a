"""A detector of the YOLO family, exported to ONNX. docs/videos.md lists the layouts."""

import ast
import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

import numpy as np
from PIL import Image

from sgccca.detect.detector import LOWEST_SCORE, person_classes, suppress_overlaps
from sgccca.errors import InputError
from sgccca.utils.devices import usable_device
from sgccca.utils.runtimes import OnnxModel

_USUAL_SIDE = 640  # pixels, for an export that leaves its size free
_STRIDES = (8, 16, 32)  # pixels to a cell, in each of the three grids
_GREY = 114  # what YOLO pads its pictures with
_COCO_CLASSES = 80
_MOST_END_TO_END = 1000  # boxes; exports that choose their own give 100 or 300
_HIGHEST_SCORE = 1.001  # 1, with room for rounding in half precision
_LARGEST_FRACTION = 2  # of the input; boxes that all lie within it are normalised, not pixels


class _Layout(Enum):
    """What a row of the output holds."""

    CLASSES = auto()  # centre, size, a score for each class: YOLOv8, v9, 11
    OBJECTNESS = auto()  # centre, size, objectness, the same: YOLOv5, v6, v7
    GRID = auto()  # the same, relative to its cell and with the size's logarithm: YOLOX
    END_TO_END = auto()  # corners, score, class: YOLOv10, 26, and exports with suppression
    LISTED = auto()  # picture, corners, class, score, for the whole batch: YOLOv7 --end2end


class YoloDetector:
    """Pictures are scaled to fit the input, centred on grey, and given as RGB from 0 to 1.

    Args:
        file: The ONNX file. Its layout is recognised from its answer to an empty picture.
        device: By default a GPU, if ONNX Runtime has one.
        size: The side of the input, where the file leaves it free.
        label: The class to detect; by default that of people, or 0 if the file names none.
    """

    def __init__(
        self, file: str, device: str | None, size: int | None = None, label: str | None = None
    ) -> None:
        path = Path(file).expanduser()
        self._model = model = OnnxModel(path, usable_device(device) if device else None)
        if size and all(model.size) and size not in model.size:
            cause = f"takes only pictures of {model.size[1]}×{model.size[0]}"
            raise InputError(cause, "leave --size out, or export it at that size", path)
        free = math.ceil((size or _USUAL_SIDE) / _STRIDES[-1]) * _STRIDES[-1]
        self._height, self._width = (side or free for side in model.size)
        self.name, self._names = f"onnx:{path.name}", _class_names(model)
        empty = np.full((1, 3, self._height, self._width), _GREY / 255, np.float32)
        probe = np.asarray(model.run(empty)[0])
        self._layout, self._transposed = self._recognise(probe)
        numbered = {n: str(n) if n else "person" for n in range(_COCO_CLASSES)}
        self._classes = person_classes(self._names or numbered, label, self.name)
        settings = f"{model.digest}{self._height}×{self._width}{self._classes}"
        self.digest = hashlib.sha256(settings.encode()).hexdigest()

    def prepare(self, pictures: Sequence[Image.Image]) -> np.ndarray:
        (width, height), (left, top) = self._letterbox(pictures[0].size)
        canvas = np.full((len(pictures), self._height, self._width, 3), _GREY, np.uint8)
        for padded, picture in zip(canvas, pictures, strict=True):
            fitted = picture.resize((width, height), Image.Resampling.BILINEAR)
            padded[top : top + height, left : left + width] = np.asarray(fitted)
        pixels = canvas.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        return pixels[:, ::-1] if self._layout is _Layout.GRID else pixels / 255

    def find(self, prepared: np.ndarray, size: tuple[int, int]) -> list[np.ndarray]:
        fitted, corner = self._letterbox(size)
        step, found = self._model.batch or len(prepared), []
        for batch in np.split(prepared, range(step, len(prepared), step)):
            output = self._model.run(batch)[0].astype(np.float32)
            for index in range(len(batch)):
                boxes = self._people(output, index)
                boxes[:, :4] = (boxes[:, :4] - corner * 2) * np.tile(np.divide(size, fitted), 2)
                found.append(boxes)
        return found

    def _letterbox(self, size: tuple[int, int]) -> tuple[tuple[int, int], tuple[int, int]]:
        """The picture's size within the input, and its top left corner."""
        scale = min(self._width / size[0], self._height / size[1])
        width, height = (max(round(side * scale), 1) for side in size)
        return (width, height), ((self._width - width) // 2, (self._height - height) // 2)

    def _recognise(self, probe: np.ndarray) -> tuple[_Layout, bool]:
        """The layout, and whether the output has a column for each box in place of a row."""
        if probe.ndim == 2 and probe.shape[1] == 7:
            return _Layout.LISTED, False
        if probe.ndim != 3 or max(probe.shape[1:]) < 5:
            raise self._unknown(f"its output has the shape {list(probe.shape)}")
        classes, cells = len(self._names) or _COCO_CLASSES, len(self._cells())
        _, rows, columns = probe.shape
        usual = (4 + classes, 5 + classes)
        with_extras = 6 < columns < rows <= _MOST_END_TO_END and not {rows, columns} & {*usual}
        # Raw outputs have one or three rows for each cell, and no whole class in column 5.
        few = (columns == 6 or with_extras) and rows not in (cells, 3 * cells)
        if few and not (probe[..., 5] % 1).any():
            return _Layout.END_TO_END, False
        transposed = columns not in usual and (rows in usual or 5 <= rows < columns or columns < 5)
        transposed |= 5 <= rows <= columns == cells
        values = rows if transposed else columns
        if values in (5, 4 + classes) or (transposed and values != 5 + classes):
            return _Layout.CLASSES, transposed
        if rows == cells and 0 < abs(probe[..., :2]).max() < _STRIDES[-1]:  # cells, not pixels
            return _Layout.GRID, False
        return _Layout.OBJECTNESS, transposed

    def _people(self, output: np.ndarray, index: int) -> np.ndarray:
        """[K, 5] xyxy in the input's pixels and the score, for one picture of the batch."""
        if self._layout is _Layout.LISTED:
            rows = output[output[:, 0] == index]
            box, kind, score = rows[:, 1:5], rows[:, 5], rows[:, 6]
        elif self._layout is _Layout.END_TO_END:
            box, score, kind = output[index, :, :4], output[index, :, 4], output[index, :, 5]
        else:
            box, score, kind = self._candidates(
                output[index].T if self._transposed else output[index]
            )
        if not np.isfinite(score).all() or score.max(initial=0) > _HIGHEST_SCORE:
            raise self._unknown("its scores are not from 0 to 1")
        if abs(box).max(initial=0) <= _LARGEST_FRACTION:
            box = box * ((self._width, self._height) * 2)
        wanted = (score >= LOWEST_SCORE) & np.isin(kind, self._classes)
        # Done here already, as the cache would otherwise keep each person dozens of times.
        return suppress_overlaps(np.column_stack([box[wanted], score[wanted]]))

    def _candidates(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's corners, best score and class. Masks and key points, which follow, are cut."""
        first = 4 if self._layout is _Layout.CLASSES else 5
        scores = rows[:, first:][:, : len(self._names) or None]
        best = scores.max(1) * (1 if self._layout is _Layout.CLASSES else rows[:, 4])
        centre, size = rows[:, :2], rows[:, 2:4]
        if self._layout is _Layout.GRID:
            cells = self._cells()
            centre, size = cells[:, :2] + centre * cells[:, 2:], np.exp(size) * cells[:, 2:]
        return np.hstack([centre - size / 2, centre + size / 2]), best, scores.argmax(1)

    def _cells(self) -> np.ndarray:
        """[cells, 3] the left, top and side of each cell, grid by grid and row by row."""
        grids = [np.mgrid[0 : self._height : s, 0 : self._width : s, s : s + 1] for s in _STRIDES]
        return np.hstack([grid.reshape(3, -1) for grid in grids])[[1, 0, 2]].T

    def _unknown(self, why: str) -> InputError:
        fix = "export a YOLO model with its decoded boxes as the first output; see docs/videos.md"
        return InputError(f"is no detector in a known layout: {why}", fix, self._model.path)


def _class_names(model: OnnxModel) -> dict[int, str]:
    """Ultralytics stores them as a Python literal."""
    with suppress(KeyError, ValueError, SyntaxError, TypeError):
        names = ast.literal_eval(model.metadata["names"])
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): str(name) for number, name in pairs}
    return {}
