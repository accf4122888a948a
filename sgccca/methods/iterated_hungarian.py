"""A strong baseline that needs no training: match each camera against the others' consensus."""

import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch, Graph
from sgccca.errors import require_between
from sgccca.methods.base import Method
from sgccca.ops.graphs import pair_distances, relative_to_matrix
from sgccca.ops.matching import Matrices, hungarian
from sgccca.utils.segments import segment_mean, segment_sum


class IteratedHungarian(Method):
    """Camera by camera, boxes are matched to the centres of the other cameras' clusters.

    Each Hungarian matching maximises Σ max(gate − ground distance, 0): coordinate ascent on the
    multi-dimensional assignment problem. Pair scores are those of `distance`.

    Args:
        gate: In metres. A box with no centre so near stays alone.
        passes: The most rounds through all cameras. A scene stops once nothing moves.
    """

    name = "iterated_hungarian"
    needs = frozenset({"homography"})

    def __init__(self, *, gate: float = 2.5, passes: int = 10) -> None:
        super().__init__()
        require_between("method.gate", gate, 0.0)
        require_between("method.passes", passes, 1)
        self.gate, self.passes = gate, passes

    def forward(self, graph: Graph) -> Association:
        batch, pairs = graph.nodes, graph.edges
        assert batch.ground is not None
        cluster = torch.arange(len(batch), device=pairs.device)  # each one's lowest box
        active = batch.located
        for done in range(self.passes):
            before = cluster
            for slot in range(batch.num_slots):
                others = batch.slot != slot if done else batch.slot < slot
                moving = active & (batch.slot == slot)
                cluster = self._reassign(batch, cluster, moving, active & others)
            moved = segment_sum((cluster != before).long(), batch.scene, batch.num_scenes) > 0
            active = active & moved[batch.scene]
            if not active.any():
                break
        distance = pair_distances(batch.ground, pairs)
        return Association(pairs, 1 - relative_to_matrix(batch, pairs, distance), cluster)

    def _reassign(self, batch: Batch, cluster: Tensor, moving: Tensor, placed: Tensor) -> Tensor:
        """The clusters after the `moving` boxes have chosen among those of the `placed` ones."""
        assert batch.ground is not None
        boxes = moving.nonzero().squeeze(1)
        names, member = cluster[placed].unique(return_inverse=True)
        centres = segment_mean(batch.ground[placed], member, len(names))

        height = torch.bincount(batch.scene[boxes], minlength=batch.num_scenes)
        width = torch.bincount(batch.scene[names], minlength=batch.num_scenes)
        matrices = Matrices.full(height, width)
        row, column = matrices.lines()
        gain = (self.gate - (batch.ground[boxes[row]] - centres[column]).norm(dim=1)).clamp(min=0)
        matched = hungarian(matrices, gain) & (gain > 0)

        itself = torch.arange(len(batch), device=cluster.device)
        label = cluster.where(~moving, itself + len(batch))
        label[boxes[row[matched]]] = names[column[matched]]
        lowest = label.new_zeros(2 * len(batch))
        return lowest.scatter_reduce_(0, label, itself, "amin", include_self=False)[label]
