"""How many people a table of tracks shows, by the rule of `sgccca track`."""

import numpy as np

from sgccca.core.pace import rate_of_motion
from sgccca.core.recording import Recording
from sgccca.core.scenes import to_batch
from sgccca.core.timeline import USUAL_RATE
from sgccca.geometry.outline import Outline
from sgccca.report.viewer.answers import GROUND_COLUMNS
from sgccca.site import counted_people


def people_in(predicted: Recording, stated: Recording, area: Outline | None) -> int:
    """`predicted` has the viewer's columns, and `stated` the rig's own boxes with their times."""
    tracked = predicted.table[predicted.table["group"] >= 0]
    paths = tracked.groupby(["group", "frame"])[GROUND_COLUMNS].mean().reset_index()
    if "time" in stated.table and len(
        timed := stated.table.groupby("frame")["time"].min().dropna()
    ):
        time = np.interp(paths["frame"], timed.index, timed)
    else:
        rate = stated.fps or rate_of_motion(to_batch(predicted)) or USUAL_RATE
        time = paths["frame"].to_numpy() / rate
    return len(counted_people(paths.assign(track=paths["group"], time=time), area, stated.rig))
