"""Fetches a public data set on first use, from addresses pinned to a commit and a checksum."""

import csv
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pooch
from tqdm.auto import tqdm

from sgccca.errors import InputError

_SOURCES = Path(__file__).with_name("sources.tsv")
_FILES_LISTED = 8
_UNFINISHED = ".downloading"


@dataclass(frozen=True)
class _Source:
    path: str  # relative to the data root
    sha256: str
    url: str


def fetch(root: Path, folder: str, licence: str) -> Path:
    """`root / folder`, downloaded first unless it is there.

    A folder that the user made is never touched: its reader says what it lacks. A download that
    was cut short leaves a marker, and goes on at the next call.
    """
    target = root / folder
    marker = target / _UNFINISHED
    if target.is_dir() and any(target.iterdir()) and not marker.exists():
        return target

    sources = _sources(folder)
    if _missing(root, sources):
        print(f"Downloading {folder} to {target}.\nLicence: {licence}", file=sys.stderr)
    try:
        target.mkdir(parents=True, exist_ok=True)
        marker.touch()
        pooch.get_logger().setLevel("WARNING")
        for source in tqdm(_missing(root, sources), desc=folder, unit="file"):
            path = root / source.path
            pooch.retrieve(source.url, f"sha256:{source.sha256}", path.name, path.parent)
    except OSError as error:  # the errors of `requests` are among these
        raise InputError(
            f"is missing and cannot be downloaded ({type(error).__name__})",
            _by_hand(root, _missing(root, sources)),
            target,
        ) from error
    except ValueError as error:
        raise InputError(
            f"the download of {source.url} does not have the pinned checksum, and was discarded",
            "try again, and check for a proxy that alters files",
            root / source.path,
        ) from error
    marker.unlink(missing_ok=True)
    return target


def _sources(folder: str) -> list[_Source]:
    with _SOURCES.open(encoding="utf-8", newline="") as listing:
        rows = csv.DictReader(listing, delimiter="\t")
        return [_Source(**row) for row in rows if row["path"].startswith(f"{folder}/")]


def _missing(root: Path, sources: Sequence[_Source]) -> list[_Source]:
    return [source for source in sources if not (root / source.path).is_file()]


def _by_hand(root: Path, missing: Sequence[_Source]) -> str:
    lines = ["set data.root to a folder that has it, or save these files by hand:"]
    lines += [f"  {root / s.path}\n    from {s.url}" for s in missing[:_FILES_LISTED]]
    if len(missing) > _FILES_LISTED:
        lines.append(f"  and {len(missing) - _FILES_LISTED} more, listed in {_SOURCES}")
    return "\n".join(lines)
