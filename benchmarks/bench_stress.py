"""The stress test: its fit beside a loop over matrices, and the whole of it on a large rig."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from benchmarks.recordings import like_terrace_video
from benchmarks.scored import answers, updated
from benchmarks.timing import Timing, seconds
from sgccca.methods.appearance import Appearance
from sgccca.metrics.evaluation import evaluate
from sgccca.metrics.ranking import RankingMetrics
from sgccca.metrics.scores import PairScores
from sgccca.metrics.truth import Truth
from sgccca.stress.fit import descend, fit
from sgccca.stress.settings import Settings
from sgccca.stress.transforms import Transform
from sgccca.stress.trial import stress_test

_VALIDATION = slice(288, 346)
_LOOPED_STEPS = 2  # all 50 would take minutes, and every step costs the same


def measure() -> Iterator[Timing]:
    recording = like_terrace_video()
    validation = recording.at_frames(recording.frames[_VALIDATION])
    scores = updated(RankingMetrics(), answers(Appearance(), validation)).scores()
    settings, short = Settings(), Settings(steps=_LOOPED_STEPS)

    batched, looped = fit(scores, short), descend(scores, _one_by_one(scores), short)
    torch.testing.assert_close([looped.tau, looped.gamma], [batched.tau, batched.gamma])
    yield Timing(
        f"Stress test's fit, {len(scores.matrices)} matrices of {recording.name}",
        "step",
        seconds(lambda: fit(scores, settings)) / settings.steps,
        "Algorithm 1 on one matrix at a time",
        seconds(lambda: descend(scores, _one_by_one(scores), short), 2) / short.steps,
    )

    sparse = _large_rig()
    yield Timing(
        f"Stress test, {len(sparse.score):,} pairs of a rig with 256 cameras",
        "run",
        seconds(lambda: stress_test(sparse), 1),
        "scoring them once",
        seconds(lambda: evaluate(sparse.rescored(sparse.score)).values),
    )


def _large_rig(frames: int = 3, cameras: int = 256, pairs: int = 32_000) -> PairScores:
    """Cameras in a row, that see 40 people each. Few pairs have a score; half of them are true."""
    scene, camera, box = torch.cartesian_prod(
        *map(torch.arange, (frames, cameras, 40))
    ).T.contiguous()
    truth = Truth(
        torch.arange(frames), torch.full((frames,), cameras), scene, camera, 8 * camera + box
    )
    generator = torch.Generator().manual_seed(0)
    chosen = torch.randperm(truth.true_pairs.shape[1], generator=generator)[: pairs // 2]
    true = truth.true_pairs[:, chosen]
    listed = torch.cat([true, true + torch.tensor([[0], [1]])], 1)  # and with the next box
    score = 0.7 * torch.rand(pairs, generator=generator).double()
    return PairScores(truth, listed, score + 0.3 * (torch.arange(pairs) < pairs // 2))


def _one_by_one(scores: PairScores) -> Transform:
    layout = scores.matrices
    order = layout.matrix.argsort(stable=True)
    parts = scores.score[order].split((layout.height * layout.width).tolist())
    matrices = [part.view(n, -1) for part, n in zip(parts, layout.height.tolist(), strict=True)]
    restore = order.argsort()
    return lambda tau, gamma: torch.cat([_algorithm_1(m, tau, gamma) for m in matrices])[restore]


def _algorithm_1(matrix: Tensor, tau: Tensor | float, gamma: Tensor | float) -> Tensor:
    n, m = matrix.shape
    z = (pad(matrix - gamma, (0, 1, 0, 1)) + gamma) / tau
    log_mu, log_nu = z.new_tensor([1] * n + [m]).log(), z.new_tensor([1] * m + [n]).log()
    v = torch.zeros_like(log_nu)
    for _ in range(Settings.iterations):
        u = log_mu - (z + v).logsumexp(1)
        v = log_nu - (z + u[:, None]).logsumexp(0)
    return (z + u[:, None] + v)[:n, :m].exp().flatten()
