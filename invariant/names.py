"""Finding a column by its name, in a file or a DataFrame."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

Key = str | int

_SUCCESSORS = ("{} next", "{}next", "next {}", "{}+", "{} plus", "{}plus")


def plain(name: str) -> str:
    """A name without the differences that people overlook: case, spacing and Unicode forms."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").split()).casefold()


def split_field(name: str) -> tuple[str, str]:
    """`log.angle` as `log.` and `angle`."""
    field = re.sub(r"^(\w+\.)+(?=[^\W\d])", "", name)
    return name.removesuffix(field), field


def position(key: Key, names: Sequence[str], numbered: bool = True) -> int | None:
    """Where a name stands: as it is spelled, else loosely, else as a number."""
    text = str(key).strip()
    if isinstance(key, str):
        for spelling in (str, plain, _without_unit, _field):
            wanted = text if spelling is str else plain(text)
            found = [k for k, name in enumerate(names) if spelling(name) == wanted]
            if len(found) > 1:
                raise ValueError(
                    f"{text!r} could be any of numbers {found}, which have that name. "
                    "Give its full name or its number instead, or rename the others."
                )
            if found:
                return found[0]
    return int(text) if numbered and text.isdecimal() and int(text) < len(names) else None


def positions(
    keys: Sequence[Key], names: Sequence[str], option: str, numbered: bool = True
) -> list[int]:
    """The numbers of the states that an option names."""
    found = [place for key in keys if (place := position(key, names, numbered)) is not None]
    if len(found) < len(keys):
        raise ValueError(f"{option} must name states. Choose from {', '.join(names)}.")
    return found


def permutation(names: Sequence[str], wanted: Sequence[str]) -> list[int] | None:
    """Where each wanted name stands, if the two lists hold the same names, each once."""
    own, others = list(map(plain, names)), list(map(plain, wanted))
    if not own or sorted(set(own)) != sorted(others) or len(own) != len(others):
        return None
    return [own.index(name) for name in others]


def successor_names(name: str) -> set[str]:
    """The plain spellings of a column that holds this one's next value."""
    return {form.format(plain(name)) for form in _SUCCESSORS}


def is_placeholder(name: str) -> bool:
    """Whether it only numbers a column, as `1` and `Y[1]` do."""
    return bool(re.fullmatch(r"\d+|.*\[\d+\]", name))


def _without_unit(name: str) -> str:
    return plain(re.sub(r"[(\[][^\d].*[)\]]$", "", name))


def _field(name: str) -> str:
    return plain(split_field(name)[1])
