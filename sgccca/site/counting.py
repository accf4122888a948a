"""Who counts as a person: the one rule behind every count, table and page."""

import numpy as np
import pandas as pd

from sgccca.site.layout import Site
from sgccca.tracking.trajectories import summarise

LEAST_STAY = 1.0  # seconds


def least_stay(duration: float) -> float:
    """In a recording of under two seconds, half of it is enough."""
    return min(LEAST_STAY, duration / 2)


def counted_people(paths: pd.DataFrame, site: Site) -> pd.DataFrame:
    """One row for each track that stayed in the area for a second, with what it did in there.

    Shorter visits do not add up, since the position of someone near the edge jitters.
    `paths` are sorted by track and time.
    """
    least = least_stay(np.ptp(paths["time"].to_numpy()) if len(paths) else 0.0)
    if site.area is not None:
        paths = paths[site.holds(paths[["ground_x", "ground_y"]].to_numpy())]
    people = summarise(paths)
    return people[people.pop("longest_visit") >= least - 1e-4].reset_index(drop=True)
