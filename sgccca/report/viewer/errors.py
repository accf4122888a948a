"""Which boxes the labels call wrong, and why."""

import numpy as np
import pandas as pd

# A box's error is an index into this list, whose names viewer.js knows.
KINDS = ["", "joined", "split", "false", "missed", "switch"]


def find_errors(table: pd.DataFrame) -> np.ndarray:
    """[rows] an index into `KINDS`, which is 0 for a box that is right or has no `label`.

    In each frame, groups and labels are paired one to one, those that share most boxes first.
    A box outside these pairs is `joined` to someone else's group, or `split` into a group that is
    nobody's. A `false` box shares a group or has a track, and a `missed` one was left out. At a
    `switch`, a label is paired with another track than the last time.
    """
    errors, labelled = np.zeros(len(table), int), table["label"].notna().to_numpy()
    table = table[labelled]
    label = np.where(table["label"] == "", -1, pd.factorize(table["label"], sort=True)[0])
    rows = table[["frame", "group"]].assign(label=label)
    kept, real, tracked = rows["group"].to_numpy() >= 0, label >= 0, "track" in table
    pairs = _pair(rows[kept & real])
    switches = pairs[pairs.groupby("label")["group"].diff().fillna(0) != 0]

    def among(others: pd.DataFrame) -> np.ndarray:
        return pd.MultiIndex.from_frame(rows[others.columns]).isin(pd.MultiIndex.from_frame(others))

    wrong = kept & real & ~among(pairs)
    faults = [
        wrong & among(pairs[["frame", "group"]]),
        wrong,
        kept & ~real & (tracked | rows.duplicated(["frame", "group"], keep=False).to_numpy()),
        ~kept & real,
        tracked & among(switches),
    ]
    errors[labelled] = np.select(faults, range(1, len(KINDS)))
    return errors


def _pair(rows: pd.DataFrame) -> pd.DataFrame:
    """The (frame, group, label) of the pairs, in time order."""
    rest = rows.groupby(list(rows)).size().sort_values(ascending=False, kind="stable")
    candidates, pairs = rest.index.to_frame(index=False), [rows[:0]]
    sides = (["frame", "group"], ["frame", "label"])
    while len(candidates):
        best = ~candidates.duplicated(sides[0]) & ~candidates.duplicated(sides[1])
        pairs.append(candidates[best])
        used = [best.groupby([candidates[key] for key in side]).transform("any") for side in sides]
        candidates = candidates[~used[0] & ~used[1]]
    return pd.concat(pairs, ignore_index=True).sort_values("frame", kind="stable")
