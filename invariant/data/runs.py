"""From trajectories to the rows that start a pair."""

from __future__ import annotations

from typing import Any

import numpy as np

from invariant.arrays import Array, as_floats, by_name, column_names, finite_rows


def listed(runs: Any) -> list[Any]:
    if getattr(runs, "ndim", 3) < 3 and getattr(runs, "dtype", None) != np.dtype(object):
        return [runs]  # one bare run, whose rows must not be taken for runs
    return list(runs)


def stack_runs(runs: Any, inputs: Any = None) -> tuple[Array, Array | None, Array]:
    """All states in one table, their inputs likewise, and the number of each row's run."""
    xs = _tables(listed(runs), "runs")
    labels = np.repeat(np.arange(len(xs)), [len(x) for x in xs])
    if inputs is None:
        return np.concatenate(xs), None, labels
    us = _tables(listed(inputs), "inputs")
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


def stretches(linked: Array) -> tuple[Array, Array]:
    """The first row of each chain of linked neighbours, and the row after its last."""
    breaks = np.flatnonzero(~linked) + 1
    return np.append(0, breaks), np.append(breaks, len(linked) + 1)


def time_step(dt: float) -> float:
    if not 0 < dt < np.inf:
        raise ValueError(f"dt must be a positive time step, not {dt}.")
    return float(dt)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def _tables(runs: list[Any], name: str) -> list[Array]:
    """DataFrames take the order of the first. None may have a column that the others lack."""
    names, each = max(map(column_names, runs), key=len, default=()), f"Each of the {name}"
    tables = [as_floats(by_name(run, names, each), each) for run in runs]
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
