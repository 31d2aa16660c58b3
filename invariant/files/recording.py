"""From a file's columns or variables to tables whose rows are samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array
from invariant.data.runs import stack_runs
from invariant.files.contents import Contents, Key
from invariant.files.roles import Roles
from invariant.limits import MAX_DIMENSION


@dataclass(frozen=True)
class Recording:
    """A file's samples, in order. `run` numbers their runs, and is NaN where that is missing."""

    names: tuple[str, ...]
    x: Array
    u: Array | None
    x_next: Array | None
    time: Array | None
    run: Array


@dataclass(frozen=True)
class _Variable:
    names: list[str]  # of its columns
    runs: list[Array]

    @property
    def lengths(self) -> list[int]:
        return [len(run) for run in self.runs]


def assemble(contents: Contents, roles: Roles, dim: int | None) -> Recording:
    variables = [_variable(contents, key, "number", dim) for key in roles.states or ()]
    # Matrices that each hold all the states are further runs, not further states.
    width = len(variables[0].names)
    in_turn = (
        width > 1
        and all(len(variable.names) == width for variable in variables)
        and (width == dim if dim else any(v.lengths != variables[0].lengths for v in variables))
    )
    states = _joined(variables, in_turn)
    if dim not in (None, len(states.names)):
        raise ValueError(
            f"The states are {', '.join(states.names)}, but X has {dim} axes. "
            "Give one lower and one upper bound for each state."
        )

    def beside(keys: Sequence[Key] | None, role: str, slack: int = 0) -> Array | None:
        """Another role's values, row for row with the states."""
        if not keys:
            return None
        parts = [_variable(contents, key, role, None, states.lengths) for key in keys]
        other = _joined(parts, in_turn and len(variables) > 1)
        if len(other.runs) != len(states.runs) or any(
            not 0 <= n - m <= slack for n, m in zip(states.lengths, other.lengths, strict=True)
        ):
            raise ValueError(
                f"{other.names[0]} has {other.lengths[:8]} samples, and the states have "
                f"{states.lengths[:8]}. Name variables that were recorded together."
            )
        if role != "number" and len(other.names) > 1:
            raise ValueError(f"The time or run must be one column, not {', '.join(other.names)}.")
        values = stack_runs(states.runs, other.runs)[1]
        return values if values is None or role == "number" else values[:, 0]

    x, _, piece = stack_runs(states.runs)
    run = piece.astype(float)
    if (label := beside(roles.run, "label")) is not None:
        codes = np.unique(label, return_inverse=True)[1]
        run = np.where(np.isnan(label), np.nan, run * len(x) + codes)
    x_next = beside(roles.next_states, "number")
    if x_next is not None and x_next.shape != x.shape:
        raise ValueError("The next states are not as many as the states. Name one for each.")
    u = beside(roles.inputs, "number", slack=int(x_next is None))
    return Recording(tuple(states.names), x, u, x_next, beside(roles.time, "time"), run)


def _joined(variables: list[_Variable], in_turn: bool) -> _Variable:
    first = variables[0]
    if in_turn:
        return _Variable(first.names, [run for variable in variables for run in variable.runs])
    for other in variables:
        if other.lengths != first.lengths:
            raise ValueError(
                f"{first.names[0]} has {first.lengths[:8]} samples, and {other.names[0]} has "
                f"{other.lengths[:8]}. Name variables that were recorded together."
            )
    return _Variable(
        [name for variable in variables for name in variable.names],
        [np.hstack(runs) for runs in zip(*(variable.runs for variable in variables), strict=True)],
    )


def _variable(
    contents: Contents, key: Key, role: str, dim: int | None, lengths: Sequence[int] = ()
) -> _Variable:
    index, part = contents.find(key)
    name, runs = contents.names[index], contents.pieces(index, role)
    if all(np.isnan(run).all() for run in runs):
        raise ValueError(f"{name} holds no values. Leave it out, or choose another.")
    if all(run.size == max(run.shape, default=1) for run in runs):
        if dim and dim > 1 and len(runs) > 1 and all(run.size == dim for run in runs):
            raise ValueError(f"{name} holds one state in each cell. Join them into a matrix.")
        runs = [run.reshape(-1, 1) for run in runs]
    else:
        runs = _upright(name, runs, dim if part is None else None, lengths)
    width = runs[0].shape[1]
    if part is None:
        return _Variable([name] if width == 1 else [f"{name}[{k}]" for k in range(width)], runs)
    if part >= width:
        raise ValueError(f"{name} has no column {part}. Its {width} columns are numbered from 0.")
    return _Variable([f"{name}[{part}]"], [run[:, [part]] for run in runs])


def _upright(name: str, runs: list[Array], dim: int | None, lengths: Sequence[int]) -> list[Array]:
    """Matrices with samples in rows, whichever way round they were stored."""
    stored = [np.atleast_2d(run) for run in runs]
    ways = [stored, [run.T for run in stored]]
    ways = [way for way in ways if len({run.shape[1] for run in way}) == 1]
    for fits in (
        lambda way: way[0].shape[1] <= MAX_DIMENSION,
        lambda way: way[0].shape[1] == dim,
        lambda way: len(way[0]) in lengths or len(way[0]) + 1 in lengths,
        # Tall matrices are as the convention has them; wide ones need the evidence above.
        lambda way: way is stored and len(way[0]) > way[0].shape[1],
    ):
        ways = [way for way in ways if fits(way)] or ways
    if len(ways) != 1:
        raise ValueError(
            f"{name} has shape {stored[0].shape}, which does not show whether its rows or its "
            "columns are samples. Give dim=, or save each state as a variable of its own."
        )
    return ways[0]
