"""Which boxes the labels call wrong, and why. It helps to find failures, and is no metric."""

import numpy as np
import pandas as pd

from sgccca.core.recording import FALSE_DETECTION

KINDS = ["", "joined", "split", "false", "missed", "switch"]


class BoxErrors:
    """Judges a recording's boxes, in runs of whole frames and in time order.

    In each frame, groups and labels are paired one to one. A box outside these pairs is `joined`
    to someone else's group, or `split` into a group that is nobody's. A `false` box shares a group
    or has a track, and a `missed` one was left out. At a `switch`, a label is paired with another
    track than the last time.

    Args:
        tracked: Whether a group's number lasts from frame to frame.
    """

    def __init__(self, tracked: bool) -> None:
        self._tracked = tracked
        self._last = pd.DataFrame(columns=["frame", "group", "label"], dtype=np.int64)

    def of(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """[rows] an index into `KINDS`; and the group that the box should have, or -1.

        `table` has `frame`, `group` (-1 if left out) and `label`, as `Recording.identity` has it.
        """
        rows = table[["frame", "group", "label"]].astype(np.int64)
        group, label = rows["group"].to_numpy(), rows["label"].to_numpy()
        kept, real = group >= 0, label >= 0
        pairs = pd.concat([self._last, paired(rows[kept & real])], ignore_index=True)
        self._last = pairs.drop_duplicates("label", keep="last")
        pairs["former"] = pairs.groupby("label")["group"].shift()
        own = rows[["frame", "label"]].merge(pairs, "left").fillna(-1).astype(np.int64)
        owner, former = own["group"].to_numpy(), own["former"].to_numpy()
        taken = rows[["frame", "group"]].merge(pairs, "left")["label"].notna().to_numpy()

        wrong, shared = kept & real & (owner != group), rows.duplicated(["frame", "group"], False)
        switch = self._tracked & kept & ~wrong & (former >= 0) & (former != group)
        faults = [
            wrong & taken,
            wrong,
            kept & (label == FALSE_DETECTION) & (self._tracked | shared.to_numpy()),
            ~kept & real,
            switch,
        ]
        return np.select(faults, range(1, len(KINDS))), np.where(switch, former, owner)


def paired(rows: pd.DataFrame) -> pd.DataFrame:
    """Each frame's groups and labels one to one, those that share most boxes first.

    `rows` and the result, which is in time order, have the columns `frame`, `group` and `label`.
    """
    rest = rows.groupby(list(rows)).size().sort_values(ascending=False, kind="stable")
    candidates, pairs = rest.index.to_frame(index=False), [rows[:0]]
    sides = (["frame", "group"], ["frame", "label"])
    while len(candidates):
        best = ~candidates.duplicated(sides[0]) & ~candidates.duplicated(sides[1])
        pairs.append(candidates[best])
        used = [best.groupby([candidates[key] for key in side]).transform("any") for side in sides]
        candidates = candidates[~used[0] & ~used[1]]
    return pd.concat(pairs, ignore_index=True).sort_values("frame", kind="stable")
