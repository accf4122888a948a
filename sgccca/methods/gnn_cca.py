"""GNN-CCA (Luna et al. 2022): classify every cross-camera pair, then prune and split."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from sgccca.core.batch import Association, Batch, Graph
from sgccca.errors import require_between
from sgccca.methods.node_features import NodeFeatureMethod
from sgccca.migrations import accept_former_weights
from sgccca.ops import graphs
from sgccca.ops.pruning import prune, split
from sgccca.utils.segments import segment_sum

_NODE_WIDTH = 32
_EDGE_WIDTH = 6
_SUPERVISED_STEPS = 3


class GnnCca(NodeFeatureMethod):
    """Message passing on all cross-camera pairs; a pair scores the mean of its two edges.

    Each step sets edge e_ij ← ReLU(U [h_i, h_j, e_ij]) and node h_i ← Σ_j ReLU(V [h_i, e_ij]).

    A link needs a probability of 0.5 both ways. Boxes with too many links are then pruned, and
    components that are too large are split. It differs from the published method in four ways:

    - One embedding serves nodes and edges, and each vector is normalised by itself.
    - The bound on links and components is the number of cameras that see anyone in the scene.
    - The first weights score nearer pairs higher, and gradients are clipped. With torch's own
      initialisation the narrow ReLU layers die on `terrace_video`, and nothing is linked.
    - The epoch is chosen by validation V-measure, like SGC-CCA's, and not by validation loss.

    Args:
        embedding_size: The length of the appearance features; None embeds the ground position.
        steps: Rounds of message passing, which share their weights.
    """

    name = "gnn_cca"

    def __init__(self, *, embedding_size: int | None = None, steps: int = 4) -> None:
        super().__init__(embedding_size)
        require_between("method.steps", steps, 1)
        self.steps = steps
        self.node_encoder = nn.Sequential(
            nn.Linear(self.feature_size, 128), nn.ReLU(), nn.Linear(128, _NODE_WIDTH), nn.ReLU()
        )
        self.edge_encoder = nn.Sequential(nn.Linear(4, _EDGE_WIDTH), nn.ReLU())
        self.update_edge = nn.Linear(2 * _NODE_WIDTH + _EDGE_WIDTH, _EDGE_WIDTH)
        self.update_node = nn.Linear(_NODE_WIDTH + _EDGE_WIDTH, _NODE_WIDTH)
        self.classifier = nn.Sequential(nn.Linear(_EDGE_WIDTH, 4), nn.ReLU(), nn.Linear(4, 1))
        self._start_from_distance()
        accept_former_weights(self, GnnCca)

    @torch.no_grad()
    def _start_from_distance(self) -> None:
        """Begin as "nearer is likelier", with quiet messages.

        From torch's default weights the summed messages explode, and the first steps leave the
        narrow ReLU layers dead: the model then links nothing, for good.
        """
        self.update_edge.weight.zero_()[:, -_EDGE_WIDTH:].fill_diagonal_(1)
        self.update_edge.bias.zero_()
        for parameter in self.update_node.parameters():
            parameter.mul_(0.1)
        self.edge_encoder.get_parameter("0.weight").abs_()
        self.edge_encoder.get_parameter("0.bias").zero_()
        self.classifier.get_parameter("0.weight").abs_()
        self.classifier.get_parameter("2.weight").abs_().neg_()

    def connect(self, batch: Batch) -> Graph:
        batch = self.with_features(batch)
        assert batch.ground is not None
        pairs = graphs.cross_camera_pairs(batch, batch.located)
        offset = batch.ground[pairs[0]] - batch.ground[pairs[1]]
        apart = graphs.feature_distances(batch, pairs)
        measures = [offset.norm(dim=1), offset.abs().sum(1), apart, 1 - apart.square() / 2]
        return Graph(batch, pairs, torch.stack(measures, 1))

    def forward(self, graph: Graph) -> Association:
        batch, pairs = graph.nodes, graph.edges
        probability = self._logits(graph)[-1].float().sigmoid()
        weaker = probability.amin(0)
        kept = split(batch, pairs, weaker, prune(batch, pairs, weaker, weaker >= 0.5))
        cluster = graphs.connected_components(pairs[:, kept], len(batch))
        return Association(pairs, probability.mean(0), cluster)

    def _logits(self, graph: Graph) -> Tensor:
        """[steps, 2, E] for both directions of every pair."""
        assert graph.edge_features is not None
        source, target = torch.cat([graph.edges, graph.edges.flip(0)], 1)
        node = self.node_encoder(graph.nodes.embedding)
        edge = self.edge_encoder(graph.edge_features).repeat(2, 1)
        # Each Linear acts on [node, ..., edge]; its node columns are applied once per node.
        from_source, from_target, from_edge = self.update_edge.weight.split(_NODE_WIDTH, 1)
        from_itself, from_message = self.update_node.weight.split(_NODE_WIDTH, 1)
        states = []
        for step in range(1, self.steps + 1):
            ends = linear(node, from_source, self.update_edge.bias).index_select(0, source)
            ends = ends + linear(node, from_target).index_select(0, target)
            edge = torch.addmm(ends, edge, from_edge.T).relu()
            states.append(edge)
            if step < self.steps:
                own = linear(node, from_itself, self.update_node.bias).index_select(0, source)
                node = segment_sum(torch.addmm(own, edge, from_message.T).relu(), source, len(node))
        return self.classifier(torch.stack(states)).view(self.steps, 2, graph.edges.shape[1])

    def loss(self, examples: tuple[Graph, Tensor]) -> dict[str, Tensor]:
        graph, identity = examples
        logits = self._logits(graph)[-_SUPERVISED_STEPS:]
        truth = graphs.link_targets(identity, graph.edges)
        return {"edges": len(logits) * graphs.link_loss(logits, truth)}
