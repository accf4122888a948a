"""Rows of text in padded columns, under ruled headings."""

from collections.abc import Sequence


def plain_table(headings: Sequence[str], rows: Sequence[Sequence[str]], names: int = 1) -> str:
    """The first `names` columns are set left, the others right."""
    return "\n".join("  ".join(row).rstrip() for row in _padded(headings, rows, names))


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    return "".join(f"| {' | '.join(row)} |\n" for row in _padded(headings, rows, len(headings)))


def _padded(headings: Sequence[str], rows: Sequence[Sequence[str]], left: int) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    ruled = [headings, ["-" * width for width in widths], *rows]
    return [
        [
            text.ljust(width) if place < left else text.rjust(width)
            for place, (text, width) in enumerate(zip(row, widths, strict=True))
        ]
        for row in ruled
    ]
