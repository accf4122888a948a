"""A method's answers as the viewer's columns, with each box's rival match."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from sgccca.core.batch import Association, Batch
from sgccca.core.recording import Recording
from sgccca.pipeline.answers import answers
from sgccca.pipeline.runner import Runner

GROUND_COLUMNS = ["ground_x", "ground_y"]


def with_answers(recording: Recording, results: Iterable[tuple[Batch, Association]]) -> Recording:
    """The rows that `results` cover, in time order, with what the method said of them."""
    rows, parts = [], []
    for batch, association in results:
        found = answers(batch, association)
        columns = {name: found[name] for name in ("cluster", "confidence", *GROUND_COLUMNS)}
        rival, score = _rivals(association, found["cluster"])
        rows.append(batch.row.numpy())
        parts.append(pd.DataFrame(columns | {"rival": rival, "rival_score": score}))
    covered = replace(recording, embedding=None).take(np.concatenate(rows))
    added = pd.concat(parts, ignore_index=True)
    return replace(covered, table=covered.table.assign(**added, group=added["cluster"]))


def with_rivals(recording: Recording, frames: np.ndarray) -> Recording:
    """A saved table has no pair scores, so RayLink scores the pairs of these frames."""
    table = recording.table
    group, rival, score = table["group"].to_numpy(), np.full(len(table), -1), np.zeros(len(table))
    rows = np.flatnonzero(table["frame"].isin(frames) & (group >= 0))
    if len(rows) and recording.rig.has_homography.all():
        runner = Runner()
        for batch, association in runner.stream(runner.batches(recording.take(rows))):
            own = rows[batch.row.numpy()]
            rival[own], score[own] = _rivals(association, group[own])
    return replace(recording, table=table.assign(rival=rival, rival_score=score))


def _rivals(association: Association, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[N] the group of each box's best-scoring partner outside its own, or -1; and that score."""
    pairs, affinity = association.pairs.numpy(), association.affinity.float().numpy()
    apart = np.flatnonzero(group[pairs[0]] != group[pairs[1]])
    rising = apart[affinity[apart].argsort(kind="stable")]
    ends = pairs[:, rising].T
    rival, score = np.full(len(group), -1), np.zeros(len(group))
    # Where an index repeats, the last value stays, and that is the highest.
    rival[ends.ravel()] = group[ends[:, ::-1].ravel()]
    score[ends.ravel()] = affinity[rising].repeat(2)
    return rival, score
