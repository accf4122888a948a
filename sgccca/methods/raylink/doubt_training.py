"""The last stage of pretraining, which fits the confidence to detectors and changes no group."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from sgccca.core.recording import Recording
from sgccca.core.scenes import labelled_batches
from sgccca.methods.raylink.model import RayLink, exactly_right
from sgccca.simulate import simulate

WIDTH = 32
_FRAMES = 8
_EPOCHS, _RIGS_PER_STEP, _RATE, _DECAY = 30, 16, 0.006, 0.05


class Judged(NamedTuple):
    """The boxes of one rig, after RayLink has grouped them."""

    features: Tensor  # [N, DOUBT_FEATURES]
    cluster: Tensor
    right: Tensor


def detector_rigs(count: int, seed: int = 0) -> Iterator[Recording]:
    """Rigs with all kinds of detectors, whose boxes get identities as benchmarks give them."""
    rng = np.random.default_rng([seed, 4])
    for _ in range(count):
        yield simulate(int(rng.integers(2**62)), _FRAMES, **_detector(rng))


def _detector(rng: np.random.Generator) -> dict[str, Any]:
    unsuppressed = rng.uniform(0.3, 1) if rng.random() < 0.5 else rng.uniform(0, 0.15)
    kind: dict[str, Any] = {
        "noise": rng.uniform(0.008, 0.035),
        "missed": rng.uniform(0, 0.08),
        "occlusion": rng.uniform(0.3, 1),
        "silhouettes": rng.random() < 0.6,
        "cropped": min(rng.uniform(0.2, 1.3), 1),
        "merged": rng.uniform(0, 0.12),
        "doubled": unsuppressed * rng.uniform(0, 0.1),
        "parts": unsuppressed * rng.uniform(0, 0.2),
        "fragments": unsuppressed * rng.uniform(0.1, 0.6),
        "clutter": rng.uniform(0, 0.8),
        "scores": True,  # without them, a detector's boxes cannot be told from labelled ones
        "score_gain": rng.uniform(0.25, 1.2),
        "score_fall": rng.uniform(0, 4),
        "score_noise": rng.uniform(0.1, 0.9),
        "score_spread": rng.uniform(0, 0.6),
        "score_floor": rng.uniform(0.05, 0.6),
        "best_box": True,
        "label_noise": rng.uniform(0.03, 0.065),
    }
    if rng.random() < 0.5:
        return kind | {"preset": "broad", "fps": 0.1, "border": str(rng.choice(["cut", "loose"]))}
    people = int(rng.integers(3, 16))
    return kind | {
        "preset": "room",
        "fps": 0.7,
        "colours": False,
        "people": people,
        "area": rng.uniform(max(2 * people, 20), 100),
        "cameras": int(rng.choice([2, 3, 4, 4, 4, 5, 6])),
        "corners": rng.random() < 0.6,
        "camera_height": rng.uniform(1.8, 3.5),
        "zoom": rng.uniform(0.5, 1.1),
        "projection": rng.random() < 0.5,
        "calibration_error": rng.uniform(0.02, 0.25),
    }


@torch.no_grad()
def judge(model: RayLink, recordings: Iterable[Recording]) -> list[Judged]:
    judged = []
    for recording in recordings:
        for batch, identity in labelled_batches([recording]) if len(recording) else ():
            graph = model.connect(batch)
            logit, _ = model.network(graph, model.rounds, model.trust)
            cluster = model.decode(graph, logit)
            features = model.network.doubt_features(graph, logit, cluster)
            judged.append(Judged(features, cluster, exactly_right(batch, cluster, identity)))
    return judged


def fit_doubt(model: RayLink, rigs: list[Judged], seed: int = 0) -> None:
    """Give the network new layers `doubt`, and train those alone, by cross-entropy."""
    torch.manual_seed(seed)
    network = model.network
    network.add_doubt(WIDTH)
    assert network.doubt is not None
    steps = [s for _ in range(_EPOCHS) for s in torch.randperm(len(rigs)).split(_RIGS_PER_STEP)]
    optimizer = torch.optim.AdamW(network.doubt.parameters(), _RATE, weight_decay=_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, len(steps))
    for step in steps:
        chosen = [rigs[index] for index in step]
        sizes = torch.tensor([len(rig.right) for rig in chosen])
        features, cluster, right = map(torch.cat, zip(*chosen, strict=True))
        cluster += (sizes.cumsum(0) - sizes).repeat_interleave(sizes)
        weight = sizes.rsqrt().repeat_interleave(sizes)  # a crowd counts for more, but not fully
        logit = network.revised_logits(features, cluster)
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(logit, right.float(), weight / weight.mean()).backward()
        optimizer.step()
        schedule.step()
