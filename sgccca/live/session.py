"""From a rig's streams to its events: the source and the sinks of the loop, and how it keeps up."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sgccca.detect.examiner import Examiner
from sgccca.detect.loading import load_detector
from sgccca.detect.options import RATE, DetectOptions
from sgccca.errors import InputError, warn
from sgccca.io.own_rig import RigConfig
from sgccca.live.monitor import Monitor
from sgccca.live.mqtt import Broker, Publisher
from sgccca.live.store import Store
from sgccca.pipeline.answers import Answers
from sgccca.pipeline.detector_outputs import PersonClasses
from sgccca.pipeline.instant import CameraBoxes, Instant
from sgccca.pipeline.loop import Loop
from sgccca.pipeline.runner import Runner
from sgccca.tracking.base import TrackingMethod
from sgccca.tracking.compiling import compile_loops
from sgccca.tracking.default import BodyTracker
from sgccca.utils.addresses import STREAM_SCHEMES, expanded
from sgccca.utils.files import locked
from sgccca.video.picture import Picture
from sgccca.video.streams import Pictures, Streams

_USUAL_FPS = 30.0
_REPORT_EVERY = 10.0  # seconds
_SLOWEST = 1.0  # instants a second at which people can be followed
_SAME_SHAPE = 0.03  # relative difference of aspect ratios, as between a main and a sub-stream


@dataclass
class Pace:
    """How a run has kept up since `start`. A delay runs from a picture's arrival to its answer."""

    start: float
    dropped_before: int = 0
    instants: int = 0
    delays: float = 0.0
    longest_delay: float = 0.0

    def add(self, delay: float) -> None:
        self.instants, self.delays = self.instants + 1, self.delays + delay
        self.longest_delay = max(self.longest_delay, delay)

    def figures(self, streams: Streams) -> dict[str, Any]:
        seconds = streams.clock() - self.start
        return {
            "seconds": round(seconds, 1),
            "instants": self.instants,
            "rate": round(self.instants / seconds, 2),
            "delay": round(self.delays / max(self.instants, 1), 2),
            "longest_delay": round(self.longest_delay, 2),
            "dropped": streams.dropped - self.dropped_before,
        }


def describe_pace(figures: dict[str, Any]) -> str:
    return (
        f"{figures['rate']:.1f} instants a second, {figures['dropped']:,} dropped, a delay of "
        f"{figures['delay']:.1f} s (at most {figures['longest_delay']:.1f})"
    )


class Session:
    """One run of `sgccca live`. Whatever is wrong with its arguments is refused at once.

    Args:
        config: A calibrated rig whose cameras have streams.
        runner: The method.
        tracker: Its state is saved as far as it has a `saved`.
        options: Of the detector.
        broker: The address for `--mqtt`.
        say: Takes each line on how the run is going.
    """

    def __init__(
        self,
        config: RigConfig,
        runner: Runner,
        tracker: TrackingMethod,
        options: DetectOptions,
        broker: str | None,
        say: Callable[[str], None],
    ) -> None:
        self._addresses, self._say = _addresses(config), say
        self._broker = None if broker is None else Broker(broker)
        self._rate = (config.fps or _USUAL_FPS) / options.every if options.every else float(RATE)
        self._loop = Loop(replace(config, fps=self._rate, camera_fps={}), runner, tracker)
        self._options, self._sizes = options, {own.name: own.size for own in config.cameras}
        self._pictures = dict.fromkeys(self._sizes, 0)
        if not tracker.saved:
            warn(f"tracker {tracker.name} has no `saved`, so a restart gives people new numbers")

    def run(self, folder: Path, seconds: float = math.inf) -> dict[str, Any]:
        """Returns what `--json` prints."""
        with locked(folder), ExitStack() as stack:
            detector = load_detector(self._options)
            if (earlier := self._loop.config.detector) not in (None, detector.name):
                self._say(f"the rig's boxes were found by {earlier}; give --detector to use that")
            self._examine = Examiner(detector, self._options.min_score)
            store = Store(folder)
            self._monitor = monitor = Monitor(self._loop, store)
            self._compile()
            sinks: list[Callable[[Answers], None]] = [monitor, self._keep_pace]
            publisher = self._broker and Publisher(
                self._broker, store.events, store.name, self._say
            )
            if publisher:
                stack.enter_context(publisher)
                sinks.append(lambda _: publisher.offer(monitor.positions()))
            self._streams = stack.enter_context(Streams(self._addresses, self._rate, monitor.time))
            self._whole, self._recent = Pace(start := self._streams.clock()), Pace(start)
            self._say(f"following {', '.join(self._sizes)} with {detector.name}")
            self._loop.run(self._instants(start + seconds), sinks)
            pace = self._whole.figures(self._streams)
            monitor.save()
        if not any(self._pictures.values()):
            fix = "check the streams' addresses, or give more --seconds"
            raise InputError("no camera has given a picture", fix, self._loop.config.file)
        cameras = {n: {"pictures": p, "lost": n in monitor.lost} for n, p in self._pictures.items()}
        return pace | {
            "output": str(store.events),
            "detector": detector.name,
            "events": dict(monitor.tally),
            "present": len(monitor.positions()["people"]),
            "cameras": cameras,
            "unpublished": publisher and store.count - publisher.outbox.sent,
        }

    def _compile(self) -> None:
        """Before the streams open; otherwise the first person to come would wait for it."""
        _ = self._loop.runner.infer_instant
        if isinstance(self._loop.tracker, BodyTracker):
            compile_loops()

    def _instants(self, end: float) -> Iterator[Instant]:
        for pictures in self._streams:
            for _, camera, reason in pictures.changes:
                state = f"is lost ({reason}), and is tried again" if reason else "gives pictures"
                self._say(f'camera "{camera}" {state}')
            self._monitor.cameras_changed(pictures.changes)
            yield self._detected(pictures)
            if self._streams.clock() >= end:
                return

    def _detected(self, instant: Pictures) -> Instant:
        pictures = {name: Picture(frame) for name, frame in instant.frames.items()}
        scales = {name: self._scale(name, picture.size) for name, picture in pictures.items()}
        found = self._examine(pictures, instant.time)
        boxes = CameraBoxes(
            tuple(self._sizes),
            PersonClasses(()),
            {name: people.boxes * scales[name] for name, people in found.items()},
            {name: people.colours for name, people in found.items()},
        )
        for name in pictures:
            self._pictures[name] += 1
        examined = np.array([name in pictures for name in self._sizes])
        return boxes.instant(instant.frame, instant.time, examined)

    def _scale(self, camera: str, size: tuple[int, int]) -> np.ndarray:
        """[5] from a stream's boxes to those of the pictures that the calibration was made for."""
        x, y = np.divide(stated := self._sizes[camera], size)
        if abs(x / y - 1) > _SAME_SHAPE:
            raise InputError(
                f'the stream of camera "{camera}" is {size[0]}×{size[1]}, which has another shape '
                f"than its size of {stated[0]:g}×{stated[1]:g}",
                "use a stream with the view that the calibration was made for",
                self._loop.config.file,
            )
        return np.array([x, y, x, y, 1.0])

    def _keep_pace(self, answers: Answers) -> None:
        assert answers.instant
        now = self._streams.clock()
        if np.any(answers.instant.examined):
            for pace in (self._whole, self._recent):
                pace.add(now - self._monitor.time)
        if now - self._recent.start < _REPORT_EVERY:
            return
        figures, lost = self._recent.figures(self._streams), sorted(self._monitor.lost)
        line = f"{len(self._monitor.positions()['people'])} present; {describe_pace(figures)}"
        self._say(line + f"; lost: {', '.join(lost)}" * bool(lost))
        is_first = self._recent.start == self._whole.start  # in which the detector warms up
        if figures["dropped"] and figures["rate"] < _SLOWEST and not is_first:
            warn(
                "this machine examines less than one instant a second, which is too few to follow "
                "people who walk; use a GPU, a smaller --size or a faster --detector"
            )
        self._recent = Pace(now, self._streams.dropped)


def _addresses(config: RigConfig) -> dict[str, str]:
    addresses = {}
    for name in (camera.name for camera in config.cameras):
        if name not in config.streams:
            fix = "give it one, as in `stream: ${DOOR_URL}`, or remove the camera"
            raise InputError(f'camera "{name}" has no stream', fix, config.file)
        try:
            owner = f'the stream of camera "{name}"'
            addresses[name] = expanded(config.streams[name], owner, STREAM_SCHEMES)
        except InputError as error:
            raise error.at(config.file) from None
    return addresses
