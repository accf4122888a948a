"""A user's own detector: any callable from pictures to boxes."""

import hashlib
import inspect
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sgccca.detect.detector import LOWEST_SCORE
from sgccca.detect.options import OwnDetector
from sgccca.errors import InputError
from sgccca.utils.files import file_digest
from sgccca.video.picture import Picture

_CONTRACT = "return an array for each picture, with rows of x1, y1, x2, y2 and a score from 0 to 1"


class CallableDetector:
    """Gives `function` a list of whole RGB pictures [H, W, 3] uint8, and checks what it returns.

    Attributes:
        digest: Covers the function's name, its file, and its own attribute `digest`.
        vouched: Whether it has that attribute. Without it, nothing shows that weights changed.
    """

    def __init__(self, function: OwnDetector, name: str | None = None) -> None:
        named = function if inspect.isroutine(function) else type(function)
        self._function, self.name = function, name or f"py:{named.__module__}:{named.__qualname__}"
        self.vouched, code = hasattr(function, "digest"), b""
        with suppress(TypeError, OSError, InputError):  # built in, or typed at a prompt
            code = file_digest(Path(inspect.getfile(named)))
        stated = getattr(function, "digest", None)
        self.digest = hashlib.sha256(f"{self.name}{stated}".encode() + code).hexdigest()

    def prepare(self, pictures: Sequence[Picture]) -> list[np.ndarray]:
        return [picture.rgb.copy() for picture in pictures]  # it may draw on them

    def find(self, prepared: list[np.ndarray], size: tuple[int, int]) -> list[np.ndarray]:
        count, answer = len(prepared), self._function(prepared)
        try:
            found = list(map(_as_array, answer))
        except (TypeError, ValueError):
            raise self._wrong("something other than arrays of numbers") from None
        if len(found) != count:
            raise self._wrong(f"{len(found)} arrays for {count} pictures")
        return list(map(self._checked, found))

    def _checked(self, boxes: np.ndarray) -> np.ndarray:
        if not boxes.size:
            return np.empty((0, 5))
        if boxes.ndim != 2 or boxes.shape[1] not in (4, 5):
            raise self._wrong(f"an array of {list(boxes.shape)} for a picture")
        boxes = np.pad(boxes, [(0, 0), (0, 5 - boxes.shape[1])], constant_values=1)
        if not np.isfinite(boxes).all() or (abs(boxes[:, 4] - 0.5) > 0.5).any():
            raise self._wrong("values that are not finite, or scores that are not from 0 to 1")
        if (boxes[:, 2:4] < boxes[:, :2]).any():
            raise self._wrong("a box that ends before it begins, as x, y, w, h would")
        if boxes[:, :4].max() <= 1 and boxes[:, :4].any():
            raise self._wrong("boxes in fractions of the picture, not in pixels")
        return boxes[boxes[:, 4] >= LOWEST_SCORE]

    def _wrong(self, what: str) -> InputError:
        return InputError(f"detector {self.name} returns {what}", _CONTRACT)


def import_detector(source: str) -> CallableDetector:
    """From `package.module:name` or `file.py:name`. A class is made without arguments."""
    place, _, name = source.rpartition(":")
    fix = "write py:package.module:function, or py:file.py:function"
    try:
        if place.endswith(".py"):
            file = Path(place).expanduser().resolve(strict=True)
            sys.path += {str(file.parent)}.difference(sys.path)
            function, place = runpy.run_path(str(file))[name], file.name
        else:
            sys.path += {str(Path.cwd())}.difference(sys.path)
            function = pkgutil.resolve_name(source)
    except (ImportError, OSError, LookupError, AttributeError, ValueError, SyntaxError) as error:
        cause = f'detector "py:{source}" cannot be imported ({type(error).__name__}: {error})'
        raise InputError(cause, fix) from error
    function = function() if isinstance(function, type) else function
    if not callable(function):
        raise InputError(f'detector "py:{source}" is not callable', fix)
    return CallableDetector(function, f"py:{place}:{name}")


def _as_array(boxes: Any) -> np.ndarray:
    if isinstance(boxes, torch.Tensor):
        return boxes.detach().cpu().double().numpy()
    return np.array(boxes, float)
