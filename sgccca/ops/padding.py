"""Between a batch's packed boxes and the padded scenes that attention layers take."""

import torch
from torch import Tensor

from sgccca.core.batch import Batch
from sgccca.utils.segments import starts


class Padding:
    """Lays the N boxes of B scenes out as [B, n], where n boxes fill the largest scene.

    >>> from sgccca import simulate, to_batch
    >>> batch = to_batch(simulate.simulate(seed=0, frames=3))
    >>> padding = Padding(batch)
    >>> torch.equal(padding.unpad(padding.pad(batch.box)), batch.box)
    True
    """

    def __init__(self, batch: Batch) -> None:
        sizes, self._scene = batch.scene_sizes, batch.scene
        self._place = torch.arange(len(batch), device=sizes.device) - starts(sizes)[batch.scene]
        width = int(sizes.max()) if len(sizes) else 0
        self.mask = torch.arange(width, device=sizes.device) >= sizes[:, None]  # True is padding

    def pad(self, values: Tensor, fill: float = 0.0) -> Tensor:
        """[N, ...] -> [B, n, ...]"""
        padded = values.new_full((*self.mask.shape, *values.shape[1:]), fill)
        return padded.index_put((self._scene, self._place), values)

    def unpad(self, padded: Tensor) -> Tensor:
        """[B, n, ...] -> [N, ...]"""
        return padded[self._scene, self._place]

    def at_pairs(self, matrices: Tensor, pairs: Tensor) -> Tensor:
        """[E, ...] the entries of [B, n, n, ...] at the `pairs` [2, E] of boxes."""
        return matrices[self._scene[pairs[0]], *self._place[pairs]]
