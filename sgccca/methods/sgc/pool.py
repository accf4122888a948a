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
    fixed_size: _Size | None = None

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
        return cls(**joined, extent=extent[edges > 0])

    def __len__(self) -> int:
        return len(self.extent)

    def with_fixed_shapes(self, batch_size: int) -> Self:
        """The same examples, with every batch padded to the largest that could be drawn."""
        _, nodes, _, edges, merged = self.extent.T
        most = [int(np.sort(n)[-batch_size:].sum()) for n in (nodes, nodes * merged, edges)]
        return replace(self, fixed_size=_Size(most[0] + 1, *most[1:]))

    def collate(self, indices: Sequence[int]) -> tuple[AffinityGraphs, Tensor]:
        """Blank nodes come first and merged ones last, since only those need an offset."""
        extent = self.extent[np.asarray(indices)]
        first_node, nodes, first_edge, edges, merged = extent[extent[:, 4].argsort(kind="stable")].T
        used = _Size(int(nodes.sum()), int(nodes @ merged), int(edges.sum()))
        size = self.fixed_size or used._replace(nodes=used.nodes + -used.nodes % _NODE_STEP)
        blank_nodes, blank_edges = size.nodes - used.nodes, size.edges - used.edges

        node, moved = _rows(first_node, nodes, blank_nodes, blank=len(self.mean) - 1)
        edge, _ = _rows(first_edge, edges, blank_edges, blank=len(self.truth) - 1)
        loops = np.arange(blank_edges) % max(blank_nodes, 1)  # shared out among the blank nodes
        indices = np.concatenate([node, edge, loops, moved.repeat(edges)])
        on_device = torch.from_numpy(indices).to(self.mean.device, non_blocking=True)
        node, edge, shift = on_device.split([size.nodes, size.edges, size.edges])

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


def _rows(
    first: np.ndarray, counts: np.ndarray, blanks: int, blank: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of G runs, after some of the `blank` row; and [G] how far each run has moved."""
    moved = blanks + counts.cumsum() - counts - first
    rows = np.arange(blanks, blanks + counts.sum()) - moved.repeat(counts)
    return np.concatenate([np.full(blanks, blank), rows]), moved
