"""RayLink as a `Method`: rays, plausible pairs, rounds of messages, and one box per camera."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from sgccca.core.batch import Association, Batch, Graph, Packed
from sgccca.core.recording import FALSE_DETECTION, Recording
from sgccca.core.scenes import to_batch
from sgccca.errors import InputError, require_between, require_choice
from sgccca.methods.base import Method
from sgccca.methods.raylink.context import detector_scores, doubled
from sgccca.methods.raylink.network import Network, Shape
from sgccca.methods.raylink.pairs import LEGACY_PAIR_FEATURES, RayGraph, ray_graph
from sgccca.methods.raylink.positions import group_positions, ray_information
from sgccca.methods.raylink.rays import cast_rays
from sgccca.migrations import accept_former_weights
from sgccca.ops.graphs import is_labelled, same_person
from sgccca.ops.linkage import agglomerate
from sgccca.utils.files import write_bytes
from sgccca.utils.precision import full_precision

WEIGHTS = Path(__file__).with_name("weights.safetensors")
PRUNED = -2.0  # the logit that the decoder assumes for a pair that was never scored
# Weights in the loss. The pairs' last stage has 1.
_EARLIER_STAGE_WEIGHT, _CONFIDENCE_WEIGHT = 0.4, 0.1
# Of a false box's pairs, if it doubles a true one. At full weight, two equally good boxes would
# each get a probability of a half, and often neither would join the person.
_DOUBLE_WEIGHT = 0.4
_FORMATS = "raylink 1", "raylink 2", "raylink 3", "raylink 4"


class RayLink(Method):
    """Association from viewing rays, with weights that were learned on simulated rigs.

    A small network scores each close pair of rays, and revises the scores in rounds of messages.
    Groups then merge while their logits, each with a small bias, have a positive sum.
    docs/raylink.md has the details.

    From a homography it infers the whole camera, taking pixels to be square and the optical axis to
    be in the middle. A full calibration makes the rays through heads exact, and lets boxes that end
    above the horizon be matched. Only a score's distance below the highest of its scene counts, so
    all cameras should use one detector. The answer does not depend on the ground's origin, unit,
    rotation or mirroring, on the resolution, on the order of cameras and rows, or on the other
    scenes of a batch. `covariance` comes from the rays alone, so it is cautious on a good rig and
    too small on a badly calibrated one.

    A scene of over 400 boxes is a crowd, in which k-d trees on the CPU look for partners within a
    shorter radius. The cost grows with the number of people, times the square of the number of
    cameras that see each.

    A network of another size starts from random weights, as in `method.shipped_weights=false
    '+method.shape={state:32,rounds:4}' method.rounds=4`. `save` writes safetensors whose header
    states the format and the shape. Formats before 4 keep their confidence from the pairs alone,
    and formats 1 and 2 get no scores or overlaps.

    Args:
        shipped_weights: Start from the shipped weights, and not from random ones.
        appearance: Fuse appearance features in, where a recording has them.
        rounds: How many of the rounds of messages to run.
        trust: The weight of appearance. Pretraining used 1, but real features err more wildly
            than simulated ones; raise it for a strong encoder or for noisy boxes.
        shape: For random weights, the fields of `network.Shape` that differ from their defaults.
            Weights that are loaded bring their own shape.

    >>> from sgccca.simulate import simulate
    >>> model, scene = RayLink.pretrained(), simulate(0, 1, people=3, missed=0, false=0)
    >>> len(model(model.connect(to_batch(scene))).cluster.unique()), len(scene.identity.unique())
    (4, 4)
    """

    name = "raylink"
    needs = frozenset({"homography", "identity"})
    ships_weights = True
    reads_ground = False

    def __init__(
        self,
        *,
        shipped_weights: bool = True,
        appearance: bool = True,
        rounds: int = 3,
        trust: float = 0.2,
        shape: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__()
        require_between("method.trust", trust, 0.0)
        for name, size in dict(shape or {}).items():
            require_choice("method.shape", name, Shape._fields)
            require_between(f"method.shape.{name}", size, 1)
        if shape and shipped_weights:
            raise InputError("shipped weights have their own shape", "set shipped_weights=false")
        self.appearance, self.rounds, self.trust = appearance, rounds, trust
        self.network = Network(Shape(**shape or {}))
        accept_former_weights(self, RayLink)
        self.register_load_state_dict_pre_hook(_fit_to_weights)
        if shipped_weights:
            self._load(WEIGHTS)
        _require_rounds(self)

    @classmethod
    def pretrained(cls, weights: Path | str = WEIGHTS) -> Self:
        """The shipped model, or one that `save` wrote, with all its rounds. Loading is strict."""
        model = cls(shipped_weights=False, rounds=0)
        model._load(Path(weights))
        model.rounds = model.network.shape.rounds
        return model.eval()

    def save(self, path: Path | str) -> None:
        """Write the weights as safetensors, with the format's version and the network's shape."""
        version = _FORMATS[1 if self.network.legacy else -1]
        header = {"format": version, "shape": json.dumps(self.network.shape._asdict())}
        write_bytes(Path(path), save(self.state_dict(), header))

    def _load(self, path: Path) -> None:
        fix = "give a file that RayLink.save wrote, in this version or an earlier one"
        try:
            with safe_open(path, "pt") as stored:
                header, names = stored.metadata() or {}, stored.keys()
                if header.get("format") not in _FORMATS:
                    raise InputError("these are not RayLink's weights, or are too new", fix, path)
                self.load_state_dict({name: stored.get_tensor(name) for name in names})
            if "shape" in header and Shape(**json.loads(header["shape"])) != self.network.shape:
                raise InputError("the weights do not have the shape that it states", fix, path)
        except (OSError, RuntimeError, SafetensorError, json.JSONDecodeError, TypeError) as error:
            raise InputError(f"the weights cannot be loaded ({error})", fix, path) from error

    def features(self, recording: Recording) -> str:
        """The boxes, and the recording's encoder if its features are fused in."""
        fused = self.appearance and self.trust > 0 and recording.embedding is not None
        return f"boxes + {recording.encoder}" if fused else "boxes"

    @full_precision()
    def connect(self, batch: Batch) -> RayGraph:
        """Cast the boxes' rays, and list the pairs that lie close."""
        rays = cast_rays(batch, self.network.legacy)
        return ray_graph(batch, rays, batch.embedding if self.appearance else None)

    @full_precision()
    def forward(self, graph: Graph) -> Association:
        """Scores and groups, with each group's confidence, position and covariance."""
        assert isinstance(graph, RayGraph), "RayLink needs the graph that its connect makes"
        logit, _ = self.network(graph, self.rounds, self.trust)
        cluster, information = self.decode(graph, logit), ray_information(graph.rays)
        confidence = self.network.group_logits(graph, logit, cluster).sigmoid()
        answer = logit.sigmoid(), cluster, confidence, *group_positions(information, cluster)
        return Association(graph.edges, *answer)

    def examples(self, training: Sequence[Recording]) -> "LabelledScenes":
        """Every scene of the recordings, with its identities."""
        return LabelledScenes.of(training)

    @full_precision()
    def loss(self, examples: tuple[Batch, Tensor]) -> dict[str, Tensor]:
        """Cross-entropy of the pairs before and after each round, and of the confidences."""
        batch, identity = examples
        graph = self.connect(batch)
        logit, predictions = self.network(graph, self.rounds, self.trust)
        truth = same_person(identity, graph.edges).float()

        # A crowd counts for more than a small scene, but not by the square of its size.
        box_weight = batch.scene_sizes[batch.scene].float().rsqrt()
        box_weight = box_weight / box_weight.sum()
        views = batch.slot[torch.searchsorted(batch.scene, batch.scene, right=True) - 1] + 1.0
        labelled = is_labelled(identity)
        doubles = doubled(batch, identity == FALSE_DETECTION)[graph.edges].sum(0)
        weight = (box_weight / views.sqrt())[graph.edges[0]] * labelled[graph.edges].all(0)
        weight = weight.where(doubles != 1, _DOUBLE_WEIGHT * weight)
        stages = [
            (1.0 if stage == self.rounds else _EARLIER_STAGE_WEIGHT)
            * _cross_entropy(said, truth[at], weight[at])
            for stage, (at, said) in enumerate(predictions)
        ]

        cluster = self.decode(graph, logit)
        confidence = self.network.group_logits(graph, logit, cluster)
        right = exactly_right(batch, cluster, identity).float()
        judged = ~torch.isin(cluster, cluster[~labelled])  # an unlabelled box may well belong
        return {
            "pairs": torch.stack(stages).sum(),
            "confidence": _CONFIDENCE_WEIGHT
            * _cross_entropy(confidence, right, box_weight * judged),
        }

    def decode(self, graph: RayGraph, logit: Tensor) -> Tensor:
        """[N] the lowest box of the group of each box."""
        gain = logit + self.network.merge_bias
        return agglomerate(graph.nodes, graph.edges, gain, average=False, unlisted=PRUNED)


@dataclass(frozen=True, eq=False)
class LabelledScenes(Packed):
    """The scenes of many recordings. Rays are cast per step, which costs little and holds less."""

    scenes: Batch
    identity: Tensor  # [N]

    @classmethod
    def of(cls, recordings: Sequence[Recording]) -> Self:
        batches, identities = [], []
        size = max(recording.embedding_size or 0 for recording in recordings)
        for recording in recordings:
            batch = to_batch(recording)
            if size and batch.embedding is None:  # RayLink treats zeros as no features
                batch = replace(batch, embedding=torch.zeros(1, size).expand(len(batch), -1))
            # Joining batches drops a field that any of them lacks.
            batch = replace(batch, score=detector_scores(batch))
            assert recording.identity is not None
            batches.append(batch)
            identities.append(recording.identity[batch.row])
        return cls(Batch.concatenate(batches), torch.cat(identities))

    def __len__(self) -> int:
        return self.scenes.num_scenes

    def collate(self, indices: Sequence[int]) -> tuple[Batch, Tensor]:
        scenes = torch.as_tensor(indices, device=self.identity.device)
        return self.scenes.take_scenes(scenes), self.identity[self.scenes.boxes_of(scenes)]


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


def _cross_entropy(logit: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logit, truth, weight, reduction="sum")


def _fit_to_weights(model: RayLink, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Before a file or a checkpoint loads, take on its shape."""
    own = {key.removeprefix(f"{prefix}network."): weight for key, weight in weights.items()}
    legacy = getattr(own.get("encoder.0.weight"), "shape", ())[1:] == (2 * LEGACY_PAIR_FEATURES,)
    if (shape := Shape.of(own)) and (shape, legacy) != (model.network.shape, model.network.legacy):
        model.network = Network(shape, legacy).to(next(model.parameters()).device)
        _require_rounds(model)


def _require_rounds(model: RayLink) -> None:
    if model.rounds not in range((most := model.network.shape.rounds) + 1):
        raise InputError(f"RayLink cannot run {model.rounds} rounds", f"give 0 to {most}")
