"""Progress bars: on a terminal only, and only once the work has taken two seconds."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from tqdm import tqdm


def progress(task: str, total: int | None = None, unit: str = "states") -> tqdm:
    return tqdm(
        desc=task,
        total=total,
        unit=f" {unit}",
        unit_scale=(total or 0) >= 1000,
        delay=2,
        disable=True if sys.stderr is None else None,  # None leaves it to tqdm to find a terminal
        leave=False,
    )


def counting(task: str, total: int, unit: str) -> Iterator[int]:
    """range(total), with a bar."""
    with progress(task, total, unit) as bar:
        for number in range(total):
            yield number
            bar.update()
