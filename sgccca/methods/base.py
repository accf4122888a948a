"""The interface that every association method implements."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Protocol

from torch import Tensor, nn

from sgccca.core.batch import Association, Batch, Graph
from sgccca.core.recording import Recording
from sgccca.core.scenes import PAIRS_PER_BATCH
from sgccca.errors import InputError
from sgccca.ops.graphs import cross_camera_pairs

_PAIRS_WITH_CROPS = 4_000  # about 200 crops on four cameras


class Examples(Protocol):
    """A method's training set. It may precompute, or sample from torch's global generator."""

    def __len__(self) -> int: ...

    def collate(self, indices: Sequence[int]) -> Any:
        """One training step's input to `Method.loss`."""


class Method(nn.Module):
    """Says which boxes of a scene show the same person.

    Constructor arguments are plain values with defaults, so that a checkpoint can hold them.
    A method without training implements `forward` alone.
    """

    name: ClassVar[str]  # stable: checkpoints store it, and its module and YAML are called so

    # From "homography", "projection", "embedding", "crops"; and for training "identity" and
    # "one_rig" (what it learns holds only for the cameras that it was trained on).
    needs: frozenset[str] = frozenset()
    embedding_size: int | None = None  # the length of features that its weights take, if any
    crop_size: tuple[int, int] = (256, 128)  # height and width of `Batch.crops`
    reads_ground = True  # if not, a live instant is spared the work of `Batch.ground`
    ships_weights = False  # whether a trainable method works as soon as it is built

    @classmethod
    def settings_for(cls, recording: Recording) -> dict[str, Any]:
        """The constructor arguments that the data decide, such as the length of the features."""
        return {}

    def features(self, recording: Recording) -> str:
        """What the method sees of this recording, as its results name it."""
        return recording.encoder if self.needs & {"embedding", "crops"} else "boxes"

    def connect(self, batch: Batch) -> Graph:
        """The work that needs no weights, done once per run. By default, list every pair."""
        among = batch.located if "homography" in self.needs else None
        return Graph(batch, cross_camera_pairs(batch, among))

    def forward(self, graph: Graph) -> Association:
        raise NotImplementedError

    def examples(self, training: Sequence[Recording]) -> Examples:
        """The training set. The recordings have identities only if `needs` names them."""
        raise NotImplementedError

    def loss(self, examples: Any) -> dict[str, Tensor]:
        """Named terms, whose sum is minimised."""
        raise NotImplementedError

    def tune(self, validation: Iterable[tuple[Graph, Tensor]]) -> None:
        """Set the buffers that are chosen on validation (graph, identities), after training."""

    @property
    def trainable(self) -> bool:
        return type(self).loss is not Method.loss

    @property
    def pairs_per_batch(self) -> int:
        """How many pairs of boxes to give it at a time. Crops are large, so it then gets few."""
        return _PAIRS_WITH_CROPS if "crops" in self.needs else PAIRS_PER_BATCH

    def check_inputs(self, recording: Recording) -> None:
        """Stop with what to supply, if the recording lacks something that the method needs."""
        for need, (lacking, fix) in _lacks(recording).items():
            if need in self.needs and lacking:
                raise InputError(f"method {self.name} needs {lacking}", fix, recording.name)
        if self.embedding_size and recording.embedding_size not in (None, self.embedding_size):
            raise InputError(
                f"its features have {recording.embedding_size} values, and this {self.name} model "
                f"takes {self.embedding_size}",
                "use the encoder that the model was trained with",
                recording.name,
            )


def _lacks(recording: Recording) -> dict[str, tuple[str, str]]:
    """For each possible need: what is missing (empty if nothing is), and how to supply it."""
    rig = recording.rig

    def for_cameras(what: str, present: list[bool]) -> str:
        names = [f'"{name}"' for name, has in zip(rig.names, present, strict=True) if not has]
        return f"{what}, and there is none for camera {', '.join(names)}" if names else ""

    return {
        "homography": (
            for_cameras("a calibration", rig.has_homography.tolist()),
            "give each camera a homography, or K, R and t, or run sgccca calibrate",
        ),
        "projection": (
            for_cameras("a full calibration", rig.has_projection.tolist()),
            "give each camera K, R and t or a projection matrix; a homography is not enough",
        ),
        "embedding": (
            "appearance features" if recording.embedding is None else "",
            "pass encoder=SPEC where there are pictures, or name the output of sgccca embed "
            "under embeddings in rig.yaml",
        ),
        "crops": (
            for_cameras("footage", [name in recording.footage for name in rig.names]),
            "give each camera a video or a folder of images",
        ),
    }
