"""Runs any method on a user's boxes, once it has what it needs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from sgccca.check import warn_of_faults
from sgccca.core.batch import Association, Batch
from sgccca.core.recording import Recording
from sgccca.core.scenes import split_batch, to_batch
from sgccca.errors import InputError
from sgccca.io.own_rig import RigConfig
from sgccca.methods import Method, method_class
from sgccca.methods.checkpoint import load_method
from sgccca.methods.raylink import RayLink
from sgccca.pipeline.answers import ANSWER, answers
from sgccca.utils.devices import usable_device


class Runner:
    """A method that is ready to run: as given, by its name, or from a checkpoint."""

    def __init__(
        self,
        method: str | Method | None = None,
        checkpoint: Path | str | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self.inputs = [] if checkpoint is None else [Path(checkpoint)]
        self._device = usable_device(device)
        self.method = _chosen(method, checkpoint).to(self._device).eval()

    @property
    def works_in_small_steps(self) -> bool:
        """Whether whole batches share the cores better than torch shares each operation."""
        return self._device.type == "cpu" and "crops" not in self.method.needs

    def require_calibration(self, config: RigConfig) -> None:
        lacking = [
            f'"{camera.name}"'
            for camera in config.cameras
            if camera.homography is None and camera.projection is None
        ]
        if lacking and "homography" in self.method.needs:
            raise InputError(
                f"there is no calibration for camera {', '.join(lacking)}",
                "recover it from the boxes with `sgccca calibrate RIG -o NEW_RIG`, adding --points "
                "if you know points on the ground; or give a homography, or K, R and t",
                config.file,
            )

    def check(self, recording: Recording) -> None:
        """Stop if the method lacks an input, and warn of a rig that looks faulty."""
        self.method.check_inputs(recording)
        warn_of_faults(recording)

    def require_features(self, batch: Batch) -> None:
        """The same for a live instant, which has no pictures."""
        name, needs, size = self.method.name, self.method.needs, self.method.embedding_size
        if "crops" in needs:
            raise InputError(f"method {name} needs pictures", "use it on a rig with footage")
        if "projection" in needs and not batch.rig.has_projection.all():
            raise InputError(f"method {name} needs a full calibration", "give K, R and t")
        found = None if batch.embedding is None else batch.embedding.shape[1]
        if "embedding" in needs and (found is None or size not in (None, found)):
            fix = f"give each camera's embeddings as [boxes, {size or 'values'}]"
            raise InputError(f"method {name} needs the boxes' appearance features", fix)

    def batches(self, recording: Recording) -> Iterator[Batch]:
        if len(recording):
            yield from split_batch(to_batch(recording), self.method.pairs_per_batch)

    @torch.inference_mode()
    def infer(self, batch: Batch, recording: Recording | None = None) -> Association:
        """`recording` is the batch's source, for a method that looks at pictures."""
        if "crops" in self.method.needs and recording is not None:
            from sgccca.video import load_crops  # the video decoder is slow to import

            batch = replace(batch, crops=load_crops(recording, batch.row, self.method.crop_size))
        if self._device.type == "cpu":
            return self.method(self.method.connect(batch))
        return self.method(self.method.connect(batch.to(self._device))).to("cpu")

    def quickest(self) -> Callable[[Batch], Association]:
        """`infer` for single scenes: RayLink's compiled loops, where Numba is installed."""
        if type(self.method) is RayLink and self._device.type == "cpu":
            with suppress(ImportError):
                from sgccca.methods.raylink.compiled import CompiledRayLink

                return CompiledRayLink(self.method)
        return self.infer

    def associate(self, recording: Recording) -> np.ndarray:
        """[rows] `ANSWER` records."""
        found = np.empty(len(recording), ANSWER)
        for batch in self.batches(recording):
            found[batch.row.numpy()] = answers(batch, self.infer(batch, recording))
        return found


def _chosen(method: str | Method | None, checkpoint: Path | str | None) -> Method:
    if checkpoint is not None:
        stored = load_method(checkpoint)
        if method not in (None, stored.name):
            cause = f"holds method {stored.name}, not {getattr(method, 'name', method)}"
            raise InputError(cause, "give the checkpoint alone", checkpoint)
        return stored
    if isinstance(method, Method):
        return deepcopy(method)  # the caller's may go on training, on its own device
    built = method_class(method or RayLink.name)()
    if built.trainable and not built.ships_weights:
        raise InputError(
            f"method {built.name} has no weights yet",
            f"run sgccca train method={built.name}, and give its best.ckpt as the checkpoint",
        )
    return built
