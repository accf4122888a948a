"""What features say of who is who, learnt from the recording itself and without labels.

The model is probabilistic linear discriminant analysis (Ioffe 2006), with tracks for classes: a
look is its person's own, plus what changes as they move. What changes is measured between looks of
one track that lie seconds apart. So features that do not tell this recording's people apart, as
when all wear one shirt, say nothing.
"""

from functools import lru_cache

import numpy as np

_WIDTH = 128  # values; longer features are projected, which keeps their distances
_DIRECTIONS = 24
_LAGS = 2, 4, 7  # seconds between the looks that are compared
_REMEMBERED = 3_000  # looks of one second
_LASTING = 0.25  # the share of a look's noise that no length of time averages out
_EVIDENCE = 0.7  # the weight of the log-likelihood ratio, since the noise is not quite Gaussian
_FEW = 20  # seconds of people, from which the fit is half believed
_SLIGHT = 3e-5  # a variance of unit features that is taken for noise, however steady it is
_LEAST_NOISE = 0.02  # of the variance in any direction


class Appearance:
    """Looks [N, D] are sums of centred features, whose weights [N] count seconds in clear view."""

    saved = "_total", "_boxes", "_cast", "_seconds", "_projection", "_mean", "_noise", "_evidence"

    def __init__(self) -> None:
        self._total, self._boxes = np.zeros((0, 0)), np.zeros(0)  # [C, D] and [C]
        self._cast = self._total
        self._seconds: list[tuple[np.ndarray, np.ndarray]] = []  # track and second, and look
        self._projection: np.ndarray | None = None  # [D, K]
        self._mean, self._noise, self._evidence = np.zeros(0), np.zeros(0), 0.0  # [D] and [K]

    def centred(
        self, features: np.ndarray, camera: np.ndarray, weight: np.ndarray, cameras: int
    ) -> np.ndarray:
        """[N, D] features less their camera's colour cast, times their `weight` [N]."""
        if features.shape[1] > _WIDTH:
            features = features @ _random_projection(features.shape[1])
        if not len(self._boxes):
            self._total, self._cast = np.zeros((2, cameras, features.shape[1]))
            self._boxes = np.zeros(cameras)
        member = (camera == np.arange(cameras)[:, None]) * weight  # [C, N]
        self._total += member @ features
        self._boxes += member.sum(1)
        return ((features - self._cast[camera]) * weight[:, None]).astype(np.float32)

    def balance(self) -> None:
        """Each camera's cast is how its features so far differ from those of all cameras."""
        overall = self._total.sum(0) / (self._boxes.sum() + 1e-9)
        self._cast = (self._total - self._boxes[:, None] * overall) / (self._boxes[:, None] + 1)

    def remember(self, key: np.ndarray, look: np.ndarray) -> None:
        """Keep mean looks [N, D] of one second for later fits; `key` [N] is track + i·second."""
        keys, looks = (
            np.concatenate(part) for part in zip(*self._seconds, (key, look), strict=True)
        )
        self._seconds = [(keys[-_REMEMBERED:], looks[-_REMEMBERED:].astype(np.float32))]

    def fit(self, key: np.ndarray, look: np.ndarray) -> None:
        """Find the directions in which people differ, from these looks and the remembered ones."""
        key, look = (np.concatenate(part) for part in zip(*self._seconds, (key, look), strict=True))
        if not len(key):
            return
        order = key.argsort()
        key, look = key[order], look[order]
        wanted = key + 1j * np.array(_LAGS)[:, None]
        later = key.searchsorted(wanted).clip(max=len(key) - 1)
        found = key[later] == wanted
        first, second = found.nonzero()[1], later[found]
        samples = len(np.unique(first))
        if (directions := min(_DIRECTIONS, samples // 4, look.shape[1])) == 0:
            return
        self._mean, self._evidence = look.mean(0), _EVIDENCE * samples / (samples + _FEW)
        look = look - self._mean
        variance, axes = np.linalg.eigh(look.T @ look / len(look))
        variance = variance[-directions:].clip(0) + _SLIGHT
        whiten = axes[:, -directions:] / np.sqrt(variance)
        change = (look[first] - look[second]) @ whiten
        noise, turn = np.linalg.eigh(
            change.T @ change / (2 * len(change)) + np.diag(_SLIGHT / variance)
        )
        # With few samples some direction is steady by chance (Marchenko and Pastur 1967).
        noise = noise / (1 - np.sqrt(directions / samples)) ** 2 + _LEAST_NOISE
        self._projection, self._noise = (whiten @ turn)[:, noise < 1], noise[noise < 1]

    @property
    def informative(self) -> bool:
        """Whether people differ, in some direction, by more than one second's noise."""
        return self._projection is not None and bool((self._noise < 0.5).any())

    def project(self, look: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """[N, K] looks in the fitted directions. They still add up."""
        if not self.informative:
            return np.empty((len(look), 0))
        return (look - weight[:, None] * self._mean) @ self._projection

    def same(
        self, look: np.ndarray, weight: np.ndarray, a: np.ndarray, b: np.ndarray
    ) -> np.ndarray:
        """[E] the log-likelihood ratio that the projected looks `a` and `b` [E] show one person."""
        if not look.shape[1]:
            return np.zeros(len(a))
        weight = weight[:, None] + 1e-9
        noise = self._noise * (_LASTING + (1 - _LASTING) / weight)
        return self._evidence * same_source(look / weight, noise, 1 - self._noise, a, b).sum(1)


def same_source(
    value: np.ndarray, noise: np.ndarray, spread: np.ndarray | float, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """log p(b | a) / p(b) for values that are a source of variance `spread`, plus `noise`."""
    total = spread + noise
    gain = spread / total[a]
    left = total[b] - gain * spread
    squares = value[b] ** 2 / total[b] - (value[b] - gain * value[a]) ** 2 / left
    return 0.5 * (squares + np.log(total[b] / left))


@lru_cache(2)
def _random_projection(width: int) -> np.ndarray:
    return np.linalg.qr(np.random.default_rng(0).normal(size=(width, _WIDTH)))[0].astype(np.float32)
