"""Say whether the second run or study is really better than the first, metric by metric.

Both must have been tested on the same data. For two runs, the interval of each difference covers
the choice of frames. For folders of runs it covers the training seeds too, and there is one
verdict over all their setups as well as one for each.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.commands.studies.table import SELECT_HELP
from sgccca.cli.output import Outcome
from sgccca.errors import InputError
from sgccca.report.text import change_columns, metric_table


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("first", type=Path, metavar="FIRST", help="the baseline: a run, or a folder of runs")
    add("second", type=Path, metavar="SECOND", help="the candidate")
    for role in ("first", "second"):
        add(
            f"--{role}-with",
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help=f"take only those runs of {role.upper()}, as in method=sgc; may be repeated",
        )
    add("--select", metavar="KEY", help=SELECT_HELP)
    add("--metric", help="the metric of the verdict on studies; default cluster_acc")


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.runs import is_run

    as_studies = (
        arguments.first_with or arguments.second_with or arguments.metric or arguments.select
    )
    if is_run(arguments.first) and is_run(arguments.second) and not as_studies:
        return _compare_runs(arguments)
    return _compare_studies(arguments)


def _compare_runs(arguments: Namespace) -> Outcome:
    from sgccca.io.runs import Run
    from sgccca.metrics.bootstrap import paired_difference

    runs = {"first": Run.read(arguments.first), "second": Run.read(arguments.second)}
    first, second = (one.require_blocks() for one in runs.values())
    try:
        change = paired_difference(first, second)
    except InputError as error:
        raise error.at(arguments.second) from None
    notes = ["This covers the choice of frames. To cover seeds too, compare folders of runs."]
    protocols = {
        "protocol": {one.metrics["run"].get("protocol") for one in runs.values()},
        "pair_protocol": {one.metrics.get("pair_protocol") for one in runs.values()},
    }
    for key in (key for key, values in protocols.items() if len(values) > 1):
        notes.append(f"The runs differ in {key}, so one has seen more of the test labels.")
    notes += [f"Warning for {role}: {text}" for role, one in runs.items() for text in one.warnings]

    values = {"first": first.values, "second": second.values}
    lines = [f"{role}: {one.name} ({one.folder})" for role, one in runs.items()]
    lines += ["", metric_table(values | change_columns(change)), "", *notes]
    result = values | {"change": change, "blocks": len(first), "notes": notes}
    return Outcome(result, "\n".join(lines))


def _compare_studies(arguments: Namespace) -> Outcome:
    from sgccca.io.runs import find_runs
    from sgccca.report.comparison import comparison_text
    from sgccca.study.comparison import StudyComparison, one_variant
    from sgccca.study.groups import group_runs

    studies, lines = [], []
    for role in ("first", "second"):
        path, wanted = getattr(arguments, role), getattr(arguments, f"{role}_with")
        studies.append(one_variant(group_runs(find_runs([path])), wanted, role, arguments.select))
        names = dict.fromkeys(group.description for group in studies[-1])
        lines.append(f"{role}: {'; '.join(names)} ({path})")
    comparison = StudyComparison.of(studies[0], studies[1], arguments.metric)
    return Outcome(comparison.to_json(), "\n".join([*lines, "", comparison_text(comparison)]))
