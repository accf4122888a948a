"""How many of some fitted cameras' boxes the others confirm, beyond chance and without labels."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from sgccca.calibrate.locate import Located
from sgccca.calibrate.pairing import closeness, match

_SPOT = 0.7  # metres
# A fit to cameras that saw different scenes seems to confirm a few visits too, and the more, the
# more of its misfit it can put down to noisy boxes.
_NOISES, _VISITS_NEEDED = (0.025, 0.05, 0.08), (24, 32, 60)
_LEAST_QUALITY, _POOR, _GOOD = 0.1, 0.2, 0.45
_LEAST_BREADTH = 0.18  # metres
OTHER_TIMES = (0.29, 0.62)  # shares of the recording by which chance is measured out of step


@dataclass(frozen=True)
class Confirmation:
    """A visit is one spot in one period, so that someone who stands counts about once."""

    boxes: float  # that the other cameras confirm, less those that they would by chance
    visits: float  # the same, counted by visit
    quality: float  # those as a share of the visits to ground that the others cover: 0 to 1
    breadth: float  # metres: the confirmed visits' standard deviation across their main line

    def convincing(self, noise: float) -> bool:
        needed = float(np.interp(noise, _NOISES, _VISITS_NEEDED))
        if self.quality < _POOR:
            needed *= 1.5
        elif self.quality > _GOOD:
            needed = min(needed, _VISITS_NEEDED[1])
        return bool(self.visits >= needed and self.quality >= _LEAST_QUALITY)

    @property
    def broad(self) -> bool:
        return self.breadth >= _LEAST_BREADTH


def confirmation(
    own: list[Located], others: list[Located], instants: int, periods: int
) -> Confirmation:
    """Of the boxes in `own`, against those in `others`."""
    theirs = np.concatenate([other.ground for other in others])
    spots = np.unique((theirs / _SPOT).round()) * _SPOT
    if len(spots) == 0:
        return Confirmation(0, 0, 0, 0)
    covered = KDTree(np.column_stack([spots.real, spots.imag]))

    parts = []
    for located in own:
        partner, now, chance = _best_matches(located, others, instants)
        shared = covered.query(located.head[:2].T, distance_upper_bound=_SPOT)[0] < np.inf
        period = located.instant * periods // instants
        columns = located.ground, partner, period, now, chance
        parts.append([column[shared] for column in columns])
    ground, partner, period, now, chance = map(np.concatenate, zip(*parts, strict=True))

    spot = np.unique((ground / _SPOT).round(), return_inverse=True)[1]
    visit = spot * periods + period
    weight = 1 / (np.bincount(visit)[visit] + 1)
    visits = max(float(weight @ (now - chance)), 0)
    quality = visits / float(weight @ (1 - chance) + 1)
    return Confirmation(
        float((now - chance).sum()), visits, quality, _breadth(ground, partner, weight * now)
    )


def _best_matches(
    located: Located, others: list[Located], instants: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each box: where a match of it stands, how close the best is, and how close by chance."""
    best = np.zeros((1 + len(OTHER_TIMES), len(located.box)))
    partner = located.ground
    for row, share in zip(best, (0, *OTHER_TIMES), strict=True):
        instant = (located.instant + round(share * instants)) % instants
        for other in others:
            i, j, apart = match(located, other, instant=instant)
            row[i] = np.maximum(row[i], closeness(apart))
            if not share:
                partner[i] = other.ground[j]
    return partner, best[0], best[1:].mean(0)


def _breadth(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> float:
    """From the covariance between two cameras' positions, in which their noises cancel."""
    if weight.sum() == 0:
        return 0
    first, second = (side - np.average(side, weights=weight) for side in (first, second))
    both = np.average(first * second.conj(), weights=weight).real
    difference = abs(np.average(first * second, weights=weight))
    return float(np.sqrt(max(both - difference, 0) / 2))
