"""The probability that a group is exactly right: nobody foreign in it, and nobody missing."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from sgccca.core.batch import Batch
from sgccca.core.recording import FALSE_DETECTION
from sgccca.utils.segments import gather


class Confidence(nn.Module):
    """Judges a group by how strongly the logits object to it."""

    def __init__(self) -> None:
        super().__init__()
        self.weigh = nn.Linear(7, 24)
        self.judge = nn.Linear(24, 1)

    def forward(self, batch: Batch, pairs: Tensor, logit: Tensor, cluster: Tensor) -> Tensor:
        """[N] logits, equal within a group."""
        groups = gather(cluster, pairs)
        inside = groups[0] == groups[1]
        doubt = softplus(torch.where(inside, -logit, logit))
        within = doubt * inside
        terms = torch.stack([within, doubt - within, inside]).repeat(1, 2)
        sums = logit.new_zeros(3, len(batch)).index_add_(1, groups.flatten(), terms)
        within, without, links = gather(sums, cluster)

        ones = torch.ones_like(links)
        size = torch.zeros_like(links).index_add_(0, cluster, ones)[cluster]
        unlisted = size * (size - 1) - links
        doubt = (within + without) / size
        scene = logit.new_zeros(batch.num_scenes).index_add_(0, batch.scene, doubt.clamp(max=1))
        usual = (scene / batch.scene_sizes)[batch.scene]
        features = torch.stack([within, without, doubt, usual, unlisted + 1, size, links + 1], 1)
        return self.judge(self.weigh((features + 1e-3).log() / 2).relu_()).squeeze(1)


def exactly_right(batch: Batch, cluster: Tensor, identity: Tensor) -> Tensor:
    """[N] whether each box's group is all the boxes of its person, and no others."""
    nodes = len(batch)
    alone = nodes + torch.arange(nodes, device=cluster.device)
    person = torch.where(identity == FALSE_DETECTION, alone, _numbered(identity)[0])
    person, person_size = _numbered(batch.scene * 2 * nodes + person)
    shared = _numbered(person * nodes + cluster)[1]
    return (shared == person_size) & (shared == _numbered(cluster)[1])


def _numbered(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Each key's rank among the distinct keys, and how often it occurs."""
    _, number, counts = keys.unique(return_inverse=True, return_counts=True)
    return number, counts[number]
