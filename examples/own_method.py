"""A small trainable method: an MLP that judges two boxes by where they stand.

python train.py --config-dir examples/conf method=pair_mlp
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor, nn

from sgccca import Association, Batch, Graph, Method, Recording, to_batch


class PairMlp(Method):
    name = "pair_mlp"
    needs = frozenset({"homography", "identity"})

    def __init__(self, width: int = 16, threshold: float = 0.7) -> None:
        super().__init__()
        self.threshold = threshold
        self.mlp = nn.Sequential(nn.Linear(2, width), nn.ReLU(), nn.Linear(width, 1))

    def connect(self, batch: Batch) -> Graph:
        """Measure each pair: its distance on the ground, and the height of its smaller box."""
        edges = super().connect(batch).edges  # [2, E] every pair of one scene and two cameras
        first, second = batch.ground[edges]  # each [E, 2] metres
        height = (batch.box[:, 3] - batch.box[:, 1]) / 100
        features = torch.stack([(first - second).norm(dim=1), height[edges].amin(0)], 1)
        return Graph(batch, edges, features.log1p())

    def forward(self, graph: Graph) -> Association:
        affinity = self.mlp(graph.edge_features).squeeze(1).float().sigmoid()  # [E]
        first, second = graph.edges[:, affinity > self.threshold].cpu().numpy()
        boxes = len(graph.nodes)
        links = coo_array((first >= 0, (first, second)), shape=(boxes, boxes))
        cluster = torch.from_numpy(connected_components(links, directed=False)[1])  # [N]
        return Association(graph.edges, affinity, cluster.long().to(affinity.device))

    def examples(self, training: Sequence[Recording]) -> "LabelledPairs":
        features, truth = [], []
        for recording in training:
            graph = self.connect(to_batch(recording))
            # A batch sorts the boxes, and `row` leads back to the recording's order.
            first, second = recording.identity[graph.nodes.row][graph.edges]
            known = (first >= -1) & (second >= -1)  # below -1, a box has no label
            features.append(graph.edge_features[known])
            truth.append(((first == second) & (first != -1))[known])  # -1 is a false detection
        return LabelledPairs(torch.cat(features), torch.cat(truth).float())

    def loss(self, examples: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        features, truth = examples
        logit = self.mlp(features).squeeze(1)
        return {"pairs": nn.functional.binary_cross_entropy_with_logits(logit, truth)}


@dataclass
class LabelledPairs:
    """The training set. One example is one pair, so `training.batch_size` counts pairs."""

    features: Tensor  # [P, 2]
    truth: Tensor  # [P] 1 where both boxes show one person

    def __len__(self) -> int:
        return len(self.truth)

    def collate(self, indices: Sequence[int]) -> tuple[Tensor, Tensor]:
        return self.features[indices], self.truth[indices]
