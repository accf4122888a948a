"""The two theorems of "Ranking vs. Assignment"."""

from itertools import combinations, permutations

import numpy as np
import pytest
import torch

from sgccca.io.scores.matrices import pair_scores
from sgccca.metrics.evaluation import score
from sgccca.ops.sinkhorn import _Sinkhorn


def scored(matrix, matching, threshold=None):
    rows, columns = list(range(len(matrix))), list(range(100, 100 + len(matrix[0])))
    for row, column in matching:
        columns[column] = row
    return score(pair_scores([matrix], [rows], [columns]), threshold)


def best_matchings(matrix, size):
    """(weight, matching) of every matching of this size, the heaviest first."""
    found = [
        (matrix[rows, columns].sum(), list(zip(rows, columns, strict=True)))
        for rows in combinations(range(matrix.shape[0]), size)
        for columns in permutations(range(matrix.shape[1]), size)
    ]
    return sorted(found, reverse=True)


def appendix_b(matrix, k, tau):
    """Eq. 33 to 35 and 48."""
    (m, n), weight = matrix.shape, best_matchings(matrix, k)[0][0]
    larger = range(k + 1, min(m, n) + 1)
    penalty = max([0] + [(best_matchings(matrix, r)[0][0] - weight) / (r - k) for r in larger]) + 1
    square = torch.zeros(m + n - k, m + n - k, dtype=torch.float64)
    square[:m, :n], square[m:, n:] = torch.from_numpy(matrix), -penalty
    ones = torch.ones(len(square))
    sinkhorn = _Sinkhorn(*torch.ones_like(square).nonzero().T, ones, ones)
    plan = sinkhorn(square.flatten() / tau, iterations=100_000, tolerance=2e-3)
    return plan.exp().view(square.shape)[:m, :n].numpy()


def check_theorem_1(matrix, k):
    (weight, matching), (runner_up, _) = best_matchings(matrix, k)[:2]
    transformed = appendix_b(matrix, k, tau=(weight - runner_up) / 15)
    expected = np.zeros_like(matrix)
    expected[tuple(zip(*matching, strict=True))] = 1
    np.testing.assert_allclose(transformed, expected, atol=0.03)
    after = scored(transformed, matching)
    assert (after["ap"], after["fpr95"]) == (1, 0)
    return scored(matrix, matching)


def test_theorem_1_on_equation_59():
    before = check_theorem_1(np.array([[0.49, 0.50, 0.20], [0.44, 0.48, 0.22]]), k=2)
    assert before["acc"] == 1
    assert (before["ap"], before["fpr95"]) == pytest.approx(((1 / 2 + 2 / 3) / 2, 1 / 4))


@pytest.mark.filterwarnings("ignore::sgccca.errors.InputWarning")
def test_theorem_1_on_generated_cases():
    random, before = np.random.default_rng(0), []
    for m, n, k in [(2, 2, 2), (3, 3, 3), (3, 4, 2), (4, 3, 3), (4, 4, 1), (4, 5, 3)] * 2:
        before.append(check_theorem_1(random.random((m, n)), k)["ap"])
    assert min(before) < 1


def check_theorem_2(matrix, threshold):
    found = scored(matrix, [(i, i) for i in range(len(matrix) - 1)], threshold)
    assert (found["ap"], found["fpr95"]) == (1, 0)
    assert {found[k] for k in ("precision", "recall", "acc", "ipaa80", "ipaa90", "ipaa100")} == {0}


def test_theorem_2_on_equation_79():
    check_theorem_2([[0.90, 0.89, 0.01], [0.01, 0.90, 0.89], [0.89, 0.01, 0.01]], 0.5)


@pytest.mark.parametrize("shared", [1, 2, 3, 7, 30])
def test_theorem_2_on_generated_cases(shared):
    random = np.random.default_rng(shared)
    c, b = np.sort(random.random(2))
    a = b + random.uniform(0.1, 0.9) * (b - c) / shared  # Eq. 20
    matrix = np.where(np.roll(np.eye(shared + 1), 1, axis=1), b, c)
    matrix[range(shared), range(shared)] = a
    for threshold in ((b + c) / 2, b):
        check_theorem_2(matrix, threshold)
