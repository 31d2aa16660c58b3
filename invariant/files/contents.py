"""What a file of any format holds, and how the user's names find its parts."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from invariant.arrays import Array
from invariant.names import Key, position, split_field

Kind = Literal["vector", "matrix", "dates", "text", "unreadable", "scalar", "empty"]
Role = Literal["number", "time", "label"]

PER_SECOND = {"s": 1, "sec": 1, "ms": 1e3, "us": 1e6, "µs": 1e6, "μs": 1e6, "ns": 1e9}
_UNIT = rf"( ?[(\[]|[ _/]+| in )({'|'.join(PER_SECOND)})[)\]]?"
TIME = re.compile(rf"(t|(?i:time(stamp)?))(\s?[(\[].*[)\]])?|(?i:(t|time(stamp)?){_UNIT})")
# These are the time only if no name above is: Simulink's, LabVIEW's, oscilloscopes' and others.
CLOCK = re.compile(rf"(?i)(tout|x_value|x-axis|seconds?|times|time stamp|elapsed.?time)({_UNIT})?")
RUN = re.compile(r"(?i)(run|episode|trajectory|traj|trial)([ _]?id)?")
INDEX = re.compile(r"Unnamed: [\d.]+|index")


@dataclass(frozen=True)
class Contents:
    """The columns of a table, or the variables of a file.

    Attributes:
        pieces: For a position in `names` and a role, its values as floats: one vector or matrix
            for each run that the file stores apart.
        blank_line: The first blank or comment line between rows, which may or may not end a run.
    """

    names: Sequence[str]
    kinds: Sequence[Kind]
    pieces: Callable[[int, Role], list[Array]]
    is_table: bool = False
    notes: Sequence[str] = ()
    blank_line: int | None = None

    def kind_of(self, name: str) -> Kind:
        return self.kinds[self.names.index(name)]

    def locate(self, key: Key) -> tuple[int, int | None] | None:
        """The position that a key names, and the column of that matrix if it reads `name[k]`."""
        text, column = str(key).strip(), None
        if not self.is_table and text not in self.names:
            if text.isdecimal() and self.kinds.count("matrix") == 1:
                return self.kinds.index("matrix"), int(text)
            if part := re.fullmatch(r"(.+)\[(\d+)\]", text):
                key, column = part[1], int(part[2])
        found = position(key, self.names, numbered=self.is_table)
        return None if found is None else (found, column)

    def find(self, key: Key) -> tuple[int, int | None]:
        if (found := self.locate(key)) is None:
            what = "column" if self.is_table else "variable"
            raise ValueError(f"There is no {what} {str(key)!r}. Choose from {listing(self.names)}.")
        return found


def listing(names: Sequence[str], most: int = 40) -> str:
    shown = [name for name in names if name]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def is_named(name: str, *patterns: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(split_field(name)[1]) for pattern in patterns)
