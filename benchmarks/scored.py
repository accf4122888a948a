"""A method's answers on a public set, for the benchmarks of the metrics and the stress test."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from sgccca.data import Association, Batch
from sgccca.errors import InputError
from sgccca.files import data_root
from sgccca.methods import Method
from sgccca.metrics.scores import PairMetric
from sgccca.recording import Recording
from sgccca.scenes import labelled_batches
from sgccca.simulate import simulate

Answers = list[tuple[Batch, Association, Tensor]]


def real_or_simulated(read: Callable[[Path], Recording], **conditions: Any) -> Recording:
    """The real set if it can be had; else a simulated one of its size, which is named so."""
    try:
        return read(data_root())
    except InputError:
        return replace(simulate(0, **conditions), name="a simulated stand-in")


def answers(method: Method, recording: Recording) -> Answers:
    batches = labelled_batches([recording])
    return [(batch, method(method.connect(batch)), identity) for batch, identity in batches]


def updated(metric: PairMetric, steps: Answers) -> PairMetric:
    for step in steps:
        metric.update(*step)
    return metric
