"""Which classes are people."""

import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from sgccca.errors import InputError, note, warn
from sgccca.io.box_files.record import COUNTING_BOXES, Chunks, with_people
from sgccca.io.tables import Table

_CLASS_COLUMNS = ("class", "class_name", "category", "class_id", "category_id", "cls")
_VAGUE_COLUMNS = ("label", "name")  # they may hold anything, such as people's names
_PERSON = (
    r"persons?|people|pedestrians?|humans?|(wo)?m[ae]n|(adult|boy|girl|kid)s?|child(ren)?"
    r"|(player|goalkeeper|referee|worker)s?"
)
_NO_PERSON = (  # a part of one, or the opposite
    r"non?|not|face|head|hair|eye|ear|nose|mouth|beard|hand|arm|leg|foot|part|reflection|shadow"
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
        return _plain(label) in wanted if wanted else _names_people(label)

    def tells(label: str) -> bool:
        return label in wanted if wanted else bool(re.fullmatch(_PERSON, label))

    head = next(iter(chunks()))
    columns = [name for name in _CLASS_COLUMNS if _labels(head, name) is not None]
    columns += [name for name in _VAGUE_COLUMNS if any(map(tells, _labels(head, name) or ()))]
    seen: dict[str, Counter[str]] = {name: Counter() for name in columns}
    for table in chunks() if columns else ():
        for name in columns:
            index, labels = table.labels(name)
            seen[name].update({k: n for k, n in zip(labels, np.bincount(index), strict=True) if k})
    if not (columns := [name for name in columns if seen[name]]):
        return chunks
    column = next((name for name in columns if any(map(counts, seen[name]))), columns[0])
    boxes, place = seen[column], str(head.path).removesuffix(COUNTING_BOXES)
    people = set(filter(counts, boxes))
    if assumed := not (people or wanted):
        if usual is None or not all(_plain(label).isdigit() for label in boxes):
            if len(boxes) > 1 or not own_table:
                warn_of_all_classes(place, set(boxes))
            return chunks
        people = {label for label in boxes if _plain(label) == str(usual)}
    if not (others := boxes.keys() - people):
        return chunks
    outcome = f"the classes {_listed(others)} are not taken for people, and get no cluster; {_HOW}"
    if not people:
        warn(f"{place}: no box is a person: {outcome}")
    elif assumed and 2 * sum(boxes[label] for label in others) > boxes.total():
        warn(f"{place}: most boxes are not of class {usual}, the usual one of people: {outcome}")
    elif not wanted:
        (warn if own_table else note)(f"{place}: people are {_listed(people)}; {outcome}")

    def marked(table: Table) -> Table:
        index, names = table.labels(column)
        return with_people(table, np.array([name not in others for name in names], bool)[index])

    return lambda: map(marked, chunks())


def warn_of_all_classes(place: object, labels: set[str]) -> None:
    warn(f"{place}: every class is taken for people ({_listed(labels)}); {_HOW}")


def _names_people(label: str) -> bool:
    """As "standing person" and "Player_2" do, and "human face" and "non-person" do not."""
    words = re.findall(r"[^\W\d_]+", _plain(label))
    named, denied = (any(re.fullmatch(p, word) for word in words) for p in (_PERSON, _NO_PERSON))
    return named and not denied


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
