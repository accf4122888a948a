"""A tracklet: a second or less of one body, within which nobody can have taken its place."""

import numpy as np

from sgccca.tracking import motion
from sgccca.utils.arrays import NONE
from sgccca.utils.jit import kernel

TRACKLET = np.dtype(
    [
        ("id", "i8"),
        ("body", "i8"),
        ("person", "i8"),
        ("start", "f8"),
        ("end", "f8"),
        ("head", motion.MOTION),  # by its future, with time reversed
        ("tail", motion.MOTION),  # by its past
        ("continuity", "f8"),  # log-odds that it goes on from its body's tracklet before
        ("cameras", "i8"),  # the set of those that saw it
        # These add up along a chain.
        ("support", "f8"),  # log-odds that it is a person
        ("seconds", "f8"),
        ("measured", "f8"),  # those of them in which several cameras saw it
        ("height", "f8"),  # metres × `measured`
        ("clear", "f8"),  # the weight of its look
    ],
    align=True,
)


def tracklets_of(sightings: np.ndarray, gaits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tracklets of `SIGHTING` records, by body and time; and each sighting's index in them."""
    order = sightings["body"].argsort(kind="stable")
    body, tracklet, time, measurement = (
        sightings[name][order] for name in ("body", "tracklet", "time", "measurement")
    )
    born, cut = np.diff(body, prepend=NONE) != 0, np.diff(tracklet, prepend=NONE) != 0
    first, last, member = (
        np.flatnonzero(cut),
        np.flatnonzero(np.roll(cut, -1)),
        np.empty_like(order),
    )
    member[order] = cut.cumsum() - 1
    found = np.empty(len(first), TRACKLET)
    found["id"], found["start"], found["end"] = tracklet[first], time[first], time[last]
    for name in ("body", "person", "continuity"):
        found[name] = sightings[name][order[first]]
    found["tail"] = motion.filtered(time, measurement, born, last, gaits)
    backwards = time[::-1].copy(), measurement[::-1].copy(), np.roll(born, -1)[::-1].copy()
    found["head"] = motion.filtered(*backwards, len(order) - 1 - first[::-1], gaits)[::-1]
    found["cameras"] = np.bitwise_or.reduceat(sightings["cameras"][order], first)
    measured = sightings["seconds"] * (sightings["views"] > 1)
    found["measured"] = np.bincount(member, measured)
    found["height"] = np.bincount(member, measured * sightings["height"])
    for name in ("support", "seconds", "clear"):
        found[name] = np.bincount(member, sightings[name])
    return found, member


def joined(tracklets: np.ndarray, chain: np.ndarray) -> np.ndarray:
    """[chains] one tracklet for each: its last one, with the sums of all."""
    order = np.lexsort([tracklets["end"], chain])
    whole = tracklets[order[np.diff(chain[order], append=NONE) != 0]]
    for name in ("support", "seconds", "measured", "height", "clear"):
        whole[name] = np.bincount(chain, tracklets[name])
    return whole


@kernel
def summed(values: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """[groups, D] the sums of the values [N, D] in each `group` [N]."""
    sums = np.zeros((groups, values.shape[1]), values.dtype)
    for n, d in np.ndindex(values.shape):
        sums[group[n], d] += values[n, d]
    return sums
