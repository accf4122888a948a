"""What decides a run's results, as flat text: runs that agree in it differ only by seed."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from sgccca.io.runs import Run, intact

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)

# Keys that change no result, or that repeat another key. Each stands for all keys below it.
_IGNORED = (
    "seed",
    "output_dir",
    "save_scores",
    "threads",
    "compile",
    "logger",
    "data.root",
    "setup.estimate_rate",
    "setup.name",
    "setup.recordings.rig.labelled",
    "setup.split.protocol",
    "method._target_",
    "method.embedding_size",
    "tracker",  # `_tracker` reads it
    "trainer.accelerator",
    "trainer.enable_progress_bar",
    "trainer.log_every_n_steps",
    "trainer.profiler",
    "trainer.strategy",
    "callbacks.answers",
    "callbacks.curves",
    "callbacks.intervals",
    "callbacks.metrics",
    "callbacks.scores",
    "callbacks.stress.ablations",
    "callbacks.stress.protocol",
    "callbacks.stress.sweep_pairs",
    "callbacks.wandb",
)
MEASUREMENTS = ("metrics", "tracker", "callbacks.stress")  # each may be switched off
_PEAK_RATE = "checkpoint.training.scheduler.max_lr"  # it repeats the rate
_WITHOUT_ENCODER = ("boxes", "position", "epipolar", "pictures")
DATA = ("setup", "data.rig", "perturb")
TRAINING = ("training", "trainer")


def under(key: str, *sections: str) -> bool:
    return any(key == section or key.startswith(f"{section}.") for section in sections)


def is_optional(key: str) -> bool:
    return under(key, "inputs", "method.source_checksum", *MEASUREMENTS)  # older runs lack some


def gather(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    gathered = defaultdict(list)
    for item in items:
        gathered[key(item)].append(item)
    return gathered


def settings_of(run: Run) -> dict[str, str]:
    """By dotted key, as on the command line. A null value is left out.

    A checkpoint stands for the settings of the run that made it, under `checkpoint.`, so that the
    checkpoints of several seeds belong together. Version 0.1 stored only its path.
    """
    with intact(run.folder):
        settings = _own_settings(run)
        trained_on = run.metrics["run"].get("trained_on") or {}
        if "checkpoint" in run.metrics:
            made_with = dict(run.metrics["checkpoint"])
            checksums = {k: made_with.pop(k) for k in sorted(made_with) if k.startswith("checksum")}
            made_with["starting_weights"] = checksums.pop("checksum of starting weights", None)
            made_with["data"] = "-".join(map(str, checksums.values())) or None
            settings |= _flatten(made_with, "checkpoint.")
            if settings.get(_PEAK_RATE) == settings.get("checkpoint.training.optimizer.lr"):
                settings.pop(_PEAK_RATE, None)
            settings["checkpoint"] = Path(settings.get("checkpoint", "")).name
        other_rig = "rig" in trained_on and "checkpoint.data" in settings
        if other_rig or trained_on.get("setup", settings["setup"]) != settings["setup"]:
            settings["checkpoint.setup"] = str(trained_on.get("rig", trained_on["setup"]))
        return settings


def seed_of(run: Run) -> str:
    """The seed that made the weights; two of them for a checkpoint that was trained further."""
    about = run.metrics["run"]
    if not isinstance(about.get("trained_on"), dict):
        return str(about.get("seed"))
    first = str(about["trained_on"].get("seed"))
    return f"{first}+{about.get('seed')}" if _fitted(run) else first


def depends_on_seed(run: Run) -> bool:
    """Whether training went into its weights, other than those that ship with a method."""
    if _fitted(run):
        return True
    made_with = run.metrics.get("checkpoint")
    return "trained_on" in run.metrics["run"] and (made_with is None or "training" in made_with)


def _own_settings(run: Run) -> dict[str, str]:
    about, fitted = run.metrics["run"], _fitted(run)
    settings = {k: v for k, v in _flatten(run.config) if not under(k, *_IGNORED)}
    if settings.get("trainer.devices", "").startswith("["):  # only their number counts
        settings["trainer.devices"] = str(settings["trainer.devices"].count(",") + 1)
    data = run.config.get("data") or {}
    paths = {str(data[name]) for name in ("root", "rig") if data.get(name)}
    for key, value in list(settings.items()):
        repeats = (
            (key.startswith("setup.") and value in paths)
            or (key == "method.cameras" and value.startswith("["))  # the rig's names
            or (key.endswith("scheduler.max_lr") and value == settings.get("training.optimizer.lr"))
        )
        if repeats or (under(key, *TRAINING) and not fitted and key != "trainer.precision"):
            del settings[key]
    if about.get("features") in _WITHOUT_ENCODER:  # then only the tracker has read the features
        settings = {f"tracker_{k}" if under(k, "encoder") else k: v for k, v in settings.items()}
    from_checkpoint = "trained_on" in about
    kinds = ("trained", "fine-tuned") if fitted else ("built-in", "loaded")
    stated = {key: about.get(key) for key in ("method", "setup", "protocol", "features")} | {
        "weights": kinds[from_checkpoint],
        "data.calibration": about.get("calibration", "given"),
        "pair_protocol": run.metrics.get("pair_protocol") or run.config.get("pair_protocol"),
        "inputs": run.metrics.get("inputs"),
        "method.shipped_checksum": run.metrics.get("shipped_weights"),
        "method.source_checksum": run.metrics.get("method_source"),
    }
    return settings | dict(_flatten(stated)) | _tracker(run)


def _tracker(run: Run) -> dict[str, str]:
    """Its name and settings, if the run tracked. The one of version 0.2 had neither."""
    if "tracker" not in run.metrics:
        return {"tracker": "0.2"} if run.metrics["test"].get("idf1") is not None else {}
    given = run.config.get("tracker") or {}
    # Null is a choice here, whereas a run that lacks an optional setting joins the others.
    own = {key: "null" if value is None else value for key, value in given.items()}
    own.pop("_target_", None)
    return {"tracker": run.metrics["tracker"]["name"], **dict(_flatten(own, "tracker."))}


def _fitted(run: Run) -> bool:
    """Whether this run trained. Where it does not say so, its checkpoints do."""
    if run.config and not (run.config.get("training") or {}).get("optimizer"):
        return False
    if "command" in run.metrics:
        return run.metrics["command"] == "train"
    if any((run.folder / name).exists() for name in ("best.ckpt", "last.ckpt")):
        return True
    given = run.config.get("checkpoint") or (run.config.get("method") or {}).get("shipped_weights")
    return bool(run.config) and not given


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        elif key == "_target_" and str(value).startswith("sgccca."):
            yield f"{prefix}{key}", value.rpartition(".")[2]  # its module differs between releases
        elif value is not None:
            yield f"{prefix}{key}", _text(value)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
