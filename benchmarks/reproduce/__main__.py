"""Does the runs that are not done yet, then writes the results page."""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.reproduce.page import results_page
from benchmarks.reproduce.plan import Run, runs
from benchmarks.reproduce.worker import perform
from sgccca.io.runs import METRICS_FILE
from sgccca.utils.files import write_text


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.reproduce", description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("outputs/reproduce"), help="their folder")
    parser.add_argument("--page", type=Path, default=Path("docs/results.md"))
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, of one thread each")
    parser.add_argument("--only", nargs="+", default=[], help="these methods or setups")
    arguments = parser.parse_args()

    def result(run: Run) -> Path:
        return arguments.runs / run.folder / METRICS_FILE

    wanted = [r for r in runs() if not arguments.only or {r.method, r.setup} & {*arguments.only}]
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as workers:
        waiting = [run for run in wanted if not result(run).exists()]
        outcomes = workers.map(perform, waiting, [result(run).parent for run in waiting])
        for number, outcome in enumerate(outcomes, 1):
            print(f"[{number}/{len(waiting)}] {outcome}", flush=True)

    if missing := [run for run in runs() if not result(run).exists()]:
        print(f"{arguments.page} is unchanged: {len(missing)} runs have no result yet")
        return int(any(run in wanted for run in missing))
    write_text(arguments.page, results_page({r: json.loads(result(r).read_text()) for r in runs()}))
    print(f"Wrote {arguments.page}")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
