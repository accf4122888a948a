"""Runs a detector over every camera's pictures, part by part, and writes the rig."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from sgccca.detect.detector import LOWEST_SCORE, Detector, suppress_overlaps
from sgccca.detect.hub import HubDetector
from sgccca.detect.sources import CameraSource, Sources
from sgccca.detect.yolo import YoloDetector
from sgccca.errors import InputError, require_between, require_choice, warn
from sgccca.io.own_rig import write_rig_config
from sgccca.io.own_rig.config import RIG_FILE
from sgccca.io.tables import table_writer
from sgccca.utils.cache import PartCache
from sgccca.utils.journal import Journal
from sgccca.utils.progress import progress_bar
from sgccca.utils.workers import ahead

_CACHE_FORMAT = 1  # rises when the stored arrays, or the way of making them, change
_PICTURES_PER_PART = 32  # what a kill loses at most
TABLE = "detections.csv"


@dataclass(frozen=True)
class DetectOptions:
    """The options of `sgccca detect`; docs/videos.md describes them."""

    detector: str = "hf:facebook/detr-resnet-50"
    every: int = 1
    fps: float | None = None
    min_score: float = 0.3
    size: int | None = None
    label: str | None = None
    batch_size: int = 4
    device: str | None = None
    cache: bool = True
    normalisation: str | None = field(default=None, repr=False)  # stored keys hash the repr

    def __post_init__(self) -> None:
        require_between("--every", self.every, 1)
        require_between("--min-score", self.min_score, LOWEST_SCORE, 1)
        require_between("--batch-size", self.batch_size, 1, _PICTURES_PER_PART)
        if self.fps is not None:
            require_between("--fps", self.fps, 0.001, 10_000)
        if self.size is not None:
            require_between("--size", self.size, 32, 4096)


@dataclass
class _Counts:
    pictures: int
    cached: int = 0  # pictures that an earlier run had done
    boxes: int = 0
    damaged: list[int] = field(default_factory=list)  # the pictures that cannot be read


def load_detector(options: DetectOptions) -> Detector:
    """The detector that the options name, with every weight loaded."""
    kind, _, source = options.detector.partition(":")
    if not source:
        cause = f'detector "{options.detector}" is not KIND:SOURCE'
        raise InputError(cause, "write hf:MODEL or onnx:FILE")
    require_choice("detector kind", kind, ("hf", "onnx"))
    settings = source, options.device, options.size, options.label
    if kind == "onnx":
        return YoloDetector(*settings, options.normalisation)
    if options.normalisation:
        raise InputError("a hub model brings its own normalisation", "leave --normalisation out")
    return HubDetector(*settings)


def detect_rig(
    sources: Sources, folder: Path, options: DetectOptions, detector: Detector | None = None
) -> dict[str, Any]:
    """Write the boxes and then `rig.yaml` into `folder`, and return what `--json` prints.

    Memory holds one part of one camera at a time. `detector` stands in for the options' own.
    """
    table, rig_file = folder / TABLE, folder / RIG_FILE
    journal = Journal(folder)
    journal.protect([rig_file, table], sources.inputs)
    detector = detector or load_detector(options)
    job = _Job(detector, options)
    wanted = {camera: sources.numbers(camera, options.every) for camera in sources.cameras}
    counts = {camera.name: _Counts(len(numbers)) for camera, numbers in wanted.items()}
    progress = progress_bar("detect", "picture", sum(map(len, wanted.values())))
    with journal.writing([rig_file, table]):
        with progress, table_writer(table) as write:
            for camera, numbers in wanted.items():
                for boxes in job.parts(camera, numbers, counts[camera.name], progress):
                    rows = _rows(boxes, camera, options.min_score)
                    if sources.timed:
                        rows["time"] = sources.own_seconds(camera, rows["frame"])
                    counts[camera.name].boxes += len(rows["frame"])
                    write(rows)
        write_rig_config(replace(sources.config, table=table), folder)
    return {
        "output": str(folder),
        "detector": detector.name,
        "fps": sources.config.fps,
        "boxes": sum(own.boxes for own in counts.values()),
        "cameras": {name: asdict(own) for name, own in counts.items()},
    }


def warn_of_cameras(detected: dict[str, Any], min_score: float) -> None:
    """Of damaged pictures and of empty videos. `detected` is the result of `detect_rig`."""
    for name, counts in detected["cameras"].items():
        if damaged := counts["damaged"]:
            warn(
                f'camera "{name}": {len(damaged):,} of its pictures are damaged and have no boxes; '
                f"the first is number {damaged[0]:,}, from 0"
            )
        if not counts["boxes"]:
            warn(
                f'camera "{name}": nobody was found in its {counts["pictures"]:,} pictures with a '
                f"score of {min_score:g} or more; if people are in them, try a lower --min-score, "
                "a larger --size or another --detector"
            )


class _Job:
    def __init__(self, detector: Detector, options: DetectOptions) -> None:
        self._detector, self._batch_size = detector, options.batch_size
        maker = f"{_CACHE_FORMAT}-{detector.digest[:24]}"
        self._cache = PartCache("detections", maker) if options.cache else None

    def parts(
        self, camera: CameraSource, numbers: np.ndarray, counts: _Counts, progress: tqdm
    ) -> Iterator[np.ndarray]:
        """[K, 6] picture number, xyxy and score, for each run of pictures."""
        with closing(camera):
            for part in _split(numbers, _PICTURES_PER_PART):
                key = camera.digest(part) if self._cache else b""
                if self._cache and (stored := self._cache.load(key, "boxes")):
                    counts.cached += len(part)
                    # Not counted as progress, so that the rate and the time left stay true.
                    progress.total = (progress.total or 0) - len(part)
                    yield stored[0]
                    continue
                boxes, damaged = self._detect(camera, part, progress)
                counts.damaged += damaged
                if self._cache and not damaged:  # so that a later run reports them too
                    self._cache.save(key, boxes=boxes)
                yield boxes

    def _detect(
        self, camera: CameraSource, numbers: np.ndarray, progress: tqdm
    ) -> tuple[np.ndarray, list[int]]:
        """The boxes, and the numbers of the pictures that cannot be read."""

        def prepare(batch: np.ndarray) -> tuple[list[int], Any]:
            pictures = {n: picture for n in batch.tolist() if (picture := camera.read(n))}
            return [*pictures], self._detector.prepare([*pictures.values()]) if pictures else None

        found, done, batches = [np.empty((0, 6))], [], _split(numbers, self._batch_size)
        with closing(ahead(map(prepare, batches))) as prepared:
            for batch, (read, tensors) in zip(batches, prepared, strict=True):
                people = self._detector.find(tensors, camera.size) if read else []
                for number, boxes in zip(read, people, strict=True):
                    found.append(np.column_stack([np.full(len(boxes), number), boxes]))
                done += read
                progress.update(len(batch))
        return np.concatenate(found), np.setdiff1d(numbers, done).tolist()


def _rows(boxes: np.ndarray, camera: CameraSource, min_score: float) -> dict[str, np.ndarray]:
    """The table's columns, without doubled boxes, and with the others clipped to the picture."""
    numbers, first = np.unique(boxes[:, 0], return_index=True)
    pictures = [suppress_overlaps(own) for own in np.split(boxes[:, 1:], first[1:])]
    boxes = np.column_stack([numbers.repeat([*map(len, pictures)]), np.concatenate(pictures)])
    corners = boxes[:, 1:5].clip(0, camera.size * 2).round(1)
    sides = (corners[:, 2:] - corners[:, :2]).round(1)
    kept = (boxes[:, 5] >= min_score) & (sides >= 1).all(1)
    return {
        "frame": boxes[kept, 0].astype(np.int64),
        "camera": np.full(kept.sum(), camera.name),
        **dict(zip("xywh", np.hstack([corners[:, :2], sides])[kept].T, strict=True)),
        "score": boxes[kept, 5].round(4),
    }


def _split(numbers: np.ndarray, length: int) -> list[np.ndarray]:
    return np.split(numbers, range(length, len(numbers), length))
