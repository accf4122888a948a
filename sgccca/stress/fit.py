"""Fits the temperature τ and the dustbin score γ to fixed scores (section 5.2, Appendix E)."""

from dataclasses import replace
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from sgccca.errors import InputError
from sgccca.metrics.assignment import best_threshold
from sgccca.metrics.ranking import ranking_metrics
from sgccca.metrics.scores import PairScores
from sgccca.stress.settings import GAMMAS, TAUS, Settings
from sgccca.stress.transforms import Transform, prepare

_COMPARISONS = 1_000_000
_TILE = 20


@torch.inference_mode(False)
def fit(scores: PairScores, settings: Settings) -> Settings:
    """The settings, with the fitted `tau` and `gamma`."""
    if not settings.free:
        return settings
    scores = scores.subsampled(settings.fit_pairs)
    if scores.positive.all() or not scores.positive.any():
        raise InputError(
            f"the stress test has no {'false' if scores.positive.any() else 'true'} pair to fit on",
            "it needs scored pairs that show one person, and scored pairs that show two",
            scores.name,
        )
    # The clone leaves Lightning's inference mode, whose tensors autograd refuses.
    transform = prepare(scores.matrices, scores.score.clone(), settings)
    return (_search_grid if settings.grid else descend)(scores, transform, settings)


def descend(scores: PairScores, transform: Transform, settings: Settings) -> Settings:
    """Full-batch Adam on Eq. 30. It learns log τ, since one step could make τ itself negative."""
    log_tau = torch.tensor(settings.tau, dtype=torch.float64).log()
    gamma = torch.tensor(settings.gamma, dtype=torch.float64)
    free = [{"tau": log_tau, "gamma": gamma}[name].requires_grad_() for name in settings.free]
    optimiser = torch.optim.Adam(free, settings.learning_rate)
    objective = Objective(scores, settings)
    for _ in range(settings.steps):
        optimiser.zero_grad()
        with torch.enable_grad():
            objective(transform(log_tau.exp(), gamma)).backward()
        optimiser.step()
    found: dict[str, Any] = {"tau": log_tau.exp().item(), "gamma": gamma.item()}
    try:
        return replace(settings, **{name: found[name] for name in settings.free})
    except InputError as error:
        cause = f"the stress test has diverged ({error.cause})"
        raise InputError(cause, "lower its learning rate", scores.name) from None


def _search_grid(scores: PairScores, transform: Transform, settings: Settings) -> Settings:
    taus = TAUS if "tau" in settings.free else [settings.tau]
    gammas = GAMMAS if "gamma" in settings.free else [settings.gamma]
    tau, gamma = max(
        product(taus, gammas),
        key=lambda point: float(ranking_metrics(scores.rescored(transform(*point)))["ap"]),
    )
    return replace(settings, tau=tau, gamma=gamma)


class Objective:
    """Eq. 30: the sum of the chosen losses, as a function of the transformed scores [E]."""

    def __init__(self, scores: PairScores, settings: Settings) -> None:
        self._settings = settings
        self._true, self._false = _comparisons(scores.positive)
        raw_matches = scores.matched(best_threshold(scores))
        self._matched = torch.zeros_like(scores.score).index_fill_(0, raw_matches, 1)

    def __call__(self, transformed: Tensor) -> Tensor:
        losses = {"rank": self._rank, "drift": self._drift}
        return torch.stack([losses[name](transformed) for name in self._settings.losses]).sum()

    def _rank(self, transformed: Tensor) -> Tensor:
        """Eq. 28: the mean of softplus((false − true) / η) over true and false pairs."""
        margin = (transformed / self._settings.eta).float()
        return _RankLoss.apply(margin.take(self._true), margin.take(self._false)).double()

    def _drift(self, transformed: Tensor) -> Tensor:
        """Eq. 29: cross-entropy with the raw matches, of logits standardised over the split."""
        centred = transformed - transformed.mean()
        deviation = (centred.square().mean() + 1e-30).sqrt()  # has a gradient if all are equal
        return binary_cross_entropy_with_logits(centred / (deviation + 1e-6), self._matched)


class _RankLoss(torch.autograd.Function):
    """The mean softplus of false [Q, T] minus true [P, T] within each tile.

    Its slopes are summed a slice at a time, so the million differences are never stored.
    """

    @staticmethod
    def forward(context: Any, true: Tensor, false: Tensor) -> Tensor:
        total, by_true, by_false = true.new_zeros(()), torch.zeros_like(true), []
        for part in false.chunk(_TILE):
            shortfall = (part - true[:, None]).clamp_(min=-50)  # keeps the slope above 0
            slope = shortfall.sigmoid()
            by_true -= slope.sum(1)
            by_false.append(slope.sum(0))
            total += shortfall.sub_(slope.log_()).sum()  # softplus(x) = x - log sigmoid(x)
        count = len(true) * false.numel()
        context.slopes = by_true / count, torch.cat(by_false) / count
        return total / count

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        return tuple(gradients[0] * slope for slope in context.slopes)


def _comparisons(positive: Tensor) -> tuple[Tensor, Tensor]:
    """Tiles of true [P, T] and false [Q, T] pairs; the rank loss compares all within a tile.

    One tile holds everything, up to a million comparisons. Beyond that, a million are drawn once,
    with a fixed seed, as small tiles: far fewer scores are then gathered than compared.
    """
    true, false = positive.nonzero().squeeze(1), (~positive).nonzero().squeeze(1)
    if len(true) * len(false) <= _COMPARISONS:
        return true[:, None], false[:, None]
    generator = torch.Generator().manual_seed(0)

    def tiles(pairs: Tensor) -> Tensor:
        shuffled = pairs[torch.randperm(len(pairs), generator=generator)]
        drawn = shuffled[torch.arange(_COMPARISONS // _TILE) % len(pairs)]
        return drawn.view(-1, _TILE).T.contiguous()

    return tiles(true), tiles(false)
