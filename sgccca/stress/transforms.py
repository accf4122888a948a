"""The score transforms: dustbin Sinkhorn, and the simple baselines of Appendix F.

Each reshapes the listed scores among themselves. An unlisted pair stays unlisted.
"""

from collections.abc import Callable

from torch import Tensor

from sgccca.ops.matching import Matrices
from sgccca.ops.sinkhorn import DustbinSinkhorn, ordered_exp
from sgccca.stress.settings import Settings
from sgccca.utils.segments import segment_max, segment_sum

# From τ and γ to the transformed scores [E].
Transform = Callable[[Tensor | float, Tensor | float], Tensor]

_EPSILON = 1e-8


def prepare(matrices: Matrices, score: Tensor, settings: Settings) -> Transform:
    """The transform of these fixed scores, with the work that needs no parameter done once."""
    if settings.transform == "sinkhorn":
        sinkhorn = DustbinSinkhorn(matrices, settings.dustbin)
        ceiling = 1.0 if settings.dustbin else float("inf")  # only rounding takes a plan above 1
        steps = settings.iterations
        return lambda tau, gamma: sinkhorn(score, tau, gamma, steps).clamp(max=ceiling)

    (row, of_row), (column, of_column) = matrices.listed_lines()
    rows, columns = len(of_row), len(of_column)
    if settings.transform == "row_minmax":  # Eq. 83
        low, high = -segment_max(-score, row, rows)[row], segment_max(score, row, rows)[row]
        return lambda tau, gamma: (score - low) / (high - low + _EPSILON)
    if settings.transform == "row_softmax":  # Eq. 82
        return lambda tau, gamma: _softmax(score / tau, row, rows)
    return lambda tau, gamma: (  # Eq. 84
        (_softmax(score / tau, row, rows) + _softmax(score / tau, column, columns)) / 2
    )


def _softmax(logits: Tensor, line: Tensor, lines: int) -> Tensor:
    logits = logits.double()
    weight = ordered_exp(logits - segment_max(logits.detach(), line, lines)[line])
    return weight / segment_sum(weight, line, lines)[line]
