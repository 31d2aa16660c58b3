"""How a text table is laid out: its delimiter, decimal mark, header and first row."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from invariant.files.contents import TIME, plain

COMMENT = ("#", "%", "//")
MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "?")

_NUMBER = re.compile(r"(?i)[-+−]?((\d[\d.,]*|[.,]\d+)(e[-+−]?\d+)?|inf|nan)")
_DECIMAL_COMMA = re.compile(r"(?i)[-+−]?\d*,\d+(e[-+−]?\d+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_HEAD = 500  # lines in which the rows must start


@dataclass(frozen=True)
class Layout:
    delimiter: str | None  # None for any white space
    decimal: str
    names: list[str]
    header: int | None  # the index of its line
    start: int
    numeric: list[int]  # the columns that mostly hold numbers


def cells(line: str, delimiter: str | None) -> list[str]:
    text = line if delimiter else " ".join(line.split())
    row = next(csv.reader([text], delimiter=delimiter or " ", skipinitialspace=True), [])
    return [cell.strip() for cell in row]


def find_layout(lines: Sequence[str], wanted: Sequence[str]) -> Layout:
    """The layout that the rows show. `wanted` names help to tell the header from titles."""
    spread = lines[:: len(lines) // 200 + 1 | 1]  # an odd stride meets double-spaced rows too
    sample = [
        line for line in spread if re.search(r"\d", line) and not line.lstrip().startswith(COMMENT)
    ]
    sample = sample[len(sample) // 3 :]  # past the titles of a short file
    delimiter = next(
        (d for d in "\t;|," if 2 * sum(len(cells(line, d)) > 1 for line in sample) > len(sample)),
        None,
    )
    rows = [cells(line, delimiter) for line in sample]
    counts = Counter(k for row in rows for k in _numbers_in(row))
    numeric = sorted(k for k, count in counts.items() if 2 * count > len(rows))
    if not numeric:
        example = f" (one row is {sample[-1][:60]!r})" if sample else ""
        raise ValueError(
            f"It has no column of plain numbers{example}. Give one row for each sample, with "
            "commas, semicolons or tabs between numbers such as -1.5."
        )
    commas = [cell for row in rows for cell in row if _DECIMAL_COMMA.fullmatch(cell)]
    has_commas = any(delimiter == ";" or not _THOUSANDS.fullmatch(cell) for cell in commas)

    head = [
        (line.lstrip().startswith(COMMENT), cells(line.lstrip("#%/ "), delimiter))
        for line in lines[:_HEAD]
    ]
    header = _header(head, numeric, {plain(name) for name in wanted})
    width = max(map(len, rows))
    names = [str(k) for k in range(width)] if header is None else head[header][1]
    if header is not None and any(names[width:]):  # a name split in two would shift the others
        raise ValueError(
            f"Line {header + 1} names {len(names)} columns, but the rows have {width} values. "
            "Quote names that hold a space or a delimiter, or remove the line."
        )
    for start in range(0 if header is None else header + 1, len(head)):
        if not head[start][0] and _numbers_in(head[start][1]) & set(numeric):
            return Layout(delimiter, "," if has_commas else ".", names, header, start, numeric)
    raise ValueError(f"No row of numbers starts in its first {_HEAD} lines. Remove the text above.")


def _numbers_in(row: Sequence[str]) -> set[int]:
    return {k for k, cell in enumerate(row) if _NUMBER.fullmatch(cell)}


def _header(
    head: Sequence[tuple[bool, list[str]]], numeric: list[int], wanted: set[str]
) -> int | None:
    """Of the lines above the numbers with a name for each column, the one that fits best."""
    ranked: list[tuple[int, bool, int]] = []
    for index, (is_comment, row) in enumerate(head):
        numbers = _numbers_in(row) & set(numeric)
        filled = [cell for cell in row if cell]
        if not is_comment and 2 * len(numbers) > len(numeric):
            is_default = len(filled) > 1 and filled == [str(k) for k in range(len(filled))]
            if is_default and not ranked:  # pandas numbers the columns that have no name
                return index
            break
        named = sum(row[k].casefold() not in MISSING for k in numeric if k < len(row))
        # Only an index column goes without a name.
        if not numbers and len(row) > numeric[-1] and named >= max(len(numeric) - (not row[0]), 1):
            hits = sum(plain(cell) in wanted or bool(TIME.fullmatch(cell)) for cell in filled)
            ranked.append((hits, not is_comment, index))
    return max(ranked)[2] if ranked else None
