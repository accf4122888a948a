"""How strongly third boxes support each pair, by matching both of its ends."""

from itertools import pairwise

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from sgccca.core.batch import Batch
from sgccca.methods.raylink.kernels import each
from sgccca.methods.raylink.pairs import in_crowd
from sgccca.utils.segments import gather, starts

_DENSE_WORK = 6000  # multiplications per pair, up to which a dense product beats a sparse one
_MOST_CELLS = 2**26  # of the dense matrices on a GPU: 0.5 GB with their product
_BANDS = 6


def common_partners(batch: Batch, pairs: Tensor, weight: Tensor) -> Tensor:
    """[E] for sorted pairs (a, b), the sum over boxes k of weight(a, k) × weight(k, b)."""
    width = int(batch.scene_sizes.max())
    cells = batch.num_scenes * width**2
    stays_on_gpu = not pairs.is_cpu and cells <= _MOST_CELLS
    if stays_on_gpu or cells * width <= _DENSE_WORK * (len(weight) + 100):
        return _dense(batch, pairs, weight, width)
    found = _sparse(len(batch), pairs, weight, shared=in_crowd(batch) is not None)
    return torch.from_numpy(found).to(weight.device)


def _dense(batch: Batch, pairs: Tensor, weight: Tensor, width: int) -> Tensor:
    place = torch.arange(len(batch), device=pairs.device) - starts(batch.scene_sizes)[batch.scene]
    line = (batch.scene * width + place) * width
    cell = gather(line, pairs).add_(gather(place, pairs).flip(0))
    matrix = weight.new_zeros(batch.num_scenes, width, width)
    matrix.view(-1).index_copy_(0, cell.flatten(), weight.repeat(2))
    return torch.bmm(matrix, matrix).take(cell[0])


def _sparse(nodes: int, pairs: Tensor, weight: Tensor, shared: bool) -> np.ndarray:
    first, second = pairs.int().cpu().numpy()  # sorted, so already in a matrix's order
    rows = first.searchsorted(np.arange(nodes + 1)).astype(np.int32)
    upper = csr_array((weight.cpu().numpy(), second, rows), (nodes, nodes))
    listed = csr_array((np.ones_like(upper.data), second, rows), upper.shape)
    whole = upper + upper.T

    def band(bounds: tuple[int, int]) -> np.ndarray:
        """Its pairs all lie right of its first row, which spares nearly half of the product."""
        top, stop = bounds
        own = slice(rows[top], rows[stop])
        # Looking pairs up is slow in long rows, so the product's other entries are dropped first.
        product = (whole[top:stop] @ whole[:, top:]).multiply(listed[top:stop, top:])
        return product[first[own] - top, second[own] - top]

    tops = np.unique(first[:: len(first) // (_BANDS if shared else 1) + 1]).tolist()
    return np.concatenate(each(band, list(pairwise([*tops, nodes])), shared))
