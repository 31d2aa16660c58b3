"""From trajectories to the rows that start a pair."""

from __future__ import annotations

from typing import Any

import numpy as np

from invariant.arrays import Array, as_floats, finite_rows


def stack_runs(runs: Any, inputs: Any = None) -> tuple[Array, Array | None, Array]:
    """All states in one table, their inputs likewise, and the number of each row's run."""
    xs = _tables(runs, "runs")
    labels = np.repeat(np.arange(len(xs)), [len(x) for x in xs])
    if inputs is None:
        return np.concatenate(xs), None, labels
    us = _tables(inputs, "inputs")
    if len(us) != len(xs):
        raise ValueError(f"There are {len(xs)} runs and inputs for {len(us)}. Give one array each.")
    for k, (x, u) in enumerate(zip(xs, us, strict=True)):
        if len(x) - len(u) not in (0, 1):
            raise ValueError(
                f"Run {k} has {len(x)} states and {len(u)} inputs. Give a row of inputs for "
                "each state, or for each but the last."
            )
        us[k] = np.pad(u, ((0, len(x) - len(u)), (0, 0)))
    return np.concatenate(xs), np.concatenate(us), labels


def complete_pairs(x: Array, x_next: Array, u: Array | None) -> Array:
    """Which pairs lack no value. A step to inf is kept: it shows that the state left X."""
    complete = finite_rows(x) & ~np.isnan(x_next).any(axis=1)
    return complete if u is None else complete & finite_rows(u)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def _tables(runs: Any, name: str) -> list[Array]:
    if getattr(runs, "ndim", 3) < 3 and getattr(runs, "dtype", None) != np.dtype(object):
        runs = [runs]  # one bare run, whose rows must not be taken for runs
    tables = [as_floats(run, f"Each of the {name}") for run in runs]
    if not tables or any(table.ndim not in (1, 2) for table in tables):
        raise ValueError(f"{name} must be a list with one array, (N,) or (N, n), for each run.")
    tables = [table[:, None] if table.ndim == 1 else table for table in tables]
    widths = sorted({table.shape[1] for table in tables if len(table)}) or [1]
    if len(widths) > 1:
        raise ValueError(
            f"Some {name} have {widths[0]} columns and some have {widths[-1]}. "
            "Rows must be samples: transpose runs that have their states in rows."
        )
    return [table.reshape(len(table), widths[0]) for table in tables]
