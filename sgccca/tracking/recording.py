"""Offline tracking of a recording that is in memory."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from torch.nn.functional import normalize

from sgccca.core.batch import Association, Batch
from sgccca.core.recording import Recording
from sgccca.core.scenes import to_batch
from sgccca.tracking.follower import Follower
from sgccca.tracking.people import People
from sgccca.tracking.records import NONE
from sgccca.tracking.timeline import Timeline, rate_of_motion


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
