"""From cells to floats: numbers, times in seconds, and codes for labels."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from invariant.arrays import Array
from invariant.files.contents import PER_SECOND, Role

SHEET_ERROR = r"#(n/a|[a-z/0]+[!?])"
MISSING = rf"(?i)(|[-+]?nan|nat|na|n/a|<na>|null|none|--?|\?|{SHEET_ERROR})"
_NUMBER = r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)"
_CLOCK = r"(?P<h>\d+):(?P<m>\d\d?)(?::(?P<s>\d\d?))?(?:[.,:](?P<f>\d+))?"


def floats(
    cells: Any, role: Role, name: str, place: Callable[[int], str], decimal: str = "."
) -> Array:
    """A NumPy array, or Arrow text, in one role. `name` may end in a unit of time."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "SU":
        cells = pc.utf8_trim_whitespace(pa.array(cells.ravel().astype(str)))
    if role == "label":
        return _codes(cells)
    unit = re.search(rf"[\W_]({'|'.join(PER_SECOND)})[)\]]*$", name) if role == "time" else None
    per_second = PER_SECOND[unit[1]] if unit else 1
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind not in "mM":
            return cells.astype(float) / per_second
        if role == "number":
            raise ValueError(f"{name} holds times, not numbers. Give it as the time (--time).")
        return np.divide(cells - np.zeros((), cells.dtype), np.timedelta64(1, "s"))
    text = pc.replace_substring(cells, "−", "-")
    if decimal == ",":  # a point must then fail, as it may mark thousands
        text = pc.replace_substring(pc.replace_substring(text, ".", "'"), ",", ".")
    values = _parsed(pc.if_else(matches(text, _NUMBER), text, None)) / per_second
    unread = np.flatnonzero(np.isnan(values))
    unread = unread[~matches(cells.take(unread), MISSING)]
    if role != "time":
        truth = pc.index_in(pc.utf8_lower(cells.take(unread)), pa.array(["false", "true"]))
        values[unread] = _parsed(truth)
    elif np.isnan(values).all():
        values[unread] = _seconds(cells.take(unread), name)
    if (bad := unread[np.isnan(values[unread])]).size:
        form = "seconds, or as 2030-01-31 12:00:00.25" if role == "time" else "a plain number"
        raise ValueError(
            f"{place(int(bad[0]))} has {cells[bad[0]].as_py()!r} in column {name!r}. Write it "
            f"as {form} with {decimal!r} as the decimal mark, or leave it empty."
        )
    return values


def matches(text: pa.Array, pattern: str) -> Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def _parsed(text: pa.Array) -> Array:
    return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def _codes(cells: Any) -> Array:
    if isinstance(cells, np.ndarray):
        codes = pd.factorize(cells.ravel())[0]
    else:
        text = pc.replace_substring(cells, "\N{NO-BREAK SPACE}", " ")
        codes = pd.factorize(pc.if_else(pc.equal(text, ""), None, text).to_pandas())[0]
    labels = pd.Series(codes).where(codes >= 0)
    if labels.count() == labels.nunique():  # each run is labelled once, as in merged cells
        labels = labels.ffill()
    return labels.to_numpy(float)


def _seconds(text: pa.Array, name: str) -> Array:
    """Each stamp is split into a time of day and a date, since dates are few and slow to parse."""
    clock = pc.extract_regex(text, _CLOCK).flatten()
    h, m, s = (_parsed(pc.if_else(pc.equal(part, ""), None, part)) for part in clock[:3])
    fraction = _parsed(pc.utf8_replace_slice(clock[3], 0, 0, "0."))
    lap = np.isnan(s) & matches(text, r"\d+:\d\d[.,]\d+")  # minutes and seconds, as in Excel
    h = np.where(matches(text, r"(?i).*[\d\s][ap]m\b.*"), h % 12, h)
    within = np.where(lap, 60 * h + m, 3600 * h + 60 * m + np.nan_to_num(s)) + fraction
    dates = pc.replace_substring_regex(text, f"_?{_CLOCK}", " 00:00:00", max_replacements=1)
    codes, days = pd.factorize(dates.to_pandas().str.strip().str.replace("T 0", " 0"))
    first, second = (_midnights(pd.Series(days), dayfirst) for dayfirst in (True, False))
    order = days.str.extract(r"^\D*(\d\d?)[-./ ]+(\d\d?)[-./]").astype(float).max()
    if order.max() <= 12 and np.nanmax(np.abs(np.diff(first - second)), initial=0) > 0:
        raise ValueError(
            f"{name} has dates such as {text[0].as_py()!r}, in which either number may be the "
            "day. Write them with the year first, as in 2030-01-31 12:00:00."
        )
    return (first if order[0] > 12 else second)[codes] + np.nan_to_num(within)


def _midnights(days: pd.Series, dayfirst: bool) -> Array:
    elapsed = days.str.extract(r"(?i)^(?:(\d+) days?,? +)?(00:00:00.*)")
    dated = days.where(elapsed[1].isna(), "1970-01-01 " + elapsed[1].fillna(""))
    stamps = pd.to_datetime(dated, format="mixed", dayfirst=dayfirst, utc=True, errors="coerce")
    seconds = (stamps - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
    return (seconds + 86_400 * elapsed[0].astype(float).fillna(0)).to_numpy(float)
