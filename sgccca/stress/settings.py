"""The stress test's options. The defaults are those of "Ranking vs. Assignment", section 6.2."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sgccca.errors import InputError, require_between, require_choice

TRANSFORMS = ("sinkhorn", "row_minmax", "row_softmax", "row_column_softmax")
PARAMETERS = ("tau", "gamma")
LOSSES = ("rank", "drift")

# Appendix E, Eq. 80 and 81.
TAUS = (1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 7e-3, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5)
GAMMAS = (-0.5, -0.25, 0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0)

# Tables 2 to 4, 6 and 7, as changes to the defaults.
ABLATIONS: dict[str, dict[str, Any]] = {
    "no_dustbin": {"dustbin": False},
    "tau_only": {"learn": ("tau",)},
    "gamma_only": {"learn": ("gamma",)},
    "drift_loss_only": {"losses": ("drift",)},
    "rank_loss_only": {"losses": ("rank",)},
    "grid": {"grid": True},
    **{name: {"transform": name} for name in TRANSFORMS[1:]},
}


@dataclass(frozen=True)
class Settings:
    """The comments name the part of the paper that varies each. The defaults suit 0 to 1."""

    transform: str = "sinkhorn"  # or row_minmax, row_softmax, row_column_softmax: Appendix F
    dustbin: bool = True  # Table 2
    tau: float = 0.015  # where the fit starts; it stays there unless `learn` names it
    gamma: float = 0.6  # likewise
    learn: Sequence[str] = PARAMETERS  # Table 3
    losses: Sequence[str] = LOSSES  # Table 4
    grid: bool = False  # take the best AP on Appendix E's grid, in place of gradient descent
    iterations: int = 20  # of Sinkhorn
    steps: int = 50  # of Adam
    learning_rate: float = 0.03
    eta: float = 0.05  # the rank loss's temperature
    fit_pairs: int | None = 500_000  # a larger split is fitted on evenly spaced scenes

    def __post_init__(self) -> None:
        require_choice("transform", self.transform, TRANSFORMS)
        for setting, choices in (("learn", PARAMETERS), ("losses", LOSSES)):
            chosen = getattr(self, setting)
            chosen = (chosen,) if isinstance(chosen, str) else tuple(chosen)
            object.__setattr__(self, setting, chosen)
            for choice in chosen:
                require_choice(setting, choice, choices)
        if not self.losses:
            raise InputError("the stress test has no loss", "choose rank, drift or both")
        for setting in ("tau", "eta", "learning_rate"):
            require_between(setting, getattr(self, setting), 1e-9, 1e9)
        require_between("gamma", self.gamma, -1e9, 1e9)
        require_between("iterations", self.iterations, 1)
        require_between("steps", self.steps, 0)
        if self.fit_pairs is not None:
            require_between("fit_pairs", self.fit_pairs, 1)

    @property
    def parameters(self) -> tuple[str, ...]:
        """Those that the transform has."""
        if self.transform == "row_minmax":
            return ()
        return PARAMETERS if self.transform == "sinkhorn" and self.dustbin else ("tau",)

    @property
    def free(self) -> list[str]:
        """Those that the fit may change."""
        return [name for name in self.parameters if name in self.learn]
