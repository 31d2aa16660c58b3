"""What a file of any format holds, and how the user's names find its parts."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from invariant.arrays import Array

Key = str | int

TIME = re.compile(r"t|(?i:(time(stamp)?(_[mun]?s)?|t_[mun]?s)|(t|time) ?[(\[]\w+[)\]])")
RUN = re.compile(r"(?i)(run|episode|trajectory|traj|trial)([ _]?id)?")


@dataclass(frozen=True)
class Contents:
    """A file's columns or variables.

    Attributes:
        names: Their names, in the file's order.
        pieces: For a position in `names` and a role ("number", "time" or "label"), its values as
            floats: one vector or matrix for each run that the file stores apart.
        is_table: Whether they are the columns of one table.
        notes: What was skipped.
        blank_line: The first blank or comment line between rows, which may or may not end a run.
    """

    names: Sequence[str]
    pieces: Callable[[int, str], list[Array]]
    is_table: bool = False
    notes: Sequence[str] = field(default=())
    blank_line: int | None = None

    def listing(self) -> str:
        shown = [name for name in self.names if name]
        return ", ".join(shown[:20]) + (", …" if len(shown) > 20 else "")

    def find(self, key: Key) -> tuple[int, int | None]:
        """The position that a key names, and the column of that matrix if it reads `name[k]`."""
        text = str(key).strip()
        if not self.is_table and text not in self.names:
            if text.isdecimal() and len(self.names) == 1:
                return 0, int(text)
            if part := re.fullmatch(r"(.+)\[(\d+)\]", text):
                return self.find(part[1])[0], int(part[2])
        if (found := position(key, self.names, numbered=self.is_table)) is None:
            raise ValueError(
                f"There is no {'column' if self.is_table else 'variable'} {text!r}. "
                f"Choose from {self.listing()}."
            )
        return found, None


def plain(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def position(key: Key, names: Sequence[str], numbered: bool = True) -> int | None:
    """Where a name stands: spelled exactly, else but for case and spaces, else as a number."""
    text = str(key).strip()
    if isinstance(key, str):
        for spelling in (str, plain):
            found = [k for k, name in enumerate(names) if spelling(name) == spelling(text)]
            if len(found) > 1:
                raise ValueError(
                    f"{text!r} could be any of numbers {found}, which have that name. "
                    "Give its number instead, or rename the others."
                )
            if found:
                return found[0]
    return int(text) if numbered and text.isdecimal() and int(text) < len(names) else None
