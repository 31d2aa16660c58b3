"""Progress bars: on a terminal only, and only once the work has taken two seconds."""

from __future__ import annotations

from tqdm import tqdm


def progress(task: str, total: int | None = None, unit: str = "states") -> tqdm:
    return tqdm(
        desc=task,
        total=total,
        unit=f" {unit}",
        unit_scale=(total or 0) >= 1000,
        delay=2,
        disable=None,
        leave=False,
    )
