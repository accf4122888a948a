"""What a user may choose about detection."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sgccca.detect.detector import LOWEST_SCORE
from sgccca.errors import require_between

RATE = 5  # instants a second that are examined by default
LARGEST_BATCH = 32

OwnDetector = Callable[[list[np.ndarray]], Any]


@dataclass(frozen=True)
class DetectOptions:
    """The options of `sgccca detect`. Stored keys hash the repr, so later ones stay out of it."""

    detector: str | OwnDetector | None = None
    every: int | None = None
    fps: float | None = None
    min_score: float = 0.3
    size: int | None = None
    label: str | None = None
    batch_size: int = 4
    device: str | None = None
    cache: bool = True
    normalisation: str | None = field(default=None, repr=False)
    workers: int | None = field(default=None, repr=False)
    ray: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        require_between("--min-score", self.min_score, LOWEST_SCORE, 1)
        require_between("--batch-size", self.batch_size, 1, LARGEST_BATCH)
        if self.every is not None:
            require_between("--every", self.every, 1)
        if self.fps is not None:
            require_between("--fps", self.fps, 0.001, 10_000)
        if self.size is not None:
            require_between("--size", self.size, 32, 4096)
        if self.workers is not None:
            require_between("--workers", self.workers, 1, 4096)
