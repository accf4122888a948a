"""The results page, from the record of the runs."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from pathlib import Path
from statistics import fmean, median

from jinja2 import StrictUndefined, Template

from benchmarks.reproduce import plan
from benchmarks.reproduce.plan import LEAVE_ONE_OUT, METHODS, PERMUTATIONS, SEEDS, Run
from benchmarks.reproduce.record import Figures
from sgccca.metrics import paper_results
from sgccca.metrics.clustering import CLUSTERING_KEYS
from sgccca.metrics.names import HEADLINES, LABELS, PAPER_COLUMNS
from sgccca.report.study_table import mean_and_deviation

_Record = Mapping[Run, Figures]

_FAMILIES = tuple(HEADLINES.values())
_LEAST_GAIN = 0.01
_ABLATIONS = {
    "raw": "No transform",
    "no_dustbin": "No dustbin, τ fitted (Table 2)",
    "tau_only": "Only τ fitted (Tables 2 and 3)",
    "gamma_only": "Only γ fitted (Table 3)",
    "drift_loss_only": "Only the drift loss (Table 4)",
    "rank_loss_only": "Only the rank loss (Table 4)",
    "transformed": "The whole stress test",
}


def results_page(record: _Record) -> str:
    source = Path(__file__).with_name("results.md.jinja").read_text(encoding="utf-8")
    template = Template(source, undefined=StrictUndefined, keep_trailing_newline=True)
    return template.render(
        ari=_overview(record, "ari"),
        idf1=_overview(record, "idf1"),
        detector=_families(record),
        survival=_survival(record),
        table_3=_table_3(record),
        switches=_switches(record),
        fine_tuning=_fine_tuning(record),
        table_4=_table_4(record),
        table_1=_table_1(record),
        ablations=_ablations(record[plan.ABLATIONS]),
        schedules=_schedules(),
    )


def _cell(figures: Figures, key: str, part: str = "test") -> str:
    if (value := figures.get(part, {}).get(key)) is None:
        return "–"
    return f"{value:,}" if key == "id_switches" else _percent(value)


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def _overview(record: _Record, key: str) -> str:
    setups = [s for s in METHODS if all(key in record[Run(s, m)]["test"] for m in METHODS[s])]
    rows = [
        [f"`{method}`", *(_cell(record.get(Run(setup, method), {}), key) for setup in setups)]
        for method in dict.fromkeys(method for setup in setups for method in METHODS[setup])
    ]
    return _table([LABELS[key], *(f"`{setup}`" for setup in setups)], rows)


def _families(record: _Record) -> str:
    setup = plan.DEFAULT_TRACKER.setup
    keys = ("ap", "acc", "cluster_acc", "ari", "group_f1", "idf1", "hota", "mota", "id_switches")
    runs = {f"`{method}`": Run(setup, method) for method in METHODS[setup]}
    runs["`raylink`, with the default tracker"] = plan.DEFAULT_TRACKER
    rows = [[name, *(_cell(record[run], key) for key in keys)] for name, run in runs.items()]
    return _table(["Method", *(LABELS[key] for key in keys)], rows)


def _survival(record: _Record) -> str:
    """For each way of gaining a point or more in a metric, what happens to IDF1."""
    tracked = [
        [figures for m in methods if "idf1" in (figures := record[Run(setup, m)])["test"]]
        for setup, methods in METHODS.items()
    ]
    methods = [(a["test"], b["test"]) for on in tracked for a, b in combinations(on, 2)]
    # Methods that share their pair scores have one stress test, which counts once.
    stress = {str(f["raw"]): (f["raw"], f["transformed"]) for on in tracked for f in on}
    ways = {
        "Another method": (methods + [pair[::-1] for pair in methods], _FAMILIES[:-1]),
        "The stress test": (list(stress.values()), _FAMILIES[:2]),
    }
    rows = []
    for way, (pairs, keys) in ways.items():
        for key in keys:
            gains = [(b[key] - a[key], b["idf1"] - a["idf1"]) for a, b in pairs]
            own, idf1 = zip(*(gain for gain in gains if gain[0] >= _LEAST_GAIN), strict=True)
            share = f"{fmean(change > 0 for change in idf1):.0%}"
            changes = (f"{100 * v:+.1f}" for v in (fmean(own), fmean(idf1), median(idf1)))
            rows.append([way, LABELS[key], str(len(own)), *changes, share])
    headings = ["Gain by", "In", "Cases", "Mean gain", "Mean change of IDF1", "Its median"]
    return _table([*headings, "IDF1 rises"], rows)


def _quoted(method: str, setup: str) -> list[str]:
    return [f"*{_percent(v)}*" for v in paper_results.quoted_clustering(method, setup).values()]


def _seeds(record: _Record, runs: Iterable[Run], keys: Iterable[str]) -> tuple[str, list[str]]:
    """How many of the runs have figures, and each key's mean and deviation over them."""
    tests = [record[run]["test"] for run in runs if run in record]
    spread = [mean_and_deviation([test[key] for test in tests]) for key in keys]
    return f"{len(tests)} seed{'s' * (len(tests) > 1)}", spread


def _table_3(record: _Record) -> str:
    def rows(setup: str) -> Iterator[list[str]]:
        yield ["*`sgc`, quoted*", "*paper*", *_quoted("sgc", setup)]
        ours = {
            ("`sgc`, 200 epochs", "paper"): [plan.papers_protocol(setup)],
            ("`sgc`, 200 epochs", "held out"): [plan.papers_schedule(setup)],
            ("`sgc`, 20 epochs", "held out"): [Run(setup, "sgc", seed) for seed in SEEDS],
            ("`sgc_plus`, 5 epochs", "held out"): [Run(setup, "sgc_plus", seed) for seed in SEEDS],
        }
        for (name, protocol), runs in ours.items():
            seeds, cells = _seeds(record, runs, CLUSTERING_KEYS)
            yield [f"{name}, {seeds}", protocol, *cells]
        for method in ("gnn_cca", "geometry_appearance"):
            figures = record[Run(setup, method)]
            yield [f"*`{method}`, quoted*", "", *_quoted(method, setup)]
            yield [f"`{method}`", "held out", *(_cell(figures, key) for key in CLUSTERING_KEYS)]

    cells = [[setup, *row] for setup in LEAVE_ONE_OUT for row in rows(setup)]
    return _table(["Setup", "Method", "Protocol", *(LABELS[k] for k in CLUSTERING_KEYS)], cells)


def _switches(record: _Record) -> str:
    variants = {"All": ""} | {f"Without {name}": word for name, word in plan.WITHOUT.items()}
    rows = []
    for name, word in variants.items():
        aris = [record[Run(s, "sgc_plus", variant=word)]["test"]["ari"] for s in LEAVE_ONE_OUT]
        rows.append([name, word and f"`{word}`", *map(_percent, [*aris, fmean(aris)])])
    return _table(["`sgc_plus`, test ARI", "Argument", *LEAVE_ONE_OUT, "Mean"], rows)


def _fine_tuning(record: _Record) -> str:
    rows = []
    for setup in plan.FINE_TUNED:
        cells = [f"`{setup}`", _cell(record[Run(setup, "raylink")], "ari")]
        for labels in (plan.PSEUDO_LABELS, plan.TRUE_LABELS):
            cells += _seeds(record, [Run(setup, "raylink", s, labels) for s in SEEDS], ["ari"])[1]
        rows.append(cells)
    return _table(["Test ARI", "As shipped", "On pseudo-labels", "On true labels"], rows)


def _table_4(record: _Record) -> str:
    rows = [
        [s, *(_cell(record[Run(s, "sgc")], key) for key in CLUSTERING_KEYS), _quoted("sgc", s)[0]]
        for s in PERMUTATIONS
    ]
    return _table(["Setup", *(LABELS[key] for key in CLUSTERING_KEYS), "ARI, quoted"], rows)


def _table_1(record: _Record) -> str:
    rows = []
    for setup, quoted in paper_results.STRESS_TEST.items():
        methods: dict[tuple[str, ...], list[str]] = {}
        for method in METHODS[setup]:
            figures = record[Run(setup, method)]
            ends = [(figures["raw"][key], figures["transformed"][key]) for key in PAPER_COLUMNS]
            methods.setdefault(_arrows(ends), []).append(f"`{method}`")
        rows += [[f"`{setup}`", ", ".join(names), *cells] for cells, names in methods.items()]
        for name, ends in quoted.items():
            rows.append([f"`{setup}`", *(f"*{cell}*" for cell in (name, *_arrows(ends)))])
    return _table(["Setup", "Method", *(LABELS[key] for key in PAPER_COLUMNS)], rows)


def _arrows(changes: list[tuple[float, float]]) -> tuple[str, ...]:
    return tuple(f"{_percent(raw)}→{_percent(transformed)}" for raw, transformed in changes)


def _ablations(figures: Figures) -> str:
    rows = []
    for part, name in _ABLATIONS.items():
        quoted = zip(
            paper_results.ABLATION_COLUMNS, paper_results.STRESS_ABLATIONS[part], strict=True
        )
        rows.append([name, *(f"{_cell(figures, k, part)} (*{_percent(v)}*)" for k, v in quoted)])
    return _table(["Variant", *(LABELS[key] for key in paper_results.ABLATION_COLUMNS)], rows)


def _schedules() -> str:
    setups: dict[tuple[str, str], list[str]] = {}
    for run in (run for run in plan.runs() if run.schedule and run.seed == 0):
        setups.setdefault((run.method, run.schedule), []).append(run.setup)
    rows = [[f"`{m}`", ", ".join(on), f"`{words}`"] for (m, words), on in sorted(setups.items())]
    return _table(["Method", "Setups", "Arguments"], rows)


def _table(headings: list[str], rows: list[list[str]]) -> str:
    """Without padding, since the page is read rendered and its changes are read as a diff."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"|{'|'.join(line)}|\n" for line in lines)
