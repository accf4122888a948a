"""SGC-CCA with four additions of this project's, each of which can be switched off."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from sgccca.core.batch import Batch, Graph
from sgccca.core.recording import Recording
from sgccca.errors import require_between
from sgccca.methods.raylink.pairs import PAIR_FEATURES, pair_features, ray_graph
from sgccca.methods.raylink.rays import cast_rays
from sgccca.methods.sgc.hierarchy import Level, affinity_graph
from sgccca.methods.sgc.method import SGC
from sgccca.methods.sgc.pool import GraphPool
from sgccca.ops import graphs
from sgccca.ops.augmentation import drop_boxes, jitter_boxes, move_ground
from sgccca.ops.linkage import agglomerate, one_to_one_logits
from sgccca.utils.precision import full_precision
from sgccca.utils.segments import gather, segment_argmax, segment_mean

_UNPICKED = -2.0  # the logit of a pair in which neither node picked the other
_RIVALRY = 2.0  # given back to each logit, since the network has already allowed for rivals
_SUREST = 1e-6  # keeps a logit finite
_JITTER, _MISSED = 0.05, 0.2  # at most, of a box's height and of a scene's boxes
_SHIFT, _CALIBRATION_ERROR = 2.0, 0.25  # metres
_ENOUGH_BOXES, _MOST_COPIES = 60_000, 16


class SGCPlus(SGC):
    """The hierarchy and the GCN of `SGC`. With the four switches off, only `threshold` differs.

    Augmentation is drawn once a run, and up to 16 times for a set of under 60,000 boxes. It has
    cameras that are 0.25 m off, up to 5% jitter and up to 20% missed boxes. Ten epochs were no
    better than five on validation.

    Args:
        rays: Judge a pair by the two boxes' rays, as RayLink measures them. Their distance replaces
            the ground distance in Eq. 2, and their geometry enters the classifier of Eq. 4.
        neighbours: How many nodes each one picks in every other camera.
        exclusive: Allow a person one box in each camera. Edges to one camera compete for their
            probability. In place of Eq. 7 and 8, clusters without a common camera then merge while
            their logits sum to more than those of `threshold`. The densest node is the peak.
        augment: Train on scenes with jittered and missed boxes, each in a ground frame of its own.

    The other arguments are those of `SGC`.

    >>> from sgccca import simulate, to_batch
    >>> batch, model = to_batch(simulate.simulate(seed=0, frames=2)), SGCPlus()
    >>> int(model(model.connect(batch)).cluster.bincount().max()) <= len(batch.rig)
    True
    """

    name = "sgc_plus"

    def __init__(
        self,
        *,
        rays: bool = True,
        neighbours: int = 2,
        exclusive: bool = True,
        augment: bool = True,
        embedding_size: int | None = None,
        width: int = 48,
        steps: int = 2,
        layer: str = "gcn",
        dropout: float = 0.1,
        levels: int = 3,
        threshold: float = 0.3,
        backend: str = "torch",
    ) -> None:
        super().__init__(
            embedding_size=embedding_size,
            width=width,
            steps=steps,
            layer=layer,
            dropout=dropout,
            levels=levels,
            threshold=threshold,
            undo_overmerge=not exclusive,  # it guesses at what `exclusive` rules out
            backend=backend,
        )
        require_between("method.neighbours", neighbours, 1)
        self.rays, self.neighbours = rays, neighbours
        self.exclusive, self.augment = exclusive, augment
        if rays:
            self.network.read_geometry(2 + PAIR_FEATURES, width)

    @full_precision()
    def edges_among(self, nodes: Batch) -> Graph:
        if not self.rays:
            return affinity_graph(nodes, self.neighbours)
        assert nodes.embedding is not None
        assert nodes.ground is not None
        rays = cast_rays(nodes)
        near = ray_graph(nodes, rays, None)
        assert near.edge_features is not None
        located = gather(nodes.located, near.edges).all(0)
        pairs, statistics = near.edges[:, located], near.edge_features[located].T
        similarity = graphs.pair_products(nodes, nodes.embedding, pairs)
        cost = (1 - similarity) * statistics[0]
        edges, picked = graphs.nearest_in_each_camera(nodes, pairs, cost, self.neighbours)
        as_pickers_see = pair_features(rays, pairs, statistics).flip(1).flatten(1)
        apart = graphs.pair_distances(nodes.ground, pairs).log1p()  # of the clusters' means
        plain = torch.stack([similarity, 2 * similarity - 1, 2 * apart - 1])
        features = torch.cat([plain.repeat(1, 2), as_pickers_see])
        return Graph(nodes, edges, features.T[picked])

    def logits(self, level: Level) -> Tensor:
        logit = super().logits(level)
        if not self.exclusive:
            return logit
        pairs, pair = graphs.distinct_pairs(level.edges, len(level.nodes))
        both_ways = segment_mean(logit, pair, pairs.shape[1])
        return gather(one_to_one_logits(level.nodes, pairs, both_ways + _RIVALRY), pair)

    def join(self, level: Level, probability: Tensor, strength: Tensor) -> Tensor:
        if not self.exclusive:
            return super().join(level, probability, strength)
        # In the ground truth, a true pair whose cosine is low is left for the next level.
        logit = torch.minimum(probability, strength).logit(_SUREST)
        pairs, logit = graphs.undirected(level.edges, logit, len(level.nodes))
        gain = logit - logit.new_tensor(self.threshold).logit(_SUREST)
        cluster = agglomerate(
            level.nodes, pairs, gain, average=False, unlisted=_UNPICKED, cameras=level.cameras
        )
        return segment_argmax(level.density(probability), cluster, len(cluster))[cluster]

    def examples(self, training: Sequence[Recording]) -> GraphPool:
        """A small training set is augmented several times, so that one schedule suits any size."""
        copies = min(math.ceil(_ENOUGH_BOXES / sum(map(len, training))), _MOST_COPIES)
        return super().examples([*training] * (copies if self.augment and self.training else 1))

    def ground_truth_levels(self, batch: Batch, identity: Tensor) -> Iterator[tuple[Level, Tensor]]:
        if self.augment and self.training:
            batch, identity = drop_boxes(batch, identity, _MISSED)
            batch = move_ground(jitter_boxes(batch, _JITTER), _SHIFT, _CALIBRATION_ERROR)
        return super().ground_truth_levels(batch, identity)
