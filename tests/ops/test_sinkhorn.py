import numpy as np
import ot
import pytest
import torch

from sgccca.errors import InputWarning
from sgccca.ops.matching import Matrices
from sgccca.ops.sinkhorn import DustbinSinkhorn

SHAPES = [(1, 1), (1, 5), (6, 1), (3, 3), (4, 7), (40, 25)]


def made(shapes=SHAPES, decimals=9):
    random = np.random.default_rng(0)
    matrices = [torch.from_numpy(random.random(shape).round(decimals)) for shape in shapes]
    return matrices, Matrices.full(*torch.tensor(shapes).T), flat(matrices)


def flat(matrices):
    return torch.cat([torch.as_tensor(matrix).flatten() for matrix in matrices])


def augmented(matrix, gamma):
    n, m = matrix.shape
    scores = torch.nn.functional.pad(matrix - gamma, (0, 1, 0, 1)) + gamma
    mu, nu = torch.tensor([1.0] * n + [m]).double(), torch.tensor([1.0] * m + [n]).double()
    return scores, mu / (n + m), nu / (n + m)


def algorithm_1(matrix, tau, gamma, iterations=20):
    scores, mu, nu = augmented(matrix, gamma)
    z, v = scores / tau, torch.zeros_like(nu)
    for _ in range(iterations):
        u = mu.log() - (z + v).logsumexp(1)
        v = nu.log() - (z + u[:, None]).logsumexp(0)
    return (z + u[:, None] + v).exp()[:-1, :-1] / mu[0]


@pytest.mark.parametrize("tau", [1e-4, 1e-3, 0.015, 0.5])
@pytest.mark.parametrize("iterations", [1, 2, 20, 150])
def test_values_and_gradients_are_those_of_algorithm_1(tau, iterations):
    matrices, layout, score = made()
    tau, gamma = (torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (tau, 0.6))
    found = DustbinSinkhorn(layout)(score, tau, gamma, iterations)
    expected = flat([algorithm_1(matrix, tau, gamma, iterations) for matrix in matrices])
    torch.testing.assert_close(found, expected, atol=1e-9, rtol=0)
    slopes = [torch.autograd.grad(x.square().sum(), (tau, gamma)) for x in (found, expected)]
    torch.testing.assert_close(*slopes, atol=1e-4, rtol=1e-6)


@pytest.mark.parametrize("dustbin", [True, False])
def test_the_gradient_of_the_scores(dustbin):
    _, layout, score = made([(2, 3), (3, 1)])
    sinkhorn = DustbinSinkhorn(layout, dustbin)
    assert torch.autograd.gradcheck(lambda s: sinkhorn(s, 0.1, 0.5), score.requires_grad_())


@pytest.mark.parametrize("decimals", [1, 9])
def test_converged_plans_equal_pot(decimals):
    matrices, layout, score = made(decimals=decimals)

    def plan(scores, mu, nu):
        problem = np.asarray(mu), np.asarray(nu), -scores.numpy()
        return ot.sinkhorn(*problem, 0.1, numItermax=10_000, stopThr=1e-13) / float(mu[0])

    with_bins = [plan(*augmented(matrix, 0.6))[:-1, :-1] for matrix in matrices]
    without = [plan(m, ot.unif(m.shape[0]), ot.unif(m.shape[1])) for m in matrices]
    for dustbin, expected in ((True, with_bins), (False, without)):
        found = DustbinSinkhorn(layout, dustbin)(score, 0.1, 0.6, 10_000, tolerance=1e-11)
        torch.testing.assert_close(found, flat(expected), atol=1e-8, rtol=0)


def test_it_warns_if_it_does_not_converge():
    _, layout, score = made()
    with pytest.warns(InputWarning, match="still off"):
        DustbinSinkhorn(layout)(score, 1e-3, 0.6, iterations=3, tolerance=1e-9)


@pytest.mark.parametrize(("step", "iterations"), [(2, 20), (40, 1), (40, 20)])
def test_unlisted_entries_get_no_mass_in_any_order_and_any_parts(monkeypatch, step, iterations):
    monkeypatch.setattr("sgccca.ops.sinkhorn._PART_SIZE", 10)
    matrices, full, score = made()
    kept = torch.randperm(len(score), generator=torch.Generator().manual_seed(0))[::step]
    layout = Matrices(full.height, full.width, full.matrix[kept], full.row[kept], full.column[kept])
    masked = torch.full_like(score, -1e9).index_copy(0, kept, score[kept])
    parts = masked.split([matrix.numel() for matrix in matrices])
    expected = flat(
        [algorithm_1(p.view(s), 0.05, -0.2, iterations) for p, s in zip(parts, SHAPES, strict=True)]
    )
    found = DustbinSinkhorn(layout)(score[kept], 0.05, -0.2, iterations)
    torch.testing.assert_close(found, expected[kept])
    assert DustbinSinkhorn(layout, dustbin=False)(score[kept], 1e-4, 0).isfinite().all()


def test_the_cost_follows_the_entries_and_not_the_size_of_the_matrices():
    size, first = torch.full((100_000,), 10**9), torch.zeros(2, dtype=torch.long)
    layout = Matrices(size, size, torch.tensor([5, 70_000]), first, first)
    low, high = DustbinSinkhorn(layout)(torch.tensor([0.1, 3.0]), 0.1, 0.5)
    assert 0 < low < 0.1 < 0.9 < high <= 1


def test_matrices_without_entries():
    matrices, layout, score = made([(0, 3), (2, 2), (2, 0)])
    expected = algorithm_1(matrices[1], 0.1, 0.6).flatten()
    torch.testing.assert_close(DustbinSinkhorn(layout)(score, 0.1, 0.6), expected)
    _, layout, score = made([(0, 3)])
    assert DustbinSinkhorn(layout)(score, 0.1, 0.6).shape == (0,)


def test_no_tensor_is_made_on_the_default_device():
    """With the default set to `meta`, such a tensor fails as a CPU one would beside a GPU's."""
    matrices = Matrices.full(torch.tensor([2, 3]), torch.tensor([3, 2]))
    score = torch.linspace(0, 1, 12)
    expected = DustbinSinkhorn(matrices)(score, 0.1, 0.5)
    with torch.device("meta"):
        found = DustbinSinkhorn(matrices)(score, 0.1, 0.5)
    assert torch.equal(found, expected)
