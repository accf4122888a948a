"""What a run computes on: its device, its processes and its threads."""

import os
import re
import subprocess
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
from sgccca.errors import InputError, warn
from sgccca.methods import Method

_PAIRS_PER_THREAD = 250_000  # with less to do in a step, threads mostly wait for each other
_INSTALL = "pip install --force-reinstall torch==2.13.0 --index-url"
_BUILDS = "https://download.pytorch.org/whl"
# CUDA 13 needs this driver and this compute capability (a T4; the V100 has 7.0).
_CUDA_13_DRIVER, _CUDA_13_CAPABILITY = 580, 7.5
_CUDA_12_DRIVER, _BEYOND_CUDA_12 = 525, 10.0  # CUDA 12.6 is older than the Blackwell GPUs
_UPDATE = f"install NVIDIA's driver {_CUDA_13_DRIVER} or later, and restart"


def choose_accelerator(asked: str) -> str:
    """`auto` is a CUDA GPU that works, else the CPU: never MPS, which lacks float64."""
    if asked not in ("auto", "cuda", "gpu"):
        return asked
    if (reason := _why_no_cuda()) is None:
        return "cuda"
    if trouble := _gpu_trouble(reason):
        cause, fix = trouble
        if asked != "auto":
            raise InputError(cause, fix)
        warn(f"{cause}, so this run uses the CPU; {fix}")
    elif asked != "auto":
        raise InputError(f"no CUDA GPU can be used ({reason})", "use trainer.accelerator=cpu")
    return "cpu"


def _why_no_cuda() -> str | None:
    """torch also calls a GPU available that it has no kernels for, so this runs one."""
    try:
        torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, AssertionError) as error:  # the kind depends on torch's build
        return str(error).partition("\n")[0][:200]
    return None


def _gpu_trouble(reason: str) -> tuple[str, str] | None:
    """The cause and the fix, if there is a GPU that the user has not hidden."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return None
    first = (listing.stdout or listing.stderr).partition("\n")[0]
    if not (gpu := re.fullmatch(r"(.+), (\d+)([\d.]*), (\d+\.\d+)", first.strip())):
        return f'torch finds no GPU ({reason}), and nvidia-smi says "{first}"', _UPDATE
    driver, capability = int(gpu[2]), float(gpu[4])
    cause = f"torch {torch.__version__} cannot use the {gpu[1]} with driver {gpu[2]}{gpu[3]}"
    if "out of memory" in reason or "busy" in reason:
        fix = "free it, or choose another with CUDA_VISIBLE_DEVICES"
    elif driver >= _CUDA_13_DRIVER and capability >= _CUDA_13_CAPABILITY:
        fix = f"install a build for it: {_INSTALL} {_BUILDS}/cu130"
    elif driver >= _CUDA_12_DRIVER and capability < _BEYOND_CUDA_12:
        fix = f"install a build for it: {_INSTALL} {_BUILDS}/cu126"
    else:
        fix = _UPDATE
    return f"{cause} ({reason})", fix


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
