"""The W&B workspace: the metric families side by side, across methods and setups."""

from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from sgccca.metrics.names import FAMILIES, FAMILY_OF, HEADLINES, LABELS, PAPER_COLUMNS

_LINES = "wandb/lineseries/v0", {name: name for name in ("step", "lineKey", "lineVal")}
_BARS = "wandb/bar/v0", {name: name for name in ("label", "value")}
_CURVES = {
    "Loss": ("step/loss", "val/loss"),
    "Learning rate": ("step/lr",),
    "Throughput": ("speed/examples_per_second",),
}
# `variant` is a checksum of the data and of all settings. Release 0.1 did not log it.
_GROUPS = (
    *(f"run.{key}" for key in ("setup", "method", "protocol", "features", "calibration")),
    "pair_protocol",
    "variant",
)


def workspace(entity: str, project: str, name: str) -> workspaces.Workspace:
    """Runs that differ in more than their seed are in different groups, and share no mean."""
    headlines = list(HEADLINES.values())
    sections: dict[str, list[Any]] = {
        "The families side by side": [_bars(key) for key in headlines],
        "Do they agree?": [
            panels.ScatterPlot(
                title=f"{LABELS[key]} against {LABELS[other]}",
                x=panels.SummaryMetric(_logged(other)),
                y=panels.SummaryMetric(_logged(key)),
            )
            for other in ("acc", "idf1")
            for key in headlines
            if key not in (other, "idf1")
        ],
        "Stress test: raw and transformed": [
            *(_bars(key, "_raw", "_transformed") for key in (*PAPER_COLUMNS, "idf1")),
            _chart("change", _BARS, title="Change per metric"),
            _chart("scores_raw", _LINES, title="Raw scores", xname="score"),
            _chart("scores_transformed", _LINES, title="Transformed scores", xname="score"),
            _chart("sweep", _LINES, title="Metrics against the temperature", xname="log10 tau"),
            panels.WeavePanelSummaryTable(table_name="stress/table"),
        ],
        **{family.title(): [_bars(key) for key in keys] for family, keys in FAMILIES.items()},
        "Training": [
            panels.LinePlot(title=title, x="trainer/global_step", y=list(names))
            for title, names in _CURVES.items()
        ],
        "The worst test scenes": [panels.WeavePanelSummaryTable(table_name="worst_scenes")],
        "Validation during training": [
            panels.LinePlot(title=LABELS[key], x="epoch", y=[_logged(key, "val")])
            for key in headlines
            if key != "idf1"
        ],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=name,
        sections=[
            workspaces.Section(
                name=title,
                panels=content,
                is_open=title.lower() not in FAMILIES,
                layout_settings=workspaces.SectionLayoutSettings(columns=4, rows=3),
            )
            for title, content in sections.items()
        ],
        runset_settings=workspaces.RunsetSettings(
            groupby=[workspaces.Config(key) for key in _GROUPS],
            pinned_columns=[f"summary:{_logged(key)}" for key in headlines],
        ),
    )


def _logged(key: str, split: str = "test") -> str:
    return f"{FAMILY_OF[key]}/{split}_{key}"


def _bars(key: str, *stages: str) -> panels.BarPlot:
    metrics = [_logged(key) + stage for stage in stages or [""]]
    return panels.BarPlot(title=LABELS[key], metrics=list(metrics))


def _chart(name: str, kind: tuple[str, dict[str, str]], **strings: str) -> panels.CustomChart:
    """A chart that the stress callback logged; W&B keeps its data under NAME_table."""
    query = {"summaryTable": {"tableKey": f"stress/{name}_table"}}
    return panels.CustomChart(
        query=query, chart_name=kind[0], chart_fields=kind[1], chart_strings=strings
    )
