"""When and how a run saves `best.ckpt` and `last.ckpt`."""

from pathlib import Path
from typing import Any

from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from sgccca.checkpoint import read_checkpoint, write_checkpoint


class AtomicCheckpointIO(TorchCheckpointIO):
    """A kill leaves the previous checkpoint whole, and nothing is ever unpickled."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))[1]


def checkpoint_callbacks(folder: Path, monitor: str | None, mode: str) -> list[ModelCheckpoint]:
    """Best before last, so that a resumed run never believes in a best that was not written."""

    def saver(name: str, **selection: Any) -> ModelCheckpoint:
        return ModelCheckpoint(
            folder, name, save_on_train_epoch_end=True, enable_version_counter=False, **selection
        )

    best = [saver("best", monitor=monitor, mode=mode)] if monitor else []
    return [*best, saver("last")]
