"""Sinkhorn normalisation of many matrices of different sizes at once.

All matrices form one sparse block-diagonal problem, so nothing is padded, and the cost follows
the number of listed entries. An unlisted entry receives no mass. Everything is float64.
"""

import math
import warnings
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sgccca.core.batch import Graph
from sgccca.errors import warn
from sgccca.ops.matching import Matrices
from sgccca.utils.segments import segment_max, segment_sum

# Between two steps in log space, the kernel is rescaled by plain products. Its entries are kept
# above exp(_FLOOR), clear of slow denormal numbers, and may grow by at most exp(_GROWTH).
_FLOOR = -400.0
_GROWTH = 350.0
_PART_SIZE = 20_000  # entries solved together; their scalings stay in the processor's cache


class _Sinkhorn:
    """Scales exp(Z) towards given row and column sums. Z is given at (`row`, `column`) [E].

    Every row and column must hold an entry, and the smallest of the sums should be near 1.
    """

    def __init__(self, row: Tensor, column: Tensor, row_sums: Tensor, column_sums: Tensor) -> None:
        self.order = (row * len(column_sums) + column).argsort()
        self.row, self.column = row[self.order], column[self.order]
        self.row_sums, self.column_sums = row_sums.double(), column_sums.double()
        self._restore, self._by_column = self.order.argsort(), self.column.argsort(stable=True)
        self._rows = _boundaries(self.row), self.column.int()
        self._columns = _boundaries(self.column), self.row[self._by_column].int()

        # One half-step rescales a line by no more than the mass of the lines that it crosses.
        crossed = max(
            segment_sum(self.column_sums[self.column], self.row, len(row_sums)).max().item(),
            segment_sum(self.row_sums[self.row], self.column, len(column_sums)).max().item(),
        )
        spread = max(crossed / min(row_sums.min().item(), column_sums.min().item()), 2.0)
        self._period = max(int(_GROWTH / (2 * math.log(spread))), 1)

    def __call__(
        self, log_kernel: Tensor, iterations: int, tolerance: float | None = None
    ) -> Tensor:
        """[E] the log of the plan after `iterations` steps, each on the rows, then the columns.

        With a `tolerance` on the row sums it may stop sooner, and warns if it never gets there.
        """
        plan = log_kernel.double().index_select(0, self.order)
        for done in range(0, iterations, self._period):
            plan = _normalised(plan, self.row, self.row_sums)
            plan = _normalised(plan, self.column, self.column_sums)
            if more := min(self._period, iterations - done) - 1:
                plan = _Rescaling.apply(plan, self, more)
            if tolerance is not None and self._error(plan) <= tolerance:
                break
        if tolerance is not None and (error := self._error(plan)) > tolerance:
            warn(f"Sinkhorn's row sums are still off by {error:.1e} after {iterations} iterations")
        return plan.index_select(0, self._restore)

    def sparse(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The sparse matrix of these sorted entries, and its transpose."""
        shape = len(self.row_sums), len(self.column_sums)
        by_column = values.index_select(0, self._by_column)
        sparse = partial(torch.sparse_csr_tensor, device=values.device, check_invariants=False)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            return sparse(*self._rows, values, shape), sparse(
                *self._columns, by_column, shape[::-1]
            )

    def _error(self, plan: Tensor) -> float:
        sums = segment_sum(plan.detach().exp(), self.row, len(self.row_sums))
        return float((sums - self.row_sums).abs().max())


class DustbinSinkhorn:
    """Algorithm 1 of "Ranking vs. Assignment", differentiable in the scores, τ and γ.

    An n×m matrix S gets a last row and column of γ. The result is the n×m block of
    diag(u) · exp(S / τ) · diag(v), scaled towards row sums (1, ..., 1, m) and column sums
    (1, ..., 1, n). Without the `dustbin` (Table 2), rows sum to 1 and columns to n / m.
    """

    def __init__(self, matrices: Matrices, dustbin: bool = True) -> None:
        problem = _with_dustbins if dustbin else _without_dustbins
        parts = list(matrices.split(_PART_SIZE))
        self._problems, self._log_copies = [], []
        for part, entries in parts:
            row, column, row_sums, column_sums = problem(part)
            self._problems.append(_Sinkhorn(row, column, row_sums, column_sums))
            # A column that stands for k alike has k times their kernel. The last M are dustbins.
            copies = column_sums[column].where(column < len(column_sums) - len(part), 1)
            self._log_copies.append(copies[len(entries) :].double().log())
        self._sizes = [len(entries) for _, entries in parts]
        self._order = torch.cat([matrices.matrix[:0], *(entries for _, entries in parts)])
        self._restore = self._order.argsort()

    def __call__(
        self,
        score: Tensor,
        tau: Tensor | float,
        gamma: Tensor | float,
        iterations: int = 20,
        tolerance: float | None = None,
    ) -> Tensor:
        """[E] the transformed scores, for temperature `tau` and dustbin score `gamma`."""
        score = score.double().index_select(0, self._order)
        plans = [score[:0]]
        parts = zip(self._problems, score.split(self._sizes), self._log_copies, strict=True)
        for problem, real, log_copies in parts:
            log_kernel = torch.cat([real / tau, gamma / tau + log_copies])
            plans.append(problem(log_kernel, iterations, tolerance)[: len(real)])
        return ordered_exp(torch.cat(plans).index_select(0, self._restore))


def ordered_exp(log: Tensor) -> Tensor:
    """exp in float64, but falling as 1 / x below 1e-174, so that underflow loses no ranking."""
    return log.clamp(min=_FLOOR).exp() / (1 + (_FLOOR - log).clamp(min=0))


def sinkhorn(
    graph: Graph, score: Tensor, dustbin: Tensor | float = 0.0, iterations: int = 20
) -> Tensor:
    """[E] float32 match probabilities, from the pairs' scores [E] on the scale of logits.

    Each two views of a scene are scaled so that a box has at most one match in the other, as in
    SuperGlue (Sarlin et al. 2020). `dustbin` is the score of having none. Both take gradients.
    """
    matrices = Matrices.between_views(graph.nodes.scene, graph.nodes.view, graph.edges)
    return DustbinSinkhorn(matrices)(score, 1.0, dustbin, iterations).float().clamp(max=1)


class _Rescaling(torch.autograd.Function):
    """Sinkhorn steps as sparse products, on a log plan whose lines were just normalised.

    The gradient is that of the unrolled steps. Written out, it stores only the scalings.
    """

    @staticmethod
    def forward(context: Any, plan: Tensor, problem: _Sinkhorn, steps: int) -> Tensor:
        kernel, transposed = problem.sparse(plan.clamp(min=_FLOOR).exp())
        a, b = [], [torch.ones_like(problem.column_sums)]
        for _ in range(steps):
            a.append(problem.row_sums / (kernel @ b[-1]))
            b.append(problem.column_sums / (transposed @ a[-1]))
        context.steps = problem, kernel, transposed, a, b
        u, v = a[-1].log(), b[-1].log()
        return plan + u.index_select(0, problem.row) + v.index_select(0, problem.column)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (gradient,), (problem, kernel, transposed, a, b) = gradients, context.steps
        by_u = segment_sum(gradient, problem.row, len(problem.row_sums))
        by_v = segment_sum(gradient, problem.column, len(problem.column_sums))
        left, right = [], []  # the kernel's gradient is minus the sum of their outer products
        for step in reversed(range(len(a))):
            column_share = by_v * b[step + 1] / problem.column_sums
            row_share = (by_u - a[step] * (kernel @ column_share)) * a[step] / problem.row_sums
            by_u, by_v = by_u.new_zeros(()), -b[step] * (transposed @ row_share)
            left += [a[step], row_share]
            right += [column_share, b[step]]
        outer = torch.sparse.sampled_addmm(
            kernel, torch.stack(left, 1), torch.stack(right, 1).T, beta=0
        )
        return gradient - kernel.values() * outer.values(), None, None


def _normalised(plan: Tensor, line: Tensor, sums: Tensor) -> Tensor:
    """One half-step in log space: every line of exp(plan) gets its sum."""
    plan = plan - segment_max(plan.detach(), line, len(sums)).index_select(0, line)
    found = segment_sum(plan.clamp(min=_FLOOR).exp(), line, len(sums))
    return plan + (sums / found).log().index_select(0, line)


def _with_dustbins(matrices: Matrices) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The entries' rows and columns, then those of the dustbins' entries; and the marginals.

    A matrix's rows without an entry are all alike, so one row stands for them, with their whole
    mass; and so for the columns. The cost then follows the entries, however large a matrix is.
    """
    (row, of_row), (column, of_column) = matrices.listed_lines()
    of_row, row_sums = _with_unlisted_line(of_row, matrices.height)
    of_column, column_sums = _with_unlisted_line(of_column, matrices.width)
    every_row, every_column, every_matrix = (
        torch.arange(len(values), device=row.device) for values in (of_row, of_column, matrices)
    )
    bin_row, bin_column = len(of_row) + every_matrix, len(of_column) + every_matrix
    return (
        torch.cat([row, every_row, bin_row, bin_row[of_column]]),
        torch.cat([column, bin_column[of_row], bin_column, every_column]),
        torch.cat([row_sums, matrices.width]),
        torch.cat([column_sums, matrices.height]),
    )


def _with_unlisted_line(matrix: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
    """The `matrix` of each listed line, then of one for each matrix's others; and their mass."""
    unlisted = size - torch.bincount(matrix)
    (has_some,) = unlisted.nonzero(as_tuple=True)
    return torch.cat([matrix, has_some]), torch.cat([torch.ones_like(matrix), unlisted[has_some]])


def _without_dustbins(matrices: Matrices) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The same for the lines that hold an entry; the others have nowhere to put their mass."""
    (row, of_row), (column, of_column) = matrices.listed_lines()
    share = torch.bincount(of_row).double() / torch.bincount(of_column)
    return row, column, torch.ones_like(of_row), share[of_column]


def _boundaries(line: Tensor) -> Tensor:
    return torch.nn.functional.pad(torch.bincount(line).cumsum(0), (1, 0)).int()
