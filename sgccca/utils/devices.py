"""Chooses a device that works, and says why a GPU does not."""

import os
import re
import subprocess

import torch

from sgccca.errors import InputError, warn

_INSTALL = "pip install --force-reinstall torch==2.13.0 --index-url"
_BUILDS = "https://download.pytorch.org/whl"
# CUDA 13 needs this driver and this compute capability (a T4; the V100 has 7.0).
_CUDA_13_DRIVER, _CUDA_13_CAPABILITY = 580, 7.5
_CUDA_12_DRIVER, _BEYOND_CUDA_12 = 525, 10.0  # CUDA 12.6 is older than the Blackwell GPUs
_UPDATE = f"install NVIDIA's driver {_CUDA_13_DRIVER} or later, and restart"


def named_device(device: torch.device | str) -> torch.device:
    """Whether or not this machine has it."""
    try:
        return torch.device(device)
    except RuntimeError:
        raise InputError(f'device "{device}" is not available', "use cpu, or cuda:N") from None


def usable_device(device: torch.device | str | None, instead: str = "cpu") -> torch.device:
    """None stands for a CUDA GPU that works, else the CPU. `instead` is how to ask for the CPU."""
    wanted = named_device("cuda" if device is None else device)
    try:
        # torch also calls a GPU available that it has no kernels for, so this runs one.
        probe = torch.ones(1, device=wanted).add(1)
        probe.item()
        return probe.device
    except (RuntimeError, AssertionError, ImportError) as error:  # it depends on torch's build
        reason = str(error).partition("\n")[0][:200]
    is_absent = wanted.type != "cuda" or 0 < torch.cuda.device_count() <= (wanted.index or 0)
    trouble = None if is_absent else _gpu_trouble(reason, wanted.index or 0)
    if device is None:
        if trouble:
            warn(f"{trouble[0]}, so this run uses the CPU; {trouble[1]}", lasting=False)
        return torch.device("cpu")
    if is_absent:
        raise InputError(f'device "{device}" is not available', "use cpu, or cuda:N")
    cause = f'device "{device}" is not available: no CUDA GPU can be used ({reason})'
    raise InputError(*trouble or (cause, f"use {instead}"))


def listed_gpu(number: int = 0) -> str | None:
    """What nvidia-smi says of it, if there is a GPU that the user has not hidden."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")  # which nvidia-smi ignores
    query.append(f"--id={''.join(visible[number : number + 1]).strip() or number}")
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return (listing.stdout or listing.stderr).partition("\n")[0]


def _gpu_trouble(reason: str, number: int) -> tuple[str, str] | None:
    """The cause and the fix, if there is a GPU."""
    if (first := listed_gpu(number)) is None:
        return None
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
