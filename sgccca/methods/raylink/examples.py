"""Labelled scenes to train on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from sgccca.core.batch import Batch, Packed
from sgccca.core.recording import Recording
from sgccca.core.scenes import to_batch


@dataclass(frozen=True, eq=False)
class LabelledScenes(Packed):
    """The scenes of many recordings. Rays are cast per step, which costs little and holds less."""

    scenes: Batch
    identity: Tensor  # [N]

    @classmethod
    def of(cls, recordings: Sequence[Recording]) -> Self:
        batches = [to_batch(recording) for recording in recordings]
        identities = []
        for recording, batch in zip(recordings, batches, strict=True):
            assert recording.identity is not None
            identities.append(recording.identity[batch.row])
        return cls(Batch.concatenate(_with_like_features(batches)), torch.cat(identities))

    def __len__(self) -> int:
        return self.scenes.num_scenes

    def collate(self, indices: Sequence[int]) -> tuple[Batch, Tensor]:
        scenes = torch.as_tensor(indices, device=self.identity.device)
        return self.scenes.take_scenes(scenes), self.identity[self.scenes.boxes_of(scenes)]


def _with_like_features(batches: list[Batch]) -> list[Batch]:
    """Zeros, which RayLink treats as no features, where only some batches have features."""
    given = [batch.embedding for batch in batches if batch.embedding is not None]
    if not given:
        return batches
    zero = given[0].new_zeros(1, given[0].shape[1])
    return [
        replace(batch, embedding=zero.expand(len(batch), -1)) if batch.embedding is None else batch
        for batch in batches
    ]
