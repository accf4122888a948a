"""MvMHAT (Gan et al. 2021) without its tracker: appearance features, learnt with no labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sgccca.core.batch import Association, Batch, Graph, Packed
from sgccca.core.recording import Recording
from sgccca.core.scenes import to_batch
from sgccca.errors import InputError, require_between, require_choice
from sgccca.methods.sampling import CropStore
from sgccca.methods.scorer import PairScorer
from sgccca.ops.graphs import pair_products
from sgccca.ops.linkage import agglomerate
from sgccca.ops.matching import Matrices, hungarian
from sgccca.reid import Encoder, load_encoder
from sgccca.utils.precision import full_precision
from sgccca.utils.segments import run_index, segment_softmax
from sgccca.video.crops import check_boxes, plan_crops

_MARGIN = 0.5
_TRAINING_SOFTNESS, _INFERENCE_SOFTNESS = 0.1, 0.5  # the paper's epsilon
_FAR = -1e4  # a logit that no softmax picks
_THRESHOLD_IN_TRAINING = 0.57  # groups the validation scenes until `tune` has chosen
_CROPS_PER_PASS = 64


class MvMHAT(PairScorer):
    """Learns features whose soft matches X are cycle-consistent: X_ij X_ji ≈ I, also via view k.

    A clip is up to `cameras` cameras at two successive instants. The residual head starts as the
    identity, so this method and `appearance` differ by the training alone. Validation labels choose
    the epoch. Training an `encoder` itself, as the paper does, has run for a few steps only, and
    its checkpoint needs the same model to load.

    Args:
        embedding_size: The length of the frozen features, on which a residual head is trained.
        encoder: The SPEC of an encoder to train on the pictures instead.
        hidden, dropout: The head's width, and the dropout of its input.
        cameras: The most cameras in a training clip.
        decoding: "linkage" scores pairs by (1 + cosine) / 2 and groups them as `appearance` does.
            "paper" scores them by the soft match, and keeps Hungarian matches that reach 0.5.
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
        super().__init__(_THRESHOLD_IN_TRAINING)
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
            plan_crops(recording)  # fails if the footage ends early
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
            features = torch.cat([*map(self.network, batch.crops.split(_CROPS_PER_PASS))])
        else:
            features = self.network(batch.embedding)
        return pair_products(batch, features.float(), graph.edges)

    def examples(self, training: Sequence[Recording]) -> "_ClipSampler":
        crop_size = self.crop_size if "crops" in self.needs else None
        return _ClipSampler(training, self.cameras, crop_size)

    def loss(self, examples: "_Clips") -> dict[str, Tensor]:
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
    cluster = agglomerate(batch, pairs[:, matched], soft[matched], average=True)
    return Association(pairs, soft, cluster)


@full_precision()
def cycle_losses(features: Tensor, present: Tensor) -> dict[str, Tensor]:
    """The symmetric and the transitive loss, as means over clips.

    Takes unit `features` [B, V, n, D], zero where `present` [B, V, n] is false.
    """
    similarity = torch.einsum("bipd,bjqd->bijpq", features, features)
    size, views = present.sum(2), torch.arange(present.shape[1], device=present.device)
    # Every two pictures once, with the fuller one's boxes as rows.
    rank = size * len(views) + views
    clip, first, second = ((rank[:, :, None] > rank[:, None]) & (size > 0)[:, None]).nonzero().T
    direct = _round_trip(
        similarity[clip, first, second], present[clip, first], present[clip, second]
    )

    third_is_other = (views != first[:, None]) & (views != second[:, None]) & (size[clip] > 0)
    pair, third = third_is_other.nonzero().T
    via, first, second = clip[pair], first[pair], second[pair]
    relayed = similarity[via, first, third] @ similarity[via, third, second]
    detour = _round_trip(relayed, present[via, first], present[via, second])
    return {"symmetric": _mean_of_means(direct, clip), "transitive": _mean_of_means(detour, via)}


def _round_trip(similarity: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """[M] by how much, there and back, a box fails to reach itself well before any other."""
    cycle = _soft_match(similarity, columns) @ _soft_match(similarity.mT, rows)
    itself = cycle.diagonal(dim1=1, dim2=2)
    others = rows[:, :, None] & rows[:, None] & ~torch.eye(rows.shape[1], device=rows.device).bool()
    rivals = cycle * others
    hinge = sum((rivals.max(side).values + _MARGIN - itself).relu() for side in (1, 2))
    return (hinge * rows).sum(1) / (2 * rows.sum(1))


def _soft_match(similarity: Tensor, columns: Tensor) -> Tensor:
    """A row softmax that sharpens with the number of columns; the paper's delta is 0.5."""
    sharpness = columns.sum(1).log() / _TRAINING_SOFTNESS
    return (similarity * sharpness[:, None, None]).where(columns[:, None], _FAR).softmax(2)


def _mean_of_means(values: Tensor, clip: Tensor) -> Tensor:
    counts = torch.bincount(clip)
    return (values / counts[clip]).sum() / counts.count_nonzero().clamp(min=1)


@dataclass(frozen=True, eq=False)
class _Clips(Packed):
    """B clips of up to V pictures with up to n boxes: a few cameras at two instants."""

    inputs: Tensor  # [N, D] features, or [N, 3, H, W] crops
    place: Tensor  # [3, N] clip, picture in the clip, box in the picture


class _ClipSampler:
    """One example for each instant that two cameras see: it, and the recording's next instant."""

    def __init__(
        self, training: Sequence[Recording], cameras: int, crop_size: tuple[int, int] | None
    ) -> None:
        self._cameras = cameras
        self._instants: list[tuple[Tensor | CropStore, Batch, int]] = []
        for recording in training:
            batch = to_batch(recording)
            shared = batch.scene[batch.slot > 0].unique().tolist()
            features = (
                CropStore([(recording, batch.row)], crop_size) if crop_size else batch.embedding
            )
            assert features is not None
            self._instants += [(features, batch, scene) for scene in shared]

    def __len__(self) -> int:
        return len(self._instants)

    def collate(self, indices: Sequence[int]) -> _Clips:
        inputs, places = [], []
        for number, index in enumerate(indices):
            features, batch, scene = self._instants[index]
            boxes = torch.arange(*torch.searchsorted(batch.scene, torch.tensor([scene, scene + 2])))
            seeing = batch.camera[boxes[batch.scene[boxes] == scene]].unique()
            chosen = seeing[torch.randperm(len(seeing))[: self._cameras]]
            boxes = boxes[torch.isin(batch.camera[boxes], chosen)]
            picture = run_index(batch.view[boxes])
            within = torch.arange(len(boxes)) - torch.searchsorted(picture, picture)
            places.append(torch.stack([torch.full_like(picture, number), picture, within]))
            inputs.append(features[boxes])
        return _Clips(torch.cat(inputs), torch.cat(places, 1))
