"""The last step of every format that is read whole."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from sgccca.io.box_files.classes import marking_people
from sgccca.io.box_files.pictures import Numbering
from sgccca.io.box_files.record import BoxFile, Request, as_table, with_people


def listed_boxes(
    path: Path,
    request: Request,
    frame: ArrayLike,
    box: ArrayLike,
    columns: Mapping[str, Any],
    numbering: Numbering,
    ignored: Sequence[bool] = (),
    person_class: int | None = None,
) -> BoxFile:
    """Checks and classes are the same for all formats from here on.

    Args:
        path: The file or folder, for messages.
        request: As `read` was given it.
        frame: [N] as the file numbers them.
        box: [N, 4] x, y, w, h in the camera's pixels.
        columns: Each [N], with None for no value: any of `id`, `score` and `class`, and others,
            which are copied to the output.
        numbering: `Numbering(0)` or `Numbering(1)` for frames that count from there; or what
            `number_pictures` makes of pictures' names.
        ignored: [N] whether the file says that the box does not count.
        person_class: The number that people usually have in this format.
    """
    table = as_table(path, frame, np.asarray(box, float).reshape(-1, 4), columns)
    if any(ignored):
        table = with_people(table, ~np.array(ignored))
    (table,) = marking_people(lambda: [table], request.classes, person_class)()
    if numbering.times:
        times = pa.array([moment.isoformat() for moment in numbering.times], pa.string())
        cells = table.cells.set_column(0, "time", times.take(table.integers("frame")))
        table = replace(table, cells=cells)
    return BoxFile(lambda: [table], numbering.first, numbering.names_zero)
