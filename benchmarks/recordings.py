"""The sets that benchmarks run on: the real one if it can be had, else a stand-in named so."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from sgccca.core.recording import Recording
from sgccca.errors import InputError
from sgccca.io import epfl, terrace_video, wildtrack
from sgccca.simulate import simulate
from sgccca.utils.files import data_root


def like_terrace() -> Recording:
    return _real_or_simulated(epfl.terrace, frames=4816, people=6)


def like_terrace_video() -> Recording:
    return _real_or_simulated(terrace_video.terrace_video, frames=577, people=6, appearance=0.5)


def like_wildtrack() -> Recording:
    return _real_or_simulated(wildtrack.wildtrack, frames=400, cameras=7, people=24)


def _real_or_simulated(read: Callable[[Path], Recording], **conditions: Any) -> Recording:
    try:
        return read(data_root())
    except InputError:
        return replace(simulate(0, **conditions), name="a simulated stand-in")
