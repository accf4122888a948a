"""One-to-one matching within many score matrices of different sizes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from sgccca.errors import InputError
from sgccca.utils.segments import ranges, starts


@dataclass(frozen=True, eq=False)
class Matrices:
    """Where E listed entries lie in M matrices. An entry that is not listed scores 0."""

    height: Tensor  # [M]
    width: Tensor  # [M]
    matrix: Tensor  # [E]
    row: Tensor  # [E] within the matrix
    column: Tensor  # [E] within the matrix

    @classmethod
    def full(cls, height: Tensor, width: Tensor) -> Self:
        """Every entry, matrix by matrix and row by row."""
        matrix, place = ranges(torch.zeros_like(height), height * width)
        return cls(height, width, matrix, place // width[matrix], place % width[matrix])

    @classmethod
    def between_views(cls, scene: Tensor, view: Tensor, pairs: Tensor) -> Self:
        """One matrix for every two views of a scene, with the earlier view's boxes as its rows.

        `scene` and `view` [N] are as in a `Batch`; `pairs` [2, E] have the lower index first.
        """
        size = torch.bincount(view)
        first_box = starts(size)
        views = view_pairs(scene[first_box])
        first_matrix = starts(torch.bincount(views[0], minlength=len(size)))
        before_first = (first_matrix[view] - view - 1).index_select(0, pairs[0])
        matrix = before_first.add_(view.index_select(0, pairs[1]))
        place = torch.arange(len(view), device=view.device) - first_box[view]
        row, column = (place.index_select(0, boxes) for boxes in pairs)
        return cls(size[views[0]], size[views[1]], matrix, row, column)

    def __len__(self) -> int:
        return len(self.height)

    def lines(self) -> tuple[Tensor, Tensor]:
        """[E] each entry's row and column in the block diagonal of all matrices."""
        first_row, first_column = starts(self.height), starts(self.width)
        return first_row[self.matrix] + self.row, first_column[self.matrix] + self.column

    def listed_lines(self) -> Iterator[tuple[Tensor, Tensor]]:
        """For rows, then columns, counting only those with an entry: ([E] lines, their matrix)."""
        for line in self.lines():
            listed, number = line.unique(return_inverse=True)
            yield number, torch.empty_like(listed).scatter_(0, number, self.matrix)

    def split(self, size: int) -> Iterator[tuple[Self, Tensor]]:
        """The matrices with entries, in runs of about `size` entries and lines; and the entries."""
        used, matrix, listed = self.matrix.unique(return_inverse=True, return_counts=True)
        height, width = self.height[used], self.width[used]
        run = starts(listed + height.minimum(listed) + width.minimum(listed)) // size
        order, first = matrix.argsort(stable=True), starts(listed)
        every = torch.arange(len(used), device=run.device)
        for own in every.split(run.unique(return_counts=True)[1].tolist()):
            entries = order.narrow(0, int(first[own[0]]), int(listed[own].sum()))
            place = matrix[entries] - int(own[0]), self.row[entries], self.column[entries]
            yield type(self)(height[own], width[own], *place), entries


def view_pairs(view_scene: Tensor) -> Tensor:
    """[2, M] every two views of one scene, in order, given the sorted scene [V] of each view."""
    following = torch.arange(1, len(view_scene) + 1, device=view_scene.device)
    scene_end = torch.searchsorted(view_scene, view_scene, right=True)
    return torch.stack(ranges(following, scene_end - following))


def hungarian(matrices: Matrices, score: Tensor) -> Tensor:
    """[E] whether each entry is in its matrix's maximum-weight matching.

    SciPy solves each matrix, and so also settles its ties. An unlisted entry takes part with
    score 0, and a row or column that ends on one stays unmatched.
    """
    if len(score) == 0:
        return torch.zeros_like(score, dtype=torch.bool)
    if not score.isfinite().all():
        fix = "if it was in training, it has diverged: lower training.optimizer.lr"
        raise InputError("the method gave scores that are not finite numbers", fix)
    used = torch.bincount(matrices.matrix, minlength=len(matrices)) > 0
    height, width = matrices.height * used, matrices.width * used
    first = starts(height * width)
    place = width.index_select(0, matrices.matrix).mul_(matrices.row).add_(matrices.column)
    place += first.index_select(0, matrices.matrix)
    cost = np.zeros(int((height * width).sum()))
    cost[place.cpu().numpy()] = -score.detach().double().cpu().numpy()

    solved = [
        linear_sum_assignment(cost[start : start + n * m].reshape(n, m))
        for start, n, m in zip(*torch.stack([first, height, width])[:, used].tolist(), strict=True)
    ]
    row, column = (
        torch.from_numpy(np.concatenate(lines)).to(place) for lines in zip(*solved, strict=True)
    )
    matrix = torch.repeat_interleave(torch.minimum(height, width))
    chosen = used.new_zeros(len(cost))
    chosen[first[matrix] + row * width[matrix] + column] = True
    return chosen[place]
