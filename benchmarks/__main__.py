"""Runs each `bench_TOPIC.py` and prints one Markdown table.

A topic defines `measure() -> Iterable[Timing]`. It gets a process of its own, so that its peak
memory is its own, and one torch thread unless it asks for more.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.timing import Timing, measure_topic


def main() -> None:
    known = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(known)}; by default all")
    topics = parser.parse_args().topics or known
    if unknown := set(topics) - set(known):
        parser.error(f"no such topic: {', '.join(sorted(unknown))}")

    print("| Work | Per | Time | Baseline | Its time | Speed-up | Peak memory |")
    print("|---|---|--:|---|--:|--:|--:|")
    for topic in topics:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            for timing, peak in process.submit(measure_topic, topic).result():
                print(_row(timing, peak), flush=True)


def _row(timing: Timing, peak: float) -> str:
    baseline = ["", ""]
    if timing.baseline_seconds is not None:
        ratio = timing.baseline_seconds / timing.seconds
        baseline = [_duration(timing.baseline_seconds), f"{ratio:,.{0 if ratio > 10 else 2}f}×"]
    cells = [timing.work, timing.unit, _duration(timing.seconds), timing.baseline, *baseline]
    return f"| {' | '.join(cells)} | {peak / 1e9:.2f} GB |"


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


if __name__ == "__main__":
    main()
