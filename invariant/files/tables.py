"""Tables whose cells are text: delimited files and workbooks."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from invariant.arrays import Array
from invariant.data.runs import counted
from invariant.files.contents import Contents, Role
from invariant.files.layout import NoTableError, count_values, find_delimiter, find_layout
from invariant.files.values import SHEET_ERROR, floats, matches
from invariant.limits import MAX_DIMENSION, require_memory

_BATCH = 500  # rows that are Python objects at once; more would busy the garbage collector
_RECORD = pa.large_list(pa.large_string())


def open_workbook(path: Path, wanted: Sequence[str]) -> dict[str, Contents]:
    """The sheets that hold a table, and one of the wanted names if any sheet does."""
    from python_calamine import CalamineError, CalamineWorkbook

    tables = {}
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                n: book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names
            }
    except CalamineError as error:
        raise ValueError("It is damaged, locked or not a workbook. Save it anew.") from error
    for name, sheet in sheets.items():
        rows = ([f"{c:.17g}" if type(c) is float else str(c) for c in r] for r in sheet.to_python())
        lines = np.arange(sheet.height + 1) + (sheet.start or (0,))[0] + 1
        with suppress(NoTableError):
            tables[name] = _table(_records(rows), lines, wanted)
    tables = {n: t for n, t in tables.items() if any(map(t.locate, wanted))} or tables
    if not tables:
        raise ValueError("No sheet has a column of numbers. Give one row for each sample.")
    unused = ", ".join(name for name in sheets if name not in tables) or "none"
    note = f"Sheets: {', '.join(tables)}; unused: {unused}."
    return {name: replace(table, notes=[*table.notes, note]) for name, table in tables.items()}


def open_text(path: Path, wanted: Sequence[str]) -> Contents:
    require_memory(12 * path.stat().st_size, "Reading it", "Split it, or save it as Parquet.")
    lines = path.read_text(encoding="utf-8-sig", errors="backslashreplace").rstrip("\n").split("\n")
    if (delimiter := find_delimiter(lines)) == " ":
        lines = [" ".join(re.sub(r"^\s*(#|%|//)\s+", r"\1", line).split()) for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    starts = [1]

    def rows() -> Iterator[list[str]]:
        for row in reader:
            if reader.line_num > starts[-1]:  # a quoted value may break lines, but not hold rows
                inner = [line for cell in row for line in cell.split("\n")[1:]]
                if any(count_values(line.split(delimiter)[:-1]) > 1 for line in inner):
                    raise csv.Error
            starts.append(reader.line_num + 1)
            yield row

    try:
        return _table(_records(rows()), np.array(starts), wanted, delimiter)
    except csv.Error:
        raise ValueError(f"Line {starts[-1]} leaves a quotation mark open. Close it.") from None


def _records(rows: Iterator[Sequence[str]]) -> pa.Array:
    """Rows of any lengths, in Arrow's compact form, with each cell stripped."""
    batches = (pa.array(batch, _RECORD) for batch in iter(lambda: list(islice(rows, _BATCH)), []))
    records = pa.chunked_array(batches, _RECORD).combine_chunks()
    return pa.LargeListArray.from_arrays(records.offsets, pc.utf8_trim_whitespace(records.values))


def _table(records: pa.Array, lines: Array, wanted: Sequence[str], delimiter: str = "") -> Contents:
    """`lines` holds the number of the line on which each record starts."""
    layout = find_layout(records, wanted, delimiter)
    names = [" ".join(name.split()) for name in layout.names]
    valued, offsets = layout.valued, records.offsets.to_numpy()
    rows, counts = np.arange(layout.start, layout.stop), np.diff(offsets)
    if layout.header is None and len(rows) <= MAX_DIMENSION < len(valued):  # states in rows
        long = [row for row in records.take(rows).to_pylist() if len(row) > valued[-1]]
        turned = _records(zip(*long, strict=False))
        return _table(turned, np.arange(len(names)) + 1, wanted, delimiter)

    def column(k: int, among: Array, lost: Array | bool = False) -> pa.Array:
        places = pa.array(offsets[among] + k, mask=(counts[among] <= k) | lost)
        return records.values.take(places).fill_null("")

    first = column(0, rows)
    comment = matches(first, "(?s)(#|%|//).*") & ~matches(first, f"(?i){SHEET_ERROR}")
    blank = (counts[rows] <= 1) & matches(first, "")
    kept = ~blank & ~(comment & (counts[rows] != len(names)))  # a row commented out takes a step
    # In a row that is cut short, nothing shows which value is the missing one.
    rows, lost = rows[kept], (comment | (counts[rows] <= valued[-1]))[kept]
    for k in {valued[0], valued[-1]}:  # joined files repeat the header
        above = column(k, np.arange(layout.start))
        lost |= np.asarray(
            pc.is_in(column(k, rows), above.filter(matches(above, r"(?s)[^-+.\d].*")))
        )
    width = counts[rows[~lost]].max(initial=0)
    for k in range(len(names), width):
        if (extra := rows[~matches(column(k, rows, lost), "")]).size:
            raise ValueError(
                f"Line {lines[extra[0]]} has {counts[extra[0]]} values for {len(names)} columns. "
                "Mend it or the header; with decimal commas, put semicolons between the values."
            )
    units = np.arange(0 if layout.header is None else layout.start)[layout.header :][1:2]
    # A name split in two would shift the others. LabVIEW names a comment that it never writes.
    if set(names[width:]) - {"", "Comment"} and len(names) not in counts[units]:
        raise ValueError(
            f"Line {lines[layout.header]} names {len(names)} columns, but the rows have {width} "
            "values. Quote names that hold a space or a delimiter, or remove the line."
        )
    for k in (k for k, name in enumerate(names) if not name):
        if not matches(column(k, rows, lost), "").all():
            index = f"Unnamed: {k}" + ".1" * (f"Unnamed: {k}" in names)  # as pandas has it
            names[k] = f"column {k}" if any(layout.names[:k]) else index
    skipped = layout.start - (layout.header is not None), (~kept).sum(), len(records) - layout.stop
    places = zip(skipped, ("above", "among", "below"), strict=True)
    notes = [f"Skipped {counted(n, 'line')} {where} the rows." for n, where in places if n]

    def pieces(index: int, role: Role) -> list[Array]:
        unit = column(index, units).to_pylist() if role == "time" else []
        name, cells = " ".join([names[index], *unit]).strip(), column(index, rows, lost)
        return [floats(cells, role, name, lambda k: f"Line {lines[rows[k]]}", layout.decimal)]

    odd = rows[:-1][np.diff(rows) > np.diff(rows).min(initial=2)]  # double spacing marks nothing
    blank_line = lines[odd[0] + 1] if odd.size else None
    return Contents(names, layout.kinds, pieces, True, notes, blank_line)
