"""Print the table of a study: mean ± deviation over seeds, by setup, method and swept value.

Give any mix of train and evaluate runs, or folders that hold runs. Only runs that differ in
nothing but their seed are averaged. While tuning, use --split val, and at the end --select.

Runs may differ in their folder, logger, device, threads and data root, and in which metrics they
measure. Of two with the same settings and seed, the newer counts. An evaluation counts under the
seed that trained its checkpoint. A row's name shows the settings in which it differs from the
others. The mean over setups uses only the seeds that all of them have.

With --select, each setup chooses for itself, because one setup's validation frames can be another's
test. Variants compete if they differ only in method.*, tracker.*, training.*, trainer.*, training
callbacks or their checkpoint. With "objective", variants that differ only in tracker.* are judged
by idf1.

Markdown and LaTeX have rates times 100, and CSV has them unscaled and unrounded. The LaTeX needs
only booktabs, and its comments hold the notes for the caption. The best figure of a column is bold,
and has a star if it is significantly better than each of the others. Only rows of one protocol
compete, and quoted rows never do. Names outside the Latin alphabet need XeLaTeX or LuaLaTeX.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sgccca.cli.output import Outcome
from sgccca.errors import InputError, collected_remarks

SELECT_HELP = (
    "of each method's variants, keep the one that is best on validation by this metric, such as "
    "ari; objective is the metric that the runs monitored"
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUNS", help="runs, or folders of runs")
    add("--format", choices=("markdown", "latex", "csv"), default="markdown")
    add(
        "--metrics",
        nargs="+",
        default=[],
        metavar="KEY",
        help="metrics such as ari, families such as clustering, or all",
    )
    add("--split", choices=("test", "val"), default="test", help="whose figures; default test")
    add("--stress", action="store_true", help="show the stress test, as raw → transformed")
    add("--select", metavar="KEY", help=SELECT_HELP)
    add("--per", nargs="+", default=[], metavar="KEY", help="select for each value of these keys")
    add(
        "--name",
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="for latex: what to call a method, a row or a setup; may be repeated",
    )


def run(arguments: Namespace) -> Outcome:
    from sgccca.io.runs import find_runs
    from sgccca.report.latex import PAPER_METRICS, LatexTable
    from sgccca.report.study_table import as_csv, as_markdown, notes
    from sgccca.study.groups import group_runs
    from sgccca.study.selection import best_on_validation
    from sgccca.study.table import DEFAULT_METRICS, StudyTable

    _check(arguments)
    part = "transformed" if arguments.stress else arguments.split
    with collected_remarks() as remarks:
        groups = group_runs(find_runs(arguments.runs), part)
    if arguments.select:
        groups = best_on_validation(groups, arguments.select, arguments.per)
    is_latex = arguments.format == "latex"
    default = PAPER_METRICS if is_latex else DEFAULT_METRICS
    table = StudyTable(groups, arguments.metrics, default, remarks.warnings)
    if is_latex:
        text = LatexTable(table, new_names(arguments.name, [group.name for group in groups])).text()
    else:
        text = as_csv(table) if arguments.format == "csv" else as_markdown(table)
    return Outcome(table.to_json() | {"notes": list(notes(table))}, text.removesuffix("\n"))


def _check(arguments: Namespace) -> None:
    if arguments.stress and arguments.split == "val":
        raise InputError("the stress test is made on the test split", "leave out --split val")
    if arguments.per and not arguments.select:
        raise InputError("--per is for a selection", "add --select KEY")
    if arguments.name and arguments.format != "latex":
        raise InputError("--name is for a paper's table", "add --format latex")


def new_names(words: list[str], rows: list[str]) -> dict[str, str]:
    """A row's name may hold a = of its own, and so may the new one."""
    names = {}
    for word in words:
        fitting = [row for row in rows if word.startswith(f"{row}=")]
        old = max(fitting, key=len, default=word.partition("=")[0])
        if not (new := word[len(old) + 1 :]):
            raise InputError(f'--name "{word}" gives no new name', "write OLD=NEW")
        names[old] = new
    return names
