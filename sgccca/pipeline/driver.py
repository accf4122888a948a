"""The pipeline: a source's boxes pass in time order through a method and into sinks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch
from sgccca.errors import InputError
from sgccca.io.own_rig import Detections
from sgccca.io.scores.writer import pair_writer
from sgccca.io.tables import Table, table_writer
from sgccca.pipeline.answers import added_columns, answers, for_rows
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.sinks import OutputRows, PairFile, Summary, warn_off_ground
from sgccca.pipeline.sources import TableSource
from sgccca.pipeline.spill import Spill
from sgccca.utils.files import writing
from sgccca.utils.progress import progress_bar
from sgccca.utils.workers import ahead

Frames = tuple[float, float]  # the first, and the one after the last
Sink = Callable[[Batch, Association], None]
Chunks = Iterator[tuple[Table, dict[str, Any]]]  # the user's rows, and the columns that they gain

ALL_FRAMES = -np.inf, np.inf


def associate_files(
    detections: Detections,
    runner: Runner,
    output: Path,
    pairs: Path | None = None,
    frames: Frames = ALL_FRAMES,
    min_score: float | None = None,
) -> Summary:
    """Write the rows of `frames`, on the rig's clock. Parts agree exactly with the whole."""
    inputs = [*detections.config.inputs, *runner.inputs]
    require_distinct([output, pairs])
    runner.require_calibration(detections.config)
    with ExitStack() as stack:
        write_rows = stack.enter_context(table_writer(output, inputs))
        write_pairs = pairs and stack.enter_context(pair_writer(pairs, inputs))
        scratch = scratch_files(stack, output)
        source = TableSource(detections, scratch(), min_score=min_score)
        sinks = [PairFile(write_pairs, source)] if write_pairs else []
        summary, chunks = run(source, runner, scratch(), sinks, frames)
        write_chunks(chunks, OutputRows(detections.heads), write_rows)
        write_rows.finish()
    return summary


def run(
    source: TableSource,
    runner: Runner,
    scratch: IO[bytes],
    sinks: Sequence[Sink] = (),
    frames: Frames = ALL_FRAMES,
) -> tuple[Summary, Chunks]:
    """Associate the source's `frames`.

    Returns a summary, and the chunks of the user's table with the columns that each gains. The
    answers wait in `scratch` until they are put back into the order of the rows.
    """
    runner.check_source(source)
    summary, stored = Summary.of(source), Spill(scratch, "row")
    total = int(_within(source.frames, frames).sum())
    results = runner.stream(batches(source, runner, frames))
    with progress_bar("associating", "frame", total) as progress, closing(results):
        for batch, association in _cut_to(frames, results):
            stored.append(answers(batch, association))
            summary(batch, association)
            for sink in sinks:
                sink(batch, association)
            progress.update(batch.num_scenes)
    warn_off_ground(summary.boxes_off_ground, summary.boxes)
    return summary, answered(source, stored, frames)


def batches(source: TableSource, runner: Runner, frames: Frames = ALL_FRAMES) -> Iterator[Batch]:
    """The source's boxes in time order. Their `row` counts through the whole source."""
    for window in source.windows(*frames):
        rows = torch.tensor(window.table["row"].to_numpy())
        for batch in runner.batches(window):
            if _within(batch.frame.numpy(), frames).any():
                yield replace(batch, row=rows[batch.row])


def answered(
    source: TableSource,
    stored: Spill,
    frames: Frames = ALL_FRAMES,
    person: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Chunks:
    """The user's rows with their stored answers. `person` turns stored labels into `track`."""
    edges = source.chunk_edges
    parts = zip(source.chunks(), stored.between(np.array(edges)), edges[:-1], strict=True)
    with progress_bar("writing", "box", len(source)) as progress:
        for (table, boxes), found, first in parts:
            frame = boxes["frame"]
            wanted = _within(frame, frames)
            found = for_rows(found, first, len(table))[wanted]
            if person is not None:
                found["track"] = person(found["track"])
            instant = {"instant": frame[wanted]} if source.detections.renumbers else {}
            added = instant | added_columns(found, person is not None)
            if person is not None and (wall := source.detections.undated_wall):
                added["time_at"] = pd.array(wall.iso(boxes["time"][wanted]), "str")
            yield table.take(wanted), added
            progress.update(len(table))


def write_chunks(chunks: Chunks, lay_out: OutputRows, write: Callable[[Any], None]) -> None:
    with closing(ahead(lay_out(*chunk) for chunk in chunks)) as tables:
        for rows in tables:
            write(rows)


def scratch_files(stack: ExitStack, output: Path) -> Callable[[], IO[bytes]]:
    """Opens files on the output's disk, which vanish with the `stack`."""
    stack.enter_context(writing(output))
    return lambda: stack.enter_context(TemporaryFile(dir=output.parent))


def require_distinct(outputs: Iterable[Path | None]) -> None:
    taken = set()
    for output in filter(None, outputs):
        if output.resolve() in taken:
            raise InputError("is named for both outputs", "give each a file of its own", output)
        taken.add(output.resolve())


def _cut_to(
    frames: Frames, results: Iterable[tuple[Batch, Association]]
) -> Iterator[tuple[Batch, Association]]:
    for batch, association in results:
        wanted = torch.from_numpy(_within(batch.frame.numpy(), frames))
        if wanted.all():
            yield batch, association
        else:
            scenes = wanted.nonzero().squeeze(1)
            yield batch.take_scenes(scenes), _among(association, wanted[batch.scene])


def _among(association: Association, boxes: Tensor) -> Association:
    """Its part for the whole scenes that the mask `boxes` [N] picks."""
    listed = boxes[association.pairs[0]]
    per_box = {k: v for k, v in vars(association).items() if k not in ("pairs", "affinity")}
    taken = {name: values[boxes] for name, values in per_box.items() if values is not None}
    taken["cluster"] = taken["cluster"].unique(return_inverse=True)[1]
    pairs = (boxes.cumsum(0) - 1)[association.pairs[:, listed]]
    return replace(association, pairs=pairs, affinity=association.affinity[listed], **taken)


def _within(frame: np.ndarray, frames: Frames) -> np.ndarray:
    return (frame >= frames[0]) & (frame < frames[1])
