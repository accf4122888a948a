"""The DataModule of every setup."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from sgccca.core.batch import Graph, Packed
from sgccca.core.recording import FALSE_DETECTION, Recording
from sgccca.core.scenes import labelled_batches
from sgccca.errors import InputError
from sgccca.methods import Examples, Method
from sgccca.ops.graphs import is_labelled
from sgccca.video import load_crops

from .splits import Splits

_TUNING_BOXES = 20_000


class SceneDataModule(LightningDataModule):
    """Builds a method's graphs once per run, and keeps them on the trainer's device.

    Processes share the training examples between them, but each evaluates whole splits, so that
    no scene is padded in or counted twice.
    """

    def __init__(self, splits: Splits, method: Method, batch_size: int = 1, seed: int = 0) -> None:
        super().__init__()
        self.splits, self.method, self.batch_size, self.seed = splits, method, batch_size, seed
        self._validation = _labelled_frames(splits.val)  # the test keeps all, for the tracker
        self._examples: Examples | None = None
        self._val: _Graphs | None = None
        self._test: _Graphs | None = None

    def setup(self, stage: str) -> None:
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        if stage == "fit" and self._examples is None:
            self._examples = examples_of(self.splits.train, self.method, device)
            if self._examples is None:
                raise InputError(
                    f"the training frames give method {self.method.name} nothing to learn from",
                    "give frames in which two cameras see people at once",
                    self.splits.train[0].name,
                )
        if stage in ("fit", "validate") and self._val is None:
            self._val = _Graphs(self._validation, self.method, device)
        if stage == "test" and self._test is None:
            same = self._val if self._validation == self.splits.test else None
            self._test = same or _Graphs(self.splits.test, self.method, device)

    def train_dataloader(self) -> DataLoader:
        assert self._examples is not None
        indices = range(len(self._examples))
        processes, rank = (
            (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)
        )
        # The order depends on seed and epoch alone, so a resumed run draws the same batches.
        return DataLoader(
            indices,  # type: ignore[arg-type]
            self.batch_size,
            sampler=DistributedSampler(indices, processes, rank, seed=self.seed),  # type: ignore[arg-type]
            collate_fn=self.collate,
            generator=torch.Generator(),
        )

    def collate(self, indices: Sequence[int]) -> Any:
        assert self._examples is not None
        return self._examples.collate(indices)

    @property
    def can_fix_shapes(self) -> bool:
        return hasattr(self._examples, "with_fixed_shapes")

    def fix_shapes(self) -> None:
        """Give all training batches from now on the same shapes, as a compiled step needs."""
        self._examples = self._examples.with_fixed_shapes(self.batch_size)  # type: ignore[union-attr]

    def transfer_batch_to_device(self, batch: Any, device: torch.device, index: int) -> Any:
        """Looking through a batch for its tensors takes time, and on the CPU none has to move."""
        on_cpu = device.type == "cpu"
        return batch if on_cpu else super().transfer_batch_to_device(batch, device, index)

    def validation_on_cpu(self) -> Iterator[tuple[Graph, Tensor]]:
        """For `Method.tune`, which runs outside the trainer. Nothing is built unless it is read."""
        yield from _Graphs(self._validation, self.method, torch.device("cpu"))

    def training_on_cpu(self) -> Iterator[Graph]:
        """For `Method.tune_without_labels`: evenly spread scenes of each training recording."""
        for recording in self.splits.train:
            some = recording.at_frames(recording.frames[:: len(recording) // _TUNING_BOXES + 1])
            nobody = replace(some, identity=torch.full((len(some),), FALSE_DETECTION))
            yield from (graph for graph, _ in _Graphs([nobody], self.method, torch.device("cpu")))

    def val_dataloader(self) -> "_Graphs | None":
        return self._val

    def test_dataloader(self) -> "_Graphs | None":
        return self._test


def examples_of(
    recordings: Sequence[Recording], method: Method, device: torch.device
) -> Examples | None:
    """What the method's loss is computed on; None if the recordings give it nothing."""
    if "identity" in method.needs:
        usable = _labelled_frames(recordings)
    else:
        usable = [_without_labels(recording) for recording in recordings]
    with torch.no_grad():
        if not usable or not len(examples := method.examples(usable)):
            return None
    return examples.to(device) if isinstance(examples, Packed) else examples


def _labelled_frames(recordings: Sequence[Recording]) -> list[Recording]:
    kept = ((recording, recording.labelled_frames) for recording in recordings)
    return [r if len(f) == len(r.frames) else r.at_frames(f) for r, f in kept if len(f)]


def _without_labels(recording: Recording) -> Recording:
    """Unlabelled boxes in a labelled frame stand outside the labelled area, and go as well."""
    if recording.identity is not None:
        beside_labels = recording.table["frame"].isin(recording.labelled_frames).to_numpy()
        if (outside := beside_labels & ~is_labelled(recording.identity).numpy()).any():
            recording = recording.take(~outside)
    return replace(recording, identity=None)


class _Graphs:
    """A split's (graph, identities), in time order. Crops are large, so each step loads its own."""

    def __init__(
        self, recordings: Sequence[Recording], method: Method, device: torch.device
    ) -> None:
        self._crop_size = method.crop_size if "crops" in method.needs else None
        with torch.no_grad():
            self._steps = [
                (recording, method.connect(batch).to(device), identity.to(device))
                for recording in recordings
                for batch, identity in labelled_batches([recording], method.pairs_per_batch)
            ]

    def __len__(self) -> int:
        return len(self._steps)

    def __iter__(self) -> Iterator[tuple[Graph, Tensor]]:
        for recording, graph, identity in self._steps:
            if self._crop_size:
                crops = load_crops(recording, graph.nodes.row.cpu(), self._crop_size)
                graph = replace(graph, nodes=replace(graph.nodes, crops=crops))
            yield graph, identity
