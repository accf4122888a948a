"""Makes the shipped weights from simulation alone: `python -m sgccca.methods.raylink.pretrain`."""

import argparse
import time
from collections.abc import Callable, Iterable
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sgccca.core.recording import Recording
from sgccca.core.scenes import split_batch
from sgccca.methods.base import Method
from sgccca.methods.raylink.model import WEIGHTS, LabelledScenes, RayLink
from sgccca.metrics.clustering import ClusteringMetrics
from sgccca.simulate import simulate

_STEPS = 14_000
_RIGS = 4500
_FRAMES = 16  # of each rig
_SCENES_PER_STEP = 24
_CHECKS = 10
_RATE = 0.007


def simulated_rigs(split: str, count: int, seed: int = 0) -> list[Recording]:
    """Broad rigs, a third of them with features of some quality. The splits share no rig."""
    rng = np.random.default_rng([seed, ("train", "val", "test").index(split)])
    rigs = []
    for _ in range(count):  # at 0.1 frames a second, so that the scenes differ
        own_seed = int(rng.integers(2**62))
        quality = max(rng.uniform(-0.05, 0.6), 0) if rng.random() < 1 / 3 else None
        rigs.append(simulate(own_seed, _FRAMES, "broad", fps=0.1, appearance=quality))
    return rigs


def pretrain(
    model: RayLink,
    training: LabelledScenes,
    validation: LabelledScenes,
    steps: int = _STEPS,
    report: Callable[[str], None] = print,
) -> RayLink:
    """Train in place, and return a copy of the model at its best validation ARI."""
    matrices = [p for p in model.parameters() if p.dim() == 2 and min(p.shape) > 3]
    others = [p for p in model.parameters() if all(p is not matrix for matrix in matrices)]
    adam = torch.optim.Adam(others, fused=True)
    momenta = [torch.zeros_like(matrix) for matrix in matrices]
    best, best_ari = model, -1.0
    for step in range(1, steps + 1):
        model.zero_grad()
        scenes = torch.randint(len(training), (_SCENES_PER_STEP,)).tolist()
        torch.stack(list(model.loss(training.collate(scenes)).values())).sum().backward()
        rate = _RATE * min(step / 50, 1.001 - step / steps)
        adam.param_groups[0]["lr"] = rate / 2
        adam.step()
        _muon_step(zip(matrices, momenta, strict=True), rate)
        if step * _CHECKS // steps > (step - 1) * _CHECKS // steps:
            ari = mean_ari(model, validation)
            report(f"step {step:,}: validation ARI {ari:.4f}, {time.process_time():.0f} CPU s")
            if ari > best_ari:
                best, best_ari = deepcopy(model), ari
    return best.eval()


@torch.no_grad()
def mean_ari(model: Method, examples: LabelledScenes) -> float:
    metric, done = ClusteringMetrics(), 0
    for batch in split_batch(examples.scenes):
        metric.update(batch, model(model.connect(batch)), examples.identity[done:][: len(batch)])
        done += len(batch)
    return float(metric.compute()["ari"])


@torch.no_grad()
def _muon_step(matrices: Iterable[tuple[Tensor, Tensor]], rate: float) -> None:
    """Momentum, made nearly orthogonal (Muon, Jordan et al. 2024).

    torch's own works in bfloat16, which most processors lack and which would blur the seed.
    """
    for weight, momentum in matrices:
        if weight.grad is None:
            continue
        update = weight.grad.lerp(momentum.lerp_(weight.grad, 0.05), 0.95)
        update /= update.norm() + 1e-12
        for _ in range(5):
            gram = update.T @ update
            update = update.addmm(
                update, gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), beta=3.4445
            )
        weight.mul_(1 - 0.01 * rate).sub_(update, alpha=rate)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m sgccca.methods.raylink.pretrain")
    parser.add_argument("-o", "--output", type=Path, default=WEIGHTS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=_STEPS)
    parser.add_argument("--rigs", type=int, default=_RIGS, help="simulated rigs to train on")
    options = parser.parse_args(words)
    if min(options.steps, options.rigs) < 1 or options.seed < 0:
        parser.error("--steps and --rigs must be positive, and --seed at least 0")

    torch.set_num_threads(1)  # the order of sums, and so the weights, depend on the threads
    torch.manual_seed(options.seed)
    training = LabelledScenes.of(simulated_rigs("train", options.rigs, options.seed))
    validation = LabelledScenes.of(simulated_rigs("val", options.rigs // 30 + 1, options.seed))
    model = pretrain(RayLink(shipped_weights=False, trust=1), training, validation, options.steps)
    model.save(options.output)


if __name__ == "__main__":
    main()
