"""A study's figures for print: SGC-CCA's Fig. 3, and Figs. 3 to 5 of "Ranking vs. Assignment"."""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from sgccca.errors import InputError
from sgccca.io.runs import Run, intact
from sgccca.report.study_table import heading, is_rate, markdown_text
from sgccca.report.text import PROTOCOL_NOTES
from sgccca.study.groups import (
    Group,
    StressChanges,
    choose_metrics,
    in_order,
    qualifications,
    stress_changes,
)
from sgccca.study.naming import labels_of
from sgccca.study.settings import gather, seed_of
from sgccca.utils.files import atomic, write_text

_COLUMN, _PAGE = 3.3, 6.9  # inches: one and both columns of a two-column paper
_DEFAULT = ("ari", "ami", "v_measure", "homogeneity", "completeness", "cluster_acc")
_OTHER_FAMILIES = ("ap", "group_f1", "idf1")
# Okabe and Ito's colours survive colour blindness; the markers survive a grey printer.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_ROUND_STEPS = (1, 2, 5, 10)
_MARKERS = "osD^vPX<"
_STYLE: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.92",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a $ in a user's name stays a $
}

_Series = dict[str, dict[str, Group]]  # by the label of a line, and by the place on its axis


class _Drawn(NamedTuple):
    name: str
    caption: str
    figure: Figure


def write_figures(groups: Sequence[Group], folder: Path, metrics: Sequence[str]) -> dict[str, str]:
    """Write NAME.pdf and NAME.png for each figure, and captions.md. Returns captions by NAME."""
    if folder.exists() and not folder.is_dir():
        raise InputError("is no folder", "name a folder to write the figures to", folder)
    keys = choose_metrics(groups, metrics, _DEFAULT + _OTHER_FAMILIES)
    captions: dict[str, str] = {}
    with style.context(["default", _STYLE]):
        for name, caption, figure in _figures(groups, keys):
            name = re.sub(r"[^a-z0-9_.]+", "-", name.lower())[:120].strip("-.")
            while name in captions:
                name += f"-{len(captions)}"
            captions[name] = caption
            for kind, undated in (("pdf", {"CreationDate": None}), ("png", {})):
                with atomic(folder / f"{name}.{kind}") as file:
                    figure.savefig(file, format=kind, metadata={"Title": caption, **undated})
                figure.set_layout_engine("none")  # laid out once, which takes most of the time
    lines = (f"- `{name}`: {markdown_text(caption)}\n" for name, caption in captions.items())
    write_text(folder / "captions.md", "".join(lines))
    return captions


def _figures(groups: Sequence[Group], keys: Sequence[str]) -> Iterator[_Drawn]:
    if keys:
        yield _methods(groups, keys)
        for key in dict.fromkeys(key for group in groups for key in group.swept):
            if series := _series(groups, key):
                yield _sweep(key, series, keys)
    if groups[0].part == "val":  # the stress test is made on the test split
        return
    with intact("one of the runs"):
        yield from map(_changes, stress_changes(groups))
    for group, label in labels_of(groups).items():
        if run := next((run for run in group.runs.values() if run.figures), None):
            with intact(run.folder):
                yield from _stress_figures(run, f"{label} on {group.setup}")


def _made_from(groups: Sequence[Group]) -> str:
    facts = {
        f"{'Validation' if groups[0].part == 'val' else 'Test'} split of": [
            group.setup for group in groups
        ],
        "protocol": [group.settings.get("protocol", "?") for group in groups],
        "features": [group.settings.get("features", "?") for group in groups],
        "seeds": sorted({seed for group in groups for seed in group.runs}, key=in_order),
    }
    if chosen := [group.choice.metric for group in groups if group.choice and group.choice.metric]:
        facts["variants chosen on validation by"] = chosen
    stated = "; ".join(f"{name} {', '.join(dict.fromkeys(v))}" for name, v in facts.items())
    return " ".join([f"{stated}.", *qualifications(groups)])


def _methods(groups: Sequence[Group], keys: Sequence[str]) -> _Drawn:
    labels = labels_of(groups)
    by_setup = gather(groups, lambda group: group.setup).items()
    series = {setup: {labels[group]: group for group in on} for setup, on in by_setup}
    caption = f"Each method's mean and sample deviation over seeds. {_made_from(groups)}"
    return _Drawn("methods", caption, _dot_panels(series, keys))


def _series(groups: Sequence[Group], key: str) -> _Series:
    """The lines along which only `key` changes."""
    labels = labels_of(groups, without=key)

    def line(group: Group) -> str:
        setup = group.setup.replace(f" {key}={group.swept[key]}", "")
        return f"{labels[group]} on {setup}"

    lines = gather((group for group in groups if key in group.swept), line)
    series = {name: {g.swept[key] or "null": g for g in on} for name, on in lines.items()}
    return {name: points for name, points in series.items() if len(points) > 1}


def _sweep(key: str, series: _Series, keys: Sequence[str]) -> _Drawn:
    groups = [group for points in series.values() for group in points.values()]
    caption = f"Mean and sample deviation over seeds against {key}. {_made_from(groups)}"
    values = {value for points in series.values() for value in points}
    if not all(re.fullmatch(r"-?\d+\.?\d*(e[-+]\d+)?", value) for value in values):
        return _Drawn(f"sweep-{key}", caption, _dot_panels(series, keys, key))
    places = {value: float(value) for value in values}
    ticks = sorted(places.values())
    figure, panels = _panels(keys, 1.45, sharex=True)
    for metric, axes in panels.items():
        for number, (label, points) in enumerate(series.items()):
            xs, means, deviations = _points(points, places, metric)
            axes.errorbar(xs, means, deviations, label=label, capsize=2, **_look(number))
        if ticks[0] > 0 and ticks[-1] >= 16 * ticks[0] and len(ticks) > 2:
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
        shown = ticks[:: math.ceil(len(ticks) / 6)]
        axes.set_xticks(shown, [f"{tick:g}" for tick in shown])
        axes.tick_params(labelbottom=True)
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=_ROUND_STEPS))
    figure.supxlabel(key, fontsize=8)
    _legend(figure, panels[keys[0]])
    return _Drawn(f"sweep-{key}", caption, figure)


def _dot_panels(series: _Series, keys: Sequence[str], title: str = "") -> Figure:
    """For values that are no numbers. They go down the side, where long names fit."""
    names = sorted({name for points in series.values() for name in points}, key=in_order)
    rows = [textwrap.fill(name, 30, break_on_hyphens=False) for name in names]
    pitch = max(0.07 * len(series) + 0.08, 0.13 * max(row.count("\n") + 1 for row in rows))
    figure, panels = _panels(keys, 0.5 + pitch * len(names), sharey=True)
    for metric, axes in panels.items():
        for number, (label, points) in enumerate(series.items()):
            shift = 0.7 * ((number + 0.5) / len(series) - 0.5)
            places = {name: row + shift for row, name in enumerate(names)}
            ys, means, deviations = _points(points, places, metric)
            axes.errorbar(means, ys, xerr=deviations, label=label, linestyle="", **_look(number))
        axes.set_yticks(range(len(names)), rows)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=_ROUND_STEPS))
    if title:
        figure.supylabel(title, fontsize=8)
    _legend(figure, panels[keys[0]])
    return figure


def _panels(keys: Sequence[str], height: float, **sharing: Any) -> tuple[Figure, dict[str, Axes]]:
    """One panel for each metric, in rows of at most three."""
    rows = math.ceil(len(keys) / 3)
    columns = math.ceil(len(keys) / rows)
    figure = Figure((_PAGE if columns > 1 else _COLUMN, rows * height + 0.2))
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for unused in grid[len(keys) :]:
        unused.remove()
    for key, axes in zip(keys, grid, strict=False):
        axes.set_title(heading(key) + " (%)" * is_rate(key))
    return figure, dict(zip(keys, grid, strict=False))


def _points(
    points: Mapping[str, Group], places: Mapping[str, float], metric: str
) -> list[list[float]]:
    """Places, means and deviations, in order of place. One seed has no error bar."""
    scale = 100 if is_rate(metric) else 1
    found = sorted(
        (places[name], scale * summary.mean, scale * (summary.deviation or math.nan))
        for name, group in points.items()
        if (summary := group.summary(metric))
    )
    return [[point[part] for point in found] for part in range(3)]


def _changes(found: StressChanges) -> _Drawn:
    """Fig. 3."""
    figure = Figure((_COLUMN, 2.1))
    axes = figure.subplots()
    for place, (key, by_method) in enumerate(found.by_method.items()):
        axes.bar(place, found.means[key], 0.62, color=_COLOURS[place], alpha=0.75)
        if len(by_method) > 1:
            axes.plot([place] * len(by_method), by_method, "k.", markersize=3)
    axes.axhline(0, color="black", linewidth=0.6)
    labels = [
        f"{heading(key)}\n{mean:+.3f}".replace("\n-", "\n−") for key, mean in found.means.items()
    ]
    axes.set_xticks(range(len(labels)), labels, fontsize=7)
    axes.set_ylabel("Transformed − raw")
    axes.use_sticky_edges = False
    axes.margins(y=0.08)
    axes.grid(visible=False, axis="x")
    groups = found.groups
    methods = dict.fromkeys(group.settings["method"] for group in groups)
    caption = (
        f"Mean change of each metric under the stress test, over {', '.join(methods)}"
        f"{'; each dot is one method' * (len(methods) > 1)}. "
        f"{_stress_note(found.sample)} {_made_from(groups)}"
    )
    return _Drawn(f"stress-change-{groups[0].setup}", caption, figure)


def _stress_figures(run: Run, name: str) -> Iterator[_Drawn]:
    """Figs. 4 and 5, which show one run."""
    assert run.figures is not None
    features = run.metrics["run"].get("features")
    about = f"{name}, features {features}, seed {seed_of(run)}. {_stress_note(run)}"
    yield _Drawn(
        f"stress-scores-{name}",
        f"Scores of true and false test pairs before and after the stress test: {about}",
        _histograms(run.figures["histograms"]),
    )
    sweep, tau = run.figures["sweep"], run.metrics["stress"]["tau"]
    if tau is not None:  # not every transform has a temperature
        yield _Drawn(
            f"stress-temperature-{name}",
            f"Metrics against the temperature on {sweep['scenes']:,} test scenes, with the raw "
            f"values dotted and the chosen temperature dashed: {about}",
            _temperatures(sweep, tau),
        )


def _stress_note(run: Run) -> str:
    stress = run.metrics["stress"]
    return f"Transform {stress['transform']}, {PROTOCOL_NOTES[stress['protocol']]}."


def _histograms(stages: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    figure = Figure((_COLUMN, 2.6))
    panels = list(figure.subplots(len(stages), sharey=True, squeeze=False).flat)
    for axes, (stage, shares) in zip(panels, stages.items(), strict=True):
        for kind, colour, line in (("false", _COLOURS[1], "--"), ("true", _COLOURS[0], "-")):
            percent = [100 * share for share in shares[kind]]
            look = {"facecolor": (colour, 0.3), "edgecolor": colour, "linestyle": line}
            axes.stairs(percent, shares["edges"], fill=True, label=f"{kind} pairs", lw=0.8, **look)
        axes.set(xlabel=f"{stage.capitalize()} score", ylabel="Pairs (%)", yscale="log")
        axes.set_ylim(0.02, 150)  # after the transform nearly all pairs are in one bin
        axes.set_yticks([0.1, 1, 10, 100], ["0.1", "1", "10", "100"])
        axes.yaxis.set_minor_locator(NullLocator())
    _legend(figure, panels[0])
    return figure


def _temperatures(sweep: Mapping[str, Any], chosen: float) -> Figure:
    figure = Figure((_COLUMN, 2.2))
    axes = figure.subplots()
    for number, (key, values) in enumerate(sweep["transformed"].items()):
        defined = [math.nan if value is None else value for value in values]
        axes.plot(sweep["tau"], defined, label=heading(key), markersize=2.5, **_look(number))
        if (raw := sweep["raw"][key]) is not None:
            axes.axhline(raw, color=_COLOURS[number], linestyle=":", linewidth=0.9)
    axes.axvline(chosen, color="black", linestyle="--", linewidth=0.8)
    axes.set(xscale="log", xlabel="Temperature τ", ylabel="Metric", ylim=(-0.03, 1.03))
    axes.xaxis.set_major_formatter("{x:g}")
    _legend(figure, axes)
    return figure


def _look(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def _legend(figure: Figure, axes: Axes) -> None:
    """Above the panels, in as many columns as fit. The figure grows to make room."""
    handles, labels = axes.get_legend_handles_labels()
    width, height = figure.get_size_inches()
    labels = [textwrap.fill(label, int(width * 14), break_on_hyphens=False) for label in labels]
    columns = max(int(width / (0.5 + 0.065 * max(map(len, labels), default=0))), 1)
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    figure.set_size_inches(width, height + 0.17 * lines)
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, columnspacing=1.2)
