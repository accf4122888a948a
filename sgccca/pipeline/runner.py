"""Runs any method on a user's boxes, once it has what it needs."""

from collections.abc import Callable, Generator, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch
from sgccca.core.recording import Recording
from sgccca.core.scenes import split_batch, to_batch
from sgccca.errors import InputError
from sgccca.geometry.rig import Rig
from sgccca.methods import Method
from sgccca.methods.base import checked_answer
from sgccca.methods.building import named_class
from sgccca.methods.checkpoint import load_method
from sgccca.methods.raylink import RayLink
from sgccca.utils.devices import usable_device
from sgccca.utils.workers import in_parallel


class Runner:
    """A method that is ready to run: as given, by its name, or from a checkpoint."""

    def __init__(
        self,
        method: str | Method | None = None,
        checkpoint: Path | str | None = None,
        device: torch.device | str = "cpu",
        compiled: bool = True,
    ) -> None:
        self.inputs = [] if checkpoint is None else [Path(checkpoint)]
        self._device, self._compiled = usable_device(device), compiled
        self.method = _chosen(method, checkpoint).to(self._device).eval()

    def require_features(self, rig: Rig, embedding: Tensor | None) -> None:
        """`Method.check_inputs` for a live instant, which has no pictures."""
        name, needs, size = self.method.name, self.method.needs, self.method.embedding_size
        if "crops" in needs:
            raise InputError(
                f"method {name} needs pictures", "use it offline, on a rig with footage"
            )
        if "projection" in needs and not rig.has_projection.all():
            raise InputError(f"method {name} needs a full calibration", "give K, R and t")
        found = None if embedding is None else embedding.shape[1]
        if "embedding" in needs and (found is None or size not in (None, found)):
            fix = f"give each camera's embeddings as [boxes, {size or 'values'}]"
            raise InputError(f"method {name} needs the boxes' appearance features", fix)

    def batches(self, recording: Recording) -> Iterator[Batch]:
        """The recording in time order, in parts of a size that suits the method."""
        if not len(recording):
            return
        for batch in split_batch(to_batch(recording), self.method.pairs_per_batch):
            if "crops" in self.method.needs:
                from sgccca.video import load_crops  # the video decoder is slow to import

                yield replace(batch, crops=load_crops(recording, batch.row, self.method.crop_size))
            else:
                yield batch

    def stream(self, batches: Iterable[Batch]) -> Generator[tuple[Batch, Association], None, None]:
        """Each batch with its association, in order."""
        # On a CPU, whole batches share the cores better than torch shares each small operation.
        if self._device.type == "cpu" and "crops" not in self.method.needs:
            return in_parallel(lambda batch: (batch, self.infer(batch)), batches)
        return ((batch, self.infer(batch)) for batch in batches)

    @torch.inference_mode()
    def infer(self, batch: Batch) -> Association:
        if self._device.type == "cpu":
            return checked_answer(self.method, batch, self.method(self.method.connect(batch)))
        moved = batch.to(self._device)
        return checked_answer(self.method, moved, self.method(self.method.connect(moved))).to("cpu")

    @cached_property
    def infer_instant(self) -> Callable[[Batch], Association]:
        """`infer` for a single scene: RayLink's compiled loops, where they apply."""
        if self._compiled and type(self.method) is RayLink and self._device.type == "cpu":
            from sgccca.methods.raylink.compiled import CompiledRayLink  # compiles on import

            return CompiledRayLink(self.method)
        return self.infer


def _chosen(method: str | Method | None, checkpoint: Path | str | None) -> Method:
    if isinstance(method, Method):
        if checkpoint is not None:
            cause = f"comes with a {method.name} model that has weights of its own"
            raise InputError(cause, "give the checkpoint alone", checkpoint)
        return deepcopy(method)  # the caller's may go on training, on its own device
    if checkpoint is not None:
        return load_method(checkpoint, method=method)
    built = named_class(method or RayLink.name)()
    if built.trainable and not built.ships_weights:
        raise InputError(
            f"method {built.name} has no weights yet",
            f"run sgccca train method={built.name}, and give its best.ckpt as the checkpoint",
        )
    return built
