"""Prints the tables of RayLink's model card: `python -m benchmarks.raylink_card [TABLE ...]`."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from sgccca.core.batch import Association, Batch, Graph
from sgccca.core.recording import BOX_COLUMNS, FALSE_DETECTION, Recording
from sgccca.core.scenes import labelled_batches
from sgccca.geometry.boxes import box_iou
from sgccca.geometry.projective import foot_points
from sgccca.io import epfl
from sgccca.io.mvor import mvor
from sgccca.io.terrace_video import terrace_detr, terrace_video
from sgccca.io.wildtrack import true_positions, wildtrack, wildtrack_detections
from sgccca.lightning_modules import Evaluated
from sgccca.methods import Method
from sgccca.methods.iterated_hungarian import IteratedHungarian
from sgccca.methods.raylink import RayLink
from sgccca.methods.raylink.model import LabelledScenes, exactly_right
from sgccca.methods.raylink.pairs import RayGraph, ray_graph
from sgccca.methods.raylink.pretrain import mean_ari, pretrain, simulated_rigs
from sgccca.methods.raylink.rays import Ray, cast_rays, information
from sgccca.metrics.assignment import AssignmentMetrics
from sgccca.metrics.clustering import clustering_scores
from sgccca.ops.graphs import connected_components, is_labelled, same_person
from sgccca.simulate import simulate, simulate_with_truth, spoil
from sgccca.utils.files import data_root
from sgccca.utils.segments import segment_mean

Row = Sequence[str | float]
_EPFL = "Basketball", "Laboratory", "Terrace"
_BANDS = 10  # of confidence, equally wide
_TWIN_STEPS, _TWIN_RIGS = 600, 300


def accuracy() -> Iterator[Row]:
    """Each method's own groups, and what RayLink's pruning costs."""
    yield "Set", "ARI", "Hungarian's", "ACC", "Hungarian's", "Pairs scored", "True pairs pruned"
    for name, recording in _sets().items():
        runs = [_run(method, recording) for method in _methods()]
        scores = [score(answers) for score in (_ari, _acc) for answers in runs]
        yield name, *scores, *_pruning(runs[0])


def confidence() -> Iterator[Row]:
    """The shipped confidence, beside its first estimate, which is from the pairs alone."""
    yield "Set", "Confidence", "Right", "ECE", "AUROC", "ECE, pairs alone", "AUROC, pairs alone"
    sets = {name: [recording] for name, recording in _sets().items()}
    (detr,) = sets["Terrace-detr test"]
    sets["Terrace-detr, all frames"] = [terrace_detr(data_root())]
    sets["Terrace-detr test, scores from 0.9"] = [detr.take(detr.table["score"].to_numpy() >= 0.9)]
    sets["Terrace-detr test, no scores"] = [replace(detr, table=detr.table.drop(columns="score"))]
    for preset in ("mild", "detector", "room", "sport"):
        sets[f"Simulated, {preset}"] = [simulate(seed, 20, preset, fps=1) for seed in range(10)]
    sets["Simulated, varied"] = simulated_rigs("test", 100)
    shipped, first = RayLink.pretrained(), RayLink.pretrained()
    first.network.doubt = None
    for name, recordings in sets.items():
        ours, before = (
            calibration_of([answer for one in recordings for answer in _run(model, one)])
            for model in (shipped, first)
        )
        yield name, *ours, *before[2:]


def detector() -> Iterator[Row]:
    """What scores and false boxes do, and how much of the error is in the labels."""
    yield (
        "ARI, Terrace-detr",
        "True boxes, all frames",
        "True boxes, test",
        "Clear boxes, test",
        "All boxes, test",
    )
    every, (ours, hungarian) = terrace_detr(data_root()), _methods()
    assert every.identity is not None
    runs: dict[str, tuple[Method, Recording]] = {
        "RayLink": (ours, every),
        "Without scores": (ours, replace(every, table=every.table.drop(columns="score"))),
        "Without features": (ours, replace(every, embedding=None)),
        "Given the true boxes alone": (ours, every.take(every.identity >= 0)),
        "Given scores from 0.9 alone": (ours, every.take(every.table["score"].to_numpy() >= 0.9)),
        "Hungarian": (hungarian, every),
    }
    truth = terrace_video(data_root())
    for name, (method, recording) in runs.items():
        test = recording.at_frames(truth.frames[-231:])
        found, clear = _run(method, test), _fits_one_person(test, truth)
        unclear_false = [(b, a, who.where(clear[b.row], FALSE_DETECTION)) for b, a, who in found]
        true = [_ari(answers, 0) for answers in (_run(method, recording), found, unclear_false)]
        yield name, *true, _ari(found)


def _fits_one_person(found: Recording, truth: Recording) -> Tensor:
    """[rows] whether exactly one labelled box overlaps the box at an IoU of 0.5 or more."""
    views = truth.table.groupby(["frame", "camera"]).indices
    box, true_box = (one.table[BOX_COLUMNS].to_numpy() for one in (found, truth))
    fits = np.zeros(len(found), int)
    for view, rows in found.table.groupby(["frame", "camera"]).indices.items():
        overlap = box_iou(box[rows, None], true_box[views.get(view, np.arange(0))])
        fits[rows] = (overlap >= 0.5).sum(1)
    return torch.from_numpy(fits == 1)


def two_people() -> Iterator[Row]:
    """Pairs of people from the EPFL sets, 60 rigs a row, with each camera's ground displaced."""
    yield "ARI, two real people", "RayLink", "Hungarian"
    faults = {"As calibrated": (0.0, 1), "Shifted by 0.3 m": (0.3, 1), "Shifted by 0.6 m": (0.6, 1)}
    faults |= {"Corners 0.15 m off": (0.15, 4), "Corners 0.35 m off": (0.35, 4)}
    rng, sets = np.random.default_rng(1), [_sets()[name] for name in _EPFL]
    for name, (metres, corners) in faults.items():
        rigs = [_two_of(rng, recording, metres, corners) for recording in sets for _ in range(20)]
        scenes = LabelledScenes.of(rigs)
        yield name, *(mean_ari(method, scenes) for method in _methods())


def _two_of(rng: np.random.Generator, whole: Recording, metres: float, corners: int) -> Recording:
    """The corners of the walked area move together if `corners` is 1, and each alone if 4."""
    part = whole.at_frames(rng.choice(whole.frames, 40, replace=False))
    assert part.identity is not None
    ground = part.rig.to_ground(foot_points(part.box), part.camera).numpy()
    (west, south), (east, north) = np.nanquantile(ground, [0.1, 0.9], axis=0)
    area = np.array([[west, south], [west, north], [east, north], [east, south]], np.float32)
    moved = area + rng.normal(0, metres, (len(part.rig), corners, 2)).astype(np.float32)
    warps = torch.tensor(np.stack([cv2.getPerspectiveTransform(area, to) for to in moved]))
    people, boxes = part.identity.unique(return_counts=True)
    two = people[boxes.argsort(stable=True)[-4:]][rng.permutation(4)[:2]]
    rig = replace(part.rig, homography=warps @ part.rig.homography)
    return replace(part, rig=rig).take(torch.isin(part.identity, two))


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
        "Half of the cameras overhead": {"overhead": 0.5},
        "Half of the cameras rolled by 45°": {"rolled": 0.5, "roll": 45},
        "Half of the cameras on their side": {"rolled": 0.5},
        "Two people, homographies 0.6 m off": {"people": 2, "calibration_error": 0.6},
        "Three boxes in ten doubled, no scores": {"doubled": 0.3},
    }
    for name, fault in faults.items():
        scenes = LabelledScenes.of([simulate(seed, 10, fps=0.1, **fault) for seed in range(20)])
        yield name, *(mean_ari(method, scenes) for method in _methods())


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
        yield name, boxes, _ari(answers), _pruning(answers)[1], *calibration_of(answers)[:2]


def ablation() -> Iterator[Row]:
    """The rays are judged by two short trainings that differ in nothing else."""
    names = ["Basketball", "Terrace, noisy", "WILDTRACK test, detector", "MVOR test"]
    methods: dict[str, Method] = {"Hungarian": IteratedHungarian()}
    methods |= {
        f"Rounds: {rounds}": RayLink(rounds=rounds) for rounds in range(RayLink().rounds + 1)
    }
    methods["Connected components as decoder"] = _Components()
    training = simulated_rigs("train", _TWIN_RIGS)
    for name, cls in (("with rays", RayLink), ("foot points only", _FootPoints)):
        torch.manual_seed(0)
        twin = pretrain(cls(shipped_weights=False, trust=1), training, _TWIN_STEPS)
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


def _methods() -> list[Method]:
    return [RayLink.pretrained(), IteratedHungarian()]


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
    raw = wildtrack_detections(root)
    sets["WILDTRACK frames 0–287, every unmatched box false"] = raw.at_frames(range(288))
    detections = wildtrack_detections(root, clip=True, ignore_outside=True)
    sets["WILDTRACK test, detector"] = _last(detections, 40)
    sets["WILDTRACK frames 0–287, detector"] = detections.at_frames(range(288))
    sets["Terrace-detr test"] = _last(terrace_detr(root), 231)
    return sets | {"MVOR test": _last(mvor(root), 71)}


Answers = list[tuple[Batch, Association, Tensor]]


@torch.no_grad()
def _run(method: Method, recording: Recording) -> Answers:
    batches = labelled_batches([recording])
    return [(batch, method(method.connect(batch)), identity) for batch, identity in batches]


def _ari(answers: Answers, least: int = FALSE_DETECTION) -> float:
    """The mean over scenes, on the boxes whose identity is at least `least`."""
    scores = []
    for batch, found, identity in answers:
        kept = identity >= least
        scenes, scene = batch.scene[kept].unique(return_inverse=True)
        scores.append(clustering_scores(scene, identity[kept], found.cluster[kept], len(scenes)))
    return float(torch.cat(scores)[:, 0].mean())


def _acc(answers: Answers) -> float:
    metric = AssignmentMetrics(threshold=0.5)
    for answer in answers:
        metric.update(*Evaluated(*answer).labelled())
    return float(metric.compute()["cluster_acc"])


def _pruning(answers: Answers) -> tuple[str, str]:
    listed = every = kept = true = 0
    for batch, found, identity in answers:
        listed += found.pairs.shape[1]
        every += int(batch.scene_sizes.square().sum() - batch.view.bincount().square().sum()) // 2
        kept += int(same_person(identity, found.pairs).sum())
        people = torch.stack([batch.scene, identity])[:, identity >= 0]
        views = people.unique(dim=1, return_counts=True)[1]
        true += int((views * (views - 1)).sum()) // 2
    return f"{listed / every:.0%}", f"{true - kept:,} of {true:,}"


class Calibration(NamedTuple):
    confidence: float  # the mean over boxes
    right: float  # the share of boxes whose group is exactly right
    ece: float  # the expected calibration error
    auroc: float  # NaN if all groups are right, or none


def calibration(confidence: Tensor, right: Tensor) -> Calibration:
    """How true [N] confidences are, given [N] whether each box's group is `exactly_right`."""
    excess = confidence - right.float()
    bands = torch.bincount((confidence * _BANDS).long().clamp(max=_BANDS - 1), excess)
    auroc = roc_auc_score(right, confidence) if 0 < right.sum() < len(right) else np.nan
    means = confidence.mean(), right.float().mean(), bands.abs().sum() / len(right)
    return Calibration(*map(float, (*means, auroc)))


def calibration_of(answers: Answers) -> Calibration:
    """Over the boxes that are labelled."""
    confidence = torch.cat(
        [found.confidence for _, found, _ in answers if found.confidence is not None]
    )
    right = torch.cat([exactly_right(b, found.cluster, who) for b, found, who in answers])
    known = torch.cat([is_labelled(who) for _, _, who in answers])
    return calibration(confidence[known], right[known])


def _print(rows: Iterable[Row]) -> None:
    for number, row in enumerate(rows):
        cells = [cell if isinstance(cell, str) else f"{cell:.3f}" for cell in row]
        print(f"| {' | '.join(cells)} |", flush=True)
        if number == 0:
            print(f"|---|{'--:|' * (len(row) - 1)}")
    print()


def main() -> None:
    every = (
        accuracy,
        confidence,
        detector,
        two_people,
        position,
        appearance,
        ablation,
        limits,
        crowd,
    )
    tables = {table.__name__: table for table in every}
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
