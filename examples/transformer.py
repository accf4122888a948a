"""A transformer that looks at all boxes of a scene, and matches them by Sinkhorn.

python train.py --config-dir examples/conf method=transformer
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sgccca import Batch, Graph, Recording, parts


class SceneTransformer(parts.PairScorer):  # which groups the boxes by `score`
    name = "transformer"
    needs = frozenset({"homography", "identity"})

    def __init__(self, width: int = 32, layers: int = 2, jitter: float = 0.03) -> None:
        super().__init__()
        self.jitter = jitter
        self.place, self.size = parts.FourierFeatures(width, 1.0), nn.Linear(2, width)
        layer = nn.TransformerEncoderLayer(width, 4, 2 * width, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.log_spread = nn.Linear(width, 1)
        self.dustbin = nn.Parameter(torch.tensor(-2.0))  # the score of matching nobody

    def score(self, graph: Graph) -> Tensor:
        """[E] the probability that each pair shows one person."""
        batch, pairs, padding = graph.nodes, graph.edges, parts.Padding(graph.nodes)
        ground = batch.ground.nan_to_num()  # [N, 2] metres; a box without a place is in no pair
        size = (batch.box[:, 2:] - batch.box[:, :2]) / batch.rig.size[batch.camera].float()
        tokens = padding.pad(self.place(ground) + self.size((size + 0.01).log()))  # [B, n, width]
        code = self.encoder(tokens, src_key_padding_mask=padding.mask)
        alike = padding.at_pairs(code @ code.mT, pairs) / code.shape[2]
        spread = self.log_spread(padding.unpad(code)).squeeze(1).exp()[pairs].mean(0)  # [E] metres
        apart = parts.pair_distances(ground, pairs) / spread
        return parts.sinkhorn(graph, alike - 4 * apart, self.dustbin)

    def examples(self, training: Sequence[Recording]) -> parts.SceneSampler:
        return parts.SceneSampler.of(self, training, self.augment)

    def augment(self, batch: Batch, identity: Tensor) -> tuple[Batch, Tensor]:
        return parts.drop_boxes(parts.move_ground(parts.jitter_boxes(batch, self.jitter)), identity)

    def loss(self, examples: tuple[Graph, Tensor]) -> dict[str, Tensor]:
        graph, identity = examples
        truth = parts.link_targets(identity, graph.edges)
        return {"pairs": parts.link_loss(self.score(graph).logit(1e-6), truth)}
