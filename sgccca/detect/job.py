"""Runs a detector over every camera's pictures, part by part, and writes the rig."""

import hashlib
import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sgccca.core.recording import Footage
from sgccca.detect.detector import Detector
from sgccca.detect.examiner import COLOUR_VALUES, kept_boxes
from sgccca.detect.loading import DETR, DFINE, load_detector
from sgccca.detect.options import DetectOptions as DetectOptions
from sgccca.detect.options import OwnDetector
from sgccca.detect.own import CallableDetector
from sgccca.detect.parts import DAMAGED, Found, Pace, Part, PartWorker, start_worker
from sgccca.detect.sources import CameraSource, Sources, open_sources
from sgccca.detect.store import DefaultChoice, PartStore
from sgccca.errors import note, warn
from sgccca.geometry.boxes import to_xywh
from sgccca.io.own_rig import write_rig_config
from sgccca.io.own_rig.config import RIG_FILE
from sgccca.io.own_rig.embeddings import box_keys, feature_writer
from sgccca.io.tables import table_writer
from sgccca.utils.journal import Journal
from sgccca.utils.pools import OneProcess, Pool, Processes, RayCluster, connected_ray
from sgccca.utils.progress import progress_bar, rough_duration

TABLE = "detections.csv"
# Pictures to a part, which is what a kill loses. The gate lets each part's first picture through,
# so this also bounds how long a detector's mistake in a still picture lasts.
_PART, _GATED_PART = 32, 64
_MOST_SAMPLES = 24  # parts, for the estimate
_LONG_JOB = 20  # parts, beside which a warm-up costs little


@dataclass
class _Counts:
    pictures: int = 0  # at the chosen instants
    examined: int = 0  # of those, the ones that the detector saw, in this run or an earlier one
    cached: int = 0  # of `pictures`, those that an earlier run had done
    boxes: int = 0
    damaged: list[int] = field(default_factory=list)  # the pictures that cannot be read


def detect_people(
    sources: Path | str | Sequence[Path | str],
    output: Path | str,
    detector: str | OwnDetector | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write a rig with the boxes of some footage, as `sgccca detect` does, and return the counts.

    Args:
        sources: Videos, folders of frames, or a rig.
        output: The new rig's folder.
        detector: A spec; or a callable that gets a list of RGB pictures [H, W, 3] uint8, and
            returns for each an array of x1, y1, x2, y2 in pixels, with or without a score. Its
            boxes are cached only if it has an attribute `digest` that changes with its weights.
        options: The command's, such as `every`, `min_score`, `workers` and `ray`. Workers
            import the calling script again, so it needs `if __name__ == "__main__":`.
    """
    chosen = DetectOptions(detector, **options)
    paths = [Path(sources)] if isinstance(sources, Path | str) else list(map(Path, sources))
    result = detect_rig(open_sources(paths, chosen.fps), Path(output), chosen)
    warn_of_cameras(result, chosen.min_score)
    return result


def detect_rig(
    sources: Sources,
    folder: Path,
    options: DetectOptions,
    colours: Path | None = None,
    announce: Callable[[str], None] | None = None,
) -> dict[str, Any]:
    """Write the boxes and then `rig.yaml` into `folder`, and return what `--json` prints.

    Args:
        colours: A file for the boxes' colour features, which need no second pass.
        announce: Is told how long the work will take, before it starts.
    """
    table, journal = folder / TABLE, Journal(folder)
    outputs = [folder / RIG_FILE, table]
    journal.protect(outputs, sources.inputs)
    config, timed = sources.thinned(options.every)
    counts = {camera.name: _Counts() for camera in sources.cameras}
    with ExitStack() as stack:
        if announce:
            announce("loading the detector")
        job = _Job(sources, options, bool(colours), journal, stack)
        if announce and job.tasks:
            announce(job.estimate())
        stack.enter_context(journal.writing(outputs))
        with ExitStack() as files:
            write = files.enter_context(table_writer(table))
            add_colours = colours and files.enter_context(feature_writer(colours, COLOUR_VALUES))
            for part, found, cached in job.results():
                camera, own = job.cameras[part.camera], counts[part.camera]
                rows, features = _rows(part, found, camera, options)
                if timed:
                    rows["time"] = sources.own_seconds(camera, rows["frame"])
                write(rows)
                if add_colours and found.colours is not None:
                    keys = box_keys(pd.DataFrame(rows).assign(camera=0), [Footage({})])
                    add_colours(found.colours[features], keys)
                own.pictures += len(part.numbers)
                own.examined += len(found.examined)
                own.cached += len(part.numbers) * cached
                own.boxes += len(features)
                own.damaged += part.numbers[found.shown == DAMAGED].tolist()
        write_rig_config(replace(config, table=table, detector=job.detector.name), folder)
    journal.remember("own detector", None)
    return {
        "output": str(folder),
        "detector": job.detector.name,
        "fps": config.fps,
        "every": sources.step(options.every),
        "examined": sum(own.examined for own in counts.values()),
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
    """Finds the parts that the cache lacks, and has a pool do them. `stack` ends the workers."""

    def __init__(
        self,
        sources: Sources,
        options: DetectOptions,
        colours: bool,
        journal: Journal,
        stack: ExitStack,
    ) -> None:
        self.cameras = {camera.name: camera for camera in sources.cameras}
        self._parts = [part for c in sources.cameras for part in _parts(sources, c, options.every)]
        ray = stack.enter_context(connected_ray(options.ray)) if options.ray else None
        self.detector, options = _chosen_detector(sources.cameras, options)
        maker = _maker(self.detector, options, journal)
        self._store = PartStore(sources.cameras, maker, options, colours) if maker else None
        self._colours = colours
        self._here = PartWorker(self.cameras, self.detector, options, colours)
        stack.enter_context(closing(self._here))
        self.tasks: dict[Part, methodcaller] = {}
        self._unseen: list[Part] = []  # by the detector
        for part in self._parts:
            if not (found := self._stored(part)):
                self.tasks[part] = methodcaller("examine", part)
                self._unseen.append(part)
            elif colours and found.colours is None:
                self.tasks[part] = methodcaller("colour", part, found)
        footage = {name: (camera.source, camera.length) for name, camera in self.cameras.items()}
        start = partial(start_worker, footage, options, self.detector.digest, colours)
        self._pool: Pool = OneProcess(self._here)
        if ray:
            self._pool = RayCluster(ray, start, options.workers, options.device != "cpu")
        elif (size := min(options.workers or 1, len(self.tasks))) > 1:
            processes = Processes(start, size, options.device in (None, "cuda"))
            self._pool = stack.enter_context(closing(processes))

    def estimate(self) -> str:
        """A worker times a few pictures from all over the footage."""
        parts = list(self.tasks)
        reachable = [part for part in parts if self.cameras[part.camera].seeks] or parts[:1]
        count = min(math.ceil(len(reachable) / 4), _MOST_SAMPLES)
        sample = [reachable[(2 * n + 1) * len(reachable) // (2 * count)] for n in range(count)]
        pace: Pace
        [(_, pace)] = self._pool.finished([methodcaller("pace", sample, len(parts) > _LONG_JOB)])
        pictures, unseen = (sum(len(p.numbers) for p in own) for own in (parts, self._unseen))
        workers = min(self._pool.size, len(parts))
        likely, most = (
            rough_duration((pictures * pace.reading + share * unseen * pace.detecting) / workers)
            for share in (pace.changing, 1)
        )
        worst = "" if most == likely else f", or {most} if something moves all the time"
        return f"{pictures:,} pictures for {self.detector.name}; expect about {likely}{worst}"

    def results(self) -> Iterator[tuple[Part, Found, bool]]:
        """Every part in order, and whether its boxes were cached. Each is stored as it arrives."""
        parts, unseen, early = list(self.tasks), set(self._unseen), {}
        arriving = self._pool.finished(list(self.tasks.values()))
        with progress_bar("detect", "picture", sum(len(p.numbers) for p in parts)) as progress:
            for part in self._parts:
                while part in self.tasks and part not in early:
                    index, done = next(arriving)
                    early[parts[index]] = done
                    progress.update(len(done.shown))
                    if self._store:
                        self._store.save(parts[index], done)
                found = early.pop(part, None) or self._stored(part)
                if not found or (self._colours and found.colours is None):  # pruned meanwhile
                    found = self._here.examine(part)
                yield part, found, part not in unseen

    def _stored(self, part: Part) -> Found | None:
        return self._store.load(part) if self._store else None


def _parts(sources: Sources, camera: CameraSource, every: int | None) -> list[Part]:
    numbers, length = sources.numbers(camera, every), _PART if every else _GATED_PART
    return [Part(camera.name, numbers[n : n + length]) for n in range(0, len(numbers), length)]


def _chosen_detector(
    cameras: Sequence[CameraSource], options: DetectOptions
) -> tuple[Detector, DetectOptions]:
    """The detector, and the options with which every worker loads the same one."""
    choice = DefaultChoice(cameras) if options.detector is None and options.cache else None
    if choice and (earlier := choice.earlier()):
        options = replace(options, detector=earlier)
        if earlier != DFINE:
            note(f"{earlier} is used, as before on this footage; --detector {DFINE} is faster")
    # The machine that directs a cluster needs no GPU.
    detector = load_detector(replace(options, device="cpu") if options.ray else options)
    if choice:
        choice.remember(detector.name)
    if options.detector is None and detector.name in (DFINE, DETR):
        options = replace(options, detector=detector.name)
    return detector, options


def _maker(detector: Detector, options: DetectOptions, journal: Journal) -> str | None:
    """What identifies the detector in the cache; None if nothing may be cached.

    Nothing shows that the weights behind a user's function have changed. So its parts serve only
    to resume this folder's unfinished run, and only if the function is known by its name.
    """
    if not options.cache:
        return None
    if not isinstance(detector, CallableDetector) or detector.vouched:
        return detector.digest
    if callable(options.detector):
        return None
    journal.remember("own detector", run := journal.key_of("own detector") or uuid.uuid4().hex)
    return hashlib.sha256(f"{detector.digest}{run}".encode()).hexdigest()


def _rows(
    part: Part, found: Found, camera: CameraSource, options: DetectOptions
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The table's columns, and each row's place among the part's colours.

    A picture in which nothing has changed repeats the rows of the last examined one, as `held`.
    """
    kept = [kept_boxes(found.boxes_in(n), camera.size, options.min_score) for n in found.examined]
    origin = np.repeat(found.examined, [len(own) for own in kept])
    picture, index = np.nonzero(found.shown[:, None] == origin)
    boxes, frames = np.vstack([np.empty((0, 5)), *kept])[index], part.numbers[picture]
    rows = {
        "frame": frames,
        "camera": np.full(len(index), camera.name),
        **dict(zip("xywh", to_xywh(boxes[:, :4]).round(1).T, strict=True)),
        "score": boxes[:, 4],
    }
    held = {} if options.every else {"held": (origin[index] != frames).astype(np.int8)}
    return rows | held, index
