"""What a run stores beside its metrics, for comparisons and for later scoring."""

from sgccca.errors import require_between
from sgccca.io.runs import drafts, write_blocks
from sgccca.io.scores.writer import save_split
from sgccca.metrics.bootstrap import CONFIDENCE, MOST_BLOCKS, Blocks
from sgccca.metrics.evaluation import evaluate
from sgccca.metrics.sanity_checks import warn_if_distances
from sgccca.metrics.scores import PairScores
from sgccca.report.run_answers import write_answers

from ..module import AssociationModule, Reporter


class Intervals(Reporter):
    """Reports 95% block-bootstrap intervals of the test metrics, and writes `blocks.json`.

    The blocks are drawn with replacement 2,000 times. Because they are few, the interval is widened
    by Student's t, and with fewer than three it is null. AP and FPR-95 are resampled on 400 levels
    of recall. If people stand still for longer than a block lasts, ask for fewer blocks.

    Tracks are matched with people once, and then both blocks and people are drawn, since a wrong
    identity lasts as long as its person stays. In 150 simulated recordings of 10 people whose
    tracks break at random, the interval held the mean HOTA in 95%, where blocks alone gave 43%.
    With three people it was 76%. The intervals of DetA and MOTA err on the wide side.

    Args:
        blocks: Into how many runs of consecutive scenes the test split is cut. By default, the
            square root of the number of scenes, up to 20.
    """

    def __init__(self, blocks: int | None = None) -> None:
        if blocks is not None:
            require_between("callbacks.intervals.blocks", blocks, 1, MOST_BLOCKS)
        self.blocks = blocks

    def report(self, module: AssociationModule, test: PairScores) -> None:
        if not module.method.trainable:  # a barely trained model ranks backwards too
            warn_if_distances(test)
        evaluation = evaluate(test, module.report["test"].get("threshold"))
        blocks = Blocks.of(evaluation, self.blocks)
        blocks = blocks.with_tracks(module.tracked) if module.tracked else blocks
        write_blocks(drafts(module.folder), blocks)
        module.report["counts"] = evaluation.counts
        module.report["bootstrap"] = {"confidence": CONFIDENCE, "blocks": len(blocks)}
        module.report["intervals"] = blocks.intervals()


class SaveAnswers(Reporter):
    """Writes `test_answers.parquet`, from which `sgccca report` shows the run's failure cases."""

    def report(self, module: AssociationModule, test: PairScores) -> None:
        write_answers(drafts(module.folder), module.splits.test, module.answers)


class SaveScores(Reporter):
    """If `enabled`, writes `SPLIT_pairs.csv` and `SPLIT_detections.csv` for `val` and `test`."""

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled

    def report(self, module: AssociationModule, test: PairScores) -> None:
        for split, steps in module.final.items():
            if self.enabled and steps:
                folder = drafts(module.folder)
                pairs, boxes = (folder / f"{split}_{kind}.csv" for kind in ("pairs", "detections"))
                save_split(pairs, boxes, steps)
