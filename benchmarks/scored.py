"""A method's answers on a public set, for the benchmarks of the metrics and the stress test."""

from torch import Tensor

from sgccca.core.batch import Association, Batch
from sgccca.core.recording import Recording
from sgccca.core.scenes import labelled_batches
from sgccca.methods import Method
from sgccca.metrics.scores import PairMetric

Answers = list[tuple[Batch, Association, Tensor]]


def answers(method: Method, recording: Recording) -> Answers:
    batches = labelled_batches([recording])
    return [(batch, method(method.connect(batch)), identity) for batch, identity in batches]


def updated(metric: PairMetric, steps: Answers) -> PairMetric:
    for step in steps:
        metric.update(*step)
    return metric
