"""RayLink as a `Method`: rays, plausible pairs, rounds of messages, and one box per camera."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from sgccca.core.batch import Association, Batch, Graph
from sgccca.core.recording import Recording
from sgccca.errors import InputError, require_between
from sgccca.methods.base import Method
from sgccca.methods.raylink.confidence import Confidence, exactly_right
from sgccca.methods.raylink.examples import LabelledScenes
from sgccca.methods.raylink.graph import RayGraph, ray_graph
from sgccca.methods.raylink.network import ROUNDS, Network
from sgccca.methods.raylink.positions import RayAssociation, group_positions, ray_information
from sgccca.methods.raylink.rays import cast_rays
from sgccca.ops.graphs import same_person
from sgccca.ops.linkage import agglomerate
from sgccca.utils.files import write_bytes
from sgccca.utils.precision import full_precision

WEIGHTS = Path(__file__).with_name("weights.safetensors")
_FORMAT = {"format": "raylink 1"}
PRUNED = -2.0  # the logit that the decoder assumes for a pair that was never scored


class RayLink(Method):
    """Association from viewing rays, with weights that were learned on simulated rigs.

    Args:
        shipped_weights: Start from the shipped weights, and not from random ones.
        appearance: Fuse appearance features in, where a recording has them.
        rounds: How many of the rounds of messages to run.
        trust: The weight of appearance. Pretraining used 1, but real features err more wildly
            than simulated ones; raise it for a strong encoder or for noisy boxes.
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
        rounds: int = ROUNDS,
        trust: float = 0.2,
    ) -> None:
        super().__init__()
        if rounds not in range(ROUNDS + 1):
            raise InputError(f"RayLink cannot run {rounds} rounds", f"give 0 to {ROUNDS}")
        require_between("method.trust", trust, 0.0)
        self.appearance, self.rounds, self.trust = appearance, rounds, trust
        self.network, self.confidence = Network(), Confidence()
        if shipped_weights:
            self._load(WEIGHTS)

    @classmethod
    def pretrained(cls, weights: Path | str = WEIGHTS) -> Self:
        """The shipped model, or one that `save` wrote. Every tensor must fit."""
        model = cls(shipped_weights=False)
        model._load(Path(weights))
        return model.eval()

    def save(self, path: Path | str) -> None:
        write_bytes(Path(path), save(self.state_dict(), _FORMAT))

    def _load(self, path: Path) -> None:
        fix = "give a file that this version's RayLink.save wrote"
        try:
            with safe_open(path, "pt") as stored:
                if stored.metadata() != _FORMAT:
                    raise InputError("these are not RayLink's weights", fix, path)
                names = stored.keys()
                self.load_state_dict({name: stored.get_tensor(name) for name in names})
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(f"the weights cannot be loaded ({error})", fix, path) from error

    def features(self, recording: Recording) -> str:
        fused = self.appearance and recording.embedding is not None
        return f"boxes + {recording.encoder}" if fused else "boxes"

    @full_precision()
    def connect(self, batch: Batch) -> RayGraph:
        return ray_graph(batch, cast_rays(batch), batch.embedding if self.appearance else None)

    @full_precision()
    def forward(self, graph: Graph) -> Association:
        assert isinstance(graph, RayGraph), "RayLink needs the graph that its connect makes"
        logit, _ = self.network(graph, self.rounds, self.trust)
        cluster = _decode(graph, logit)
        confidence = self.confidence(graph.nodes, graph.edges, logit, cluster).sigmoid()
        information = ray_information(graph.rays)
        answer = graph.edges, logit.sigmoid(), cluster, confidence
        return RayAssociation(
            *answer, *group_positions(information, cluster), information=information
        )

    def examples(self, training: Sequence[Recording]) -> LabelledScenes:
        return LabelledScenes.of(training)

    @full_precision()
    def loss(self, examples: tuple[Batch, Tensor]) -> dict[str, Tensor]:
        """Cross-entropy of the pairs before and after each round, and of the confidences."""
        batch, identity = examples
        graph = self.connect(batch)
        logit, verdicts = self.network(graph, self.rounds, self.trust)
        truth = same_person(identity, graph.edges).float()

        # A crowd counts for more than a small scene, but not by the square of its size.
        box_weight = batch.scene_sizes[batch.scene].float().rsqrt()
        box_weight = box_weight / box_weight.sum()
        weight = (box_weight / _views(batch).sqrt())[graph.edges[0]]
        stages = [
            (1.0 if stage == self.rounds else 0.4)
            * _cross_entropy(verdict.logit, truth[verdict.pairs], weight[verdict.pairs])
            for stage, verdict in enumerate(verdicts)
        ]

        cluster = _decode(graph, logit)
        confidence = self.confidence(batch, graph.edges, logit, cluster)
        right = exactly_right(batch, cluster, identity).float()
        return {
            "pairs": torch.stack(stages).sum(),
            "confidence": 0.1 * _cross_entropy(confidence, right, box_weight),
        }


def _decode(graph: RayGraph, logit: Tensor) -> Tensor:
    """[N] groups, merged by their summed logits."""
    return agglomerate(graph.nodes, graph.edges, logit, average=False, unlisted=PRUNED)


def _cross_entropy(logit: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logit, truth, weight, reduction="sum")


def _views(batch: Batch) -> Tensor:
    """[N] how many cameras have a box in each box's scene."""
    return batch.slot[torch.searchsorted(batch.scene, batch.scene, right=True) - 1] + 1.0
