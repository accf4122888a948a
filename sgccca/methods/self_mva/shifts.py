"""Self-MVA's training set: an instant beside another that is a few frames away."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from sgccca.core.batch import Batch, Packed
from sgccca.geometry.rig import Rig


@dataclass(frozen=True, eq=False)
class ShiftedScenes(Packed):
    """One example per scene; its shift in time is drawn anew each time."""

    batch: Batch
    shifts: Tensor  # [S] scenes
    scenes: Tensor  # those with two views and a scene within reach

    @classmethod
    def of(cls, batch: Batch, least_shift: int, most_shift: int) -> Self:
        later, scenes = torch.arange(least_shift, most_shift + 1), torch.arange(batch.num_scenes)
        in_reach = (scenes >= least_shift) | (scenes + least_shift < len(scenes))
        two_views = torch.isin(scenes, batch.scene[batch.slot > 0])
        return cls(batch, torch.cat([-later, later]), scenes[in_reach & two_views])

    def __len__(self) -> int:
        return len(self.scenes)

    def collate(self, indices: Sequence[int]) -> Batch:
        """Scenes on a doubled rig, whose second set of cameras shows the shifted instant."""
        now = self.scenes[list(indices)]
        then = now[:, None] + self.shifts
        inside = (then >= 0) & (then < self.batch.num_scenes)
        then = then.gather(1, torch.multinomial(inside.float(), 1))
        both = self.batch.take_scenes(torch.cat([now[:, None], then], 1).flatten())
        return replace(
            both,
            rig=Rig.concatenate([both.rig, both.rig]),
            frame=both.frame[::2],
            scene=both.scene // 2,
            camera=both.camera + len(both.rig) * (both.scene % 2),
        )
