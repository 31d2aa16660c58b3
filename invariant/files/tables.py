"""Tables: delimited text and Parquet."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from invariant.arrays import Array
from invariant.data.runs import counted
from invariant.files.contents import Contents
from invariant.files.layout import COMMENT, MISSING, Layout, cells, find_layout
from invariant.limits import MAX_DIMENSION, require_memory


def open_parquet(path: Path) -> Contents:
    try:
        frame = pd.read_parquet(path)
    except (ValueError, OSError) as error:
        raise ValueError("It is damaged, or is not a Parquet file. Save it anew.") from error
    if any(frame.index.names) or frame.index.dtype.kind in "mM":
        frame = frame.rename_axis([name or "time" for name in frame.index.names])
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(name) for name in frame.columns]
    return Contents(names, _columns(frame, names, ".", lambda row: f"Row {row + 1}"), True)


def open_text(path: Path, wanted: Sequence[str]) -> Contents:
    require_memory(8 * path.stat().st_size, "Reading it", "Split it, or save it as Parquet.")
    try:
        lines = path.read_text(encoding="utf-8-sig").rstrip().split("\n")
    except UnicodeDecodeError:
        raise ValueError(
            "It is not UTF-8 text. Save it as UTF-8 CSV, or as .parquet, .mat or .npz."
        ) from None
    layout = find_layout(lines, wanted)
    kept = [k for k in range(layout.start, len(lines)) if _is_row(lines[k], layout)]
    frame, names = _parsed([lines[k] for k in kept], kept, lines, layout), layout.names
    if layout.header is None and len(frame) <= MAX_DIMENSION < len(names):  # states in rows
        frame, names = frame.iloc[:, : len(names)].T, [str(k) for k in range(len(frame))]
        return Contents(names, _columns(frame, names, layout.decimal, "Column {}".format), True)

    notes = []
    if above := layout.start - (layout.header is not None):
        notes.append(f"Skipped {counted(above, 'line')} above the rows.")
    if between := len(lines) - layout.start - len(kept):
        notes.append(f"Skipped {counted(between, 'blank or comment line')} among the rows.")
    spacing = np.diff(kept)
    odd = np.flatnonzero(spacing > spacing.min(initial=2))  # even double spacing marks nothing
    columns = _columns(frame, names, layout.decimal, lambda row: f"Line {kept[row] + 1}")
    return Contents(names, columns, True, notes, kept[odd[0]] + 2 if odd.size else None)


def _is_row(line: str, layout: Layout) -> bool:
    """A row that is commented out, or starts with a spreadsheet's #N/A, still takes up a step."""
    text = line.lstrip()
    if text and not text.startswith(COMMENT):
        return True
    return len(cells(line, layout.delimiter)) == len(layout.names) and bool(line.strip(" "))


def _parsed(rows: list[str], kept: list[int], lines: list[str], layout: Layout) -> pd.DataFrame:
    """One row for each line. A line that cannot be trusted becomes a row of missing values."""
    delimiter, width = layout.delimiter, len(layout.names)
    header = None if layout.header is None else lines[layout.header]
    for k, line in enumerate(rows):
        count = line.count(delimiter) + 1 if delimiter else len(line.split())
        if count != width:
            row = cells(line, delimiter)
            if any(row[width:]):
                raise ValueError(
                    f"Line {kept[k] + 1} has {len(row)} values for {width} columns. Mend it; "
                    "with decimal commas, put semicolons between the values."
                )
            # In a line that is cut short, nothing shows which value is the missing one.
            if len(row) <= layout.numeric[-1]:
                rows[k] = "nan"
        if line == header or line.lstrip().startswith(COMMENT):  # headers recur in joined files
            rows[k] = "nan"
    for k in (0, -1):  # a title or a total, with numbers under some of the columns
        row = cells(rows[k], delimiter)
        for cell in (row[column] for column in layout.numeric if column < len(row)):
            if cell.casefold() not in MISSING and not re.search(r"(?i)\d|^[-+]?inf", cell):
                raise ValueError(
                    f"Line {kept[k] + 1} has {cell!r} in a column of numbers. Remove the line."
                )
    rows.insert(0, (delimiter or " ").join(["nan"] * width))  # fixes the number of columns
    frame = pd.read_csv(
        io.BytesIO("\n".join(rows).encode()),
        sep=delimiter or r"\s+",
        header=0,
        usecols=range(width),
        index_col=False,
        decimal=layout.decimal,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    if len(frame) != len(kept):
        raise ValueError("A quoted value runs over several lines. Remove its line breaks.")
    return frame


def _columns(
    frame: pd.DataFrame, names: Sequence[str], decimal: str, place: Callable[[int], str]
) -> Callable[[int, str], list[Array]]:
    def pieces(index: int, role: str) -> list[Array]:
        column = frame.iloc[:, index]
        if role == "label":
            codes = pd.factorize(column)[0]
            return [np.where(codes < 0, np.nan, codes)]
        if column.dtype.kind in "biuf":
            return [column.to_numpy(float, na_value=np.nan)]
        if column.dtype.kind in "mM" and role == "time":
            return [_seconds(column)]
        text = column.astype("string").fillna("").str.strip().str.replace("−", "-")
        text = text.mask(text.str.casefold().isin(MISSING))
        # Swapping the marks makes a point among decimal commas fail, as it may mark thousands.
        spelled = text.str.translate(str.maketrans(",.", ".,")) if decimal == "," else text
        values = pd.to_numeric(spelled, errors="coerce").to_numpy(float, na_value=np.nan)
        if role == "time" and np.isnan(values).all():
            values = _clock_times(text.str.replace(",", "."))
        if (bad := np.flatnonzero(np.isnan(values) & text.notna().to_numpy())).size:
            form = "seconds, or as 2030-01-31 12:00:00.25" if role == "time" else "a plain number"
            raise ValueError(
                f"{place(bad[0])} has {text.iloc[bad[0]]!r} in column {names[index]!r}. Write it "
                f"as {form} with {decimal!r} as the decimal mark, or leave it empty."
            )
        return [values]

    return pieces


def _clock_times(text: pd.Series) -> Array:
    if text.str.fullmatch(r"(\d+ days )?\d+:\d\d:\d\d(\.\d+)?").any():
        return _seconds(pd.to_timedelta(text, errors="coerce"))
    return _seconds(pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce"))


def _seconds(times: pd.Series) -> Array:
    return (times - times.min()).dt.total_seconds().to_numpy(float, na_value=np.nan)
