"""An appearance encoder that is trained end to end, from the boxes' pixels.

python train.py setup=terrace_video method=examples.own_encoder:CropNet
"""

from torch import Tensor, nn

from sgccca import Encoder, Graph, parts


class CropNet(parts.PairScorer):
    name = "crop_net"
    needs = frozenset({"crops", "identity"})
    crop_size = (32, 16)

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        stages = [nn.Conv2d(3, width, 3, 2, 1), nn.ReLU(), nn.Conv2d(width, width, 3, 2, 1)]
        stripes = [nn.ReLU(), nn.AdaptiveAvgPool2d((4, 1)), nn.Flatten(), nn.BatchNorm1d(4 * width)]
        self.encoder = Encoder(nn.Sequential(*stages, *stripes), self.crop_size)

    def logit(self, graph: Graph) -> Tensor:
        features = self.encoder(graph.nodes.crops)  # [N, D] of unit length
        return 8 * parts.pair_products(graph.nodes, features, graph.edges) - 4

    def score(self, graph: Graph) -> Tensor:
        return self.logit(graph).sigmoid()

    def loss(self, examples: tuple[Graph, Tensor]) -> dict[str, Tensor]:
        graph, identity = examples
        truth = parts.link_targets(identity, graph.edges)
        return {"pairs": parts.link_loss(self.logit(graph), truth)}
