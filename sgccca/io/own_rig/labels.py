"""Which boxes of a table somebody has labelled. "Not labelled" is not "no person".

A frame without any id is not labelled, and in any other frame a box without an id is false. An
optional column `labelled` overrules that for each row that fills it in.
"""

import numpy as np

from sgccca.core.recording import FALSE_DETECTION
from sgccca.io.tables import Table

LABELLED = "labelled"
_STATED = {"1": 1.0, "1.0": 1.0, "true": 1.0, "0": 0.0, "0.0": 0.0, "false": 0.0}


def stated_labels(table: Table) -> np.ndarray:
    """[rows] the column `labelled` as 1 or 0; NaN where it is empty or absent."""
    if LABELLED not in table:
        return np.full(len(table), np.nan)
    index, words = table.labels(LABELLED)
    stated = np.array([_STATED.get(word.lower(), np.nan) for word in words])[index]
    fix = "write 1 for a box that was labelled and 0 for one that was not, or rename the column"
    table.refuse(np.isnan(stated) & ~table.blank(LABELLED), "labelled is neither 1 nor 0", fix)
    return stated


def labelled_rows(frame: np.ndarray, has_id: np.ndarray, stated: np.ndarray) -> np.ndarray:
    """[rows] whether each box counts in loss and score.

    >>> labelled_rows(np.array([0, 0, 1]), np.array([True, False, False]), np.full(3, np.nan))
    array([ True,  True, False])
    """
    return np.where(np.isnan(stated), np.isin(frame, frame[has_id]), stated == 1)


def label_columns(frame: np.ndarray, identity: np.ndarray) -> dict[str, np.ndarray]:
    """The columns that read back as a `Recording`'s identities: `labelled` only if it must be."""
    known = identity >= FALSE_DETECTION
    implied = labelled_rows(frame, identity >= 0, np.full(len(frame), np.nan))
    stated = {} if (implied == known).all() else {LABELLED: known.astype(np.int8)}
    return {"id": identity.clip(FALSE_DETECTION), **stated}
