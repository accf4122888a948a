"""Which classes are people."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from unicodedata import normalize

import numpy as np

from sgccca.errors import InputError, note, warn
from sgccca.io.box_files.record import COUNTING_BOXES, IS_PERSON, Chunks, is_person, with_people
from sgccca.io.tables import Table
from sgccca.io.tables.table import column_key

_CLASS_COLUMN = (
    r"(obj(ect)?|det(ect(ed|ion))?|pred(icted)?)?"
    r"(class(es)?|cls|category)(id|ind(ex)?|idx|name|label)?"
)
# These may hold anything, such as people's names or numbers.
_VAGUE_COLUMN = r"(obj(ect)?)?(labels?|type|cat)(id|name)?|(obj(ect)?)?name|obj(ect)?|kind"
_PERSON = (
    r"persons?|people|pedestrians?|humans?|(wo)?m[ae]n|(adult|boy|girl|kid)s?|child(ren)?"
    r"|(player|goalkeeper|referee|worker)s?"
)
_NO_PERSON = (  # a part of one, or the opposite
    r"non?|not|face|head|hair|eye|ear|nose|mouth|beard|hand|arm|leg|foot|part|reflection|shadow"
)
_ANYTHING = r"(object|item|target|default|unknown|foreground|fg|label|class)s?[\W_]*0?|0|1"
_ALL = "all"  # under `classes`
_UPRIGHT = 1.3  # the least usual height of a person's box, over its width
_HOW = "list those that count as people under classes in rig.yaml, or write classes: all"


def people_among(
    labels: Collection[str], classes: Sequence[str] = (), usual: int | None = None
) -> set[str] | None:
    """The labels that stand for people, or None if nothing shows which do.

    They are the `classes` given; else those that are named so; else the number that is `usual` in
    the format; else a sole label that says nothing, such as 0 or "object".

    >>> people_among(["0", "56"], usual=0), people_among(["0", "56"]), people_among(["car"])
    ({'0'}, None, None)
    """
    wanted, plain = set(map(_plain, classes)), {label: _plain(label) for label in labels}
    if _ALL in wanted or not labels:
        return set(labels)
    if _can_choose(classes, labels):
        return {label for label in labels if plain[label] in wanted}
    if named := set(filter(names_people, labels)):
        return named
    if usual is not None and all(map(str.isdigit, plain.values())):
        return {label for label in labels if plain[label] == str(usual)} or None
    says_nothing = all(re.fullmatch(_ANYTHING, label) for label in plain.values())
    return set(labels) if len(labels) == 1 and says_nothing else None


def marking_people(
    chunks: Chunks,
    classes: Sequence[str],
    usual: int | None = None,
    own_table: bool = False,
    column: str | None = None,
) -> Chunks:
    """The same rows, with `IS_PERSON` if some are of another class than `people_among` them.

    The class is in `column`, or under a usual heading. If it is unknown which class is people, that
    is an error. The number `usual` is believed only where the boxes bear it out.
    """
    if _ALL in (wanted := set(map(_plain, classes))):
        return chunks

    def tells(label: str) -> bool:
        return label in wanted if wanted else bool(re.fullmatch(_PERSON, label))

    head = next(iter(chunks()))
    columns = []
    for name in head.cells.column_names:
        is_plain = re.fullmatch(_CLASS_COLUMN, key := column_key(name))
        labels = _labels(head, name) if is_plain or re.fullmatch(_VAGUE_COLUMN, key) else None
        if labels is not None and (
            is_plain or any(map(tells, labels)) or looks_like_classes(head, name)
        ):
            columns.append(name)
    seen = _count(chunks, [column] if column else columns)
    if not seen:
        return chunks
    found = {name: people_among(boxes, classes, usual) for name, boxes in seen.items()}
    column = max(seen, key=lambda name: _certainty(found[name], classes))
    boxes, people = seen[column], found[column]
    place, certain = str(head.path).removesuffix(COUNTING_BOXES), _certainty(people, classes) > 1
    if people is None and own_table and IS_PERSON in head:
        return chunks
    if people == boxes.keys():
        return chunks
    if people is None or (
        people and not certain and not _is_plausible(people, boxes, head, column)
    ):
        cause = f"has boxes of the classes {_listed(set(boxes))}, and nothing shows which is people"
        raise InputError(cause, _HOW, place)
    others = boxes.keys() - people
    outcome = f"the classes {_listed(others)} are not taken for people, and get no cluster"
    if not people:
        warn(f"{place}: no box is a person: {outcome}; {_HOW}")
    elif not _can_choose(classes, boxes):
        told = f"{place}: people are {_listed(people)}; {outcome}; to change that, {_HOW}"
        (warn if own_table else note)(told)

    def marked(table: Table) -> Table:
        index, names = table.labels(column)
        return with_people(table, np.array([name not in others for name in names], bool)[index])

    return lambda: map(marked, chunks())


def looks_like_classes(sample: Table, column: str) -> bool:
    """Whether it holds several whole numbers that recur within a picture, as identities do not."""
    values = sample.numbers_or_nan(column)
    if not (len(values) and ((values >= 0) & (values % 1 == 0)).all() and np.ptp(values)):
        return False
    picture = [sample.labels(name)[0] for name in ("frame", "time", "camera") if name in sample]
    return len(np.unique([values, *picture], axis=1).T) < 0.8 * len(values)


def names_people(label: str) -> bool:
    """As "standing person" and "Player_2" do, and "human face" and "non-person" do not."""
    words = re.findall(r"[^\W\d_]+", _plain(label))
    named, denied = (any(re.fullmatch(p, word) for word in words) for p in (_PERSON, _NO_PERSON))
    return named and not denied


def _can_choose(classes: Collection[str], labels: Collection[str]) -> bool:
    """Names cannot choose among numbers, nor numbers among names."""
    given, present = ({_plain(word).isdigit() for word in words} for words in (classes, labels))
    return bool(given & present)


def _certainty(people: set[str] | None, classes: Sequence[str]) -> int:
    """3 if they were chosen, 2 if they are named, 1 if they are assumed, and 0 for none."""
    if not people:
        return 0
    return 3 if _can_choose(classes, people) else 2 if any(map(names_people, people)) else 1


def _count(chunks: Chunks, columns: list[str]) -> dict[str, Counter[str]]:
    """The boxes of each label, without rows that are marked as no person, for columns with any."""
    seen: dict[str, Counter[str]] = {name: Counter() for name in columns}
    for table in chunks() if columns else ():
        for name in columns:
            index, labels = table.labels(name)
            counts = np.bincount(index[is_person(table)], minlength=len(labels))
            seen[name].update({k: n for k, n in zip(labels, counts, strict=True) if k and n})
    return {name: boxes for name, boxes in seen.items() if boxes}


def _is_plausible(people: set[str], boxes: Counter[str], sample: Table, column: str) -> bool:
    """Whether they are at least half of the boxes, and upright if any other class is."""
    if 2 * sum(boxes[label] for label in people) < boxes.total():
        return False
    if "w" not in sample or "h" not in sample:
        return True
    index, labels = sample.labels(column)
    is_tall = sample.numbers_or_nan("h") > _UPRIGHT * sample.numbers_or_nan("w")
    shares = np.bincount(index, is_tall) / np.bincount(index).clip(min=1)
    upright = {label for label, share in zip(labels, shares, strict=False) if share > 0.5}
    return bool(people & upright or not upright or people.isdisjoint(labels))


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
