"""Pseudo-labels: the tracker's confident answers, in the place of identities.

The tracker sees many instants, so it knows more than a method that judges each alone.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sgccca.core.recording import Recording, only_labelled
from sgccca.datamodules import Splits
from sgccca.errors import InputError, note, require_between
from sgccca.pipeline.runner import Runner
from sgccca.tracking.building import chosen_tracker
from sgccca.tracking.run import track_recording

_LEAST_CONFIDENCE = 0.8
_TRAINING_SHARE = 0.9  # of a recording that has no split, for want of labels


def with_pseudo_labels(splits: Splits, given: Splits, least: float | None) -> tuple[Splits, Splits]:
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
        [pseudo_identities(r, least) for r in part] for part in (splits.train, splits.val)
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


def pseudo_identities(recording: Recording, least: float) -> Tensor:
    """[rows] each box's track, by the default tracker on the shipped RayLink's answers.

    A box without a track is false, and one whose confidence is below `least` is not labelled.
    """
    recording, runner = replace(recording, identity=None), Runner()
    runner.method.check_inputs(recording)
    boxes = track_recording(chosen_tracker(), recording, runner.stream(runner.batches(recording)))
    track, sure = torch.tensor(boxes["label"].copy()), torch.tensor(boxes["confidence"] >= least)
    if not (sure & (track >= 0)).any():
        cause = f"the tracker has no answer with a confidence of {least:g}"
        raise InputError(cause, "run sgccca check, or lower data.least_confidence", recording.name)
    note(f"{recording.name}: {int(sure.sum()):,} of {len(recording):,} boxes get a pseudo-label")
    return only_labelled(track, sure)
