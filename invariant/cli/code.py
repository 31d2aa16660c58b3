"""Sources that are Python code, named as `module:name` or `file.py:name`."""

from __future__ import annotations

import importlib
import runpy
import sys
from pathlib import Path
from typing import Any

_EXAMPLES = "`invariant systems` lists examples"


def is_code(source: str) -> bool:
    """Whether a source names code rather than a data file."""
    if Path(source).is_file() and not source.endswith(".py"):
        return False
    place, _, name = source.rpartition(":")
    if not (place and name.isidentifier()):
        raise ValueError(
            f"{source} is not a data file, module:name or file.py:name. "
            f"Check the path; {_EXAMPLES}."
        )
    return True


def file_of(source: str) -> Path:
    """Where a source is kept, if it is a file."""
    return Path(source.rpartition(":")[0] if is_code(source) else source).resolve()


def imported(source: str) -> Any:
    place, _, name = source.rpartition(":")
    try:
        if place.endswith(".py"):
            sys.path.insert(0, str(Path(place).resolve().parent))  # as `python file.py` would
            names = runpy.run_path(place)
        else:
            sys.path.append(str(Path.cwd()))
            names = vars(importlib.import_module(place))
    except Exception as error:
        raise ValueError(f"Could not load {place}: {type(error).__name__}: {error}") from error
    if name not in names:
        raise ValueError(f"{place} has no {name}. Check the name; {_EXAMPLES}.")
    return names[name]
