"""Fetches a public data set on first use, from addresses pinned to a commit and a checksum."""

import csv
import hashlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter, Retry
from tqdm.auto import tqdm

from sgccca.errors import InputError
from sgccca.utils.files import write_bytes, writing

_SOURCES = Path(__file__).with_name("sources.tsv")
_FILES_LISTED = 8
_UNFINISHED = ".downloading"
_BUSY = (408, 429, 500, 502, 503, 504)
_TIMEOUT = 30  # seconds of silence
_BROKEN_TRANSFERS = 2  # to retry, for each file


class _SpokenRetry(Retry):
    def sleep_for_retry(self, response: Any) -> bool:
        if seconds := self.get_retry_after(response):  # a long wait would look like a hang
            tqdm.write(f"The server is busy, and asks us to wait {seconds:.0f} s.", file=sys.stderr)
        return super().sleep_for_retry(response)


# It waits as long as the server's Retry-After says, or else 0, 2, 4, 8, 16 and 32 seconds.
_RETRY = _SpokenRetry(6, connect=2, backoff_factor=1, status_forcelist=_BUSY, raise_on_status=False)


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
    with writing(target):
        target.mkdir(parents=True, exist_ok=True)
        marker.touch()
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
        for source in tqdm(_missing(root, sources), desc=folder, unit="file"):
            try:
                content = _download(session, source.url)
            except requests.RequestException as error:
                reason = _reason(error)
                fix = _how_to_go_on(root, _missing(root, sources), len(sources))
                raise InputError(f"cannot be downloaded ({reason})", fix, target) from error
            if hashlib.sha256(content).hexdigest() != source.sha256:
                raise InputError(
                    f"the download of {source.url} does not have the pinned checksum",
                    "run the command again, and check for a proxy that alters files",
                    root / source.path,
                )
            write_bytes(root / source.path, content)
    marker.unlink(missing_ok=True)
    return target


def _download(session: requests.Session, url: str, retries: int = _BROKEN_TRANSFERS) -> bytes:
    """The session's own retries end once the body begins."""
    with session.get(url, stream=True, timeout=_TIMEOUT) as response:
        response.raise_for_status()
        try:
            return response.content
        except requests.RequestException:
            if not retries:
                raise
    return _download(session, url, retries - 1)


def _reason(error: requests.RequestException) -> str:
    response = error.response
    return type(error).__name__ if response is None else f"HTTP status {response.status_code}"


def _sources(folder: str) -> list[_Source]:
    with _SOURCES.open(encoding="utf-8", newline="") as listing:
        rows = csv.DictReader(listing, delimiter="\t")
        return [_Source(**row) for row in rows if row["path"].startswith(f"{folder}/")]


def _missing(root: Path, sources: Sequence[_Source]) -> list[_Source]:
    return [source for source in sources if not (root / source.path).is_file()]


def _how_to_go_on(root: Path, missing: Sequence[_Source], total: int) -> str:
    lines = [
        f"run the command again, and it resumes after the {total - len(missing)} of {total} files "
        "that it has. Or set data.root to a folder that has them all, or save the rest by hand:"
    ]
    lines += [f"  {root / s.path}\n    from {s.url}" for s in missing[:_FILES_LISTED]]
    if len(missing) > _FILES_LISTED:
        lines.append(f"  and {len(missing) - _FILES_LISTED} more, listed in {_SOURCES}")
    return "\n".join(lines)
