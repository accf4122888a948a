"""The unit of detection: a run of one camera's pictures, which depends on no other.

So parts can be cached, lost and shared among workers, and the result is always the same.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from sgccca.detect.detector import Detector
from sgccca.detect.examiner import COLOUR_VALUES, colours_of, kept_boxes
from sgccca.detect.loading import load_detector
from sgccca.detect.motion import MotionGate
from sgccca.detect.options import DetectOptions
from sgccca.detect.sources import CameraSource
from sgccca.errors import InputError
from sgccca.io.settings import Videos
from sgccca.utils.workers import ahead
from sgccca.video.picture import Picture

DAMAGED = -1


@dataclass(frozen=True, eq=False)
class Part:
    camera: str
    numbers: np.ndarray  # of its pictures, rising


@dataclass(frozen=True, eq=False)
class Found:
    """What a part holds."""

    boxes: np.ndarray  # [K, 6] an examined picture's number, xyxy and score, as the detector gave
    shown: np.ndarray  # [pictures] the examined picture that stands for each, or `DAMAGED`
    colours: np.ndarray | None = None  # of the `kept_boxes`, picture by picture

    @property
    def examined(self) -> list[int]:
        return np.unique(self.shown[self.shown != DAMAGED]).tolist()

    def boxes_in(self, number: int) -> np.ndarray:
        return self.boxes[self.boxes[:, 0] == number, 1:]


@dataclass(frozen=True)
class Pace:
    """What a sample of the footage says of the whole."""

    reading: float  # seconds from one chosen picture to the next
    detecting: float  # seconds for an examined one
    changing: float  # the share that will be examined


class PartWorker:
    """Decodes, gates and scales on one thread, while the detector works on the batch before."""

    def __init__(
        self,
        cameras: Mapping[str, CameraSource],
        detector: Detector,
        options: DetectOptions,
        colours: bool,
    ) -> None:
        self._cameras, self._detector = cameras, detector
        self._options, self._colours = options, colours
        self._open: CameraSource | None = None

    def examine(self, part: Part) -> Found:
        camera, shown = self._camera(part), np.full(len(part.numbers), DAMAGED)
        changed = self._changed(camera, part.numbers, shown)
        batches = iter(lambda: dict(islice(changed, self._options.batch_size)), {})
        prepared = ((batch, self._detector.prepare([*batch.values()])) for batch in batches)
        boxes, colours = [np.empty((0, 6))], [np.empty((0, COLOUR_VALUES), np.float32)]
        with closing(ahead(prepared)) as ready:
            for batch, inputs in ready:
                found = self._detector.find(inputs, camera.size)
                for number, own in zip(batch, found, strict=True):
                    boxes.append(np.column_stack([np.full(len(own), number), own]))
                if self._colours:
                    colours.append(self._colours_of([*batch.values()], found))
        return Found(np.vstack(boxes), shown, np.vstack(colours) if self._colours else None)

    def colour(self, part: Part, found: Found) -> Found:
        """For boxes that were stored without these colours. Empty pictures are not read."""
        camera, colours = self._camera(part), [np.empty((0, COLOUR_VALUES), np.float32)]
        for number in np.unique(found.boxes[:, 0]).astype(int).tolist():
            if picture := camera.read(number):
                colours.append(self._colours_of([picture], [found.boxes_in(number)]))
        return replace(found, colours=np.vstack(colours))

    def pace(self, parts: Sequence[Part], warm_up: bool) -> Pace:
        """From the second and third picture of each part; the first pays for finding the place."""
        seconds, changes, sample = [], [True], None
        for part in parts:
            camera, gate = self._camera(part), MotionGate()
            for index, number in enumerate(part.numbers[:3].tolist()):
                start = time.perf_counter()
                if picture := camera.read(number):
                    changed, sample = gate.changed(picture), picture
                    if index:
                        seconds.append(time.perf_counter() - start)
                        changes.append(changed or self._options.every is not None)
        detecting = 0.0
        if sample:
            batch = [sample] * (self._options.batch_size if warm_up else 1)
            for _ in range(1 + warm_up):
                start = time.perf_counter()
                self._detector.find(self._detector.prepare(batch), sample.size)
                detecting = (time.perf_counter() - start) / len(batch)
        return Pace(float(np.mean(seconds or 0)), detecting, float(np.mean(changes)))

    def close(self) -> None:
        if self._open:
            self._open.close()

    def _camera(self, part: Part) -> CameraSource:
        """It stays open for its next part, since some files can only be read from their start."""
        if self._open is not self._cameras[part.camera]:
            self.close()
        self._open = self._cameras[part.camera]
        return self._open

    def _changed(
        self, camera: CameraSource, numbers: np.ndarray, shown: np.ndarray
    ) -> Iterator[tuple[int, Picture]]:
        """The pictures for the detector. It fills in `shown` on its way."""
        gate, last = MotionGate(), DAMAGED
        for index, number in enumerate(numbers.tolist()):
            if picture := camera.read(number):
                if self._options.every is not None or gate.changed(picture):
                    last = number
                    yield number, picture
                shown[index] = last

    def _colours_of(self, pictures: list[Picture], found: list[np.ndarray]) -> np.ndarray:
        size, least = pictures[0].size, self._options.min_score
        return colours_of(pictures, [kept_boxes(own, size, least) for own in found])


def start_worker(
    footage: Mapping[str, tuple[Videos, int]], options: DetectOptions, digest: str, colours: bool
) -> PartWorker:
    """In another process. `footage` has each camera's files and its number of pictures."""
    detector = load_detector(options)
    cameras = {name: CameraSource(name, source) for name, (source, _) in footage.items()}
    if detector.digest != digest:
        cause = f"a worker has another version of detector {detector.name}"
        raise InputError(cause, "give all workers the same weights and the same packages")
    for name, camera in cameras.items():
        if camera.length != footage[name][1]:
            cause = f'a worker finds {camera.length:,} pictures of camera "{name}"'
            raise InputError(cause, f"give it the footage with {footage[name][1]:,}", camera.path)
    return PartWorker(cameras, detector, options, colours)
