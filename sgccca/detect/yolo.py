"""A detector of the YOLO family or RT-DETR, exported to ONNX.

The layout is recognised from the file's metadata and its first output, and shows the input's range:

    Output                        As exported by                                     Input
    [batch, 4 + classes, boxes]   YOLOv8, v9 and 11, also for pose and masks         0-1
    [batch, boxes, 5 + classes]   YOLOv5, v6 and v7                                  0-1
    [batch, cells, 5 + classes]   YOLOX, in pixels or relative to its grid           0-255-bgr
    [batch, boxes, 6]             YOLOv10 and 26, and exports that suppress overlaps 0-1
    [batch, boxes, 6 or more]     Ultralytics' RT-DETR, in fractions                 0-1
    [boxes, 7]                    YOLOv7 with --end2end                              0-1

A YOLOX with one class cannot tell its range: ByteTrack's models need `imagenet`, as do YOLOX's
legacy weights. A free size is the `imgsz` of the export, or else 640×640. An export that suppresses
overlaps gets batches of the size that it was exported with. Without names of classes, people are
class 0 if there is one class, 80, or an output that does not show how many.
"""

import ast
import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np

from sgccca.detect.detector import LOWEST_SCORE, person_classes, suppress_overlaps
from sgccca.errors import InputError, note, require_choice
from sgccca.utils.runtimes import NORMALISATIONS, OnnxModel
from sgccca.video.picture import Picture, scaled

_USUAL_SIDE = 640  # pixels, for an export that leaves its size free and does not name one
_STRIDES = (8, 16, 32)  # pixels to a cell, in each of the three grids
_P6_STRIDES = (*_STRIDES, 64)  # of the models for large pictures
_BGR = "0-255-bgr"
_TASKS = ("detect", "segment", "pose")  # of Ultralytics' models, those that give upright boxes
_GREY = 114  # what YOLO pads its pictures with
_COCO_CLASSES = 80
_MOST_END_TO_END = 1000  # boxes; exports that choose their own give 100 or 300
_HIGHEST_SCORE = 1.001  # 1, with room for rounding in half precision
_LARGEST_FRACTION = 2  # of the input; boxes that all lie within it are normalised, not pixels


class _Layout(Enum):
    """What a row of the output holds."""

    CLASSES = auto()  # centre, size, a score for each class: YOLOv8, v9, 11; older RT-DETR
    OBJECTNESS = auto()  # centre, size, objectness, the same: YOLOv5, v6, v7; YOLOX, decoded
    GRID = auto()  # the same, relative to its cell and with the size's logarithm: YOLOX
    END_TO_END = auto()  # corners, score, class: YOLOv10, 26, and exports with suppression
    CENTRES = auto()  # centre and size as fractions, score, class: Ultralytics' RT-DETR
    LISTED = auto()  # picture, corners, class, score, for the whole batch: YOLOv7 --end2end


class YoloDetector:
    """Pictures are scaled to fit the input and centred on grey; for RT-DETR they are stretched.

    Args:
        file: The ONNX file. Its metadata and its answer to an empty picture show its layout.
        device: By default a GPU, if ONNX Runtime can use one.
        size: The side of the input, where the file leaves it free.
        label: The class to detect; by default that of people.
        normalisation: The range of the input, in place of what the file shows.
    """

    def __init__(
        self,
        file: str,
        device: str | None,
        size: int | None = None,
        label: str | None = None,
        normalisation: str | None = None,
    ) -> None:
        if normalisation:
            require_choice("normalisation", normalisation, [*NORMALISATIONS, _BGR])
        self._model = model = OnnxModel(Path(file).expanduser())
        model.move_to(device)
        self.name, self._names = f"onnx:{model.path.name}", _class_names(model)
        if (task := model.metadata.get("task", "detect")) not in _TASKS:
            raise self._unknown(f'its task is "{task[:40]}"')
        self._height, self._width = _input_size(model, size)
        # Ultralytics unrolls suppression over the batch that it was exported with.
        if unrolled := not model.batch and _stated(model, "args", dict).get("nms"):
            model.batch = _stated(model, "batch", int) or 1
        maker = model.metadata.get("head", "") + model.metadata.get("description", "")[:30]
        self._is_detr = "rtdetr" in maker.lower().replace("-", "")
        empty = np.full((1, 3, self._height, self._width), _GREY / 255, np.float32)
        probe = np.asarray(model.run(empty)[0])
        self._layout, self._transposed = self._recognise(probe)
        if self._layout is _Layout.END_TO_END and not (model.batch or "args" in model.metadata):
            model.batch, unrolled = _stated(model, "batch", int) or 1, True  # it may be, too
        self._is_detr |= self._layout is _Layout.CENTRES
        self._classes = person_classes(
            self._names or self._numbered(probe, label), label, self.name
        )
        self._normalisation = normalisation or model.normalisation or self._usual_range(probe)
        traits = {
            self._normalisation: self._normalisation != "0-1",
            "stretched": self._is_detr,
            "unrolled": unrolled,
        }
        settings = f"{model.digest}{self._height}×{self._width}{self._classes}"
        settings += "".join(filter(traits.__getitem__, traits))
        self.digest = hashlib.sha256(settings.encode()).hexdigest()

    def prepare(self, pictures: Sequence[Picture]) -> np.ndarray:
        (width, height), (left, top) = self._letterbox(pictures[0].size)
        pixels = np.full((len(pictures), 3, self._height, self._width), _GREY, np.float32)
        pixels[..., top : top + height, left : left + width] = scaled(pictures, (width, height))
        if self._normalisation == _BGR:
            return pixels[:, ::-1]
        mean, std = 255 * np.array(NORMALISATIONS[self._normalisation], np.float32)[..., None, None]
        pixels -= mean
        pixels /= std
        return pixels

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
        if self._is_detr:
            return (self._width, self._height), (0, 0)
        scale = min(self._width / size[0], self._height / size[1])
        width, height = (max(round(side * scale), 1) for side in size)
        return (width, height), ((self._width - width) // 2, (self._height - height) // 2)

    def _recognise(self, probe: np.ndarray) -> tuple[_Layout, bool]:
        """The layout, and whether the output has a column for each box in place of a row."""
        if probe.ndim == 2 and probe.shape[1] == 7:
            return _Layout.LISTED, False
        if probe.ndim != 3 or max(probe.shape[1:]) < 5:
            raise self._unknown(f"its output has the shape {list(probe.shape)}")
        _, rows, columns = probe.shape
        classes, cells = len(self._names) or _COCO_CLASSES, len(self._cells(rows, columns))
        usual = (4 + classes, 5 + classes)
        with_extras = 6 < columns < rows <= _MOST_END_TO_END and not {rows, columns} & {*usual}
        # Raw outputs have one or three rows for each cell, and no whole class in column 5.
        few = (columns == 6 or with_extras) and rows not in (cells, 3 * cells)
        if few and not (probe[..., 5] % 1).any():
            box = probe[..., :4]
            no_corners = abs(box).max() <= _LARGEST_FRACTION and (box[..., 2:] < box[..., :2]).any()
            return _Layout.CENTRES if self._is_detr or no_corners else _Layout.END_TO_END, False
        if self._is_detr:
            return _Layout.CLASSES, False
        transposed = columns not in usual and (rows in usual or 5 <= rows < columns or columns < 5)
        transposed |= 5 <= rows <= columns == cells
        transposed &= not 5 <= columns < rows == cells
        values = rows if transposed else columns
        if values in (5, 4 + classes) or (transposed and values != 5 + classes):
            return _Layout.CLASSES, transposed
        if rows == cells and 0 < abs(probe[..., :2]).max() < _STRIDES[-1]:  # cells, not pixels
            return _Layout.GRID, False
        return _Layout.OBJECTNESS, transposed

    def _numbered(self, probe: np.ndarray, label: str | None) -> dict[int, str]:
        """For a file that names no classes. People are the first of COCO's, or the only one."""
        count = _COCO_CLASSES
        if self._layout in (_Layout.CLASSES, _Layout.OBJECTNESS, _Layout.GRID):
            count = probe.shape[2 - self._transposed] - 4 - (self._layout is not _Layout.CLASSES)
        elif not label:
            note(f"detector {self.name} does not name its classes; class 0 is taken for people")
        names = {number: str(number) for number in range(count)}
        return names | {0: "person"} if count in (1, _COCO_CLASSES) else names

    def _usual_range(self, probe: np.ndarray) -> str:
        """YOLOX has one row for each cell, as YOLOv6 has, whose objectness is always 1."""
        _, rows, columns = probe.shape if probe.ndim == 3 else (0, 0, 0)
        is_yolox = self._layout is _Layout.GRID or (
            self._layout is _Layout.OBJECTNESS
            and rows == len(self._cells(rows))
            and not (self._model.metadata.get("stride") or (probe[..., 4] == 1).all())
        )
        if is_yolox and columns == 6:
            raise InputError(
                "is a YOLOX with one class, and does not say how its input is scaled",
                "give --normalisation imagenet for a model of ByteTrack, BoT-SORT or OC-SORT, or "
                f"--normalisation {_BGR} for one that YOLOX itself has trained",
                self._model.path,
            )
        return _BGR if is_yolox else "0-1"

    def _people(self, output: np.ndarray, index: int) -> np.ndarray:
        """[K, 5] xyxy in the input's pixels and the score, for one picture of the batch."""
        if self._layout is _Layout.LISTED:
            rows = output[output[:, 0] == index]
            box, kind, score = rows[:, 1:5], rows[:, 5], rows[:, 6]
        elif self._layout in (_Layout.END_TO_END, _Layout.CENTRES):
            box, score, kind = output[index, :, :4], output[index, :, 4], output[index, :, 5]
            if self._layout is _Layout.CENTRES:
                box = _corners(box[:, :2], box[:, 2:])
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
            cells = self._cells(len(rows))
            centre, size = cells[:, :2] + centre * cells[:, 2:], np.exp(size) * cells[:, 2:]
        return _corners(centre, size), best, scores.argmax(1)

    def _cells(self, *counts: int) -> np.ndarray:
        """[cells, 3] the left, top and side of each cell, grid by grid and row by row.

        There are three grids, or four if only that explains one of the output's `counts`.
        """
        height, width = self._height, self._width
        grids = [np.mgrid[0:height:s, 0:width:s, s : s + 1].reshape(3, -1) for s in _P6_STRIDES]
        cells = np.hstack(grids)[[1, 0, 2]].T
        usual = cells[cells[:, 2] <= _STRIDES[-1]]
        fitting = (own for own in (usual, cells) if {len(own), 3 * len(own)} & {*counts})
        return next(fitting, usual)

    def _unknown(self, why: str) -> InputError:
        fix = "export a YOLO model with its decoded boxes as the first output"
        return InputError(f"is no detector in a known layout: {why}", fix, self._model.path)


def _corners(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.hstack([centre - size / 2, centre + size / 2])


def _input_size(model: OnnxModel, size: int | None) -> list[int]:
    """Height and width. A side that is free is the user's, or else that of the export."""
    if size and all(model.size) and size not in model.size:
        cause = f"takes only pictures of {model.size[1]}×{model.size[0]}"
        raise InputError(cause, "leave --size out, or export it at that size", model.path)
    exported = _stated(model, "imgsz", list)
    if size or len(exported) != 2 or not all(isinstance(n, int) and n > 0 for n in exported):
        exported = [size or _USUAL_SIDE] * 2
    stride = max(_stated(model, "stride", int), _STRIDES[-1])
    sides = zip(model.size, exported, strict=True)
    return [fixed or math.ceil(free / stride) * stride for fixed, free in sides]


def _class_names(model: OnnxModel) -> dict[int, str]:
    names = _stated(model, "names", dict) or dict(enumerate(_stated(model, "names", list)))
    with suppress(ValueError, TypeError):
        return {int(number): str(name) for number, name in names.items()}
    return {}


def _stated(model: OnnxModel, key: str, kind: type) -> Any:
    """Ultralytics stores Python literals. One that is absent or of another kind counts as empty."""
    with suppress(KeyError, ValueError, SyntaxError, TypeError):
        if isinstance(value := ast.literal_eval(model.metadata[key]), kind):
            return value
    return kind()
