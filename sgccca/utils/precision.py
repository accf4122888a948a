"""Keeps geometry out of mixed precision, whose 8 bits would move a person by centimetres."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def full_precision() -> Iterator[None]:
    """Suspend autocast. Also a decorator, as `@full_precision()`."""
    with ExitStack() as suspended:
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                suspended.enter_context(torch.autocast(device, enabled=False))
        yield
