"""The table that ends a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from sgccca.quoted import quoted_clustering

QUOTED_NOTE = "Quoted figures are the SGC-CCA paper's, made with ReID features of the pictures."


def print_run(report: Mapping[str, Any], folder: Path) -> None:
    run = report["run"]
    columns = {
        "validation": report["val"],
        "test": report["test"],
        "paper (quoted)": quoted_clustering(run["method"], run["setup"]),
    }
    columns = {title: values for title, values in columns.items() if values}
    table = Table("metric", *(Column(title, justify="right") for title in columns), box=box.SIMPLE)
    for key in report["test"]:
        table.add_row(key, *(_cell(values, key) for values in columns.values()))

    console = Console(markup=False, highlight=False, soft_wrap=True)
    console.print(
        f"\n{run['method']} on {run['setup']}: {run['features']} features, protocol "
        f"{run['protocol']}, seed {run['seed']}, {run['frames']['test']:,} test frames",
        style="bold",
    )
    console.print(table)
    if "paper (quoted)" in columns:
        console.print(QUOTED_NOTE)
    console.print(f"Results are in {folder}")


def _cell(values: Mapping[str, Any], key: str) -> str:
    if key not in values:
        return ""
    value = values[key]
    return (
        f"{value:.4f}" if isinstance(value, float) else "undefined" if value is None else str(value)
    )
