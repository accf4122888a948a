"""Checks a device that a user has named."""

import torch

from sgccca.errors import InputError


def usable_device(device: torch.device | str | None) -> torch.device:
    """None stands for a GPU if there is one."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        probe = torch.zeros(1, device=device)
        probe.cpu()  # "meta" holds no values
    except (RuntimeError, AssertionError, ImportError):  # the kind depends on torch's build
        raise InputError(f'device "{device}" is not available', "use cpu, or cuda:N") from None
    return probe.device
