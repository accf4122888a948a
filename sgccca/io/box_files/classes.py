"""Which classes are people."""

import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from sgccca.errors import InputError, warn
from sgccca.io.box_files.record import COUNTING_BOXES, Chunks, with_people
from sgccca.io.tables import Table

_CLASS_COLUMNS = ("class", "class_name", "category", "class_id", "category_id", "cls")
_VAGUE_COLUMNS = ("label", "name")  # they may hold anything, such as people's names
_PEOPLE = re.compile(
    r"(.*[\W_])?(persons?|people|pedestrians?|humans?|(wo)?m[ae]n|adult|child|player|goalkeeper"
    r"|referee|worker)([\W_].*|\d+)?"
)
_HOW = "to choose, list those that count as people under classes in rig.yaml"


def marking_people(
    chunks: Chunks, classes: Sequence[str], usual: int | None = None, own_table: bool = False
) -> Chunks:
    """The same rows, with `IS_PERSON` if some are of another class than people.

    People are of the `classes` given; else of those that are named so; else of the number `usual`.
    Where nothing shows which they are, every row is a person, and a warning says so.
    """
    wanted = set(map(_plain, classes))

    def counts(label: str) -> bool:
        return _plain(label) in wanted if wanted else bool(_PEOPLE.fullmatch(_plain(label)))

    head = next(iter(chunks()))
    columns = [name for name in _CLASS_COLUMNS if _labels(head, name) is not None]
    telling = wanted or {"person", "pedestrian"}
    columns += [name for name in _VAGUE_COLUMNS if telling & (_labels(head, name) or set())]
    seen: dict[str, set[str]] = {name: set() for name in columns}
    for table in chunks() if columns else ():
        for name in columns:
            seen[name].update(filter(None, table.labels(name)[1]))
    if not (columns := [name for name in columns if seen[name]]):
        return chunks
    column = next((name for name in columns if any(map(counts, seen[name]))), columns[0])
    labels, place = seen[column], str(head.path).removesuffix(COUNTING_BOXES)
    people = set(filter(counts, labels))
    if not (people or wanted):
        if usual is None or not all(_plain(label).isdigit() for label in labels):
            if len(labels) > 1 or not own_table:
                warn(f"{place}: every class is taken for people ({_listed(labels)}); {_HOW}")
            return chunks
        people = {label for label in labels if _plain(label) == str(usual)}
    if people == labels:
        return chunks
    if not people or (own_table and not wanted):
        others = f"{'no box is a person: ' * (not people)}the classes {_listed(labels - people)}"
        warn(f"{place}: {others} are not taken for people, and get no cluster; {_HOW}")

    def marked(table: Table) -> Table:
        index, names = table.labels(column)
        return with_people(table, np.array([not n or n in people for n in names], bool)[index])

    return lambda: map(marked, chunks())


def _labels(table: Table, name: str) -> set[str] | None:
    """None unless there is one such column, of single values. Any other is only carried through."""
    try:
        return set(map(_plain, table.labels(name)[1]))
    except InputError:
        return None


def _plain(label: str) -> str:
    return re.sub(r"^0*(\d+)([.,]0*)?$", r"\1", normalize("NFKC", label)).casefold()


def _listed(labels: set[str]) -> str:
    return ", ".join(label[:30] for label in sorted(labels)[:10]) + ", ..." * (len(labels) > 10)
