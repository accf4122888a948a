"""When and how a run saves `best.ckpt` and `last.ckpt`."""

from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from sgccca.errors import require_choice
from sgccca.methods.checkpoint import read_checkpoint, write_checkpoint


class AtomicCheckpointIO(TorchCheckpointIO):
    """A kill leaves the previous checkpoint whole, and nothing is ever unpickled."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))[1]


def checkpoint_callbacks(folder: Path, monitor: str | None, mode: str) -> list[ModelCheckpoint]:
    """Best before last, so that a resumed run never believes in a best that was not written."""
    options: dict[str, Any] = {"save_on_train_epoch_end": True, "enable_version_counter": False}
    require_choice("training.mode", mode, ("max", "min"))
    best = [_Best(folder, "best", monitor, mode=mode, **options)] if monitor else []
    return [*best, _Movable(folder, "last", **options)]


# Checkpoints store these callbacks' states under their class names, which therefore stay.
class _Movable(ModelCheckpoint):
    """Stores the score and no path, so that a run's folder can move before it resumes."""

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.best_model_score}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if (score := state_dict["score"]) is not None:
            self.best_model_path = self.kth_best_model_path = self.format_checkpoint_name({})
            self.best_model_score = self.kth_value = score
            self.best_k_models = {self.best_model_path: score}


class _Best(_Movable):
    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if any("/val_" in name for name in trainer.callback_metrics):  # else none has run yet
            require_choice("training.monitor", str(self.monitor), trainer.callback_metrics)
            super().on_train_epoch_end(trainer, module)
