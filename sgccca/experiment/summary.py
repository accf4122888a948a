"""The tables that end a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sgccca.metrics.names import HEADLINES, PAPER_COLUMNS
from sgccca.metrics.paper_results import QUOTED_NOTE, quoted_clustering
from sgccca.report.text import (
    PROTOCOL_NOTES,
    ablation_table,
    change_columns,
    metric_table,
    stress_heading,
)


def print_run(report: Mapping[str, Any], folder: Path, with_test: bool) -> None:
    """A job of a sweep keeps its test figures to itself, so that nobody tunes on them."""
    run = report["run"]
    scored = "test" if run["frames"]["test"] else "train"
    shown = "val" if scored == "test" and not with_test else scored
    heading = (
        f"\n{run['method']} on {run['setup']}: {run['features']} features, {run['calibration']} "
        f"calibration, protocol {run['protocol']}, seed {run['seed']}, "
        f"{run['frames'][shown]:,} {shown} frames, on {run['device']}\n"
    )
    tables = [metric_table({"validation": report["val"]}), ""] if report["val"] else []
    if scored == "train":
        tables.append(f"There are no labels to test on. The model is {folder / 'best.ckpt'}.")
    elif with_test:
        tables = _with_test(report)
    warnings = [f"Warning: {text}" for text in report["warnings"]]
    print("\n".join([heading, *tables, *warnings, f"Results are in {folder}"]))


def _with_test(report: Mapping[str, Any]) -> list[str]:
    run = report["run"]
    quoted = quoted_clustering(run["method"], run["setup"])
    intervals = {key: found for key, found in report.get("intervals", {}).items() if found}
    validation = dict.fromkeys(report["test"], "") | report["val"]
    columns = {"validation": validation, "test": report["test"], "95% interval": intervals}
    lines = [metric_table(columns | {"paper (quoted)": quoted}), ""]
    if quoted:
        lines.append(QUOTED_NOTE)
    if "threshold" in report["test"]:
        lines.append(f"The threshold was {PROTOCOL_NOTES[report['pair_protocol']]}.")
    if tracker := report.get("tracker"):
        tuned = ", ".join(f"{key}={value}" for key, value in tracker.get("tuned", {}).items())
        lines.append(f"The tracker was {tracker['name']}{tuned and f'; validation chose {tuned}'}.")
    if stress := report.get("stress"):
        lines += ["", _stress_table(stress)]
    return lines


def _stress_table(stress: Mapping[str, Any]) -> str:
    shown = [key for key in (*PAPER_COLUMNS, *HEADLINES.values()) if key in stress["raw"]]
    stages = {stage: {key: stress[stage][key] for key in shown} for stage in ("raw", "transformed")}
    table = metric_table(stages | change_columns(stress["change"]))
    note = "Here the groups are the components of the matches, not the method's own clusters."
    ablations = [ablation_table(stress["ablations"])] if "ablations" in stress else []
    return "\n\n".join([stress_heading(stress), table, note, *ablations])
