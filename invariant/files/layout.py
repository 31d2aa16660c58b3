"""How a table is laid out: its delimiter, decimal mark, header and rows."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from invariant.files.contents import CLOCK, RUN, TIME, Kind, is_named
from invariant.files.values import MISSING, SHEET_ERROR
from invariant.names import plain

COMMENT = rf"(?i)(?!{SHEET_ERROR}$)(#|%|//)"
_NUMBER = r"[-+−]?((\d[\d.,]*|[.,]\d+)(e[-+−]?\d+)?|inf(inity)?)(?<!,)|true|false"
_DATE = r"(\w{3},? ){0,2}\d[\w ,./-]*:\d\d.*|\d{1,4}([-./ ])\w+[-./ ]\d{2,4}"
_VALUE = re.compile(rf"(?i)(?P<number>{_NUMBER})|{_DATE}")
_UNIT = re.compile(r"[(\[].*|.*[/°%].*|[mkµ]?([smgVAN]|Nm|Hz)|(?i:sec|rad|deg|rpm|volt|amp)\w?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_SAMPLE = 300  # rows that show what the columns hold
_STREAK = 3  # rows of values in succession, which end any preamble


@dataclass(frozen=True)
class Layout:
    header: int | None
    start: int
    stop: int
    names: list[str]
    kinds: list[Kind]
    valued: list[int]  # the columns that mostly hold numbers or dates
    decimal: str


class NoTableError(ValueError):
    """The text or sheet has no rows of numbers."""


def find_delimiter(lines: Sequence[str]) -> str:
    """The mark that parts most lines into the most values, or a space if none does."""
    sample = [lines[k] for k in _spread(len(lines)) if re.match(r"[^#%/]*\d", lines[k])]

    def score(mark: str) -> int:
        rows = [next(csv.reader([line[:2000]], delimiter=mark)) for line in sample]
        split = [row for row in rows[len(rows) // 3 :] if len(row) > 1]
        return sum(map(count_values, split)) * (3 * len(split) > len(rows))

    # Commas come last, and must do twice as well: they may be decimal marks.
    scores = {" ": 0, **{mark: 2 * score(mark) for mark in "\t;|"}, ",": score(",")}
    return max(scores, key=scores.__getitem__)


def count_values(cells: Sequence[str]) -> int:
    return sum(bool(_VALUE.fullmatch(cell.strip())) for cell in cells)


def find_layout(records: pa.Array, wanted: Sequence[str], delimiter: str) -> Layout:
    """The layout that the rows show. `wanted` names help to tell the header from titles."""
    sample = records.take(pa.array(_spread(len(records)), pa.int64())).to_pylist()
    sample = [row for row in sample if count_values(row) and not re.match(COMMENT, row[0])]
    sample, widths = sample[len(sample) // 3 :], Counter[int]()  # past a short file's titles
    for row in sample:
        widths[len(row)] += count_values(row) ** 2
    width = max(widths, key=widths.__getitem__, default=0)
    sample = [row for row in sample if len(row) == width]
    kinds = [_kind(column) for column in zip(*sample, strict=True)]
    if "vector" not in kinds:
        raise NoTableError(
            "It has no column of plain numbers. Save it as UTF-8 text or as a workbook, with one "
            "row for each sample, and commas, semicolons or tabs between numbers such as -1.5."
        )
    valued = [k for k, kind in enumerate(kinds) if kind in ("vector", "dates")]

    def is_row(index: int) -> bool:
        row = records[index].as_py()
        if len(row) <= valued[-1] or re.match(COMMENT, row[0]):
            return False
        if valued[0] <= 1 and kinds[0] != "text" and _kind(row[:1]) == "text":
            around = records[max(index - 1, 0) : index + 2].to_pylist()
            if sum(other[:1] == row[:1] for other in around) == 1:
                return False  # a setting or a total, with its label in place of the first value
        return count_values([row[k] for k in valued]) > 0

    above, rows, streak = {}, list[int](), 0
    for index in range(len(records)):
        if is_row(index):
            rows, streak = [*rows, index], streak + 1
        elif any(cells := records[index].as_py()):
            above[index], streak = cells, 0
        if streak == _STREAK or len(rows) == _SAMPLE:
            break
    header, names = _header(above, min(rows, default=0), valued, wanted)
    if header is None and rows:  # pandas numbers the columns that have no name
        first = records[rows[0]].as_py()
        if width > 1 and first[not first[0] :] == [str(k) for k in range(width - (not first[0]))]:
            header, names = rows[0], first
    if not (rows := [index for index in rows if header is None or index > header]):
        raise NoTableError("It has no rows of numbers below its header.")
    last = above.get(rows[0] - 1, ["#"])
    if header is None and len(last) == width - 1 and not re.match(COMMENT, last[0]):
        header, names = rows[0] - 1, last  # a header that lacks a name, so the rows are refused
    stop = next(index + 1 for index in reversed(range(len(records))) if is_row(index))
    commas = [c for row in sample for c in row if re.fullmatch(r"(?i)[-+−]?\d*,\d+(e\S+)?", c)]
    is_decimal = any(delimiter == ";" or not _THOUSANDS.fullmatch(cell) for cell in commas)
    names = names or [str(k) for k in range(width)]
    kinds = [kinds[k] if k < width else "empty" for k in range(len(names))]
    return Layout(header, rows[0], stop, names, kinds, valued, "," if is_decimal else ".")


def _spread(count: int) -> range:
    return range(0, count, count // _SAMPLE + 1 | 1)  # an odd stride meets double-spaced rows too


def _kind(cells: Sequence[str]) -> Kind:
    """What most cells hold. `1.5 V` counts as a number, so that it is refused and not ignored."""
    found = Counter[Kind]()
    for cell in cells:
        if value := _VALUE.fullmatch(cell):
            found["vector" if value["number"] and cell.count(".") < 2 else "dates"] += 1
        elif not re.fullmatch(MISSING, cell):
            found["vector" if re.match(r"[-+−(]?[.,]?\d[\d.,]*(\W|$)", cell) else "text"] += 1
    return max(found, key=lambda kind: (found[kind], kind), default="empty")


def _header(
    lines: dict[int, list[str]], first_row: int, valued: list[int], wanted: Sequence[str]
) -> tuple[int | None, list[str]]:
    """Of the lines above the rows that have a name for each column, the one that fits best."""
    ranked, sought = [], {plain(name) for name in wanted if not name.isdecimal()}
    for index, cells in lines.items():
        names = [re.sub(r"^[#%/ ]+", "", cells[0]), *cells[1:]]
        own = [names[k] for k in valued if k < len(names) and names[k]]
        hits = sum(plain(name) in sought or is_named(name, TIME, CLOCK, RUN) for name in names)
        values = [name for name in own if _VALUE.fullmatch(name)]
        # Only index columns go without a name, and numbers are names only next to the rows.
        is_last = index == first_row - 1 and not re.match(COMMENT, cells[0])
        if len(names) > valued[-1] and own and (is_last or all(map(str.isdecimal, values))):
            unnamed = [k for k in valued if not names[k] and any(names[:k])]
            is_unit = [bool(_UNIT.fullmatch(n) or re.fullmatch(MISSING, n)) for n in own]
            flaws = len(unnamed), len(own) - len(set(own)), len(values), all(is_unit)
            is_doubtful = unnamed or len(own) < len(valued) / 2 or (values and not is_last)
            if hits or not (is_doubtful or index > first_row):
                ranked.append((-hits, flaws, names[0] != cells[0], -index, names))
    names = min(ranked)[-1] if ranked else []  # joined files repeat it, so take its first line
    return min((-entry[-2] for entry in ranked if entry[-1] == names), default=None), names
