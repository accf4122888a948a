"""The one loop: a source's instants pass through a method and an optional tracker, into sinks.

A table passes in batches of many instants, and anything else one instant at a time.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from weakref import finalize

import numpy as np
import torch
from torch import Tensor

from sgccca.check import LiveCheck, require_sound
from sgccca.core.batch import Association, Batch
from sgccca.core.pace import warn_if_contradicted, warn_of_estimated_rate
from sgccca.core.recording import Recording
from sgccca.core.scenes import pack
from sgccca.core.timeline import Timeline
from sgccca.errors import InputError, warn
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig import RigConfig
from sgccca.methods.raylink import RayLink
from sgccca.pipeline.answers import Answers
from sgccca.pipeline.instant import Instant
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.sources import ALL_FRAMES, Frames, TableSource, within
from sgccca.pipeline.warm_up import WarmUp
from sgccca.tracking.base import TrackingMethod
from sgccca.tracking.run import TRACKED, Tracking, require_calibration
from sgccca.utils.progress import progress_bar
from sgccca.utils.workers import one_blas_thread

Sink = Callable[[Answers], None]


class Loop:
    """One pass over one recording or stream.

    Args:
        config: The rig. It is refused at once if it lacks what the method or the tracker needs.
        runner: The method.
        tracker: It is started anew.
        ignore_faults: Whether a table or a sample that shows a broken rig gets only a warning.
            Live instants never get more, since a knocked camera must not stop a service.

    Attributes:
        warm_up: What is known of the rig's floor, unit and rate.
        tracking: Offline, its `person` turns the answers' tracks into people once `run` has ended.
    """

    saved = "warm_up", "tracking", "_feature_size", "_rate_is_checked"

    def __init__(
        self,
        config: RigConfig,
        runner: Runner,
        tracker: TrackingMethod | None = None,
        ignore_faults: bool = False,
    ) -> None:
        self.config, self.runner, self.warm_up = config, runner, WarmUp(config)
        require_calibration(runner.method, self.rig, config.file)
        if tracker is not None:
            require_calibration(tracker, self.rig, config.file)
        if tracker is not None and config.area and not self.rig.has_homography.any():
            cause = "has an area, and no calibration that says who is in it"
            raise InputError(cause, "run sgccca calibrate, or leave the area out", config.file)
        self.tracker, self._ignore_faults = tracker, ignore_faults
        self._harmless = [] if tracker is None else ["raw_boxes"]  # kinds of the check's warnings
        self._harmless += [] if isinstance(runner.method, RayLink) else ["not_people"]
        timeline = Timeline(config.fps, config.file if config.file.suffix else None, online=True)
        self.tracking = None if tracker is None else Tracking(tracker, timeline, online=True)
        self._feature_size: int | None = None
        self._rate_is_checked = False

    @property
    def rig(self) -> Rig:
        """That of the latest answers."""
        return self.warm_up.reported

    def run(
        self,
        source: TableSource | Iterable[Instant],
        sinks: Sequence[Sink],
        online: bool = False,
        frames: Frames = ALL_FRAMES,
    ) -> None:
        """Give every sink each answer, in time order.

        Args:
            source: Anything but a table is live: the sinks get an instant before the next is drawn.
            sinks: They are called in this order.
            online: Whether a table too is answered as if it were live.
            frames: Of a table. Without a tracker, the parts agree exactly with the whole.
        """
        if isinstance(source, TableSource):
            stream = self._table(source, online, frames)
        else:
            stream = (self.step(instant) for instant in source)
        with closing(stream):
            for answers in stream:
                for sink in sinks:
                    sink(answers)

    def step(self, instant: Instant) -> Answers:
        """The final answer for the next live instant. One that is refused changes nothing."""
        answers = self._instant(instant)
        self.live_check.see(instant.fields, self.warm_up.rig)
        if self.tracking and self.warm_up.knows_motion and not self._rate_is_checked:
            self._check_live_rate(self.tracking.timeline)
        return answers

    def check(self, sample: Recording, timed: bool = False, whole: bool = True) -> None:
        """Refuse a rig that is plainly broken. The arguments are those of `require_sound`."""
        ignore, harmless = self._ignore_faults, self._harmless
        require_sound(sample, ignore, timed=timed, whole=whole, harmless=harmless)

    @cached_property
    def live_check(self) -> LiveCheck:
        check = LiveCheck(self._harmless)
        finalize(self, check.finish)  # so that even a short program hears of a fault
        return check

    def _table(
        self, source: TableSource, online: bool, frames: Frames
    ) -> Generator[Answers, None, None]:
        sample = source.sample
        self.runner.method.check_inputs(sample)
        self.check(sample, source.detections.by_time, len(sample.frames) == len(source.frames))
        stream = (
            (self._instant(instant) for instant in source.instants(frames))
            if online
            else self._batches(source, frames)
        )
        doing, total = (
            "tracking" if self.tracking else "associating",
            int(within(source.frames, frames).sum()),
        )
        with progress_bar(doing, "frame", total) as progress, closing(stream):
            for answers in stream:
                yield answers
                progress.update(answers.batch.num_scenes)
        if self.tracking and (fault := self.tracking.timeline.fault()):
            raise fault
        source.warn_off_ground()
        if self.tracking:
            source.check_rate(self.tracking.timeline)

    def _batches(self, source: TableSource, frames: Frames) -> Generator[Answers, None, None]:
        self.warm_up.settle(rig := source.sample.rig)
        with closing(self.runner.stream(source.batches(self.runner.batches, frames))) as results:
            inferred = (_cut_to(frames, *result) for result in results)
            if self.tracker is None:
                yield from (Answers(rig, batch, association) for batch, association in inferred)
                return
            config, waiting = source.detections.config, deque[Association]()
            timeline = Timeline(source.rate, config.table or config.file)
            pictures = [config.pictures.get(name) for name in rig.names]
            self.tracking = Tracking(self.tracker, timeline, pictures=pictures)

            def remembered() -> Iterator[tuple[Batch, Association]]:
                for batch, association in inferred:  # the tracker reads ahead at the start
                    waiting.append(association)
                    yield batch, association

            for batch, boxes in self.tracking.follow(remembered()):
                yield Answers(rig, batch, waiting.popleft(), boxes)

    @one_blas_thread()
    def _instant(self, instant: Instant) -> Answers:
        fields, tracking, runner = instant.fields, self.tracking, self.runner
        unobserved = []
        if tracking and instant.examined is not None and instant.time is not None:
            unobserved = tracking.watch(instant.time, instant.examined)
        if not len(fields["frame"]):
            batch, none = pack(self.warm_up.rig, fields, None, False), torch.arange(0)
            nobody = Association(none.view(2, 0), none.float(), none)
            boxes = np.empty(0, TRACKED) if tracking else None
            return Answers(self.rig, batch, nobody, boxes, instant, unobserved)
        runner.require_features(self.rig, instant.embedding)
        if tracking:
            size = self._same_feature_size(instant.embedding)
            time = tracking.timeline.of_boxes(fields["frame"], fields["camera"], fields.get("time"))
            self._feature_size = size
        self.warm_up.see(fields, tracking.timeline if tracking else None)
        batch = pack(self.warm_up.rig, fields, instant.embedding, runner.method.reads_ground)
        association, boxes = runner.infer_instant(batch), None
        if tracking:
            boxes = tracking.update(tracking.instants(batch, association, time))
            if tracking.timeline.in_doubt:  # after a pause, these would be other people
                boxes["label"] = -1
        return Answers(self.rig, batch, association, boxes, instant, unobserved)

    def _same_feature_size(self, embedding: Tensor | None) -> int | None:
        earlier = self._feature_size
        size = earlier if embedding is None else embedding.shape[1]
        if earlier not in (None, size):
            cause = f"the features have {size} values, and earlier ones had {earlier}"
            raise InputError(cause, "use one encoder, or reset the tracker")
        return size

    def _check_live_rate(self, timeline: Timeline) -> None:
        stamped, moving = timeline.stamped_rate, self.warm_up.moving_rate
        self._rate_is_checked = True
        if fault := timeline.fault():
            warn(str(fault))
        elif stated := stamped or self.config.fps:
            warn_if_contradicted(stated, moving, "the times" if stamped else "fps")
        else:
            warn_of_estimated_rate(moving, "give fps, or each instant's time")


def _cut_to(frames: Frames, batch: Batch, association: Association) -> tuple[Batch, Association]:
    """Only after the method has run, so that not even rounding depends on what is asked for."""
    wanted = torch.from_numpy(within(batch.frame.numpy(), frames))
    if wanted.all():
        return batch, association
    boxes = wanted[batch.scene]
    listed = boxes[association.pairs[0]]
    per_box = {k: v for k, v in vars(association).items() if k not in ("pairs", "affinity")}
    taken = {name: values[boxes] for name, values in per_box.items() if values is not None}
    taken["cluster"] = taken["cluster"].unique(return_inverse=True)[1]
    pairs = (boxes.cumsum(0) - 1)[association.pairs[:, listed]]
    part = replace(association, pairs=pairs, affinity=association.affinity[listed], **taken)
    return batch.take_scenes(wanted.nonzero().squeeze(1)), part
