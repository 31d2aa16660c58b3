"""The largest problems that the library takes on. Larger ones are refused before work starts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

MAX_DIMENSION = 32
MAX_FUNCTIONS = 5_000
MAX_PAIRS = 50_000_000

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
# For versions 2 and 1 of Linux's control groups: the limit, the use, and the prefix of the totals.
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def require_at_most(count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise ValueError(f"{count:,} {what} are more than the limit of {limit:,}. {remedy}")


def free_memory() -> int:
    """Bytes that the machine has to spare, within any limit of a container or a cluster's job."""
    return max(min([int(psutil.virtual_memory().available), *_left_in_control_groups()]), 0)


def _left_in_control_groups() -> Iterator[int]:
    """A limit may be set on the process's own group or on any above it."""
    for line in _OWN_GROUPS.read_text("utf-8").splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _MEMORY_FILES:
            continue
        limit, use, total = _MEMORY_FILES[controller]
        own = PurePosixPath(path.lstrip("/"))
        for group in (_GROUPS / controller / part for part in (own, *own.parents)):
            with suppress(OSError, ValueError):  # the group is hidden, or its limit is "max"
                left = int((group / limit).read_bytes()) - int((group / use).read_bytes())
                with suppress(OSError, KeyError):  # cached files count as used, but give way
                    rows = (group / "memory.stat").read_text("utf-8").splitlines()
                    sizes = dict(map(str.split, rows))
                    left += sum(int(sizes[f"{total}{age}_file"]) for age in ("active", "inactive"))
                yield left


def require_memory(size: float, task: str, remedy: str) -> None:
    free = free_memory()
    if size > free:
        raise ValueError(
            f"{task} needs about {size / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free. {remedy}"
        )
