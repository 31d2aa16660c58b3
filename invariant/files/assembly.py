"""From a file's columns or variables to tables whose rows are samples."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from invariant.arrays import Array
from invariant.data.matrices import Columns, combined
from invariant.data.recording import Recording
from invariant.data.runs import stack_runs
from invariant.files.contents import INDEX, Contents, Role
from invariant.files.roles import Roles
from invariant.names import Key


def assemble(contents: Contents, roles: Roles, dim: int | None) -> Recording:
    def columns(key: Key, role: Role, lengths: Sequence[int] = ()) -> Columns:
        index, part = contents.find(key)
        width = dim if part is None and not lengths else None
        whole = Columns.of(contents.names[index], contents.pieces(index, role), width, lengths)
        return whole if part is None else whole.only(part)

    variables = [columns(key, "number") for key in roles.states or ()]
    # Matrices that each hold all the states are further runs, not further states.
    width = len(variables[0].names)
    in_turn = (
        width > 1
        and all(len(variable.names) == width for variable in variables)
        and (width == dim if dim else any(v.lengths != variables[0].lengths for v in variables))
    )
    states = combined(variables, in_turn)
    if dim not in (None, len(states.names)):
        raise ValueError(
            f"The states are {', '.join(states.names)}, but X has {dim} axes for them. "
            "Give one lower and one upper bound for each state, and then for each rate."
        )

    def beside(keys: Sequence[Key] | None, role: Role, slack: int = 0) -> Array | None:
        """Another role's values, row for row with the states."""
        if not keys:
            return None
        parts = [columns(key, role, states.lengths) for key in keys]
        other = combined(parts, in_turn and len(variables) > 1)
        other.require_beside(states, slack)
        if role != "number" and len(other.names) > 1:
            raise ValueError(f"The time or run must be one column, not {', '.join(other.names)}.")
        values = stack_runs(states.runs, other.runs)[1]
        return values if values is None or role == "number" else values[:, 0]

    x, _, run = stack_runs(states.runs)
    if (label := beside(roles.run, "label")) is not None:
        codes = np.unique(label, return_inverse=True)[1]
        run = np.where(np.isnan(label), np.nan, run * len(x) + codes)
    x_next = beside(roles.next_states, "number")
    if x_next is not None and x_next.shape != x.shape:
        raise ValueError("The next states are not as many as the states. Name one for each.")
    u = beside(roles.inputs, "number", slack=int(x_next is None))
    time = beside(roles.time, "time")
    clock = contents.names[contents.find(roles.time[0])[0]] if roles.time else ""
    is_index = INDEX.fullmatch(clock) and contents.kind_of(clock) == "vector"
    counts_rows = bool(is_index and time is not None and not (time % 1 > 0).any())
    return Recording(tuple(states.names), x, u, x_next, time, run, counts_rows)
