"""The one LightningModule, which trains and runs any `Method`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from sgccca.core.batch import Association, Batch, Graph
from sgccca.datamodules import Splits
from sgccca.errors import InputError
from sgccca.methods import Method
from sgccca.methods.base import checked_answer
from sgccca.methods.checkpoint import Header
from sgccca.metrics.ranking import RankingMetrics
from sgccca.metrics.scores import PairScores
from sgccca.metrics.tracking import TrackingCounts
from sgccca.ops.graphs import is_labelled
from sgccca.tracking import TrackingMethod
from sgccca.tracking.building import chosen_tracker

from .compiling import Loss, training_loss

PAIR_PROTOCOLS = ("val_to_test", "test_to_test")


class Evaluated(NamedTuple):
    """What callbacks get as the `outputs` of a validation or test step."""

    batch: Batch
    association: Association
    identity: Tensor  # [N]

    def labelled(self) -> "Evaluated":
        """Without the unlabelled boxes, their pairs, and the scenes that have no other box."""
        if (known := is_labelled(self.identity)).all():
            return self
        pairs, affinity = self.association.pairs, self.association.affinity
        listed, place = known[pairs].all(0), known.cumsum(0) - 1
        cluster = self.association.cluster[known].unique(return_inverse=True)[1]
        association = Association(place[pairs[:, listed]], affinity[listed], cluster)
        batch = self.batch.take_boxes(known)
        return Evaluated(batch.take_scenes(batch.scene.unique()), association, self.identity[known])


class AssociationModule(LightningModule):
    """`scheduler` is called with the optimiser and `total_steps`, and is stepped every batch."""

    def __init__(
        self,
        method: Method,
        header: Header,
        optimizer: Callable[[Iterable[Tensor]], Optimizer] | None = None,
        scheduler: Callable[..., LRScheduler] | None = None,
        seed: int = 0,
        compile: str | bool = "auto",
        tracker: TrackingMethod | None = None,
    ) -> None:
        super().__init__()
        self.method, self.header, self.seed = method, header, seed
        self._optimizer, self._scheduler = optimizer, scheduler
        self._compile, self.tracker = compile, chosen_tracker(tracker)
        self._loss: Loss = method.loss
        self._losses: list[dict[str, Tensor]] = []
        # Callbacks add their results here, and it is saved as metrics.json.
        self.report: dict[str, Any] = {"run": header.run, "val": {}, "test": {}}
        # The steps of the last validation and of the test, on the CPU, in the first process only.
        self.final: dict[str, list[Evaluated]] = {"val": [], "test": []}
        # The same with the unlabelled boxes.
        self.answers: list[tuple[Batch, Association]] = []
        self.validation_answers: list[tuple[Batch, Association]] = []
        self.tracked: TrackingCounts | None = None  # the test's tracks against its labels
        self._scores: dict[str, PairScores] = {}

    @property
    def split(self) -> str:
        return "test" if self.trainer.testing else "val"

    @property
    def folder(self) -> Path:
        return Path(self.trainer.default_root_dir)

    @property
    def splits(self) -> Splits:
        return self.trainer.datamodule.splits  # type: ignore[attr-defined]

    def pair_protocol(self, asked: str) -> str:
        """A setup that validates on its test split is test-to-test, whatever was asked."""
        return "test_to_test" if self.splits.validates_on_test else asked

    def scores(self, split: str) -> PairScores | None:
        """`final[split]` as one set of score matrices; None if there is no such step."""
        if self.final[split] and split not in self._scores:
            pooled = RankingMetrics()  # any family of pair metrics would pool them
            for step in self.final[split]:
                pooled.update(*step)
            self._scores[split] = pooled.scores()
        return self._scores.get(split)

    def on_fit_start(self) -> None:
        self._loss = training_loss(self.method, self.trainer, self._compile)

    def on_train_epoch_start(self) -> None:
        # Seeding each epoch makes a resumed run draw the dropout masks of an unbroken one.
        entropy = [self.seed, self.current_epoch, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def training_step(self, examples: Any, index: int) -> dict[str, Tensor]:
        """`loss` and its terms. They stay on the device, since reading one would stall a GPU."""
        terms = self._loss(examples)
        if not isinstance(terms, Mapping):
            cause = f"{type(self.method).__name__}.loss gives a {type(terms).__name__}"
            raise InputError(cause, 'return a dictionary, such as {"pairs": loss}')
        self._losses.append({name: term.detach() for name, term in terms.items()})
        return self._losses[-1] | {"loss": reduce(torch.add, terms.values())}

    def on_train_epoch_end(self) -> None:
        # Once an epoch: logging every step would cost a small model a tenth of its time.
        for name in self._losses[0] if self._losses else ():
            mean = torch.stack([terms[name] for terms in self._losses]).mean()
            self.log(f"train/{name}", mean, prog_bar=True, sync_dist=True)
        self._losses.clear()

    def validation_step(self, step: tuple[Graph, Tensor], index: int) -> Evaluated:  # type: ignore[override]
        graph, identity = step
        association = checked_answer(self.method, graph.nodes, self.method(graph))
        if self.trainer.state.fn != "fit" and self.trainer.is_global_zero:
            bare = replace(graph.nodes, embedding=None, crops=None).to("cpu")
            kept = Evaluated(bare, association.to("cpu"), identity.cpu())
            self.final[self.split].append(kept.labelled())
            (self.answers if self.trainer.testing else self.validation_answers).append(kept[:2])
        return Evaluated(graph.nodes, association, identity).labelled()

    test_step = validation_step  # type: ignore[assignment]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        if self._optimizer is None:
            fix = "set training.optimizer, as conf/method/sgc.yaml does"
            raise InputError(f"method {self.method.name} has no optimiser", fix)
        try:
            steps = int(self.trainer.estimated_stepping_batches)
        except (ValueError, ZeroDivisionError) as error:
            cause = f"the training steps cannot be counted ({error})"
            raise InputError(cause, "correct trainer.*") from error
        try:
            optimizer = self._optimizer([p for p in self.parameters() if p.requires_grad])
            if self._scheduler is None:
                return optimizer
            scheduler = self._scheduler(optimizer, total_steps=steps)
        except (TypeError, ValueError) as error:
            fix = "correct training.optimizer or training.scheduler"
            raise InputError(f"the optimiser cannot be built ({error})", fix) from error
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]  # type: ignore[return-value]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.header.stamp(checkpoint)


class Reporter(Callback):
    """A callback that works once, after the test. It sits out the training, which it would slow."""

    def report(self, module: AssociationModule, test: PairScores) -> None:
        raise NotImplementedError

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, AssociationModule)
        if (test := pl_module.scores("test")) is not None:
            self.report(pl_module, test)
