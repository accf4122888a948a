"""Makes the shipped weights from simulation alone: `python -m sgccca.methods.raylink.pretrain`.

It is seeded, and takes about half an hour of one core. It has three stages, and keeps the last
weights:

- 20,000 steps of Muon, of 40 scenes each, on 5,000 rigs of the preset `varied`, with cross-entropy
  after every round.
- 3,000 steps at a quarter of the rate, on 1,500 other rigs. In half of them people stand close and
  have rough boxes, so that the network does not rely on exact edges.
- 30 epochs of AdamW for the confidence's last MLP alone, on 800 rigs with all kinds of detectors
  and with labels as benchmarks give them, and on those of 900 like the second stage's that have no
  scores.

The shipped weights were made on an AMD EPYC with torch 2.13.0, the third stage in a run of its own.
Other processors and versions may round differently.
"""

import argparse
import logging
import math
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from sgccca.core.recording import Recording
from sgccca.core.scenes import split_batch
from sgccca.datamodules import SceneDataModule, Splits
from sgccca.lightning_modules import AssociationModule
from sgccca.methods.base import Method
from sgccca.methods.checkpoint import Header
from sgccca.methods.raylink.doubt_training import detector_rigs, fit_doubt, judge
from sgccca.methods.raylink.model import WEIGHTS, LabelledScenes, RayLink
from sgccca.metrics.clustering import ClusteringMetrics
from sgccca.simulate import simulate

_STEPS = 20_000  # of the first stage
_RIGS = 5000
_SECOND_STEPS, _SECOND_RIGS, _SECOND_RATE = 0.15, 0.3, 0.25  # as shares of the first stage's
_DETECTOR_RIGS, _OTHER_RIGS = 0.16, 0.18  # of the third stage, likewise
_FRAMES = 24  # of each rig, at most
_USUAL_BOXES = 24  # in a scene. A rig with more gives fewer scenes, as their pairs cost much time
_SCENES_PER_STEP = 40
_RATE = 0.007  # the learning rate at its peak
_WARM_UP = 50  # steps


def simulated_rigs(split: str, count: int, seed: int = 0) -> list[Recording]:
    """Varied rigs, a third of them with features of some quality. The splits share no rig.

    The split "second" is for the second stage, and half of its rigs have `_rough_boxes`.
    """
    rng = np.random.default_rng([seed, ("train", "val", "test", "second").index(split)])
    rigs = []
    for _ in range(count):  # at 0.1 frames a second, so that the scenes differ
        own_seed = int(rng.integers(2**62))
        quality = max(rng.uniform(-0.05, 0.6), 0) if rng.random() < 1 / 3 else None
        rough = split == "second" and rng.random() < 0.5
        kind = _rough_boxes(rng) if rough else {"preset": "varied"}
        rig = simulate(own_seed, _FRAMES, fps=0.1, appearance=quality, **kind)
        frames = _FRAMES * max(len(rig) / _FRAMES / _USUAL_BOXES, 1) ** -0.6
        rigs.append(rig.at_frames(range(int(np.ceil(frames)))))
    return rigs


def _rough_boxes(rng: np.random.Generator) -> dict[str, Any]:
    """People who stand close, with rough boxes even when hidden, as in labelled sets.

    Without these the network comes to rely on edges that are more exact than real ones.
    """
    kind = {"preset": "broad", "together": 0.7, "occlusion": 0, "hidden_feet": 0, "stretch": 1}
    kind |= {"noise": rng.uniform(0.025, 0.07), "drift": rng.uniform(0, 0.2)}
    kind |= {"calibration_error": rng.uniform(0.03, 0.2)}
    if rng.random() < 0.6:  # a few people before low cameras
        kind |= {"cameras": int(rng.integers(3, 6)), "people": int(rng.integers(3, 8)), "false": 0}
        kind |= {"area": rng.uniform(40, 150), "camera_height": rng.uniform(1.8, 3)}
        kind |= {"projection": False}
    return kind


def pretrain(
    model: RayLink,
    training: list[Recording],
    steps: int = _STEPS,
    seed: int = 0,
    rate: float = _RATE,
    after_epoch: Callable[[int], None] = lambda step: None,
) -> RayLink:
    """Train in place, with a rate that falls to zero. The last weights are the result."""

    def schedule(optimizer: Optimizer, total_steps: int) -> LambdaLR:
        return LambdaLR(optimizer, lambda done: min((done + 1) / _WARM_UP, 1 - done / total_steps))

    header, optimizer = Header(model.name, {}, {}, {}), partial(_Muon, rate=rate)
    module = AssociationModule(model.train(), header, optimizer, schedule, seed)
    data = SceneDataModule(Splits(training, [], []), model, _SCENES_PER_STEP, seed)
    progress = LambdaCallback(on_train_epoch_end=lambda run, _: after_epoch(run.global_step))
    with warnings.catch_warnings(action="ignore", category=PossibleUserWarning):
        warnings.filterwarnings("ignore", ".*LeafSpec")
        Trainer(
            accelerator="cpu",
            max_epochs=-1,
            max_steps=steps,
            limit_val_batches=0,
            callbacks=[progress],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(module, datamodule=data)
    return model.eval()


def calibrate_confidence(model: RayLink, rigs: int = _RIGS, seed: int = 0) -> None:
    """The third stage, on detectors' boxes, and on boxes without scores as in the second."""
    model.trust = RayLink(shipped_weights=False).trust  # as it will be used
    training = detector_rigs(math.ceil(_DETECTOR_RIGS * rigs), seed)
    others = simulated_rigs("second", math.ceil(_OTHER_RIGS * rigs), seed + 1)
    unscored = (rig for rig in others if "score" not in rig.table)
    fit_doubt(model, judge(model, chain(training, unscored)), seed)


@torch.no_grad()
def mean_ari(model: Method, examples: LabelledScenes) -> float:
    metric, done = ClusteringMetrics(), 0
    for batch in split_batch(examples.scenes):
        metric.update(batch, model(model.connect(batch)), examples.identity[done:][: len(batch)])
        done += len(batch)
    return float(metric.compute()["ari"])


class _Muon(Optimizer):
    """Nearly orthogonal momentum for matrices (Muon, Jordan et al. 2024), and Adam for the rest.

    torch's own Muon works in bfloat16, which most processors lack and which would blur the seed.
    """

    def __init__(self, parameters: Iterable[Tensor], rate: float) -> None:
        every = list(parameters)
        matrices = [p for p in every if p.dim() == 2 and min(p.shape) > 3]
        super().__init__(matrices, {"lr": rate})
        self._momenta = [torch.zeros_like(matrix) for matrix in matrices]
        others = [p for p in every if all(p is not matrix for matrix in matrices)]
        self._adam = torch.optim.Adam(others, fused=True)

    def step(self, closure: Any = None) -> Any:
        self._adam.zero_grad()
        loss, (group,) = closure(), self.param_groups
        self._adam.param_groups[0]["lr"] = group["lr"] / 2
        self._adam.step()
        for weight, momentum in zip(group["params"], self._momenta, strict=True):
            if weight.grad is not None:
                update = _orthogonal(weight.grad.lerp(momentum.lerp_(weight.grad, 0.05), 0.95))
                weight.detach().mul_(1 - 0.01 * group["lr"]).sub_(update, alpha=group["lr"])
        return loss


def _orthogonal(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix.T @ matrix
        matrix = matrix.addmm(
            matrix, gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), beta=3.4445
        )
    return matrix


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m sgccca.methods.raylink.pretrain")
    parser.add_argument("-o", "--output", type=Path, default=WEIGHTS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=_STEPS)
    parser.add_argument("--rigs", type=int, default=_RIGS, help="simulated rigs to train on")
    options = parser.parse_args(words)
    if min(options.steps, options.rigs) < 1 or options.seed < 0:
        parser.error("--steps and --rigs must be positive, and --seed at least 0")

    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    torch.set_num_threads(1)  # the order of sums, and so the weights, depend on the threads
    torch.manual_seed(options.seed)
    model = RayLink(shipped_weights=False, trust=1)
    validation = LabelledScenes.of(simulated_rigs("val", options.rigs // 40 + 1, options.seed))

    def report(step: int) -> None:
        ari, seconds = mean_ari(model, validation), time.process_time()
        print(f"step {step:,}: validation ARI {ari:.4f}, {seconds:.0f} CPU s", flush=True)

    second = math.ceil(_SECOND_RIGS * options.rigs), math.ceil(_SECOND_STEPS * options.steps)
    for split, rigs, steps, rate in (
        ("train", options.rigs, options.steps, _RATE),
        ("second", *second, _SECOND_RATE * _RATE),
    ):
        training = simulated_rigs(split, rigs, options.seed)
        pretrain(model, training, steps, options.seed, rate, report)
    calibrate_confidence(model, options.rigs, options.seed)
    model.save(options.output)


if __name__ == "__main__":
    main()
