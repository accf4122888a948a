"""A CSV log always, and W&B without ever asking for a login or ending a run."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger
from lightning.pytorch.utilities import rank_zero_only

from sgccca.errors import require_choice, warn


@contextmanager
def run_loggers(
    folder: Path, config: Mapping[str, Any], mode: str = "auto", **options: Any
) -> Iterator[list[Logger]]:
    """The loggers of one run. Its W&B run ends with the block, so the next job starts its own."""
    require_choice("logger.mode", mode, ("auto", "online", "offline", "disabled"))
    csv = CSVLogger(folder, "logs")
    run = _start_wandb(mode, dir=folder, config=dict(config), **options)
    if run is None:
        yield [csv]
        return
    exit_code = 1
    try:
        yield [csv, _ForgivingWandbLogger(experiment=run, save_dir=folder)]
        exit_code = 0
    finally:
        with surviving_wandb("finish its run"):
            run.finish(exit_code)


def wandb_mode(asked: str) -> str:
    """`auto` is what W&B's own settings say. Without a login, online would prompt for one."""
    if asked in ("offline", "disabled"):
        return asked
    with surviving_wandb("read its settings"):
        import wandb  # slow, and not needed if logging is disabled

        settings = wandb.sdk.wandb_setup.singleton().settings  # this starts no service
        if asked == "online":
            settings.mode = "online"
        if settings.mode in ("offline", "dryrun", "disabled"):
            return settings.mode.replace("dryrun", "offline")
        if wandb.login(prompt=False, verify=False):
            return "online"
    if asked == "online":
        warn("W&B logs offline, because nobody is logged in; run wandb login", lasting=False)
    return "offline"


@contextmanager
def surviving_wandb(action: str) -> Iterator[None]:
    """Turn whatever W&B raises into a warning: the run's own files matter more."""
    try:
        yield
    except Exception as error:
        comfort = "the run goes on, and its folder has the results"
        warn(f"W&B failed to {action} ({error}); {comfort}", lasting=False)


@rank_zero_only
def _start_wandb(asked: str, **options: Any) -> Any:
    """A W&B run, offline if it cannot start online; None if disabled, or if it cannot start."""
    mode = wandb_mode(asked)
    for attempt in {"disabled": [], "online": ["online", "offline"]}.get(mode, [mode]):
        with surviving_wandb(f"start {attempt}"):
            import wandb

            if attempt == "offline":
                os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # offline means offline
            settings = wandb.Settings(quiet=True, silent=attempt == "offline", console="off")
            return wandb.init(mode=attempt, settings=settings, reinit="create_new", **options)  # type: ignore[arg-type]
    return None


class _ForgivingWandbLogger(WandbLogger):
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with surviving_wandb("log"):
            super().log_metrics(metrics, step)
