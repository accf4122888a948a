"""The pipeline: a source's boxes pass in time order through a method and into sinks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch
from sgccca.errors import InputError, warn
from sgccca.io.own_rig import Detections
from sgccca.io.scores.writer import pair_writer
from sgccca.io.tables import Table, table_writer
from sgccca.pipeline.answers import ANSWER, added_columns, answers, in_row_order
from sgccca.pipeline.runner import Runner
from sgccca.pipeline.sinks import OutputRows, PairFile, Summary
from sgccca.pipeline.sources import TableSource
from sgccca.pipeline.spill import Spill
from sgccca.utils.files import writing
from sgccca.utils.progress import progress_bar
from sgccca.utils.workers import ahead

Frames = tuple[float, float]  # the first, and the one after the last
Sink = Callable[[Batch, Association], None]

ALL_FRAMES = -np.inf, np.inf


def associate_files(
    detections: Detections,
    runner: Runner,
    output: Path,
    pairs: Path | None = None,
    frames: Frames = ALL_FRAMES,
) -> Summary:
    """Write the rows of `frames`, on the rig's clock. Parts agree exactly with the whole."""
    inputs = [*detections.config.inputs, *runner.inputs]
    if pairs is not None and pairs.resolve() == output.resolve():
        raise InputError("is named for both outputs", "give the pairs a file of their own", pairs)
    runner.require_calibration(detections.config)
    with ExitStack() as stack:
        write_rows = stack.enter_context(table_writer(output, inputs))
        write_pairs = pairs and stack.enter_context(pair_writer(pairs, inputs))
        stack.enter_context(writing(output))  # the scratch files lie on its disk
        scratch = [stack.enter_context(TemporaryFile(dir=output.parent)) for _ in range(2)]
        source = TableSource(detections, scratch[0])
        sinks = [PairFile(write_pairs, source)] if write_pairs else []
        summary, answered = run(source, runner, scratch[1], sinks, frames)
        output_rows = OutputRows(detections.heads)
        for rows in stack.enter_context(closing(ahead(output_rows(*part) for part in answered))):
            write_rows(rows)
        write_rows.finish()
    return summary


def run(
    source: TableSource,
    runner: Runner,
    scratch: IO[bytes],
    sinks: Sequence[Sink] = (),
    frames: Frames = ALL_FRAMES,
) -> tuple[Summary, Iterator[tuple[Table, dict[str, np.ndarray]]]]:
    """Associate the source's `frames`.

    Returns a summary, and the chunks of the user's table with the columns that each gains. The
    answers wait in `scratch` until they are put back into the order of the rows.
    """
    runner.check(source.sample)
    summary, stored = Summary.of(source), Spill(scratch, "row")
    total = int(_within(source.frames, frames).sum())
    results = runner.stream(_batches(source, runner, frames))
    with progress_bar("associating", "frame", total) as progress, closing(results):
        for batch, association in _cut_to(frames, results):
            stored.append(answers(batch, association))
            for sink in (summary, *sinks):
                sink(batch, association)
            progress.update(batch.num_scenes)
    if lost := summary.boxes_off_ground:
        warn(
            f"{lost:,} of {summary.boxes:,} boxes end at or above the horizon, so their feet meet "
            "no ground; if they are many, run sgccca check"
        )
    return summary, _answered(source, stored, frames)


def _batches(source: TableSource, runner: Runner, frames: Frames) -> Iterator[Batch]:
    for window in source.windows(*frames):
        rows = torch.tensor(window.table["row"].to_numpy())
        for batch in runner.batches(window):
            if _within(batch.frame.numpy(), frames).any():
                yield replace(batch, row=rows[batch.row])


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


def _answered(
    source: TableSource, stored: Spill, frames: Frames
) -> Iterator[tuple[Table, dict[str, np.ndarray]]]:
    found_by_chunk = stored.between(np.array(source.chunk_edges))
    with progress_bar("writing", "box", len(source)) as progress:
        for (table, frame), found in zip(source.chunks(), found_by_chunk, strict=True):
            wanted = _within(frame, frames)
            instant = frame[wanted] if source.detections.renumbers else None
            found = in_row_order(found) if len(found) else np.empty(0, ANSWER)
            yield table.take(wanted), added_columns(found, instant)
            progress.update(len(table))


def _within(frame: np.ndarray, frames: Frames) -> np.ndarray:
    return (frame >= frames[0]) & (frame < frames[1])
