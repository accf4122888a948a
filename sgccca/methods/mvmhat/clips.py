"""MvMHAT's training set: a few cameras at two instants in a row."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from sgccca.core.batch import Batch, Packed
from sgccca.core.recording import Recording
from sgccca.core.scenes import to_batch
from sgccca.utils.segments import run_index
from sgccca.video import load_crops


@dataclass(frozen=True, eq=False)
class Clips(Packed):
    """B clips of up to V pictures with up to n boxes: a few cameras at two instants."""

    inputs: Tensor  # [N, D] features, or [N, 3, H, W] crops
    place: Tensor  # [3, N] clip, picture in the clip, box in the picture


class ClipSampler:
    """One example for each instant that two cameras see: it, and the recording's next instant."""

    def __init__(
        self, training: Sequence[Recording], cameras: int, crop_size: tuple[int, int] | None
    ) -> None:
        self._cameras, self._crop_size = cameras, crop_size
        self._instants: list[tuple[Recording, Batch, int]] = []
        for recording in training:
            batch = to_batch(recording)
            shared = batch.scene[batch.slot > 0].unique().tolist()
            self._instants += [(recording, batch, scene) for scene in shared]

    def __len__(self) -> int:
        return len(self._instants)

    def collate(self, indices: Sequence[int]) -> Clips:
        inputs, places = [], []
        for number, index in enumerate(indices):
            recording, batch, scene = self._instants[index]
            boxes = torch.arange(*torch.searchsorted(batch.scene, torch.tensor([scene, scene + 2])))
            seeing = batch.camera[boxes[batch.scene[boxes] == scene]].unique()
            chosen = seeing[torch.randperm(len(seeing))[: self._cameras]]
            boxes = boxes[torch.isin(batch.camera[boxes], chosen)]
            picture = run_index(batch.view[boxes])
            within = torch.arange(len(boxes)) - torch.searchsorted(picture, picture)
            places.append(torch.stack([torch.full_like(picture, number), picture, within]))
            if self._crop_size is None:
                assert batch.embedding is not None
                inputs.append(batch.embedding[boxes])
            else:
                inputs.append(load_crops(recording, batch.row[boxes], self._crop_size))
        return Clips(torch.cat(inputs), torch.cat(places, 1))
