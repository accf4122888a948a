"""A run's test boxes, cameras, labels and answers, in one file that needs nothing else to be shown.

It is a Parquet table with a row for each labelled box, and the columns `recording`, `frame`,
`camera`, `x`, `y`, `w`, `h`, `id`, `cluster`, `confidence`, `ground_x`, `ground_y`, `rival` (the
other cluster that the box scores best with, or -1) and `rival_score`. Its metadata key `sgccca`
holds JSON with the `format` and the `recordings`, each with its cameras and where its pictures
were. `recording` and `camera` index into these lists.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sgccca.core.batch import Association, Batch
from sgccca.core.recording import BOX_COLUMNS, Footage, Recording, Source
from sgccca.errors import InputError
from sgccca.geometry.rig import Camera, Rig
from sgccca.io.runs import ANSWERS_FILE, intact
from sgccca.ops.graphs import is_labelled
from sgccca.pipeline.answers import answers
from sgccca.pipeline.doubts import rivals
from sgccca.pipeline.replay import GROUND_COLUMNS
from sgccca.utils.files import atomic, read_bytes

_FORMAT = 1
_KEY = b"sgccca"
_COLUMNS = {
    **dict.fromkeys(["frame", "id"], "int64"),
    **dict.fromkeys(["recording", "camera", "cluster", "rival"], "int32"),
    **dict.fromkeys([*BOX_COLUMNS, "confidence", "rival_score"], "float32"),
    **dict.fromkeys(GROUND_COLUMNS, "float64"),
}
_CALIBRATION = ("homography", "projection", "intrinsics", "distortion", "fisheye", "origin")


def write_answers(
    folder: Path, recordings: Sequence[Recording], results: Iterable[tuple[Batch, Association]]
) -> None:
    """`results` are the test steps in their order, each of one recording. They may end early."""
    tables: list[pd.DataFrame] = []
    described = []
    for recording, own in by_recording(recordings, results):
        done = _with_answers(recording, own)
        assert done.identity is not None
        table = done.table.assign(id=done.identity.numpy(), recording=len(tables))
        table = table[is_labelled(done.identity).numpy()]
        tables.append(table[list(_COLUMNS)].astype(_COLUMNS).round({"rival_score": 2}))
        described.append(_describe(done))
    if tables:
        header = json.dumps({"format": _FORMAT, "recordings": described})
        rows = pa.Table.from_pandas(pd.concat(tables), preserve_index=False)
        with atomic(folder / ANSWERS_FILE) as file:
            pq.write_table(rows.replace_schema_metadata({_KEY: header}), file, compression="zstd")


def read_answers(folder: Path) -> list[Recording]:
    """The test recordings, with the stored columns."""
    path = folder / ANSWERS_FILE
    with intact(path, pa.ArrowException, OSError):
        rows = pq.ParquetFile(pa.BufferReader(read_bytes(path))).read()
        header = json.loads(rows.schema.metadata[_KEY])
        if (version := header["format"]) != _FORMAT:
            fix = "upgrade sgccca, or evaluate the run again"
            raise InputError(f"has format {version}, and this version reads {_FORMAT}", fix, path)
        table = pd.DataFrame({name: np.asarray(rows[name], t) for name, t in _COLUMNS.items()})
        if table.empty:
            raise ValueError("it has no rows")
        table["confidence"] = table["confidence"].astype(float)
        return [
            _recording(header["recordings"][index], own.reset_index(drop=True))
            for index, own in table.groupby("recording")
        ]


def by_recording(
    recordings: Sequence[Recording], results: Iterable[tuple[Batch, Association]]
) -> Iterator[tuple[Recording, list[tuple[Batch, Association]]]]:
    """Each recording with its own steps, as far as the steps reach."""
    steps = iter(results)
    for recording in recordings:
        own, scenes = [], len(recording.frames)
        while scenes > 0 and (step := next(steps, None)):
            own.append(step)
            scenes -= step[0].num_scenes
        if own:
            yield recording, own


def _with_answers(recording: Recording, results: Iterable[tuple[Batch, Association]]) -> Recording:
    """The rows that `results` cover, in time order, with what the method said of them."""
    rows, parts = [], []
    for batch, association in results:
        found = answers(batch, association)
        columns = {name: found[name] for name in ("cluster", "confidence", *GROUND_COLUMNS)}
        box, score = rivals(association, found["cluster"])
        rival = np.where(box < 0, -1, found["cluster"][box])
        rows.append(batch.row.numpy())
        parts.append(pd.DataFrame(columns | {"rival": rival, "rival_score": score}))
    covered = replace(recording, embedding=None).take(np.concatenate(rows))
    return replace(covered, table=covered.table.assign(**pd.concat(parts, ignore_index=True)))


def _describe(recording: Recording) -> dict[str, Any]:
    def place(footage: Footage) -> str | list[str] | dict[int, str]:
        if isinstance(source := footage.source, Path | str):
            return str(Path(source).resolve())
        if isinstance(source, tuple):
            return [str(file.absolute()) for file in source]
        numbers = footage.numbers(recording.frames).tolist()
        return {number: str(source[number].resolve()) for number in numbers if number in source}

    rig = recording.rig
    return {
        "name": recording.name,
        "fps": recording.fps,
        "cameras": rig.names,
        "places": rig.places,
        **{key: getattr(rig, key).tolist() for key in ("size", *_CALIBRATION)},
        "footage": {name: [place(f), f.first, f.rate] for name, f in recording.footage.items()},
        "pictures": {
            name: [recording.frames.tolist(), footage.numbers(recording.frames).tolist()]
            for name, footage in recording.footage.items()
            if footage.known is not None
        },
    }


def _recording(about: dict[str, Any], table: pd.DataFrame) -> Recording:
    def source(place: str | list[str] | dict[str, str]) -> Source:
        if isinstance(place, list):
            return tuple(map(Path, place))
        return Path(place) if isinstance(place, str) else {int(n): Path(place[n]) for n in place}

    named = zip(about["cameras"], about["size"], strict=True)
    rig = Rig.from_cameras([Camera(str(name), (width, height)) for name, (width, height) in named])
    calibration = {
        key: getattr(rig, key).new_tensor(about[key]).view_as(getattr(rig, key))
        for key in _CALIBRATION
    }
    known = {name: np.array(both, np.int64) for name, both in about.get("pictures", {}).items()}
    footage = {
        name: Footage(source(place), int(first), float(rate), known.get(name))
        for name, (place, first, rate) in about["footage"].items()
    }
    name, fps = str(about["name"]), about["fps"] and float(about["fps"])
    rig = replace(rig, places=tuple(map(str, about.get("places", rig.places))), **calibration)
    return Recording(rig, table, name=name, footage=footage, fps=fps)
