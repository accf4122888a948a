"""Names each group of runs by what sets it apart from the others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from sgccca.study.settings import DATA, TRAINING, gather, is_optional, under

if TYPE_CHECKING:
    from sgccca.study.groups import Group

_COLUMNS = ("method", "setup", "features", "protocol")  # shown by themselves, and not as key=value
# Any other value is always shown.
_USUAL = {
    "data.calibration": "given",
    "data.labels": "given",
    "checkpoint.labels": "given",
    "pair_protocol": "val_to_test",
}
# These hold checksums, which a name shows as numbers from 1.
_CHECKSUMS = {
    "inputs": "data",
    "checkpoint.data": "training data",
    "checkpoint.starting_weights": "starting weights",
    "method.shipped_checksum": "shipped weights",
    "method.source_checksum": "code",
}
_IN_WORDS = {"checkpoint.setup": "trained on", **_CHECKSUMS}


def with_settings(name: str, settings: dict[str, str]) -> str:
    """
    >>> with_settings("sgc", {"checkpoint.setup": "S1", "method.levels": "1"})
    'sgc method.levels=1 (trained on S1)'
    """
    typed = [f"{key}={value}" for key, value in settings.items() if key not in _IN_WORDS]
    said = [f"{words} {settings[key]}" for key, words in _IN_WORDS.items() if key in settings]
    return " ".join([name, *typed, *[f"({', '.join(said)})"] * bool(said)])


def labels_of(groups: Sequence[Group], without: str = "") -> dict[Group, str]:
    """Each group's name, with its features and protocol where it takes those to tell it apart."""
    labels = {}
    for method, alike in gather(groups, lambda group: group.settings["method"]).items():
        scopes = {"features": alike, "protocol": groups}
        differ = [k for k, on in scopes.items() if len({g.settings.get(k) for g in on}) > 1]
        for group in alike:
            shown = group.variant | {key: group.settings.get(key, "?") for key in differ}
            labels[group] = with_settings(method, {k: v for k, v in shown.items() if k != without})
    return labels


def name_groups(groups: Sequence[Group]) -> None:
    """Fill in each group's `swept`, `setup` and `variant`."""
    keys = dict.fromkeys(key for group in groups for key in group.settings)
    for key in (key for key in keys if key not in (*_COLUMNS, "inputs")):
        for peers in _peers(groups, key):
            values = {group.settings.get(key) for group in peers}
            varies = len(values - {None} if is_optional(key) else values) > 1
            for group in peers:
                value = group.settings.get(key)
                if varies:
                    group.swept[key] = value
                if key in _USUAL:
                    shown = value != _USUAL[key]
                elif key == "weights":  # the method's plainest weights need no remark
                    plainest = "built-in" if "built-in" in values else "trained"
                    implied = "loaded" if "checkpoint.setup" in group.settings else plainest
                    shown = varies and value not in (plainest, implied)
                else:
                    shown = varies or key == "checkpoint.setup"
                if shown and value is not None:
                    group.variant[key] = value
    for named in gather(groups, lambda group: group.test_set.setup).values():
        _name_test_sets(list(gather(named, lambda group: group.test_set).values()))
    shown_as = gather(groups, lambda g: (g.setup, g.name, *map(g.settings.get, _COLUMNS)))
    for twins in (twins for twins in shown_as.values() if len(twins) > 1):
        for group in twins:
            group.variant["inputs"] = group.swept["inputs"] = group.settings.get("inputs", "?")
    for key in _CHECKSUMS:
        numbers: dict[str, str] = {}
        for group in (group for group in groups if key in group.variant):
            number = numbers.setdefault(group.variant[key], str(len(numbers) + 1))
            group.variant[key] = group.swept[key] = number


def _peers(groups: Sequence[Group], key: str) -> Iterable[list[Group]]:
    """The sets of groups within which a setting can be said to differ."""
    shared: tuple[str, ...] = ()
    if under(key, *DATA):
        shared = ("setup",)
    elif under(key, "encoder", "tracker_encoder"):
        shared = ("method", "features")
    elif key.startswith("tracker."):
        shared = ("tracker",)
    elif under(key, "method", "weights"):
        shared = ("method",)
    elif under(key, "checkpoint.data", "checkpoint.split"):  # stored where the run's own differ
        shared = ("method", "weights", "checkpoint", "checkpoint.setup", "setup")
    elif key.startswith("checkpoint.") and key != "checkpoint.setup":
        shared = ("method", "weights", "checkpoint", "checkpoint.setup")
    elif under(key, "checkpoint", *TRAINING) and key != "trainer.precision":
        shared = ("method", "weights")
    return gather(groups, lambda group: tuple(map(group.settings.get, shared))).values()


def _name_test_sets(test_sets: Sequence[list[Group]]) -> None:
    """Within one setup: the data settings that go with the test set move into the setup's name."""
    keys = [
        key
        for key in test_sets[0][0].swept
        if under(key, *DATA) and all(len({g.swept[key] for g in on}) == 1 for on in test_sets)
    ]
    for group in (group for groups in test_sets for group in groups):
        moved = {key: group.variant.pop(key) for key in keys if key in group.variant}
        group.setup = with_settings(group.test_set.setup, moved)
    for twins in gather(test_sets, lambda groups: groups[0].setup).values():
        for number, groups in enumerate(twins if len(twins) > 1 else [], 1):
            for group in groups:
                group.setup += f" (test set {number})"
