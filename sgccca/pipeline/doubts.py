"""Why a group is doubtful: which of its boxes is in question, by the pair scores."""

from functools import cached_property

import numpy as np
import pandas as pd

from sgccca.core.batch import Association
from sgccca.core.recording import Recording
from sgccca.pipeline.runner import Runner

DOUBTFUL = 0.5  # a group of less confidence is more likely wrong than right


def rivals(association: Association, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[N] each box's best-scoring partner outside its group, or -1; and that score."""
    pairs, affinity = association.pairs.numpy(), association.affinity.float().numpy()
    apart = np.flatnonzero(group[pairs[0]] != group[pairs[1]])
    rising = apart[affinity[apart].argsort(kind="stable")]
    ends = pairs[:, rising].T
    rival, score = np.full(len(group), -1), np.zeros(len(group))
    # Where an index repeats, the last value stays, and that is the highest.
    rival[ends.ravel()] = ends[:, ::-1].ravel()
    score[ends.ravel()] = affinity[rising].repeat(2)
    return rival, score


class Doubts:
    """A table has no pair scores, so RayLink scores the frames that have a doubtful group."""

    def of(self, window: Recording) -> pd.DataFrame:
        """For each doubtful group its `frame`, `group`, and the `camera` of the box in question.

        That is the box with the least `support`, its mean score with the rest of the group; or the
        one with the best `rival_score`, for a box of the group `rival` in `rival_camera`. If the
        group has a box in that camera too, the two compete, and that box is the one in question.
        """
        table = window.table
        doubtful = table["confidence"].groupby([table["frame"], table["group"]]).transform("mean")
        doubtful = (doubtful < DOUBTFUL) & (table["group"] >= 0)
        found = self._scores(window, np.flatnonzero(table["frame"].isin(table["frame"][doubtful])))
        if "rival" in table:  # a run's own method has scored these
            found = found.assign(rival_camera=np.nan, **table[["rival", "rival_score"]])
        boxes = table.assign(**found)[doubtful]
        boxes = boxes.assign(
            worry=np.nan_to_num(np.fmax(1 - boxes["support"], boxes["rival_score"]))
        )
        keys = ["frame", "group"]
        worst = boxes.sort_values("worry", kind="stable").drop_duplicates(keys, keep="last")
        own = boxes[[*keys, "camera", "support"]].drop_duplicates([*keys, "camera"])
        wanted = worst[keys].assign(camera=worst["rival_camera"].fillna(-1).astype(np.int64))
        other = wanted.merge(own, "left").set_index(worst.index)
        contested = (worst["worry"] == worst["rival_score"]) & other["support"].notna()
        return worst.assign(
            **{key: np.where(contested, other[key], worst[key]) for key in ("camera", "support")}
        )

    def _scores(self, window: Recording, rows: np.ndarray) -> pd.DataFrame:
        table = window.table
        group, camera = table["group"].to_numpy(), table["camera"].to_numpy()
        total, rival, rival_camera, score = np.full((4, len(table)), np.nan)
        if len(rows) and window.rig.has_homography.all():
            for batch, association in self._runner.stream(self._runner.batches(window.take(rows))):
                own = rows[batch.row.numpy()]
                other, score[own] = rivals(association, group[own])
                met, other = own[other >= 0], own[other[other >= 0]]
                rival[met], rival_camera[met] = group[other], camera[other]
                pairs = association.pairs.numpy()
                within = association.affinity.numpy() * np.equal(*group[own][pairs])
                total[own] = np.bincount(pairs.ravel(), np.tile(within, 2), len(own))
        others = table.groupby(["frame", "group"])["camera"].transform("size") - 1
        columns = {"rival": rival, "rival_camera": rival_camera, "rival_score": score}
        return pd.DataFrame({"support": total / others.where(others > 0)} | columns)

    @cached_property
    def _runner(self) -> Runner:
        return Runner()
