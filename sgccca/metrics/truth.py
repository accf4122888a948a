"""The labelled boxes of a split, and what they say about any pairs of them.

Shapes: B scenes, N boxes, M matrices (two views of one scene), E pairs.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from sgccca.core.recording import FALSE_DETECTION
from sgccca.errors import InputError
from sgccca.ops.matching import Matrices, view_pairs
from sgccca.utils.segments import ranges, run_index, segment_sum, starts

# Per metric, [B, 2] each scene's numerator and denominator, so that scenes can be resampled.
Ratios = dict[str, Tensor]


def pooled(ratios: Ratios) -> dict[str, Tensor]:
    """Each metric's Σ numerator / Σ denominator; NaN where there is nothing to count."""
    return {key: parts[:, 0].sum() / parts[:, 1].sum() for key, parts in ratios.items()}


@dataclass(frozen=True, eq=False)
class Truth:
    """Boxes sorted by scene and camera, on the CPU. Scenes are in time order."""

    frame: Tensor  # [B] unique only within one recording
    cameras: Tensor  # [B] in the scene's rig, whether or not they see anyone
    scene: Tensor  # [N]
    camera: Tensor  # [N]
    identity: Tensor  # [N]

    def __len__(self) -> int:
        return len(self.scene)

    @property
    def num_scenes(self) -> int:
        return len(self.frame)

    @property
    def num_pairs(self) -> int:
        """The entries of all matrices."""
        return int((self.true_matrices.height * self.true_matrices.width).sum())

    @cached_property
    def view(self) -> Tensor:
        return run_index(self.scene, self.camera)

    @cached_property
    def person(self) -> Tensor:
        """[N] each box's true group, named by its first box. A false detection stands alone."""
        alone = self.identity == FALSE_DETECTION
        return self.groups(self.identity).where(~alone, torch.arange(len(self)))

    @cached_property
    def true_pairs(self) -> Tensor:
        """[2, E] the pairs that show one person."""
        if (twice := self.repeats_a_view(self.person)).any():
            box = int(twice.nonzero()[0])
            raise InputError(
                f"identity {self.identity[box]} is twice in one view, in frame "
                f"{self.frame[self.scene[box]]}",
                "give each person one box per camera, and mark the others with -1",
            )
        return self.pairs_within(self.person)

    @cached_property
    def true_matrices(self) -> Matrices:
        """Every matrix of the split, with the true pairs as its entries."""
        return self.matrices(self.true_pairs)

    @cached_property
    def num_shared(self) -> Tensor:
        """[M] the people whom both views see."""
        return torch.bincount(self.true_matrices.matrix, minlength=len(self.true_matrices))

    @cached_property
    def matrix_scene(self) -> Tensor:
        view_scene = self.scene[starts(torch.bincount(self.view))]
        return view_scene[view_pairs(view_scene)[0]]

    @property
    def fingerprint(self) -> str:
        """Equal for two runs if they were tested on the same scenes, boxes and labels."""
        content = torch.cat([self.frame, self.scene, self.view, self.person])
        return hashlib.sha256(content.numpy().tobytes()).hexdigest()[:16]

    def take_scenes(self, kept: Tensor) -> tuple[Self, Tensor]:
        """Only the scenes in the mask [B], and the mask [N] of their boxes."""
        boxes = kept[self.scene]
        scene = (kept.cumsum(0) - 1)[self.scene[boxes]]
        labels = scene, self.camera[boxes], self.identity[boxes]
        return type(self)(self.frame[kept], self.cameras[kept], *labels), boxes

    def matrices(self, pairs: Tensor) -> Matrices:
        return Matrices.between_views(self.scene, self.view, pairs)

    def rows_and_columns(self, pairs: Tensor) -> Tensor:
        """[2, E] each pair's matrix row and column, as numbers that are unique in the split."""
        return pairs * self._slots + self._slot[pairs.flip(0)]

    def has_partner(self, rows_and_columns: Tensor) -> Tensor:
        """Whether each of these rows or columns holds a true pair."""
        found = torch.zeros(len(self) * self._slots, dtype=torch.bool)
        found[self.rows_and_columns(self.true_pairs)] = True
        return found[rows_and_columns]

    def groups(self, label: Tensor) -> Tensor:
        """[N] the first box of the scene that bears each box's label."""
        order = label.argsort(stable=True)  # within a label, boxes stay in order of scene
        run = run_index(label[order], self.scene[order])
        first = order[starts(torch.bincount(run))]
        return torch.empty_like(order).scatter_(0, order, first[run])

    def pairs_within(self, group: Tensor) -> Tensor:
        """[2, E] the pairs of two cameras in one group, for groups that keep to their scenes."""
        order = group.argsort(stable=True)
        group_run, view_run = run_index(group[order]), run_index(group[order], self.view[order])
        group_end = torch.bincount(group_run).cumsum(0)[group_run]
        view_end = torch.bincount(view_run).cumsum(0)[view_run]
        return order[torch.stack(ranges(view_end, group_end - view_end))]

    def repeats_a_view(self, group: Tensor) -> Tensor:
        """[N] whether another box of the same view is in the box's group, a number below N."""
        key = group * self._slots + self._slot
        return torch.bincount(key)[key] > 1

    def scene_mean(self, values: Tensor) -> Tensor:
        """[B, 2] the ratio that pools to the mean of `values` [B]."""
        return torch.stack([values, torch.ones_like(values)], 1).double()

    def ratio(self, scene: Tensor, numerator: Tensor, denominator: Tensor) -> Tensor:
        """[B, 2] the sums, per scene, of counts that each belong to one `scene`."""
        sums = [segment_sum(v.double(), scene, self.num_scenes) for v in (numerator, denominator)]
        return torch.stack(sums, 1)

    @cached_property
    def _slot(self) -> Tensor:
        first_box = starts(torch.bincount(self.scene, minlength=self.num_scenes))
        return self.view - self.view[first_box[self.scene]]

    @cached_property
    def _slots(self) -> int:
        return int(self._slot.max()) + 1 if len(self) else 1
