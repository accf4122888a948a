"""MvMHAT as a `Method`: what it trains, and how it scores and groups."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sgccca.core.batch import Association, Batch, Graph
from sgccca.core.recording import Recording
from sgccca.errors import InputError, require_between, require_choice
from sgccca.methods.mvmhat.clips import Clips, ClipSampler
from sgccca.methods.mvmhat.cycles import cycle_losses
from sgccca.methods.scorer import PairScorer
from sgccca.ops.graphs import pair_products
from sgccca.ops.linkage import agglomerate
from sgccca.ops.matching import Matrices, hungarian
from sgccca.reid import Encoder, load_encoder
from sgccca.utils.segments import segment_softmax
from sgccca.video.crops import check_boxes, plan_cuts

_INFERENCE_SOFTNESS = 0.5
_FLOOR_IN_TRAINING = 0.57  # groups the validation scenes until `tune` has chosen
_CROPS_PER_PASS = 64


class MvMHAT(PairScorer):
    """Trains a residual head on frozen features or, given an `encoder` SPEC, that encoder itself.

    Decoding "linkage" scores pairs by (1 + cosine) / 2 and groups them as `appearance` does.
    Decoding "paper" scores them by the soft match, and keeps Hungarian matches that reach 0.5.
    """

    name = "mvmhat"

    def __init__(
        self,
        *,
        embedding_size: int = 512,
        encoder: str | None = None,
        hidden: int = 512,
        dropout: float = 0.3,
        cameras: int = 4,
        decoding: str = "linkage",
    ) -> None:
        super().__init__(_FLOOR_IN_TRAINING)
        require_between("method.hidden", hidden, 1)
        require_between("method.cameras", cameras, 2)
        require_between("method.dropout", dropout, 0.0, 1.0)
        require_choice("method.decoding", decoding, ("linkage", "paper"))
        self.cameras, self.decoding = cameras, decoding
        self.network: _Head | Encoder
        if encoder is None:
            self.network = _Head(embedding_size, hidden, dropout)
            self.needs, self.embedding_size = frozenset({"embedding"}), embedding_size
        else:
            self.network = _trainable_encoder(encoder)
            self.needs, self.crop_size = frozenset({"crops"}), self.network.size

    @classmethod
    def settings_for(cls, recording: Recording) -> dict[str, Any]:
        return {"embedding_size": recording.embedding_size} if recording.embedding_size else {}

    def features(self, recording: Recording) -> str:
        trained = isinstance(self.network, Encoder)
        return f"{self.network.name}, fine-tuned" if trained else recording.encoder

    def check_inputs(self, recording: Recording) -> None:
        super().check_inputs(recording)
        if "crops" in self.needs:
            plan_cuts(recording)  # fails if the footage ends early
            check_boxes(recording)

    def score(self, graph: Graph) -> Tensor:
        # Training centres the cosines on 0, so a floor there would tie many true pairs.
        return (1 + self._cosines(graph).clamp(-1, 1)) / 2

    def forward(self, graph: Graph) -> Association:
        if self.decoding == "paper":
            return _match_softly(graph.nodes, graph.edges, self._cosines(graph))
        return super().forward(graph)

    def _cosines(self, graph: Graph) -> Tensor:
        batch = graph.nodes
        if "crops" in self.needs:
            assert batch.crops is not None
            features = torch.cat(
                [self.network(part) for part in batch.crops.split(_CROPS_PER_PASS)]
            )
        else:
            features = self.network(batch.embedding)
        return pair_products(batch, features.float(), graph.edges)

    def examples(self, training: Sequence[Recording]) -> ClipSampler:
        return ClipSampler(
            training, self.cameras, self.crop_size if "crops" in self.needs else None
        )

    def loss(self, examples: Clips) -> dict[str, Tensor]:
        features, place = self.network(examples.inputs).float(), tuple(examples.place)
        present = features.new_zeros((examples.place.amax(1) + 1).tolist(), dtype=torch.bool)
        present[place] = True
        padded = features.new_zeros(*present.shape, features.shape[1]).index_put(place, features)
        return cycle_losses(padded, present)


class _Head(nn.Module):
    """Starts as the identity, so that training begins at the features' own accuracy."""

    def __init__(self, size: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.up, self.down = nn.Linear(size, hidden), nn.Linear(hidden, size)
        nn.init.zeros_(self.down.weight)
        nn.init.zeros_(self.down.bias)

    def forward(self, features: Tensor) -> Tensor:
        features = self.dropout(features)
        return normalize(features + self.down(self.up(features).relu()))


def _trainable_encoder(spec: str) -> Encoder:
    encoder = load_encoder(spec)
    if not list(encoder.parameters()):
        raise InputError(
            f"encoder {encoder.name} has no weights that can be trained",
            f"give it as encoder={spec}, without method., to train a head on its features",
        )
    return encoder


def _match_softly(batch: Batch, pairs: Tensor, cosine: Tensor) -> Association:
    """The paper's inference, with the mean of both directions so that camera order is no input."""
    matrices = Matrices.between_views(batch.scene, batch.view, pairs)
    soft = torch.zeros_like(cosine)
    for line, choices in zip(matrices.lines(), (matrices.width, matrices.height), strict=True):
        logit = cosine * choices[matrices.matrix].log() / _INFERENCE_SOFTNESS
        soft += segment_softmax(logit, line, len(batch) * batch.num_slots) / 2
    likely = soft >= 0.5
    matched = hungarian(matrices, soft * likely) & likely
    return Association(
        pairs, soft, agglomerate(batch, pairs[:, matched], soft[matched], average=True)
    )
