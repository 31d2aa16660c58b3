"""The largest problems that the library takes on. Larger ones are refused before work starts."""

from __future__ import annotations

import psutil

MAX_DIMENSION = 32
MAX_FUNCTIONS = 5_000
MAX_PAIRS = 50_000_000


def require_at_most(count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise ValueError(f"{count:,} {what} are more than the limit of {limit:,}. {remedy}")


def free_memory() -> int:
    return int(psutil.virtual_memory().available)


def require_memory(size: float, task: str, remedy: str) -> None:
    free = free_memory()
    if size > free:
        raise ValueError(
            f"{task} needs about {size / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free. {remedy}"
        )
