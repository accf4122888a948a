"""GNN-CCA's pruning and splitting (Luna et al. 2022), for all scenes of a batch at once.

Both take pairs [2, E] with their strength [E] and return the mask [E] of links that stay. Their
bound M is the number of cameras that see anyone in the scene.
"""

import torch
from torch import Tensor

from sgccca.core.batch import Batch
from sgccca.ops.graphs import connected_components, strongest_pairs
from sgccca.utils.segments import segment_argmax, segment_max, segment_sum, starts


def prune(batch: Batch, pairs: Tensor, strength: Tensor, kept: Tensor) -> Tensor:
    """While a box has M or more links, cut its bridges, or else its weakest link."""
    nodes, cameras, kept = len(batch), _cameras(batch), kept.clone()
    while True:
        link = kept.nonzero().squeeze(1)
        ends = pairs[:, link]
        crowded = torch.bincount(ends.flatten(), minlength=nodes) >= cameras
        if not crowded.any():
            return kept
        is_bridge = _bridges(ends, connected_components(ends, nodes), crowded)
        has_bridge = torch.bincount(ends[:, is_bridge].flatten(), minlength=nodes) > 0
        weakest = strongest_pairs(ends, -strength[link], nodes)
        kept[link[is_bridge & crowded[ends].any(0)]] = False
        kept[link[weakest[crowded & ~has_bridge]]] = False


def split(batch: Batch, pairs: Tensor, strength: Tensor, kept: Tensor) -> Tensor:
    """While a component has over M boxes, cut its weakest bridge, or else its weakest link."""
    nodes, cameras, kept = len(batch), _cameras(batch), kept.clone()
    link = kept.nonzero().squeeze(1)
    while True:
        component = connected_components(pairs[:, link], nodes)
        too_large = torch.bincount(component, minlength=nodes)[component] > cameras
        link = link[too_large[pairs[0, link]]]  # the other components are final
        if len(link) == 0:
            return kept
        owner = component[pairs[0, link]]
        is_bridge = _bridges(pairs[:, link], component, too_large)
        eligible = is_bridge | (segment_sum(is_bridge.long(), owner, nodes) == 0)[owner]
        weakest = segment_argmax(-strength[link[eligible]], owner[eligible], nodes)
        kept[link[eligible][weakest[weakest >= 0]]] = False
        link = link[kept[link]]


def _cameras(batch: Batch) -> Tensor:
    return segment_max(batch.slot, batch.scene, batch.num_scenes)[batch.scene] + 1


def _bridges(links: Tensor, component: Tensor, wanted: Tensor) -> Tensor:
    """[E] the links on no cycle, within the components that hold a `wanted` box.

    With links as unit resistors, a bridge has resistance 1 between its ends, and a link on a cycle
    of n has at most 1 - 1/n. That takes one batched inverse where a search would need a loop.
    """
    boxes = torch.isin(component, component[wanted]).nonzero().squeeze(1)
    boxes = boxes[component[boxes].argsort(stable=True)]
    _, group, sizes = component[boxes].unique_consecutive(return_inverse=True, return_counts=True)
    owner, place = torch.full_like(component, -1), torch.zeros_like(component)
    owner[boxes] = group
    place[boxes] = torch.arange(len(boxes), device=boxes.device) - starts(sizes)[group]

    inside = owner[links[0]] >= 0
    graph, (a, b), width = owner[links[0, inside]], place[links[:, inside]], int(sizes.max())
    laplacian = torch.zeros(len(sizes), width, width, dtype=torch.float64, device=links.device)
    laplacian[graph, a, b] = laplacian[graph, b, a] = -1
    # Grounding each component's first box, and the padding, makes the matrix invertible.
    index = torch.arange(width, device=links.device)
    grounded = (index == 0) | (index >= sizes[:, None])
    voltage = torch.linalg.inv(laplacian + torch.diag_embed(grounded.double() - laplacian.sum(2)))
    resistance = voltage[graph, a, a] + voltage[graph, b, b] - 2 * voltage[graph, a, b]
    return inside.masked_scatter(inside, resistance > 1 - 0.5 / width)
