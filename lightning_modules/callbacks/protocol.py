"""Which split chooses the thresholds of the pair metrics, and the stress test's parameters."""

from lightning import Trainer

PROTOCOLS = ("val_to_test", "test_to_test")


def protocol_in_effect(asked: str, trainer: Trainer) -> str:
    """A setup that validates on its test split is test-to-test, whatever was asked."""
    splits = getattr(getattr(trainer, "datamodule", None), "splits", None)
    return "test_to_test" if splits is not None and splits.val is splits.test else asked
