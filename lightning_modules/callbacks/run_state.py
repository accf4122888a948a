"""What the callbacks ask of the trainer."""

from pathlib import Path

from lightning import Trainer

PAIR_PROTOCOLS = ("val_to_test", "test_to_test")


def current_split(trainer: Trainer) -> str:
    return "test" if trainer.testing else "val"


def is_reporting(trainer: Trainer) -> bool:
    """Whether this is the last validation or the test, in the process that writes the results."""
    return trainer.state.fn != "fit" and trainer.is_global_zero


def run_folder(trainer: Trainer) -> Path:
    return Path(trainer.default_root_dir)


def protocol_in_effect(asked: str, trainer: Trainer) -> str:
    """A setup that validates on its test split is test-to-test, whatever was asked."""
    splits = getattr(getattr(trainer, "datamodule", None), "splits", None)
    return "test_to_test" if splits is not None and splits.validates_on_test else asked
