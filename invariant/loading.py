"""Opening saved sets."""

from __future__ import annotations

from typing import Any

from invariant import storage
from invariant.sets import StateSet


def load(path: storage.PathLike) -> Any:
    """Open a set that `save` wrote. No code in the file is ever run."""
    found = storage.read(path)
    if not isinstance(found, StateSet):
        raise ValueError(f"{path} does not hold a set. Open recorded transitions with read.")
    return found
