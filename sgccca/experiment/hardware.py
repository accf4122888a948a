"""What a run computes on: its device, its processes and its threads."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from sgccca.core.recording import Recording
from sgccca.errors import InputError
from sgccca.methods import Method
from sgccca.utils.devices import usable_device

_PAIRS_PER_THREAD = 250_000  # with less to do in a step, threads mostly wait for each other


def choose_device(asked: str, devices: Any = 1) -> tuple[str, str]:
    """The trainer's accelerator, and this process's own device, for the work before training.

    `auto` is a CUDA GPU that works, else the CPU: never MPS, which lacks float64. Only the first
    GPU alone may give way to the CPU, since every process must come to the same choice.
    """
    if asked not in ("auto", "cuda", "gpu"):
        return asked, "cpu"
    gpus = _gpu_numbers(devices)
    local_rank = int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or 0)
    may_give_way = asked == "auto" and (gpus == [0] or not torch.cuda.is_available())
    own = None if may_give_way else f"cuda:{gpus[local_rank % len(gpus)]}"
    device = usable_device(own, "trainer.accelerator=cpu")
    return device.type, str(device)


def _gpu_numbers(devices: Any) -> list[int]:
    """As Lightning reads `trainer.devices`. It says itself what is wrong with other values."""
    words = re.findall(r"-?\d+", str(devices))
    if words and re.search(r"[\[,]", str(devices)):
        return [abs(int(word)) for word in words]
    count = int(words[0]) if words and words[0] != "-1" else torch.cuda.device_count()
    return list(range(max(count, 1)))


def device_name(trainer: Trainer) -> str:
    """As results store it: `cpu`, `cuda (Tesla T4)` or `2 × cpu`."""
    device, processes = trainer.strategy.root_device, trainer.num_devices * trainer.num_nodes
    model = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
    return f"{processes} × " * (processes > 1) + device.type + model


def process_options(options: dict[str, Any]) -> dict[str, Any]:
    """The `Trainer` arguments under which `options` give as many processes as they ask for."""
    devices, nodes = options["devices"], options.get("num_nodes", 1)
    if devices in ("auto", -1):
        devices = torch.cuda.device_count() if options["accelerator"] == "cuda" else 1
    per_node = len(devices) if isinstance(devices, list) else devices
    if not (isinstance(per_node, int) and isinstance(nodes, int)):
        return {}  # Lightning says what is wrong with them
    strategy = options["strategy"]
    if strategy == "ddp" or (strategy == "auto" and per_node * nodes > 1):
        strategy = "ddp_find_unused_parameters_true"  # a step may leave out part of a network
    return {"strategy": strategy, "plugins": _slurm_plugins(per_node, nodes)}


def _slurm_plugins(per_node: int, nodes: int) -> list[Any]:
    """Lightning takes `$SLURM_NTASKS` for the processes that exist, but only srun starts them."""
    if not SLURMEnvironment.detect() or TorchElasticEnvironment.detect():
        return []
    tasks, wanted = int(os.environ["SLURM_NTASKS"]), per_node * nodes
    started = tasks if "SLURM_STEP_ID" in os.environ else 1
    if tasks == started == wanted:
        os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(per_node))
        return []
    # Under submitit, a process that Lightning started would submit the whole sweep again.
    if started == nodes == 1 and "SUBMITIT_EXECUTOR" not in os.environ:
        return [LightningEnvironment()]
    raise InputError(
        f"Slurm has started {started} task(s), and the trainer wants {wanted} process(es)",
        f"use srun --ntasks-per-node={per_node} (in a sweep, hydra.launcher.tasks_per_node), or "
        "change trainer.devices",
    )


def useful_threads(method: Method, recordings: Sequence[Recording], batch_size: int) -> int | None:
    """How many threads a step of `batch_size` scenes can keep busy. None is all of them."""
    if "crops" in method.needs:
        return None
    boxes = np.concatenate([recording.table["frame"].value_counts() for recording in recordings])
    return max(int(batch_size * np.square(boxes).mean() / _PAIRS_PER_THREAD), 1)


@contextmanager
def at_most_threads(limit: int | None) -> Iterator[None]:
    """Use no more of torch's threads, unless the user has chosen their number."""
    before = torch.get_num_threads()
    if limit and not os.environ.keys() & {"OMP_NUM_THREADS", "MKL_NUM_THREADS"}:
        torch.set_num_threads(min(limit, before))
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def flushed_denormals() -> Iterator[None]:
    """Weight decay takes unused weights below 1e-38, where an epoch takes 13 times as long."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
