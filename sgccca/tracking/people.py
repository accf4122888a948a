"""Offline: which tracks are people, and which of their pieces show the same one."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from scipy.special import expit
from torch.nn.functional import normalize

from sgccca.core.batch import Association, Batch
from sgccca.core.pace import rate_of_motion
from sgccca.core.recording import Recording
from sgccca.core.scenes import to_batch
from sgccca.core.timeline import Timeline
from sgccca.tracking.appearance import Centring, unit
from sgccca.tracking.follower import Follower
from sgccca.tracking.records import NONE, Settings
from sgccca.tracking.relinking import PIECE, extents, relink, spans, summing


class People:
    """Gathers what `Follower` decides. Its memory grows with the pieces, not with the boxes."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings or Settings()
        self._parts, self._features = [np.empty(0, PIECE)], list[torch.Tensor]()
        self._centring = Centring()

    def add(self, batch: Batch, boxes: np.ndarray) -> None:
        tracked = np.flatnonzero(boxes["piece"] != NONE)
        piece = boxes["piece"][tracked]
        number, first, last, member = extents(piece)
        parts, ends = np.empty(len(number), PIECE), tracked[np.column_stack([first, last])]
        parts["number"], parts["existence"] = number, -np.inf
        parts["time"], parts["position"] = boxes["time"][ends], boxes["position"][ends]
        for name in ("track", "faint", "continuity"):
            parts[name] = boxes[name][ends[:, 0]]
        np.maximum.at(parts["existence"], member, boxes["existence"][tracked])
        self._parts.append(parts)
        if batch.embedding is not None:
            weighted = self._centring(batch) * torch.from_numpy(boxes["real"].copy())[:, None]
            sums = torch.zeros(len(number), weighted.shape[1])
            self._features.append(sums.index_add_(0, torch.from_numpy(member), weighted[tracked]))

    def identify(self) -> tuple[np.ndarray, np.ndarray]:
        """Each piece's person, from 1 in order of arrival or NONE, and each person's existence.

        The first has one more entry, which is NONE, so that NONE may be looked up as a piece.
        """
        parts = np.concatenate(self._parts)  # a piece may lie in several batches
        number, member = np.unique(parts["number"], return_inverse=True)
        pieces = spans(parts, member)
        np.maximum.at(pieces["existence"], member, parts["existence"])

        # A track is a person up to the last piece in which that was clear.
        clear = pieces["existence"] >= self._settings.offline_existence
        clear &= ~_seen_once(pieces)
        until = np.full(pieces["track"].max(initial=0) + 1, NONE)
        np.maximum.at(until, pieces["track"][clear], number[clear])
        kept = np.flatnonzero(number <= until[pieces["track"]])
        label = pieces["track"][kept]
        if self._features and len(kept):
            vectors = unit((summing(member) @ torch.cat(self._features).numpy())[kept])
            label = relink(pieces[kept], vectors, self._settings)
            kept, label = kept[label != NONE], label[label != NONE]

        _, arrival, _, label = extents(label)
        person = np.full(number.max(initial=NONE) + 2, NONE)
        person[number[kept]] = arrival.argsort().argsort()[label] + 1
        existence = np.full(len(arrival) + 1, -np.inf)
        np.maximum.at(existence, person[number[kept]], pieces["existence"][kept])
        return person, expit(existence)


def _seen_once(pieces: np.ndarray) -> np.ndarray:
    """[pieces] whether a track has a single instant, and the recording goes on to both sides."""
    start, end = pieces["time"].T
    inside = (start > start.min(initial=np.inf)) & (end < end.max(initial=-np.inf))
    return inside & (start == end) & (np.bincount(pieces["track"])[pieces["track"]] == 1)


def track_recording(
    recording: Recording, answers: Iterable[tuple[Batch, Association]]
) -> tuple[np.ndarray, np.ndarray]:
    """[rows] each box's person (-1 for none), and its instant's seconds since the first instant.

    Args:
        recording: Its features are used, and never its identities. Without times or a
            rate, the rate is estimated from how people move.
        answers: Any method's, for the recording's batches, in time order and on the CPU.
    """
    timeline, people = Timeline(source=recording.name), People()
    if "time" not in recording.fields():
        timeline.rate = rate_of_motion(to_batch(recording))
    piece, time = np.full(len(recording), NONE), np.full(len(recording), np.nan)
    timed = ((batch, association, timeline.of(batch)) for batch, association in answers)
    for batch, boxes in Follower().follow(timed):
        if recording.embedding is not None:
            batch = replace(batch, embedding=normalize(recording.embedding[batch.row].float()))
        people.add(batch, boxes)
        piece[batch.row.numpy()], time[batch.row.numpy()] = boxes["piece"], boxes["time"]
    return people.identify()[0][piece], time
