"""Labelled boxes: read from Vatic or MOT text, and matched with a detector's boxes."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment

from sgccca.core.recording import FALSE_DETECTION, Recording
from sgccca.errors import InputError
from sgccca.io.text import read_text
from sgccca.metrics.tracking import box_iou

_VATIC = ["id", "xmin", "ymin", "xmax", "ymax", "frame", "lost", "occluded", "generated"]
_MOT = ["frame", "id", "x", "y", "w", "h"]
_LINES_SAMPLED = 20
_LEAST_IOU = 0.5


def true_identities(found: Recording, truth: Recording, clip: bool = False) -> torch.Tensor:
    """[rows] the identity of the true box that each one matches one-to-one at IoU ≥ 0.5, else -1.

    Both recordings have the same cameras. `clip` cuts all boxes at the picture's border first.
    """

    def boxes(recording: Recording) -> np.ndarray:
        corners, size = recording.box.numpy(), recording.rig.size[recording.camera].numpy()
        corners = corners.clip(0, np.tile(size, 2)) if clip else corners
        return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])

    assert truth.identity is not None
    box, true_box, true_identity = boxes(found), boxes(truth), truth.identity.numpy()
    identity = np.full(len(found), FALSE_DETECTION)
    true_views = truth.table.groupby(["frame", "camera"]).indices
    for view, rows in found.table.groupby(["frame", "camera"]).indices.items():
        true_rows = true_views.get(view, np.arange(0))
        overlap = box_iou(box[rows, None], true_box[true_rows])
        own, true = linear_sum_assignment(overlap * (overlap >= _LEAST_IOU), maximize=True)
        close = overlap[own, true] >= _LEAST_IOU
        identity[rows[own[close]]] = true_identity[true_rows[true[close]]]
    return torch.from_numpy(identity)


def read_ground_truth(path: Path) -> pd.DataFrame:
    """Columns frame, id, x, y, w, h, indexed by line number. Boxes marked lost are left out."""
    text = read_text(path)
    columns, separator = _layout(text, path)
    unquoted = re.sub(r'"([^\s",;]*)"', r"\1", text)  # "1,200" keeps its quotes, and is refused
    boxes = _numbers(unquoted, columns, separator, path)
    if columns is _VATIC:
        for flag in _VATIC[-3:]:
            _refuse(~boxes[flag].isin([0, 1]), f"{flag} is neither 0 nor 1", path)
        boxes = boxes[boxes["lost"] == 0].rename(columns={"xmin": "x", "ymin": "y"})
        boxes = boxes.assign(w=boxes["xmax"] - boxes["x"], h=boxes["ymax"] - boxes["y"])
    numbered = boxes[["frame", "id"]]
    _refuse((numbered % 1 != 0).any(axis=1), "frame and id must be whole numbers", path)
    _refuse((numbered.abs() > 2**53).any(axis=1), "the frame or the id is too large", path)
    _refuse((boxes[["w", "h"]] < 0).any(axis=1), "the box has a negative width or height", path)
    _refuse(boxes["id"] < FALSE_DETECTION, "the id is below -1, which marks a false box", path)
    twice = numbered.duplicated() & (boxes["id"] >= 0)
    _refuse(twice, "this id already has a box in this frame", path)
    return boxes[_MOT].astype({"frame": np.int64, "id": np.int64})


def _layout(text: str, path: Path) -> tuple[list[str], str]:
    """The columns and the separator. A label marks Vatic: spreadsheets change the separator."""
    lines = text.strip().split("\n", _LINES_SAMPLED)[:_LINES_SAMPLED]
    after_first_field = re.match(r"[^\s,;]*\s*([,;])", lines[0])
    separator = after_first_field[1] if after_first_field else r"\s+"
    rows = [[field.strip() for field in re.split(separator, line.strip())] for line in lines]
    if any(map(_is_labelled, rows)):
        return _VATIC, separator
    if not after_first_field and len(rows[0]) == len(_VATIC):
        fix = 'end Vatic lines with their "label", or separate MOT fields by commas'
        raise InputError("nine numbers on a line could be Vatic or MOT text", fix, path)
    return _MOT, separator


def _is_labelled(fields: list[str]) -> bool:
    label = fields[len(_VATIC)] if len(fields) > len(_VATIC) else ""
    alone_in_quotes = label.startswith('"') and not fields[0].startswith('"')
    return alone_in_quotes or label.strip('"')[:1].isalpha()


def _numbers(text: str, columns: list[str], separator: str, path: Path) -> pd.DataFrame:
    """The leading fields of every line that is not blank."""
    # A full header keeps the parser from taking the width of the table from its first line.
    header = (" " if separator == r"\s+" else separator).join(columns)
    cells = pd.read_csv(
        io.StringIO(f"{header}\n{text}"),
        sep=separator,
        usecols=range(len(columns)),
        index_col=False,
        quoting=csv.QUOTE_NONE,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    cells = cells.set_axis(cells.index + 1).dropna(how="all")
    numbers = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    if len(faults := np.argwhere(~np.isfinite(numbers.to_numpy()))):
        row, column = faults[0]
        cell = cells.iloc[row, column]
        found = "missing" if pd.isna(cell) else f'"{cell}", not a finite number'
        layout = header + (' "label"' if columns is _VATIC else "")
        raise InputError(
            f"{columns[column]} is {found}", f"write each line as {layout}", path, cells.index[row]
        )
    return numbers


def _refuse(faulty: pd.Series, cause: str, path: Path) -> None:
    if faulty.any():
        raise InputError(cause, "correct or remove the line", path, int(faulty.index[faulty][0]))
