"""What W&B gets beside the numbers: the best checkpoint, and the worst scenes."""

from typing import Any

import pandas as pd
from lightning.pytorch.loggers import WandbLogger

from sgccca.errors import require_between
from sgccca.metrics.clustering import CLUSTERING_KEYS, clustering_scores
from sgccca.metrics.scores import PairScores
from sgccca.report.run_answers import by_recording

from ..loggers import surviving_wandb
from ..module import AssociationModule, Evaluated, Reporter


class WandbRecords(Reporter):
    """Logs the artifact `model-RUN_ID` and the table `worst_scenes`.

    An offline run refers to the checkpoint in its folder, so sync it before you move that.

    Args:
        checkpoint: Whether a training run logs its `best.ckpt`.
        worst_scenes: How many test scenes to list, by their ARI. The table holds no pictures.
    """

    def __init__(self, checkpoint: bool = True, worst_scenes: int = 20) -> None:
        require_between("callbacks.wandb.worst_scenes", worst_scenes, 0)
        self.checkpoint, self.worst_scenes = checkpoint, worst_scenes

    def report(self, module: AssociationModule, test: PairScores) -> None:
        for run in (
            logger.experiment for logger in module.loggers if isinstance(logger, WandbLogger)
        ):
            import wandb  # slow, and not needed if logging is disabled

            if self.worst_scenes:
                worst = scene_table(module).nsmallest(self.worst_scenes, "ari")
                with surviving_wandb("log the worst scenes"):
                    run.log({"worst_scenes": wandb.Table(dataframe=worst)})
            if self.checkpoint and module.report["command"] == "train":
                with surviving_wandb("log the checkpoint"):
                    artifact = wandb.Artifact(
                        f"model-{run.id}", "model", metadata=module.header.run
                    )
                    # In place: W&B would keep two more copies of every run's weights.
                    artifact.add_file(
                        str(module.folder / "best.ckpt"), skip_cache=True, policy="immutable"
                    )
                    run.log_artifact(artifact, aliases=["best"])


def scene_table(module: AssociationModule) -> pd.DataFrame:
    """A row for each labelled test scene."""
    parts = []
    for recording, steps in by_recording(module.splits.test, module.answers):
        assert recording.identity is not None
        for batch, answer in steps:
            step = Evaluated(batch, answer, recording.identity[batch.row]).labelled()
            if len(step.batch):
                parts.append(_scenes(step).assign(recording=recording.name))
    return pd.concat(parts)[["recording", "frame", "boxes", "people", "groups", "ari"]]


def _scenes(step: Evaluated) -> pd.DataFrame:
    scene, cluster, identity = step.batch.scene, step.association.cluster, step.identity
    scores = clustering_scores(scene, identity, cluster, step.batch.num_scenes)
    boxes = pd.DataFrame({"group": cluster.numpy(), "person": identity.numpy()})
    counts = boxes.where(boxes >= 0).groupby(scene.numpy())  # a false box is no person
    columns: dict[str, Any] = {
        "frame": step.batch.frame.numpy(),
        "boxes": counts.size(),
        "people": counts["person"].nunique(),
        "groups": counts["group"].nunique(),
        "ari": scores[:, CLUSTERING_KEYS.index("ari")].numpy(),
    }
    return pd.DataFrame(columns)
