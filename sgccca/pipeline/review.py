"""Which answers a page or a video shows for a rig, and who counts in them."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from sgccca.errors import InputError, warn
from sgccca.io.own_rig import Detections, RigConfig
from sgccca.io.own_rig.config import is_rig
from sgccca.io.tables import read_chunks
from sgccca.pipeline.files import Outputs, associate_files, track_files
from sgccca.pipeline.replay import GROUND_COLUMNS
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.saved import SavedAnswers
from sgccca.tracking.building import chosen_tracker
from sgccca.utils.journal import Journal

_RIG, _TRACKS, _PATHS = "rig", "tracks.csv", "trajectories.csv"  # in a folder of `sgccca run`


def rig_of_run(folder: Path) -> Path | None:
    """The rig in a folder that `sgccca run` has tracked."""
    return folder / _RIG if _is_from_run(folder / _TRACKS) and is_rig(folder / _RIG) else None


def tracks_of_run(config: RigConfig) -> Path | None:
    """The tracks beside a rig that `sgccca run` made."""
    rig = config.file.resolve().parent
    return rig.with_name(_TRACKS) if rig.name == _RIG and rig_of_run(rig.parent) else None


def answer_afresh(
    config: RigConfig, runner: Runner, tracker: str | None, folder: Path
) -> tuple[Path, str]:
    """The table that `sgccca track` would write, in the folder; and in words how it was made.

    Boxes that cannot be tracked, such as those of pictures a minute apart, are only associated.
    A broken rig gets only a warning, since looking at it helps to find the fault.
    """
    calibrated = all(c.homography is not None or c.projection is not None for c in config.cameras)
    follower = chosen_tracker(tracker or ("default" if calibrated else "kalman"))
    table, matched = folder / "answers.parquet", f"matched by {runner.method.name}"
    try:
        track_files(
            Detections(config), runner, Outputs(table), tracker=follower, ignore_faults=True
        )
    except InputError as error:
        if tracker:
            raise
        associate_files(Detections(config), runner, table, ignore_faults=True)
        warn(f"{error}. So each instant is matched by itself")
        return table, matched
    return table, f"{matched}, with the {follower.name} tracker"


def read_with(table: Path) -> list[Path]:
    """A table of answers, and the file beside it that `paths_of` may read."""
    return [table, table.with_name(_PATHS)] if table.name == _TRACKS else [table]


def paths_of(answers: SavedAnswers) -> pd.DataFrame:
    """As `Replay.paths`. For a run's tracks they are its own, so that all counts are the run's."""
    files = read_with(answers.path)
    if len(files) == 1 or not answers.timed or not all(map(_is_unedited, files)):
        return answers.paths()
    numbers = ["frame", "time", *GROUND_COLUMNS]
    with closing(read_chunks(files[1], ["track", *numbers])) as chunks:
        paths = pd.concat(
            pd.DataFrame({name: rows.numbers(name, np.nan) for name in numbers}).assign(
                track=answers.numbers(rows.text("track"))
            )
            for rows in chunks
        )
    return paths.sort_values(["track", "time"], ignore_index=True)


def _is_from_run(file: Path) -> bool:
    return file.is_file() and bool(Journal(file.parent).written(file))


def _is_unedited(file: Path) -> bool:
    return _is_from_run(file) and Journal(file.parent).is_replaceable(file)
