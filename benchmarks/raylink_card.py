"""Prints the tables of RayLink's model card: `python -m benchmarks.raylink_card [TABLE ...]`."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from sgccca.core.batch import Association, Batch, Graph
from sgccca.core.recording import FALSE_DETECTION, Recording
from sgccca.core.scenes import labelled_batches
from sgccca.io import epfl
from sgccca.io.mvor import mvor
from sgccca.io.terrace_video import terrace_video
from sgccca.io.wildtrack import true_positions, wildtrack, wildtrack_detections
from sgccca.methods import Method
from sgccca.methods.iterated_hungarian import IteratedHungarian
from sgccca.methods.raylink import RayLink
from sgccca.methods.raylink.model import LabelledScenes, exactly_right
from sgccca.methods.raylink.pairs import RayGraph, ray_graph
from sgccca.methods.raylink.pretrain import mean_ari, pretrain, simulated_rigs
from sgccca.methods.raylink.rays import Ray, cast_rays, information
from sgccca.metrics.assignment import AssignmentMetrics
from sgccca.metrics.clustering import ClusteringMetrics
from sgccca.ops.graphs import connected_components, same_person
from sgccca.simulate import simulate, simulate_with_truth, spoil
from sgccca.utils.files import data_root
from sgccca.utils.segments import segment_mean

Row = Sequence[str | float]
_BANDS = 10  # of confidence, equally wide
_TWIN_STEPS, _TWIN_RIGS = 600, 300


def accuracy() -> Iterator[Row]:
    """Both methods' own groups, and what RayLink's pruning and confidence are worth."""
    yield (
        *("Set", "ARI", "Hungarian's", "ACC", "Hungarian's"),
        *("Pairs scored", "True pairs pruned", "Confidence", "Right", "ECE"),
    )
    for name, recording in _sets().items():
        ours, theirs = _run(RayLink.pretrained(), recording), _run(IteratedHungarian(), recording)
        scores = [score(answers) for score in (_ari, _acc) for answers in (ours, theirs)]
        yield name, *scores, *_pruning(ours), *_calibration(ours)


def position() -> Iterator[Row]:
    yield "Metres from the truth, median / mean", "RayLink", "Hungarian's centre", "One foot point"
    for name in ("WILDTRACK test", "WILDTRACK test, detector"):
        recording = _sets()[name]
        truth = true_positions(data_root(), recording) - recording.rig.origin[0]
        errors: list[list[Tensor]] = [[], [], []]
        pairs = zip(_run(RayLink(), recording), _run(IteratedHungarian(), recording), strict=True)
        for (batch, ours, _), (_, theirs, _) in pairs:
            assert batch.ground is not None
            assert ours.position is not None
            centre = segment_mean(batch.ground, theirs.cluster, len(batch))[theirs.cluster]
            for error, points in zip(errors, (ours.position, centre, batch.ground), strict=True):
                error.append((points - truth[batch.row]).norm(dim=1))
        yield name, *(f"{e.nanmedian():.3f} / {e.nanmean():.3f}" for e in map(torch.cat, errors))


def appearance() -> Iterator[Row]:
    yield (
        "ARI, Terrace-3fps test",
        "Hungarian",
        "Boxes",
        "OSNet",
        "OSNet, trust 1",
        "Shuffled OSNet",
    )
    clean = _last(terrace_video(data_root()).with_shared_people(), 231)
    for name, recording in (("Clean", clean), ("Noisy", spoil(clean))):
        assert recording.embedding is not None
        order = np.random.default_rng(0).permutation(len(recording))
        runs = [(IteratedHungarian(), recording), (RayLink(appearance=False), recording)]
        runs += [(RayLink(), recording), (RayLink(trust=1), recording)]
        runs += [(RayLink(), replace(recording, embedding=recording.embedding[order]))]
        yield name, *(_ari(_run(*run)) for run in runs)


def limits() -> Iterator[Row]:
    """One fault at a time, on 20 simulated rigs that are otherwise mild."""
    yield "ARI, simulated", "RayLink", "Hungarian"
    faults: dict[str, dict] = {
        "Mild": {},
        "Two cameras": {"cameras": 2},
        "Homographies 1 m off": {"calibration_error": 1},
        "Homographies 2 m off": {"calibration_error": 2},
        "Feet hidden, homographies": {"hidden_feet": 1},
        "Feet hidden, full calibration": {"hidden_feet": 1, "projection": True},
        "A third missed, a fifth false": {"missed": 0.33, "false": 0.2},
        "One person per square metre": {"people": 50, "area": 50},
        "Cameras 9 m up, nearly overhead": {"camera_height": 9, "setback": 0.3, "zoom": 0.6},
    }
    for name, fault in faults.items():
        scenes = LabelledScenes.of([simulate(seed, 10, fps=0.1, **fault) for seed in range(20)])
        yield name, mean_ari(RayLink(), scenes), mean_ari(IteratedHungarian(), scenes)


def crowd() -> Iterator[Row]:
    """A large rig beside small ones that have its density and its distances."""
    truth = simulate_with_truth(0, 1, cameras=64, people=1000)
    middle = truth.recording.take((truth.position.abs() < 10).all(1))
    rigs = {
        "64 cameras, 1,000 people": [truth.recording],
        "Its middle, 20 m square": [middle],
        "That middle, eight cameras at a time": [
            middle.take(middle.camera % 8 == part) for part in range(8)
        ],
    }
    yield "Simulated, seed 0", "Boxes a scene", "ARI", "True pairs pruned", "Confidence", "Right"
    for name, parts in rigs.items():
        answers = [answer for part in parts for answer in _run(RayLink(), part)]
        boxes = f"{sum(map(len, parts)) // len(parts):,}"
        yield name, boxes, _ari(answers), _pruning(answers)[1], *_calibration(answers)[:2]


def ablation() -> Iterator[Row]:
    """The rays are judged by two short trainings that differ in nothing else."""
    names = ["Basketball", "Terrace, noisy", "WILDTRACK test, detector", "MVOR test"]
    methods: dict[str, Method] = {"Hungarian": IteratedHungarian()}
    methods |= {
        f"Rounds: {rounds}": RayLink(rounds=rounds) for rounds in range(RayLink().rounds + 1)
    }
    methods["Connected components as decoder"] = _Components()
    training = LabelledScenes.of(simulated_rigs("train", _TWIN_RIGS))
    validation = LabelledScenes.of(simulated_rigs("val", 10))
    for name, cls in (("with rays", RayLink), ("foot points only", _FootPoints)):
        torch.manual_seed(0)
        twin = pretrain(
            cls(shipped_weights=False, trust=1), training, validation, _TWIN_STEPS, lambda _: None
        )
        methods[f"{_TWIN_STEPS} steps, {name}"] = twin
    yield "ARI", *names
    for name, method in methods.items():
        yield name, *(_ari(_run(method, _sets()[which])) for which in names)


class _Components(RayLink):
    def forward(self, graph: Graph) -> Association:
        found = super().forward(graph)
        linked = found.pairs[:, found.affinity > 0.5]
        return replace(found, cluster=connected_components(linked, len(graph.nodes)))


class _FootPoints(RayLink):
    """Every box is its foot point, equally uncertain in all directions, and nothing more."""

    def connect(self, batch: Batch) -> RayGraph:
        assert batch.ground is not None
        rays = cast_rays(batch)
        x, y = batch.ground.nan_to_num().clamp(-100, 100).unbind(1)
        one = torch.ones_like(x)
        line = torch.stack([x, y, one, 0 * one, 0.3 * one])
        plain = replace(
            rays,
            usable=batch.located,
            line=line,
            body=one * one.new_tensor([8, 1.7, 0, -1.7 / 8, 0.6 / 8, 0])[:, None],
            features=torch.zeros_like(rays.features),
            information=torch.stack(information(Ray(*line), 0.3 * one)),
        )
        return ray_graph(batch, plain, batch.embedding)


def _last(recording: Recording, frames: int) -> Recording:
    return recording.at_frames(recording.frames[-frames:])


@cache
def _sets() -> dict[str, Recording]:
    root = data_root()
    sets = {
        "Basketball": epfl.basketball(root),
        "Laboratory": epfl.laboratory(root),
        "Terrace": epfl.terrace(root),
        "WILDTRACK test": _last(wildtrack(root), 40),
    }
    sets |= {f"{name}, noisy": spoil(recording) for name, recording in sets.items()}
    detections = wildtrack_detections(root)
    sets["WILDTRACK test, detector"] = _last(detections, 40)
    sets["WILDTRACK frames 0–287, detector"] = detections.at_frames(range(288))
    return sets | {"MVOR test": _last(mvor(root), 71)}


Answers = list[tuple[Batch, Association, Tensor]]


@torch.no_grad()
def _run(method: Method, recording: Recording) -> Answers:
    batches = labelled_batches([recording])
    return [(batch, method(method.connect(batch)), identity) for batch, identity in batches]


def _ari(answers: Answers) -> float:
    metric = ClusteringMetrics()
    for answer in answers:
        metric.update(*answer)
    return float(metric.compute()["ari"])


def _acc(answers: Answers) -> float:
    metric = AssignmentMetrics(threshold=0.5)
    for answer in answers:
        metric.update(*answer)
    return float(metric.compute()["cluster_acc"])


def _pruning(answers: Answers) -> tuple[str, str]:
    listed = every = kept = true = 0
    for batch, found, identity in answers:
        listed += found.pairs.shape[1]
        every += int(batch.scene_sizes.square().sum() - batch.view.bincount().square().sum()) // 2
        kept += int(same_person(identity, found.pairs).sum())
        people = torch.stack([batch.scene, identity])[:, identity != FALSE_DETECTION]
        views = people.unique(dim=1, return_counts=True)[1]
        true += int((views * (views - 1)).sum()) // 2
    return f"{listed / every:.0%}", f"{true - kept:,} of {true:,}"


def _calibration(answers: Answers) -> tuple[float, float, float]:
    """The mean confidence, the share of boxes whose group is right, and the expected error."""
    confidence = torch.cat(
        [found.confidence for _, found, _ in answers if found.confidence is not None]
    )
    right = torch.cat([exactly_right(b, found.cluster, who) for b, found, who in answers]).float()
    excess = torch.bincount((confidence * _BANDS).long().clamp(max=_BANDS - 1), confidence - right)
    return float(confidence.mean()), float(right.mean()), float(excess.abs().sum() / len(right))


def _print(rows: Iterable[Row]) -> None:
    for number, row in enumerate(rows):
        cells = [cell if isinstance(cell, str) else f"{cell:.3f}" for cell in row]
        print(f"| {' | '.join(cells)} |", flush=True)
        if number == 0:
            print(f"|---|{'--:|' * (len(row) - 1)}")
    print()


def main() -> None:
    tables = {
        table.__name__: table for table in (accuracy, position, appearance, ablation, limits, crowd)
    }
    parser = argparse.ArgumentParser("python -m benchmarks.raylink_card")
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(tables)}; by default all")
    chosen = parser.parse_args().tables or list(tables)
    if unknown := set(chosen) - set(tables):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)
    for name in chosen:
        _print(tables[name]())


if __name__ == "__main__":
    main()
