"""Who is who, in memory that does not grow: recent sightings are linked anew, old ones stay."""

import numpy as np

from sgccca.tracking.appearance import Appearance
from sgccca.tracking.bodies.records import SIGHTING
from sgccca.tracking.linking import HORIZON, Chains
from sgccca.tracking.outages import OUTAGE
from sgccca.tracking.tracklets import TRACKLET, joined, summed, tracklets_of
from sgccca.utils.arrays import NONE
from sgccca.utils.workers import one_blas_thread

CONFIRMED = 2.0  # the log-odds from which a track is a person

_REMEMBERED = 500  # people who have left
_CONTEXT = 1.0  # seconds of settled sightings that are kept, to know how their bodies moved


class People:
    """A window of sightings, and a gallery with one tracklet for each person's settled past.

    Attributes:
        appearance: What has been learnt of the features.
        count: The people so far, false ones included. They are numbered from 0.
        published: Those whose numbers a live user has heard. Such a number outlasts any other.
        outages: The cameras' recent `OUTAGE` records.
    """

    saved = (
        *("appearance", "count", "published", "_settled"),
        *("_sightings", "_looks", "_gallery", "_gallery_looks"),
    )

    def __init__(self, appearance: Appearance) -> None:
        self.appearance, self.count, self.published = appearance, 0, set[int]()
        self._sightings, self._looks = [np.empty(0, SIGHTING)], list[np.ndarray]()
        self._gallery, self._gallery_looks = np.empty(0, TRACKLET), np.empty((0, 0), np.float32)
        self._settled = -np.inf  # a whole second, which no tracklet straddles
        self.outages = np.empty(0, OUTAGE)

    def add(self, sightings: np.ndarray, looks: np.ndarray) -> None:
        """`looks` [sightings, D] are as `Appearance` has them, and D is 0 without features."""
        self._sightings.append(sightings)
        self._looks.append(looks)

    @one_blas_thread()
    def link(self, gaits: np.ndarray, settle: float) -> tuple[np.ndarray, np.ndarray]:
        """Link the window, and settle what lies before the whole second `settle`.

        Returns:
            The window's tracklets with their `person`, and for each the sum of its whole chain.
            Someone keeps the person that their earliest tracklet had.
        """
        self.appearance.balance()
        sightings = np.concatenate(self._sightings, dtype=SIGHTING)
        tracklets, member = tracklets_of(sightings, gaits)
        width = max(part.shape[1] for part in (self._gallery_looks, *self._looks))
        looks = np.concatenate(
            [np.empty((0, width), "f4"), *(_widened(part, width) for part in self._looks)]
        )
        recent = tracklets["start"] >= self._settled
        own, own_looks = tracklets[recent], summed(looks, member, len(tracklets))[recent]
        if width:
            self._learn(own, own_looks, settle)

        nodes = np.concatenate([self._gallery, own], dtype=TRACKLET)
        node_looks = np.concatenate([_widened(self._gallery_looks, width), own_looks])
        order = np.lexsort([nodes["end"], nodes["body"]])
        chain = np.empty(len(nodes), np.int64)
        # Offline, a batch may reach beyond the window, and its size must change nothing.
        outages = self.outages[self.outages["end"] <= sightings["time"].max(initial=0) + 1e-3]
        chains = Chains(nodes[order], node_looks[order], self.appearance, gaits, outages)
        chain[order] = chains.solve()
        nodes["person"] = self._named(nodes, chain)[chain]
        window = slice(len(self._gallery), None)
        tracklets["person"][recent] = nodes["person"][window]
        sightings["person"] = tracklets["person"][member]

        self._settled = max(self._settled, settle)
        self._settle(nodes, node_looks, chain)
        kept = sightings["time"] >= self._settled - _CONTEXT
        self._sightings, self._looks = [sightings[kept]], [looks[kept]]
        if len(self.published) > 2 * _REMEMBERED:
            self.published &= set(nodes["person"].tolist())
        return nodes[window], joined(nodes, chain)[chain[window]]

    def rescale(self, scale: float, shift: np.ndarray) -> None:
        """Every place p is now scale · p + shift."""
        for sightings in self._sightings:
            sightings["measurement"] *= scale ** np.array([1, 1, 2, 2, 2])
            sightings["measurement"][:, :2] += shift
            sightings["height"] *= scale
        self._gallery["tail"]["mean"] *= scale
        self._gallery["tail"]["mean"][..., :2] += shift
        self._gallery["height"] *= scale

    def _learn(self, tracklets: np.ndarray, looks: np.ndarray, settle: float) -> None:
        """Appearance is fitted to the look of each real body in each second."""
        body = np.unique(tracklets["body"], return_inverse=True)[1]
        real = np.bincount(body, tracklets["support"])[body] > CONFIRMED
        key, second = np.unique(
            tracklets["body"] + 1j * np.floor(tracklets["start"]), return_inverse=True
        )
        clear = np.bincount(second, tracklets["clear"] * real, len(key))
        seen = clear > 0.25
        key, looks = key[seen], summed(looks, second, len(key))[seen] / clear[seen, None]
        self.appearance.fit(key, looks)
        self.appearance.remember(key[key.imag < settle], looks[key.imag < settle])

    def _named(self, nodes: np.ndarray, chain: np.ndarray) -> np.ndarray:
        """[chains] each one's person."""
        person, taken = np.full(chain.max(initial=NONE) + 1, NONE), set()
        unpublished = np.array(
            [own not in self.published for own in nodes["person"].tolist()], bool
        )
        order = np.lexsort([nodes["start"], unpublished])
        order = order[nodes["person"][order] != NONE]
        for own, claim in dict.fromkeys(
            zip(chain[order].tolist(), nodes["person"][order].tolist(), strict=True)
        ):
            if person[own] == NONE and claim not in taken:
                person[own] = claim
                taken.add(claim)
        new = np.flatnonzero(person == NONE)
        person[new], self.count = self.count + np.arange(len(new)), self.count + len(new)
        return person

    def _settle(self, nodes: np.ndarray, looks: np.ndarray, chain: np.ndarray) -> None:
        old = nodes["start"] < self._settled
        member = np.unique(chain[old], return_inverse=True)[1]
        gallery = joined(nodes[old], member)
        gallery["start"], gallery["continuity"] = -np.inf, 0.0  # nothing can come before it
        present = gallery["end"] >= self._settled - HORIZON
        gone = np.flatnonzero(~present & (gallery["support"] > 0))
        kept = np.append(
            gone[gallery["end"][gone].argsort()][-_REMEMBERED:], np.flatnonzero(present)
        )
        self._gallery, self._gallery_looks = (
            gallery[kept],
            summed(looks[old], member, len(gallery))[kept],
        )


def _widened(looks: np.ndarray, width: int) -> np.ndarray:
    """A live system may give features at some instants only."""
    return looks if looks.shape[1] == width else np.zeros((len(looks), width), np.float32)
