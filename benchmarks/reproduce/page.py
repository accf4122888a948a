"""The results page, from the runs' metrics.json."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from jinja2 import StrictUndefined, Template

from benchmarks.reproduce.plan import LEAVE_ONE_OUT, METHODS, PERMUTATIONS, SEEDS, Run
from sgccca.metrics.clustering import CLUSTERING_KEYS
from sgccca.metrics.names import LABELS, PAPER_COLUMNS
from sgccca.metrics.paper_results import STRESS_TEST, quoted_clustering
from sgccca.report.study_table import mean_and_deviation
from sgccca.report.text import markdown_table

_Reports = Mapping[Run, Mapping[str, Any]]

_BASELINES = ("distance", "iterated_hungarian")
_WITH_INTERVAL = ("ari", "ap", "acc", "group_f1")
_FAMILY_COLUMNS = (
    *_WITH_INTERVAL,
    "cluster_acc",
    "cycle_consistency",
    "conflict_rate",
    "scene_accuracy",
)


def results_page(reports: _Reports) -> str:
    source = Path(__file__).with_name("results.md.jinja").read_text(encoding="utf-8")
    template = Template(source, undefined=StrictUndefined, keep_trailing_newline=True)
    return template.render(
        overview=_overview(reports),
        published=_published(reports),
        leave_one_out=_leave_one_out(reports),
        permutations=_permutations(reports),
        sets={
            setup: f"{_families(reports, setup)}\n{_stress(reports, setup)}" for setup in METHODS
        },
        schedules=_schedules(reports),
    )


def _overview(reports: _Reports) -> str:
    def ari(run: Run) -> str:
        return _percent(reports[run]["test"]["ari"]) if run in reports else "–"

    methods = dict.fromkeys(method for methods in METHODS.values() for method in methods)
    rows = [[f"`{method}`", *(ari(Run(setup, method)) for setup in METHODS)] for method in methods]
    return markdown_table(["Method", *(f"`{setup}`" for setup in METHODS)], rows)


def _table_3(reports: _Reports, setup: str) -> dict[str, list[str]]:
    """The clustering metrics of one setup, by the name of the row in SGC-CCA's Table 3."""

    def clustering(*runs: Run) -> list[str]:
        tests = [reports[run]["test"] for run in runs]
        return [mean_and_deviation([test[key] for test in tests]) for key in CLUSTERING_KEYS]

    rows = {
        "`sgc`, held out, three seeds": clustering(*(Run(setup, "sgc", s) for s in SEEDS)),
        "`sgc`, paper's protocol": clustering(Run(setup, "sgc", protocol="paper")),
    }
    for method in ("sgc", "gnn_cca", "geometry_appearance"):
        if method != "sgc":
            rows[f"`{method}`"] = clustering(Run(setup, method))
        quoted = quoted_clustering(method, setup).values()
        rows[f"*`{method}`, quoted*"] = [f"*{_percent(value)}*" for value in quoted]
    return rows | {f"`{method}`": clustering(Run(setup, method)) for method in _BASELINES}


def _published(reports: _Reports) -> str:
    tables = [_table_3(reports, setup) for setup in LEAVE_ONE_OUT]
    ari = CLUSTERING_KEYS.index("ari")
    names = [name for name in tables[0] if name.strip("`") not in _BASELINES]
    return markdown_table(
        ["Method", *(f"{setup} ({environment})" for setup, environment in LEAVE_ONE_OUT.items())],
        [[name, *(table[name][ari] for table in tables)] for name in names],
    )


def _leave_one_out(reports: _Reports) -> str:
    rows = [
        [setup, name, *cells]
        for setup in LEAVE_ONE_OUT
        for name, cells in _table_3(reports, setup).items()
    ]
    return markdown_table(["Setup", "Method", *(LABELS[key] for key in CLUSTERING_KEYS)], rows)


def _permutations(reports: _Reports) -> str:
    """A baseline's clusters depend on the test environment alone."""
    tested_in = {environment[0]: setup for setup, environment in LEAVE_ONE_OUT.items()}
    values = {
        setup: [
            *(reports[Run(setup, "sgc")]["test"][key] for key in CLUSTERING_KEYS),
            quoted_clustering("sgc", setup)["ari"],
            *(reports[Run(tested_in[setup[-1]], method)]["test"]["ari"] for method in _BASELINES),
        ]
        for setup in PERMUTATIONS
    }
    values["mean"] = [fmean(column) for column in zip(*values.values(), strict=True)]
    headings = [*(LABELS[key] for key in CLUSTERING_KEYS), "ARI, quoted"]
    return markdown_table(
        ["Setup", *headings, *(f"ARI of `{method}`" for method in _BASELINES)],
        [[setup, *map(_percent, row)] for setup, row in values.items()],
    )


def _families(reports: _Reports, setup: str) -> str:
    def cell(report: Mapping[str, Any], key: str) -> str:
        interval = report["intervals"].get(key) if key in _WITH_INTERVAL else None
        bounds = f" ({'–'.join(map(_percent, interval))})" if interval else ""
        return _percent(report["test"][key]) + bounds

    rows = []
    for method in METHODS[setup]:
        report = reports[Run(setup, method)]
        cells = [cell(report, key) for key in _FAMILY_COLUMNS]
        rows.append([f"`{method}`", report["run"]["features"], *cells])
    return markdown_table(["Method", "Features", *(LABELS[key] for key in _FAMILY_COLUMNS)], rows)


def _stress(reports: _Reports, setup: str) -> str:
    def arrows(changes: Sequence[tuple[float, float]]) -> list[str]:
        return [f"{_percent(raw)} → {_percent(transformed)}" for raw, transformed in changes]

    methods: dict[tuple[str, ...], list[str]] = {}
    for method in METHODS[setup]:
        stress = reports[Run(setup, method)]["stress"]
        changes = [(stress["raw"][key], stress["transformed"][key]) for key in PAPER_COLUMNS]
        methods.setdefault(tuple(arrows(changes)), []).append(f"`{method}`")
    rows = [[", ".join(names), *cells] for cells, names in methods.items()]
    for name, quoted in STRESS_TEST.get(setup, {}).items():
        rows.append([f"*{cell}*" for cell in (f"{name}, quoted", *arrows(quoted))])
    return markdown_table(["Raw → transformed", *(LABELS[key] for key in PAPER_COLUMNS)], rows)


def _schedules(reports: _Reports) -> str:
    setups: dict[tuple[str, str], dict[str, None]] = {}
    for run in (run for run in reports if run.schedule):
        setups.setdefault((run.method, run.schedule), {})[run.setup] = None
    rows = [
        [f"`{m}`", ", ".join(names), f"`{words}`"] for (m, words), names in sorted(setups.items())
    ]
    return markdown_table(["Method", "Setups", "Arguments"], rows)


def _percent(fraction: float | None) -> str:
    return "undefined" if fraction is None else f"{100 * fraction:.1f}"
