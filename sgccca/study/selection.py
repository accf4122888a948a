"""Chooses among a method's variants on validation, so that the test plays no part in tuning."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from sgccca.errors import InputError, require_choice
from sgccca.metrics.names import LABELS, LOWER_IS_BETTER
from sgccca.study.groups import Choice, Group, deciding_metric
from sgccca.study.settings import TRAINING, gather, under

OBJECTIVE = "objective"  # stands for the metric that the runs monitored
_TUNED = ("method", "tracker", "callbacks", *TRAINING)


def best_on_validation(
    groups: Sequence[Group], metric: str, per: Sequence[str] = ()
) -> list[Group]:
    """Of each method on each setup, the variant with the best validation mean over seeds.

    Each setup chooses for itself, since one setup's validation frames may be another's test.
    Variants compete if they differ only in settings of the method, its training and its tracker,
    other than those in `per`. Of equals, the first wins.
    """
    for key in per:
        require_choice("--per", key, dict.fromkeys(k for group in groups for k in group.settings))
    stored = [key for group in groups for key in group.first.values("val")]
    require_choice("--select", metric, dict.fromkeys([OBJECTIVE, *LABELS, *stored]))

    def is_tuned(key: str) -> bool:
        own = key.removeprefix("checkpoint.")
        fixed = key in ("method", "tracker", *per) or under(key, "callbacks.stress")
        return (key == "checkpoint" or under(own, *_TUNED)) and not fixed

    def conditions(group: Group) -> Hashable:
        return group.test_set, frozenset(i for i in group.settings.items() if not is_tuned(i[0]))

    selected = []
    for rivals in gather(groups, conditions).values():
        best, by = _best(rivals, metric) if len(rivals) > 1 else (rivals[0], None)
        chosen = {key: value for key, value in best.variant.items() if is_tuned(key)}
        variant = {key: value for key, value in best.variant.items() if key not in chosen}
        choice = Choice(chosen, by, len(rivals))
        selected.append(replace(best, variant=variant, choice=choice))
    return selected


def _best(rivals: Sequence[Group], metric: str) -> tuple[Group, str]:
    validated = [replace(group, part="val") for group in rivals]
    metric, lower = _objective(validated) if metric == OBJECTIVE else (metric, None)
    sign = -1 if lower or metric in LOWER_IS_BETTER else 1
    merits = {
        group: sign * summary.mean
        for group, on_validation in zip(rivals, validated, strict=True)
        if (summary := on_validation.summary(metric))
    }
    if not merits:
        name = f"{rivals[0].settings['method']} on {rivals[0].setup}"
        fix = "select by another metric; sgccca table --split val --metrics all shows them"
        raise InputError(f'no run of {name} has "{metric}" on validation', fix)
    return max(merits, key=merits.__getitem__), metric


def _objective(validated: Sequence[Group]) -> tuple[str, bool]:
    """The metric that all of them monitored, and whether lower is better; else the usual one.

    Variants that differ in the tracker's settings alone are judged by their tracks.
    """
    others = {
        frozenset(i for i in g.settings.items() if not under(i[0], "tracker")) for g in validated
    }
    monitored = str((validated[0].first.metrics.get(OBJECTIVE) or {}).get("metric"))
    if len(others) == 1 and not monitored.startswith("tracking/"):
        return "idf1", False
    stated = [group.first.metrics.get(OBJECTIVE) or {} for group in validated]
    name = str(stated[0].get("metric"))
    keys = (name.replace("/val_", "/"), name.partition("/val_")[2])  # as metrics.json has it
    if all(objective.get("metric") == name for objective in stated):
        for key in (key for key in keys if any(group.values(key) for group in validated)):
            return key, stated[0]["mode"] == "min"
    return deciding_metric(validated), False
