"""Does the runs that are not done yet, then writes the results page."""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

from benchmarks.reproduce.page import results_page
from benchmarks.reproduce.plan import STEPS, runs
from benchmarks.reproduce.record import updated_record
from benchmarks.reproduce.worker import perform
from sgccca.io.runs import METRICS_FILE, Run, is_run
from sgccca.metrics.clustering import CLUSTERING_KEYS
from sgccca.report.figures import write_figures
from sgccca.study.groups import group_runs
from sgccca.utils.files import write_bytes, write_text


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.reproduce", description=__doc__)
    add = parser.add_argument
    add("--runs", type=Path, default=Path("outputs/reproduce"), help="their folder")
    add("--page", type=Path, default=Path("docs/results.md"))
    add("--jobs", type=int, default=2, help="runs at a time, of one thread each")
    add("--only", nargs="+", default=[], help="these methods or setups")
    add("--again", action="store_true", help="test finished runs again; trained weights are kept")
    arguments = parser.parse_args()
    folders = {run: arguments.runs / run.folder for run in runs()}

    wanted = [r for r in folders if not arguments.only or {r.method, r.setup} & {*arguments.only}]
    for run in wanted if arguments.again else []:
        (folders[run] / METRICS_FILE).unlink(missing_ok=True)
    waiting = [run for run in wanted if not is_run(folders[run])]
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as workers:
        for needs_weights in (False, True):
            part = [run for run in waiting if bool(run.weights) == needs_weights]
            for number, outcome in enumerate(workers.map(perform, part, repeat(arguments.runs)), 1):
                print(f"[{number}/{len(part)}] {outcome}", flush=True)

    record = updated_record(arguments.runs)
    if missing := [run for run in folders if run not in record and run.seed == 0]:
        print(f"{arguments.page} is unchanged: {len(missing)} runs have no result yet")
    else:
        write_text(arguments.page, results_page(record))
        print(f"Wrote {arguments.page}")
    if {*STEPS} & {*waiting} and all(is_run(folders[run]) for run in STEPS):
        picture = arguments.page.parent / "images" / "sgc-steps.png"
        _draw_steps([Run.read(folders[run]) for run in STEPS], picture)
    return int(not all(is_run(folders[run]) for run in wanted))


def _draw_steps(study: list[Run], picture: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_figures(group_runs(study), Path(folder), CLUSTERING_KEYS)
        write_bytes(picture, Path(folder, "sweep-method.steps.png").read_bytes())


if __name__ == "__main__":
    raise SystemExit(main())
