"""Fits the temperature τ and the dustbin score γ to fixed scores (section 5.2, Appendix E)."""

from dataclasses import replace
from itertools import product
from typing import Any

import torch

from sgccca.errors import InputError
from sgccca.metrics.ranking import ranking_metrics
from sgccca.metrics.scores import PairScores
from sgccca.stress.objective import Objective
from sgccca.stress.settings import GAMMAS, TAUS, Settings
from sgccca.stress.transforms import Transform, prepare


@torch.inference_mode(False)
def fit(scores: PairScores, settings: Settings) -> Settings:
    """The settings, with the fitted `tau` and `gamma`."""
    if not settings.free:
        return settings
    scores = scores.thinned(settings.fit_pairs)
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
