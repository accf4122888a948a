"""Steps 1 to 3 in order, over a stream of batches, in memory that does not grow."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from sgccca.core.batch import Association, Batch
from sgccca.geometry.person import full_projection
from sgccca.geometry.rig import Rig
from sgccca.methods.raylink.positions import box_information
from sgccca.tracking import evidence, lifecycle, links
from sgccca.tracking.records import BOX, NONE, ROUNDING, Settings, joined
from sgccca.tracking.scores import ScoreModel, count_covering_cameras

_LOOKAHEAD = 3.0  # seconds of later evidence that an offline decision waits for

Followed = tuple[Batch, np.ndarray]  # a batch, and a `BOX` record for each of its boxes


class Follower:
    """Gives boxes their groups and tracks. Batches come in time order, on the CPU, from one rig.

    Args:
        online: Whether to decide each batch at once, without the evidence of later instants.
        settings: The tracker's constants.
    """

    def __init__(self, online: bool = False, settings: Settings | None = None) -> None:
        self._online, self._settings = online, settings or Settings()
        self._rig: Rig | None = None
        self._scores = ScoreModel()
        # The last seconds' boxes and their pairs. The first `_done` boxes have tracks, and the
        # first `_sent` have been handed on.
        self._boxes, self._done, self._sent = np.empty(0, BOX), 0, 0
        self._pairs, self._first_pair = np.empty(0, evidence.PAIR), np.zeros(1, np.int64)
        self._waiting: deque[Batch] = deque()
        self._tracks, self._census = np.empty(0, lifecycle.TRACK), np.zeros(1, lifecycle.COUNTS)

    def follow(
        self, answers: Iterable[tuple[Batch, Association, np.ndarray]]
    ) -> Iterator[Followed]:
        """`push` for a whole recording."""
        for answer in answers:
            yield from self.push(*answer)
        self._decide(np.inf)
        yield from self._send(np.inf)

    def push(self, batch: Batch, association: Association, time: np.ndarray) -> list[Followed]:
        """Take in a batch whose instants have the rising `time` [B]; returns what is decided."""
        if self._rig is None or (self._online and batch.rig is not self._rig):
            self._use(batch.rig)
        settings, start = self._settings, len(self._boxes)
        boxes = self._records(batch, association, time)
        earlier = self._boxes["time"][-1] if start else -np.inf
        pairs, stops = evidence.list_pairs(
            boxes,
            np.ascontiguousarray(association.pairs.numpy(), np.int64),
            np.ascontiguousarray(association.affinity.float().numpy()),
            np.ascontiguousarray(association.cluster.numpy(), np.int64),
            earlier,
            settings,
        )
        self._first_pair = np.append(self._first_pair, len(self._pairs) + stops)
        self._boxes, self._pairs = joined(self._boxes, boxes), joined(self._pairs, pairs)
        self._waiting.append(batch)

        links.link(self._boxes, start, self._cameras, settings)
        held = self._boxes, self._pairs, self._first_pair
        evidence.pass_messages(*held, start, len(self._boxes), False, settings)
        if self._online:
            self._decide(np.inf)
            return self._send(np.inf)
        evidence.pass_messages(*held, self._done, len(self._boxes), True, settings)
        self._decide(time[-1] - _LOOKAHEAD)
        return self._send(time[-1] - _LOOKAHEAD - settings.probation)

    def _use(self, rig: Rig) -> None:
        """A live rig's unit and floor may still change, and the tracks then move with them."""
        if self._rig is None:
            self._cameras = links.new_cameras(len(rig))
        elif len(self._tracks) and rig.has_homography.any():
            camera = int(rig.has_homography.int().argmax())
            to_image = torch.linalg.inv_ex(self._rig.homography[camera]).inverse
            lifecycle.transform(self._tracks, (rig.homography[camera] @ to_image).numpy())
        to_fractions = torch.nn.functional.pad(1 / rig.size, (0, 1), value=1.0)[..., None]
        self._rig, self._projection = (
            rig,
            (to_fractions * full_projection(rig)).contiguous().numpy(),
        )

    def _records(self, batch: Batch, association: Association, time: np.ndarray) -> np.ndarray:
        boxes, scene = np.zeros(len(batch), BOX), batch.scene.numpy()
        boxes["frame"], boxes["time"] = batch.frame.numpy()[scene], time[scene]
        boxes["camera"], boxes["corners"] = batch.camera.numpy(), batch.box.numpy()
        boxes["information"] = box_information(batch, association).numpy()
        boxes["local_id"] = NONE if batch.local_id is None else batch.local_id.numpy()
        count_covering_cameras(boxes, self._projection)
        boxes["real"] = 1
        if batch.score is not None:
            cluster, score = association.cluster.numpy(), batch.score.numpy()
            matched = np.bincount(cluster)[cluster] > 1
            self._scores.learn(score, np.where(boxes["covering_cameras"] > 0, matched, np.nan))
            boxes["real"] = self._scores(score)
        return boxes

    def _decide(self, until: float) -> None:
        boxes, start, settings = self._boxes, self._done, self._settings
        self._done = stop = max(bisect_left(boxes["time"], until), start)
        if start < stop:
            evidence.group(boxes, self._pairs, self._first_pair, start, stop, settings)
            open_from = stop if self._online else self._sent
            self._tracks = lifecycle.follow(
                boxes, start, stop, open_from, self._tracks, self._census, settings
            )

    def _send(self, until: float) -> list[Followed]:
        """The batches that end before `until`. Boxes that nothing can link to are then dropped."""
        followed, time = [], self._boxes["time"]
        while self._waiting and time[self._sent + len(self._waiting[0]) - 1] < until:
            batch = self._waiting.popleft()
            followed.append((batch, self._boxes[self._sent : self._sent + len(batch)]))
            lifecycle.regroup(followed[-1][1])
            self._sent += len(batch)
        if followed:
            old = bisect_left(time, time[self._sent - 1] - self._settings.max_absence - ROUNDING)
            self._boxes, self._done, self._sent = (
                self._boxes[old:],
                self._done - old,
                self._sent - old,
            )
            self._pairs = self._pairs[self._first_pair[old] :]
            self._first_pair = self._first_pair[old:] - self._first_pair[old]
        return followed
