"""SGC-CCA's training set, and batches of it that never make the host wait for the device."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from sgccca.core.batch import Packed
from sgccca.methods.sgc.hierarchy import Level
from sgccca.methods.sgc.network import AffinityGraphs
from sgccca.utils.jit import kernel

_NODE_STEP = 32  # oneDNN makes a kernel for each shape, so a run should have few


class _Size(NamedTuple):
    nodes: int
    merged: int  # of those nodes, the ones with a mean feature of their own
    edges: int


@dataclass(frozen=True, eq=False)
class GraphPool(Packed):
    """G ground-truth graphs of all scenes and levels (section 2.4), packed end to end.

    The tensors live on the trainer's device, and their sizes on the host. The last node and the
    last edge are blank, and pad a batch without changing its loss.
    """

    mean: Tensor  # [N, D] each node's mean feature
    peak: Tensor  # [N] the first-level node whose `mean` is this node's peak feature
    ground: Tensor  # [N, 2]
    edges: Tensor  # [2, E]
    weight: Tensor  # [E]
    geometry: Tensor  # [E, F]
    truth: Tensor  # [E] 1, 0 or NaN
    extent: np.ndarray  # [G, 5] first node, nodes, first edge, edges, and 1 above the first level
    least: _Size  # a batch is padded up to this

    @classmethod
    def of(cls, hierarchies: Iterable[Iterable[tuple[Level, Tensor]]]) -> Self:
        """From the ground-truth levels of each batch. Graphs without an edge are left out."""
        parts, sizes, nodes = defaultdict(list), [], 0
        for hierarchy in hierarchies:
            first_level = nodes
            for level, truth in hierarchy:
                graphs, scenes = level.network_input(), level.nodes
                parts["mean"].append(level.mean)
                parts["peak"].append(first_level + level.box)
                parts["ground"].append(graphs.ground)
                parts["edges"].append(nodes + graphs.edges.T)
                parts["weight"].append(graphs.weight)
                parts["geometry"].append(graphs.geometry)
                parts["truth"].append(truth.to(graphs.weight.dtype))
                edges = torch.bincount(scenes.scene[level.edges[1]], minlength=scenes.num_scenes)
                merged = torch.full_like(edges, not level.is_first)
                sizes.append(torch.stack([scenes.scene_sizes, edges, merged]))
                nodes += len(scenes)
        joined = {
            name: torch.cat([*rows, rows[0].new_zeros(1, *rows[0].shape[1:])])
            for name, rows in parts.items()
        }
        joined["peak"][-1], joined["truth"][-1] = nodes, torch.nan
        joined["edges"] = joined["edges"].T.contiguous()
        size, edges, merged = torch.cat(sizes, 1).cpu().numpy()
        extent = np.stack([size.cumsum() - size, size, edges.cumsum() - edges, edges, merged], 1)
        return cls(**joined, extent=extent[edges > 0], least=_Size(0, 0, 0))

    def __len__(self) -> int:
        return len(self.extent)

    def with_fixed_shapes(self, batch_size: int) -> Self:
        """The same examples, with every batch padded to the largest that could be drawn."""
        _, nodes, _, edges, merged = self.extent.T
        most = [int(np.sort(n)[-batch_size:].sum()) for n in (nodes, nodes * merged, edges)]
        return replace(self, least=_Size(most[0] + _NODE_STEP, *most[1:]))

    def collate(self, indices: Sequence[int]) -> tuple[AffinityGraphs, Tensor]:
        """Blank nodes come first and merged ones last, since only those need an offset."""
        blank = len(self.mean) - 1, len(self.truth) - 1
        rows, *sizes = _layout(self.extent, np.asarray(indices), self.least, *blank)
        size = _Size(*sizes)
        on_device = torch.from_numpy(rows).to(self.mean.device, non_blocking=True)
        node, edge, shift = on_device.split_with_sizes([size.nodes, size.edges, size.edges])
        peak = self.mean.index_select(0, self.peak.index_select(0, node))
        last = slice(size.nodes - size.merged, None)
        return AffinityGraphs(
            peak=peak,
            offset=self.mean.index_select(0, node[last]).sub_(peak[last]),
            ground=self.ground.index_select(0, node),
            edges=self.edges.gather(1, edge.expand(2, -1)) + shift,
            weight=self.weight.index_select(0, edge),
            geometry=self.geometry.index_select(0, edge),
        ), self.truth.index_select(0, edge)


@kernel
def _layout(
    extent: np.ndarray, chosen: np.ndarray, least: _Size, blank_node: int, blank_edge: int
) -> tuple[np.ndarray, int, int, int]:
    """A batch's nodes [N], edges [E] and the edges' change of node numbers [E]; and its size."""
    nodes = merged = edges = 0
    for graph in chosen:
        nodes, edges = nodes + extent[graph, 1], edges + extent[graph, 3]
        merged += extent[graph, 1] * extent[graph, 4]
    size = max(nodes + -nodes % _NODE_STEP, least.nodes), max(edges, least.edges)
    rows = np.empty(size[0] + 2 * size[1], np.int64)
    node, edge, shift = rows[: size[0]], rows[size[0] :], rows[size[0] + size[1] :]

    n, e = size[0] - nodes, size[1] - edges
    for k in range(n):
        node[k] = blank_node
    for k in range(e):
        edge[k], shift[k] = blank_edge, k % n  # loops, shared out among the blank nodes
    for level in range(2):
        for graph in chosen:
            if extent[graph, 4] == level:
                for k in range(extent[graph, 3]):
                    edge[e], shift[e] = extent[graph, 2] + k, n - extent[graph, 0]
                    e += 1
                for k in range(extent[graph, 1]):
                    node[n] = extent[graph, 0] + k
                    n += 1
    return rows, size[0], max(merged, least.merged), size[1]
