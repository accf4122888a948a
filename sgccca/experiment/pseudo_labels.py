"""Pseudo-labels: the tracker's confident answers, in the place of identities.

The tracker sees many instants, so it knows more than a method that judges each alone.

A confident box without a track is false, unless it may be somebody's: the tracker groups it with
another, or RayLink gives it to a person who has no box in its camera. Those are not labelled, since
a half-hidden person often makes them. The tracker never sees the test split. A rig without labels
validates on its last tenth, and has no test.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sgccca.core.recording import Recording, only_labelled
from sgccca.datamodules import Splits
from sgccca.errors import InputError, note, require_between
from sgccca.pipeline.runner import Runner
from sgccca.tracking.base import TrackingMethod
from sgccca.tracking.run import track_recording
from sgccca.utils.arrays import NONE

_LEAST_CONFIDENCE = 0.8
_TRAINING_SHARE = 0.9  # of a recording that has no split, for want of labels


def with_pseudo_labels(
    splits: Splits, given: Splits, tracker: TrackingMethod, least: float | None
) -> tuple[Splits, Splits]:
    """Both with pseudo-labels for training and validation, so that no true label shapes a model.

    `given` are the `splits` before any self-calibration. The tracker never sees the test frames.
    """
    least = _LEAST_CONFIDENCE if least is None else least
    require_between("data.least_confidence", least, 0.0, 1.0)
    if splits.validates_on_test:
        raise InputError(
            "data.labels=pseudo needs validation frames apart from the test",
            "use protocol=held_out",
        )
    train, val = (
        [pseudo_identities(r, tracker, least) for r in part] for part in (splits.train, splits.val)
    )

    def relabelled(one: Splits) -> Splits:
        new_train, new_val = (
            [replace(r, identity=identity) for r, identity in zip(part, labels, strict=True)]
            for part, labels in ((one.train, train), (one.val, val))
        )
        if new_val:
            return Splits(new_train, new_val, one.test)
        early = [(r, r.table["frame"] <= np.quantile(r.frames, _TRAINING_SHARE)) for r in new_train]
        return Splits([r.take(e) for r, e in early], [r.take(~e) for r, e in early], one.test)

    note("validation measures agreement with the tracker, since its labels are pseudo-labels")
    return relabelled(splits), relabelled(given)


def pseudo_identities(recording: Recording, tracker: TrackingMethod, least: float) -> Tensor:
    """[rows] each box's track, by the tracker on the shipped RayLink's answers.

    A box without a track is false. One in doubt, or less sure than `least`, is not labelled.
    """
    recording, runner = replace(recording, identity=None), Runner()
    runner.method.check_inputs(recording)
    answers, group = list(runner.stream(runner.batches(recording))), np.zeros(len(recording), int)
    for batch, answer in answers:
        group[batch.row.numpy()] = answer.cluster.numpy()
    tracked = track_recording(tracker, recording, answers)
    track, cluster = tracked["label"].copy(), tracked["cluster"]
    boxes = recording.table[["frame", "camera"]].assign(track=track, cluster=cluster, group=group)
    sure = (tracked["confidence"] >= least) & ~_may_be_somebodys(boxes)
    if not (sure & (track != NONE)).any():
        cause = f"tracker {tracker.name} has no answer with a confidence of {least:g}"
        raise InputError(cause, "run sgccca check, or lower data.least_confidence", recording.name)
    note(f"{recording.name}: {int(sure.sum()):,} of {len(recording):,} boxes get a pseudo-label")
    return only_labelled(torch.from_numpy(track), torch.from_numpy(sure))


def _may_be_somebodys(boxes: pd.DataFrame) -> np.ndarray:
    """[rows] the boxes without a track that are not known to be false.

    Such a box shares the tracker's `cluster` with another, or RayLink's `group` with somebody who
    has no box in its camera, as when they are half hidden. These are the hardest true pairs, and
    to call them false would teach a method to give up in a crowd.
    """
    lost, found = boxes[boxes["track"] == NONE], boxes[boxes["track"] != NONE]
    owners = found[["frame", "group", "track"]].drop_duplicates()
    claims = lost.drop(columns="track").reset_index(names="row").merge(owners)
    claims = claims.merge(found[["frame", "camera", "track"]], "left", indicator=True)
    claimed = boxes.index.isin(claims.loc[claims["_merge"] == "left_only", "row"])
    accompanied = boxes.duplicated(["frame", "cluster"], keep=False) & (boxes["track"] == NONE)
    return claimed | accompanied.to_numpy()
