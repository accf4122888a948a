"""Confidence intervals for the test metrics, and the record that compares this run with others."""

from lightning import Trainer

from sgccca.errors import require_between
from sgccca.io.runs import write_blocks
from sgccca.metrics.bootstrap import CONFIDENCE, MOST_BLOCKS, Blocks
from sgccca.metrics.evaluation import evaluate
from sgccca.metrics.sanity_checks import warn_if_distances
from sgccca.metrics.scores import PairScores

from ..module import AssociationModule
from .final_scores import FinalScores
from .run_state import run_folder


class Intervals(FinalScores):
    def __init__(self, blocks: int | None = None) -> None:
        super().__init__()
        if blocks is not None:
            require_between("callbacks.intervals.blocks", blocks, 1, MOST_BLOCKS)
        self.blocks = blocks

    def finish(
        self, trainer: Trainer, module: AssociationModule, test: PairScores, val: PairScores | None
    ) -> None:
        if not module.method.trainable:  # a barely trained model ranks backwards too
            warn_if_distances(test)
        evaluation = evaluate(test, module.report["test"].get("threshold"))
        blocks = Blocks.of(evaluation, self.blocks)
        write_blocks(run_folder(trainer), blocks)
        module.report["counts"] = evaluation.counts
        module.report["bootstrap"] = {"confidence": CONFIDENCE, "blocks": len(blocks)}
        module.report["intervals"] = blocks.intervals()
