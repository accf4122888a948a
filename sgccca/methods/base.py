"""The interface that every association method implements."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Protocol

from torch import Tensor, nn

from sgccca.core.batch import Association, Batch, Graph
from sgccca.core.recording import Recording
from sgccca.core.scenes import PAIRS_PER_BATCH
from sgccca.errors import InputError, suggest, warn
from sgccca.methods.sampling import SceneSampler
from sgccca.ops.graphs import cross_camera_pairs

_PAIRS_WITH_CROPS = 4_000  # about 200 crops on four cameras
# What each need is called, and how to supply it.
_INPUTS = {
    "homography": (
        "a calibration",
        "give each camera a homography, or K, R and t, or run sgccca calibrate",
    ),
    "projection": (
        "a full calibration",
        "give each camera K, R and t or a projection matrix; a homography is not enough",
    ),
    "embedding": (
        "appearance features",
        "pass encoder=SPEC where there are pictures, or name the output of sgccca embed "
        "under embeddings in rig.yaml",
    ),
    "crops": ("footage", "give each camera a video or a folder of images"),
}
_NEEDS = {*_INPUTS, "identity", "one_rig"}


class Examples(Protocol):
    """A method's training set: numbered examples, such as scenes or pairs of boxes.

    Each epoch shuffles the numbers, and hands `training.batch_size` of them at a time to `collate`.
    It may precompute, or sample from torch's global generator, which each epoch seeds. If it has
    `with_fixed_shapes(batch_size)`, which gives the same examples in batches of one shape, the
    setting `compile` can run the loss as one graph.
    """

    def __len__(self) -> int: ...

    def collate(self, indices: Sequence[int]) -> Any:
        """The argument of `Method.loss`. Tensors in it are moved to the trainer's device."""


class Method(nn.Module):
    """Says which boxes of a scene show the same person.

    Inference is `method(method.connect(batch))`. A subclass implements `forward`, and to be trained
    also `loss`. Its constructor takes plain values with defaults, so that a
    checkpoint can hold them.

    Attributes:
        name: What checkpoints and results call it. It must never change.
        needs: What the data must have: "homography" (`Batch.ground`), "projection" (K, R and t),
            "embedding", "crops"; and to train it, "identity" (labels) and "one_rig" (what it learns
            holds only for the cameras that it was trained on).
        embedding_size: The length of the features that its weights take, if any.
        crop_size: The height and width of `Batch.crops`.
        ships_weights: Whether a trainable method works as soon as it is built.
    """

    name: ClassVar[str]
    needs: frozenset[str] = frozenset()
    embedding_size: int | None = None
    crop_size: tuple[int, int] = (256, 128)
    ships_weights = False
    reads_ground = True  # if not, a live instant is spared the work of `Batch.ground`

    @classmethod
    def settings_for(cls, recording: Recording) -> dict[str, Any]:
        """The constructor arguments that the data decide, such as the length of the features."""
        return {}

    def features(self, recording: Recording) -> str:
        """What the method sees of this recording, as its results name it."""
        if "embedding" in self.needs:
            return recording.encoder + " + pictures" * ("crops" in self.needs)
        return "pictures" if "crops" in self.needs else "boxes"

    def connect(self, batch: Batch) -> Graph:
        """The work that needs no weights, done once per run. By default, list every pair."""
        among = batch.located if "homography" in self.needs else None
        return Graph(batch, cross_camera_pairs(batch, among))

    def forward(self, graph: Graph) -> Association:
        """Scores [E] for pairs of boxes, and a cluster [N] for each box. It sees no identities."""
        raise NotImplementedError

    def examples(self, training: Sequence[Recording]) -> Examples:
        """The training set, by default of scenes. It has identities only if `needs` names them.

        By default `loss` gets `(graph, identity)`: what `forward` would get for
        `training.batch_size` scenes, and their boxes' identities [N].
        """
        return SceneSampler.of(self, training)

    def loss(self, examples: Any) -> dict[str, Tensor]:
        """Named scalars for what `Examples.collate` returned. Their sum is minimised.

        Treat a false detection (identity -1) as matching nothing, and leave out the pairs of
        unlabelled boxes (identities below -1). Each term is logged as `train/NAME`.
        """
        raise NotImplementedError

    def tune(self, validation: Iterable[tuple[Graph, Tensor]]) -> None:
        """Set the buffers that are chosen on validation (graph, identities), after training."""

    def tune_without_labels(self, training: Iterable[Graph]) -> None:
        """Set those buffers from training scenes, where the data have no labels to validate on."""

    @property
    def trainable(self) -> bool:
        """Whether the subclass implements `loss`."""
        return type(self).loss is not Method.loss

    @property
    def pairs_per_batch(self) -> int:
        """How many pairs of boxes to give it at a time. Crops are large, so it then gets few."""
        return _PAIRS_WITH_CROPS if "crops" in self.needs else PAIRS_PER_BATCH

    def check_inputs(self, recording: Recording) -> None:
        """Stop with what to supply, if the recording lacks something that the method needs."""
        for word in self.needs - _NEEDS:
            fix = suggest(word, sorted(_NEEDS))
            warn(f'method {self.name} needs "{word}", which is unknown; {fix}')
        rig = recording.rig
        has = {
            "homography": rig.has_homography.tolist(),
            "projection": rig.has_projection.tolist(),
            "embedding": [recording.embedding is not None] * len(rig),
            "crops": [name in recording.footage for name in rig.names],
        }
        for need, (what, fix) in _INPUTS.items():
            names = [f'"{name}"' for name, ok in zip(rig.names, has[need], strict=True) if not ok]
            if need in self.needs and names:
                where = f", and there is none for camera {', '.join(names)}" * (need != "embedding")
                raise InputError(f"method {self.name} needs {what}{where}", fix, recording.name)
        if self.embedding_size and recording.embedding_size not in (None, self.embedding_size):
            raise InputError(
                f"its features have {recording.embedding_size} values, and this {self.name} model "
                f"takes {self.embedding_size}",
                "use the encoder that the model was trained with",
                recording.name,
            )


def is_built_in(method: Method) -> bool:
    return type(method).__module__.startswith("sgccca.")


def checked_answer(method: Method, batch: Batch, answer: Association) -> Association:
    """A user's own method is told which rule it breaks. Its clusters are kept apart by scene."""
    if is_built_in(method):
        return answer
    if broken := _broken_rule(batch, answer):
        cause = f"{type(method).__name__}.forward gives an answer that cannot be used"
        raise InputError(cause, broken)
    if ((answer.affinity < 0) | (answer.affinity > 1 + 1e-5)).any():
        warn(
            f"method {method.name} gives affinities outside 0 to 1, which thresholds and tracking "
            "expect; if they are logits, take their sigmoid"
        )
    cluster = batch.scene * len(batch) + answer.cluster.unique(return_inverse=True)[1]
    return replace(answer, cluster=cluster.unique(return_inverse=True)[1])


def _broken_rule(batch: Batch, answer: Association) -> str | None:
    if not isinstance(answer, Association):
        return "return an sgccca.Association"
    pairs, cluster, boxes = answer.pairs, answer.cluster, len(batch)
    parts = (pairs, answer.affinity, cluster)
    if not all(isinstance(part, Tensor) for part in parts):
        return "give pairs, affinity and cluster as tensors"
    edges = answer.affinity.numel()
    if [part.shape for part in parts] != [(2, edges), (edges,), (boxes,)]:
        return "give pairs the shape [2, E], affinity [E] and cluster [N]"
    if pairs.is_floating_point() or ((pairs < 0) | (pairs >= boxes)).any():
        return "give pairs as whole numbers from 0 to N - 1"
    if (cluster < 0).any():
        return "give a lone box a cluster of its own, and not a negative number"
    first, second = pairs.long()
    if (first >= second).any() or len((first * boxes + second).unique()) < edges:
        return "list each pair once, with the lower index first"
    if (
        (batch.scene[first] != batch.scene[second]) | (batch.view[first] == batch.view[second])
    ).any():
        return "list only pairs of one scene and two cameras"
    return None
