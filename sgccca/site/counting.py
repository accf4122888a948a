"""Who counts as a person: the one rule behind every count, table and page."""

import numpy as np
import pandas as pd

from sgccca.geometry.outline import Outline
from sgccca.geometry.rig import Rig
from sgccca.site.area import inside
from sgccca.tracking.trajectories import summarise

LEAST_STAY = 1.0  # seconds


def counted_people(paths: pd.DataFrame, area: Outline | None, rig: Rig) -> pd.DataFrame:
    """One row for each track that stayed in the area for a second, with what it did in there.

    Shorter visits do not add up, since the position of someone near the edge jitters. In a
    recording of under two seconds, half of it is enough. `paths` are sorted by track and time.
    """
    least = min(LEAST_STAY, np.ptp(paths["time"].to_numpy()) / 2) if len(paths) else 0.0
    if area is not None:
        paths = paths[inside(area, rig, paths[["ground_x", "ground_y"]].to_numpy())]
    people = summarise(paths)
    return people[people.pop("longest_visit") >= least - 1e-4].reset_index(drop=True)
