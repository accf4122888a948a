"""What detection keeps in the cache: each part's boxes and colours, and the default's choice."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sgccca.detect.loading import DETR, DFINE
from sgccca.detect.options import DetectOptions
from sgccca.detect.parts import DAMAGED, Found, Part
from sgccca.detect.sources import CameraSource
from sgccca.utils.cache import PartCache

_FORMAT = 1  # rises when the stored arrays, or the way of making them, change
_GATED = b"motion gate 2"  # and this number when the gate does


class PartStore:
    """A part's key is a hash of its pictures; `maker` is that of the detector."""

    def __init__(
        self, cameras: Sequence[CameraSource], maker: str, options: DetectOptions, colours: bool
    ) -> None:
        self._cameras = {camera.name: camera for camera in cameras}
        self._gated, self._least = options.every is None, repr(options.min_score).encode()
        self._boxes = PartCache("detections", f"{_FORMAT}-{maker[:24]}")
        self._colours = PartCache("features", f"{_FORMAT}-of-{maker[:24]}") if colours else None

    def load(self, part: Part) -> Found | None:
        key = self._key(part)
        if not (stored := self._boxes.load(key, "boxes", *["shown"] * self._gated)):
            return None
        found = Found(stored[0], stored[1] if self._gated else part.numbers)
        if self._colours and (colours := self._colours.load(self._colour_key(key, found), "all")):
            return replace(found, colours=colours[0])
        return found

    def save(self, part: Part, found: Found) -> None:
        if (found.shown == DAMAGED).any():  # so that a later run reports them too
            return
        key = self._key(part)
        self._boxes.save(key, boxes=found.boxes, shown=found.shown)
        if self._colours and found.colours is not None:
            self._colours.save(self._colour_key(key, found), all=found.colours)

    def _key(self, part: Part) -> bytes:
        return self._cameras[part.camera].digest(part.numbers) + _GATED * self._gated

    def _colour_key(self, key: bytes, found: Found) -> bytes:
        return key + self._least + found.boxes.tobytes()


class DefaultChoice:
    """Footage keeps the default detector that it began with, whatever the hub answers later."""

    def __init__(self, cameras: Sequence[CameraSource]) -> None:
        self._cache = PartCache("detections", f"{_FORMAT}-default")
        self._keys = [camera.digest(np.zeros(1, np.int64)) for camera in cameras]

    def earlier(self) -> str | None:
        stored = (str(own[0]) for key in self._keys if (own := self._cache.load(key, "detector")))
        return next((name for name in stored if name in (DFINE, DETR)), None)

    def remember(self, detector: str) -> None:
        for key in self._keys:
            self._cache.save(key, detector=np.array(detector))
