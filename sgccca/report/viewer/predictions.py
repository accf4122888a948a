"""A table of predictions, as `associate`, `track` or another program wrote it, back on its rig."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from sgccca.core.recording import BOX_COLUMNS, Recording
from sgccca.core.upright import upright
from sgccca.errors import warn
from sgccca.geometry.projective import foot_points
from sgccca.io.box_files import is_person
from sgccca.io.own_rig import RigConfig
from sgccca.io.own_rig.boxes import BOX_HEADINGS, CameraNames, in_pixels, read_boxes
from sgccca.io.own_rig.labels import labelled_rows, stated_labels
from sgccca.io.scores.boxes import identities_in
from sgccca.io.tables import Table, read_table
from sgccca.report.viewer.answers import GROUND_COLUMNS

_OPTIONAL = ["frame", "instant", "cluster", "track", "id", "confidence", *GROUND_COLUMNS]
_FARTHEST = 1e15  # metres


def with_predictions(recording: Recording, config: RigConfig, path: Path) -> Recording:
    """The rig with the boxes and answers of a table of predictions."""
    saved = read_table(path, required=["camera"], optional=[*_OPTIONAL, *BOX_HEADINGS])
    saved = saved.take(is_person(saved))
    camera = CameraNames(recording.rig.names).indices(saved)
    box = in_pixels(_saved_boxes(saved), camera, recording.rig.size.numpy())
    table = pd.DataFrame(box, columns=BOX_COLUMNS)
    table = table.assign(frame=_rig_frames(saved, config, camera), camera=camera)
    table = table.assign(**_groups(saved, table), confidence=_confidence(saved))
    if not config.local_ids and (labels := _labels(saved, table, recording.table)) is not None:
        table["label"] = labels
    recording = replace(recording, table=table, identity=None)
    stood = upright(recording)
    feet = stood.rig.to_ground(foot_points(stood.box), stood.camera)
    ground = zip(GROUND_COLUMNS, (feet + recording.rig.origin[0]).numpy().T, strict=True)
    places = {name: _metres(saved, name) if name in saved else foot for name, foot in ground}
    return replace(recording, table=table.assign(**places))


def _rig_frames(saved: Table, config: RigConfig, camera: np.ndarray) -> np.ndarray:
    """A row keeps its camera's own frame number, which in a MOT file counts from 1."""
    if "instant" in saved:
        return saved.integers("instant")
    first = [c.frame_offset + (c.name in config.box_files) for c in config.cameras]
    return saved.integers("frame") - np.array(first)[camera]


def _groups(saved: Table, table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Tracks are the people where there are any. Else, as for `score`, no cluster means alone."""
    track = identities_in(saved, "track") if "track" in saved else None
    if track is not None and not _shared_over_cameras(saved, table, track):
        warn(f"{saved.path}: track differs within clusters, so the page follows cluster instead")
        track = None
    if track is not None:
        cluster = identities_in(saved, "cluster") if "cluster" in saved else np.full(len(saved), "")
        group = np.where(track == "", -1, pd.factorize(track)[0])
        return {"group": group, "cluster": cluster, "track": track}
    cluster = identities_in(saved, "cluster")
    group = np.where(cluster == "", len(saved) + np.arange(len(saved)), pd.factorize(cluster)[0])
    if "confidence" in saved:  # `--min-score` leaves a box without any answer
        group[saved.blank("cluster") & saved.blank("confidence")] = -1
    return {"group": group, "cluster": cluster}


def _shared_over_cameras(saved: Table, table: pd.DataFrame, track: np.ndarray) -> bool:
    """False for a user's own column `track`, which `associate` copies with all the others."""
    if "cluster" not in saved:
        return True
    rows = table[["frame"]].assign(cluster=identities_in(saved, "cluster"), track=track)
    groups = rows[(rows["cluster"] != "") & (track != "")].groupby(["frame", "cluster"])["track"]
    return not (groups.nunique()[groups.size() > 1] > 1).mean() > 0.5


def _labels(saved: Table, table: pd.DataFrame, rig_table: pd.DataFrame) -> np.ndarray | None:
    """The table's own `id`, or else those of the same boxes in the rig. None is not labelled."""
    if "id" in saved:
        label = identities_in(saved, "id")
        named = table[["frame", "camera"]].assign(label=label)[label != ""]
        if len(named) and not named.duplicated().any():
            judged = labelled_rows(table["frame"].to_numpy(), label != "", stated_labels(saved))
            return np.where(judged, label, None)  # type: ignore[call-overload]
    if "label" not in rig_table:
        return None
    keys = ["frame", "camera", *BOX_COLUMNS]
    own, known = (rows[keys].astype(float).round(1) for rows in (table, rig_table))
    known = known.assign(label=rig_table["label"]).drop_duplicates(keys, keep=False)
    found = own.merge(known, "left", keys, indicator=True)
    if unknown := (found["_merge"] != "both").sum():
        warn(
            f"{saved.path}: {unknown:,} boxes cannot be found among the rig's labelled ones, so "
            "the page shows no errors; give the table a column id"
        )
        return None
    return found["label"].to_numpy(object)


def _confidence(saved: Table) -> np.ndarray:
    if "confidence" not in saved:
        return np.full(len(saved), np.nan)
    values = saved.numbers("confidence", np.nan)
    fix = "give a probability, or remove the column"
    saved.refuse((values < 0) | (values > 1), "confidence is not from 0 to 1", fix)
    return values


def _metres(saved: Table, name: str) -> np.ndarray:
    values = saved.numbers(name, np.nan)
    fix = "give metres, or leave it empty"
    saved.refuse(abs(values) > _FARTHEST, f"{name} lies beyond any ground", fix)
    return values


def _saved_boxes(saved: Table) -> np.ndarray:
    """Where MOT files join a table with other headings, each row fills only its own columns."""
    if "w" not in saved.cells.column_names or not (other := saved.blank("w")).any():
        return read_boxes(saved)
    box = np.empty((len(saved), 4))
    box[~other] = read_boxes(saved.take(~other))
    box[other] = read_boxes(replace(saved, cells=saved.cells.drop_columns("w")).take(other))
    return box
