"""Where answers go: counts, the user's table with new columns, paths, and pair scores."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch
from sgccca.core.scenes import to_batch
from sgccca.geometry.rig import Rig
from sgccca.io.own_rig.boxes import number_identities, read_identities
from sgccca.io.own_rig.labels import LABELLED, labelled_rows, stated_labels
from sgccca.io.scores.writer import WritePairs
from sgccca.io.tables import Table
from sgccca.io.tables.table import column_key
from sgccca.ops.graphs import cross_camera_pairs
from sgccca.pipeline.answers import Answers, added_columns, for_rows, make_way
from sgccca.pipeline.loop import Loop
from sgccca.pipeline.sources import ALL_FRAMES, Frames, TableSource, within
from sgccca.pipeline.spill import Spill
from sgccca.site import Site, counted_people
from sgccca.site.layout import mapped
from sgccca.tracking import trajectories
from sgccca.utils.progress import progress_bar
from sgccca.utils.segments import segment_sum

Person = Callable[[np.ndarray], np.ndarray]  # from a tracker's labels to people

_BUFFERED_BOXES = 20_000
_GROUND = ["ground_x", "ground_y"]
_MOST_BOXES_FOR_WHOLE_MATRICES = 1_000


@dataclass
class Counts:
    frames: int = 0
    boxes: int = 0
    clusters: int = 0  # the method's
    matched_boxes: int = 0  # those that share their cluster

    def __call__(self, answers: Answers) -> None:
        sizes = np.bincount(answers.association.cluster.numpy())
        self.frames += answers.batch.num_scenes
        self.boxes += len(answers.batch)
        self.clusters += int((sizes > 0).sum())
        self.matched_boxes += int(sizes[sizes > 1].sum())


class _Buffer:
    """Hands records on in large parts, however few come at a time."""

    def __init__(self, take: Callable[[np.ndarray], None]) -> None:
        self._take, self._parts, self._count = take, list[np.ndarray](), 0

    def add(self, records: np.ndarray) -> None:
        self._parts.append(records)
        self._count += len(records)
        if self._count >= _BUFFERED_BOXES:
            self.flush()

    def flush(self) -> None:
        if self._parts:
            self._take(np.concatenate(self._parts, dtype=self._parts[0].dtype))
        self._parts, self._count = [], 0


class AnswerTable:
    """The user's rows with their answers, which wait in `scratch` to get back into that order.

    Offline, their `track` holds the tracker's label meanwhile, because only the whole recording
    shows which labels are one person.
    """

    def __init__(self, source: TableSource, scratch: IO[bytes]) -> None:
        self._source, self._stored = source, Spill(scratch, "row")
        self._buffer = _Buffer(self._stored.append)

    def __call__(self, answers: Answers) -> None:
        self._buffer.add(answers.rows)

    def chunks(
        self, frames: Frames = ALL_FRAMES, person: Person | None = None
    ) -> Iterator[tuple[Table, dict[str, Any]]]:
        """The rows of `frames`, and the columns that they gain. `person` asks for `track`."""
        self._buffer.flush()
        source, edges = self._source, self._source.chunk_edges
        detections, places = source.detections, np.array(source.sample.rig.places)
        parts = zip(source.chunks(), self._stored.between(np.array(edges)), edges[:-1], strict=True)
        with progress_bar("writing", "box", len(source)) as progress:
            for (table, boxes), found, first in parts:
                wanted = within(boxes["frame"], frames)
                found, boxes = for_rows(found, first, len(table))[wanted], boxes[wanted]
                if person:
                    found["track"] = person(found["track"])
                added = {"instant": boxes["frame"].copy()} if detections.renumbers else {}
                added |= added_columns(found, tracks=person is not None)
                if person and (wall := detections.undated_wall):
                    added["time_at"] = pd.array(wall.iso(boxes["time"]), "str")
                if len(set(places)) > 1:
                    added["place"] = pd.array(places[boxes["camera"]], "str")
                yield table.take(wanted), added
                progress.update(len(table))

    def rows(self, frames: Frames = ALL_FRAMES, person: Person | None = None) -> Iterator[pa.Table]:
        """The `chunks` of all the rig's files, under one header."""
        fields: dict[tuple[str, int], pa.Field] = {}
        for head in self._source.detections.heads:
            for key, field in zip(_keys(head), head.cells.schema, strict=True):
                if fields.setdefault(key, field).type != field.type:
                    fields[key] = fields[key].with_type(pa.string())
        headings = None
        for table, added in self.chunks(frames, person):
            headings = headings or make_way([field.name for field in fields.values()], added)
            cells = dict(zip(_keys(table), table.cells.columns, strict=True))
            own = [cells.get(key, pa.nulls(len(table))).cast(f.type) for key, f in fields.items()]
            new = [pa.array(values, from_pandas=True) for values in added.values()]
            yield pa.table([*own, *new], names=[*headings, *added])

    def people_by_row(self, person: Person) -> np.ndarray:
        """[rows] each one's person, or -1."""
        self._buffer.flush()
        track = np.full(len(self._source), -1, np.int32)
        for found in self._stored.runs():
            track[found["row"]] = person(found["track"])
        return track


class Paths:
    """Where each tracked person was.

    Positions are kept in the ground frame of the one `rig`, whose origin is near enough for
    float32. So a path does not jump where the warm-up has changed its mind about the unit.
    """

    def __init__(self, rig: Rig) -> None:
        self._rig, self._seen = rig, (seen := [np.empty(0, trajectories.OBSERVATION)])
        self._buffer = _Buffer(lambda boxes: seen.append(trajectories.observations(boxes)))

    def __call__(self, answers: Answers) -> None:
        assert answers.boxes is not None
        boxes = answers.boxes.copy()
        boxes["position"] = _moved(boxes["position"], answers.batch.rig, self._rig)
        self._buffer.add(boxes)

    def paths_and_people(self, loop: Loop, online: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The trajectories, by person and time, and those who count. It can be called once."""
        self._buffer.flush()
        tracking, rig, parts = loop.tracking, loop.rig, self._seen
        assert tracking
        for index, part in enumerate(parts):
            part["label"] = tracking.person(part["label"])
            parts[index] = part[part["label"] > 0]
        seen = np.concatenate(parts)
        parts.clear()
        paths = trajectories.filtered(seen) if online else trajectories.smoothed(seen)
        ground = _moved(paths[_GROUND].to_numpy(), self._rig, loop.warm_up.rig)
        paths[_GROUND] = (ground + rig.origin[0].numpy()).round(3) + 0.0  # turns -0 into 0
        paths["time"] = (paths["time"] + tracking.timeline.origin).round(6)
        site = Site.of(replace(loop.config, zones={}, lines={}), rig)
        if site.plan:
            paths[["plan_x", "plan_y"]] = mapped(site.to_map, paths[_GROUND].to_numpy()).round(1)
        people = counted_people(paths, site)
        people["existence"] = tracking.existence[people["track"]]
        if len(set(rig.places)) > 1:
            first = paths.groupby("track")[_GROUND].first()
            place = pd.Series(rig.place_of(first.to_numpy()), first.index)
            paths["place"], people["place"] = paths["track"].map(place), people["track"].map(place)
        return paths, people.round({"seconds_present": 3, "metres_walked": 2, "existence": 4})


def _moved(position: np.ndarray, old: Rig, new: Rig) -> np.ndarray:
    """[N, 2] the same points, from another estimate of the rig's unit and origin."""
    if old is new:
        return position
    scale = old.units_per_metre.numpy()[0] / new.units_per_metre.numpy()[0]
    return scale * position + (scale * old.origin.numpy()[0] - new.origin.numpy()[0])


class PairFile:
    """The pair scores that `score` and `stress` read, with ids where the input has them."""

    def __init__(self, write: WritePairs, source: TableSource) -> None:
        self._write, self._identity, self._stated = write, None, None
        config, heads = source.detections.config, source.detections.heads
        if not config.local_ids and any("id" in head for head in heads):
            numbers: dict[str, int] = {}
            chunks = [
                np.array(
                    [numbers.setdefault(n, len(numbers)) for n in read_identities(table)], "i4"
                )
                for table in source.detections.tables()
            ]
            if any(numbers):
                identities = number_identities(np.array(list(numbers), dtype=object))
                self._identity = torch.from_numpy(identities[np.concatenate(chunks)])
        if self._identity is not None and any(LABELLED in head for head in heads):
            self._stated = np.concatenate([*map(stated_labels, source.detections.tables())])
        none = torch.arange(0)  # the header is written even if no pair follows
        self._put(to_batch(source.sample.take(none)), Association(none.view(2, 0), none, none))

    def __call__(self, answers: Answers) -> None:
        batch, association = answers.batch, answers.association
        self._put(batch, Association(*_whole_matrices(batch, association), association.cluster))

    def _put(self, batch: Batch, association: Association) -> None:
        identity = labelled = None
        if self._identity is not None:
            identity = self._identity[batch.row]
            if self._stated is not None:
                known = batch.scene.numpy(), identity.numpy() >= 0, self._stated[batch.row.numpy()]
                labelled = torch.from_numpy(labelled_rows(*known))
        self._write(batch, association, identity, labelled)


def _whole_matrices(batch: Batch, association: Association) -> tuple[Tensor, Tensor]:
    """Pairs and scores, with a 0 for each pair that the method left out, except in crowds."""
    small = batch.scene_sizes[batch.scene] <= _MOST_BOXES_FOR_WHOLE_MATRICES
    first, second = torch.cat([association.pairs, cross_camera_pairs(batch, small)], 1)
    key, place = (first * len(batch) + second).unique(return_inverse=True)
    affinity = segment_sum(association.affinity, place[: len(association.affinity)], len(key))
    return torch.stack([key // len(batch), key % len(batch)]), affinity


def _keys(table: Table) -> list[tuple[str, int]]:
    """Each column's key, and how many with that key there are up to it."""
    seen: Counter[str] = Counter()
    keys = []
    for key in map(column_key, table.cells.column_names):
        seen[key] += 1
        keys.append((key, seen[key]))
    return keys
