"""ARI, AMI, homogeneity, completeness and V-measure, per scene, as scikit-learn defines them.

ARI = (RI − E[RI]) / (max RI − E[RI])                        Hubert and Arabie 1985
AMI = (MI − E[MI]) / (mean entropy − E[MI])                  Vinh et al. 2010
h = MI / H(people), c = MI / H(clusters), V = 2hc / (h + c)  Rosenberg and Hirschberg 2007
"""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from sgccca.core.batch import Association, Batch
from sgccca.core.recording import FALSE_DETECTION
from sgccca.utils.segments import ranges, segment_sum, starts

CLUSTERING_KEYS = ("ari", "ami", "homogeneity", "completeness", "v_measure")


class ClusteringMetrics(Metric):
    """The unweighted mean of `clustering_scores` over the scenes; NaN before any."""

    full_state_update = False
    higher_is_better = True
    total: Tensor
    scenes: Tensor

    def __init__(self, sync_on_compute: bool = False, **options: Any) -> None:
        super().__init__(sync_on_compute=sync_on_compute, **options)
        self.add_state("total", torch.zeros(len(CLUSTERING_KEYS), dtype=torch.float64), "sum")
        self.add_state("scenes", torch.tensor(0), "sum")

    def update(self, batch: Batch, association: Association, identity: Tensor) -> None:
        scores = clustering_scores(batch.scene, identity, association.cluster, batch.num_scenes)
        self.total += scores.sum(0)
        self.scenes += batch.num_scenes

    def compute(self) -> dict[str, Tensor]:
        return dict(zip(CLUSTERING_KEYS, self.total / self.scenes, strict=True))


def clustering_scores(scene: Tensor, identity: Tensor, cluster: Tensor, scenes: int) -> Tensor:
    """[B, 5] float64 in the order of `CLUSTERING_KEYS`. A false detection is its own person."""
    alone = -1 - torch.arange(len(scene), device=scene.device)
    truth = torch.where(identity == FALSE_DETECTION, alone, identity.unique(return_inverse=True)[1])
    people, clusters = _Partition(scene, truth, scenes), _Partition(scene, cluster, scenes)
    cells = _Partition(scene, people.part * len(scene) + clusters.part, scenes)
    boxes = segment_sum(torch.ones_like(scene), scene, scenes)

    # Ordered pairs of boxes that are together in both partitions, in one only, or in neither.
    both = cells.pairs
    split, merged = people.pairs - both, clusters.pairs - both
    neither = boxes * (boxes - 1) - both - split - merged
    agree = (split == 0) & (merged == 0)
    ari = 2 * (both * neither - split * merged)
    ari /= (both + split) * (split + neither) + (both + merged) * (merged + neither)

    information = (people.entropy + clusters.entropy - cells.entropy).clamp(min=0)
    chance = _expected_information(people, clusters, boxes)
    ami = (information - chance) / ((people.entropy + clusters.entropy) / 2 - chance)

    homogeneity = (information / people.entropy).where(people.count > 1, 1)
    completeness = (information / clusters.entropy).where(clusters.count > 1, 1)
    v_measure = (2 * homogeneity * completeness / (homogeneity + completeness)).nan_to_num(0)
    scores = torch.stack([ari, ami, homogeneity, completeness, v_measure], 1)
    return scores.where(~agree[:, None], 1)


class _Partition:
    """The parts into which a labelling cuts each scene, with their statistics per scene [B]."""

    def __init__(self, scene: Tensor, label: Tensor, scenes: int) -> None:
        labels, dense = label.unique(return_inverse=True)
        span = max(len(labels), 1)
        key, self.part, self.size = (scene * span + dense).unique(
            return_inverse=True, return_counts=True
        )
        self.scene = key // span
        size = self.size.double()
        share = size / segment_sum(size, self.scene, scenes)[self.scene]
        self.count = segment_sum(torch.ones_like(key), self.scene, scenes)
        self.pairs = segment_sum(size * (size - 1), self.scene, scenes)
        self.entropy = segment_sum(-share * share.log(), self.scene, scenes)

    def histogram(self, span: int) -> tuple[Tensor, Tensor, Tensor]:
        """(scene, size, how many of the scene's parts have that size), sorted."""
        key, count = (self.scene * span + self.size).unique(return_counts=True)
        return key // span, key % span, count


def _expected_information(people: _Partition, clusters: _Partition, boxes: Tensor) -> Tensor:
    """[B] mutual information by chance (Vinh et al. 2010).

    Its terms depend only on (person size, cluster size, scene size), and a whole recording has
    few such triples, so each is worked out once.
    """
    span = int(boxes.max()) + 1 if len(boxes) else 1
    scene, person_size, person_count = people.histogram(span)
    cluster_scene, cluster_size, cluster_count = clusters.histogram(span)
    per_scene = segment_sum(torch.ones_like(cluster_scene), cluster_scene, len(boxes))
    row, column = ranges(starts(per_scene)[scene], per_scene[scene])

    key = (person_size[row] * span + cluster_size[column]) * span + boxes[scene[row]]
    key, triple = key.unique(return_inverse=True)
    term = _expected_term(key // span**2, key // span % span, key % span)[triple]
    return segment_sum(term * person_count[row] * cluster_count[column], scene[row], len(boxes))


def _expected_term(a: Tensor, b: Tensor, n: Tensor) -> Tensor:
    """The mean of k/n · log(nk / ab) over the overlap k of random a- and b-subsets of n."""

    def log_choose(total: Tensor, chosen: Tensor) -> Tensor:
        return (total + 1).lgamma() - (chosen + 1).lgamma() - (total - chosen + 1).lgamma()

    least = (a + b - n).clamp(min=1)
    triple, k = ranges(least, torch.minimum(a, b) - least + 1)
    a, b, n, k = a[triple].double(), b[triple].double(), n[triple].double(), k.double()
    probability = (log_choose(a, k) + log_choose(n - a, b - k) - log_choose(n, b)).exp()
    return segment_sum(probability * k / n * (n * k / (a * b)).log(), triple, len(least))
