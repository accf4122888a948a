"""SGC-CCA as a `Method`: cluster a scene's affinity graph, level by level."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch, Graph
from sgccca.core.recording import Recording
from sgccca.core.scenes import labelled_batches
from sgccca.errors import require_between
from sgccca.methods.node_features import NodeFeatureMethod
from sgccca.methods.sgc import compiled
from sgccca.methods.sgc.hierarchy import Level, affinity_graph
from sgccca.methods.sgc.network import AffinityGraphs, LinkNetwork
from sgccca.methods.sgc.pool import GraphPool
from sgccca.ops.graphs import link_targets, roots, undirected
from sgccca.utils.segments import segment_max, segment_sum


class SGC(NodeFeatureMethod):
    """SGC-CCA, "Cross-Camera Data Association via GNN for Supervised Graph Clustering".

    At each level, node i has a feature h_i, a ground position x_i, and an edge with cosine a_ij
    from its nearest node j in every other camera (Eq. 2). Then:

        h_i ← ReLU(W [h_i, Σ_j a_ij h_j / Σ_j a_ij] + b)    `steps` times, Eq. 3
        p_ij = sigmoid(MLP([h_j, x_j, h_i, x_i]))           Eq. 4
        density_i = mean_j (2 p_ij − 1) a_ij                Eq. 5 to 8

    A node joins its likeliest denser neighbour, and each tree becomes a node of the next level
    (Eq. 9 and 10). A pair's affinity is the mean p of its first-level edges.

    Details that the paper omits follow the authors' code. A cluster's peak is its densest node.

    - The foot point is the middle of the lower edge, as the text says; Eq. 1 prints the top.
    - A node's input is its peak's and its mean feature, each of unit length.
    - An edge runs from the chosen neighbour to the node that chose it. Above the first level a node
      has its peak's camera and feature, and edges between clusters that share a camera are dropped.
    - A merged node has the mean feature and position, and in training the peak's identity.
    - Density is taken over a node's own picks, and is 0 without any. Ties go by camera and box.
    - Training draws from one pool of the ground-truth graphs of all levels.

    A cluster can hold two boxes of one camera.

    Args:
        embedding_size: The length of the appearance features. None embeds ground positions instead.
        width: The length of h after each step. Like the other defaults, it is the paper's.
        steps: The rounds of message passing.
        layer: `gcn` as above, or `gat`, which learns the weights of the sum.
        head: `projected` first narrows h to 6 values, as the authors' code does; or `literal`.
        dropout: The share of h that is zeroed in training.
        levels: The most levels of the hierarchy.
        threshold: The least p at which a node joins another.
        undo_overmerge: Undo a higher level that leaves no more clusters than a camera has boxes.
        backend: `torch` or `dgl`, which give the same results.

    >>> from sgccca import simulate, to_batch
    >>> batch, model = to_batch(simulate.simulate(seed=0, frames=2)), SGC()
    >>> len(model(model.connect(batch)).cluster) == len(batch)
    True
    """

    name = "sgc"

    def __init__(
        self,
        *,
        embedding_size: int | None = None,
        width: int = 48,
        steps: int = 2,
        layer: str = "gcn",
        head: str = "projected",
        dropout: float = 0.1,
        levels: int = 3,
        threshold: float = 0.2,
        undo_overmerge: bool = True,
        backend: str = "torch",
    ) -> None:
        super().__init__(embedding_size)
        require_between("method.width", width, 1)
        require_between("method.steps", steps, 0)
        require_between("method.levels", levels, 1)
        require_between("method.threshold", threshold, 0.0, 1.0)
        self.levels, self.threshold, self.undo_overmerge = levels, threshold, undo_overmerge
        self.network = LinkNetwork(
            2 * self.feature_size,
            width=width,
            steps=steps,
            layer=layer,
            head=head,
            dropout=dropout,
            backend=backend,
        )

    def with_features(self, batch: Batch) -> Batch:
        assert batch.ground is not None
        if self.embedding_size or not compiled.applies(batch.ground):
            return super().with_features(batch)
        features = compiled.fourier(batch.ground.nan_to_num(), self.position_embedding.frequencies)
        return replace(batch, embedding=features)

    def connect(self, batch: Batch) -> Graph:
        return self.edges_among(self.with_features(batch))

    def edges_among(self, nodes: Batch) -> Graph:
        """The graph of any level, with the `edge_features` that `Level` describes."""
        return affinity_graph(nodes)

    def logits(self, level: Level) -> Tensor:
        """[E] that an edge's ends are one person."""
        return self.network(level.network_input()).to(level.similarity.dtype)

    def join(self, level: Level, probability: Tensor, strength: Tensor) -> Tensor:
        """[N] the node that each one joins, given what `Level.decode` takes."""
        return level.decode(probability, strength, self.threshold)

    def forward(self, graph: Graph) -> Association:
        level = Level.first(graph)
        cluster = level.box.clone()
        for depth in range(1, self.levels + 1):
            probability = self.logits(level).sigmoid()
            parent = self.join(level, probability, probability)
            if depth == 1:
                pairs, affinity = undirected(level.edges, probability, len(cluster))
            elif self.undo_overmerge:
                parent = _without_overmerges(parent, level.nodes, graph.nodes)
            cluster[level.box] = level.box[parent]
            if depth == self.levels or not (above := level.merged(parent, self.edges_among)):
                break
            level = above
        return Association(pairs, affinity, roots(cluster))

    def examples(self, training: Sequence[Recording]) -> GraphPool:
        return GraphPool.of(
            self.ground_truth_levels(batch, identity)
            for batch, identity in labelled_batches(training)
        )

    def ground_truth_levels(self, batch: Batch, identity: Tensor) -> Iterator[tuple[Level, Tensor]]:
        """Each level, with its edges' `link_targets` [E]. A cluster has its peak's identity."""
        level: Level | None = Level.first(self.connect(batch))
        for depth in range(1, self.levels + 1):
            if level is None:
                return
            truth = link_targets(identity[level.box], level.edges)
            yield level, truth
            if depth < self.levels:
                parent = self.join(level, truth.nan_to_num(), level.similarity)  # Eq. 11 to 13
                level = level.merged(parent, self.edges_among)

    def loss(self, examples: tuple[AffinityGraphs, Tensor]) -> dict[str, Tensor]:
        return {"connectivity": self.network.loss(*examples)}


def _without_overmerges(parent: Tensor, nodes: Batch, boxes: Batch) -> Tensor:
    """The rule is the authors' code's, not the paper's, and it undoes some correct merges too."""
    itself = torch.arange(len(parent), device=parent.device)
    clusters = segment_sum(
        ((parent == itself) & nodes.located).long(), nodes.scene, nodes.num_scenes
    )
    per_view = segment_sum(boxes.located.long(), boxes.view, boxes.num_views)
    fullest = segment_max(per_view[boxes.view], boxes.scene, boxes.num_scenes)
    return parent.where((clusters > fullest)[nodes.scene], itself)
