"""Recorded transitions (x, x⁺), with or without inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, finite_rows, frozen, set_fields
from invariant.domains import Domain
from invariant.limits import MAX_PAIRS, require_at_most


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Transitions:
    """Pairs of a state and its successor. Rows are samples.

    Args:
        x: States, shape (K, n).
        x_next: Their successors. A row with inf has left every domain.
        u: The inputs applied, shape (K, m), if the system has any.
        names: The states' names, for axis labels.
        notes: Lines about where the data came from, which a result's summary repeats.
    """

    x: Array
    x_next: Array
    u: Array | None
    names: tuple[str, ...]
    notes: tuple[str, ...]

    def __init__(
        self,
        x: ArrayLike,
        x_next: ArrayLike,
        u: ArrayLike | None = None,
        *,
        names: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> None:
        before, after = _table(x, "x"), _table(x_next, "x_next", may_overflow=True)
        inputs = None if u is None else _table(u, "u")
        if before.shape != after.shape:
            raise ValueError(
                f"x has shape {before.shape} and x_next has {after.shape}. "
                "Give both as (K, n), with one row for each pair."
            )
        if inputs is not None and len(inputs) != len(before):
            raise ValueError(
                f"x has {len(before)} rows and u has {len(inputs)}. Give one row of "
                "each for every pair; transpose them if samples are in columns."
            )
        if names and len(names) != before.shape[1]:
            raise ValueError(
                f"There are {len(names)} names for {before.shape[1]} states. Give one each."
            )
        set_fields(self, x=before, x_next=after, u=inputs, names=tuple(names), notes=tuple(notes))

    def __len__(self) -> int:
        return len(self.x)

    def __repr__(self) -> str:
        inputs = "" if self.u is None else f", {self.u.shape[1]} inputs"
        return f"Transitions({len(self):,} pairs, {self.x.shape[1]} states{inputs})"

    def check(self, X: Domain, U: Domain | None = None) -> None:
        """Refuse data that cannot belong to these domains. Every method calls this first."""
        if self.x.shape[1] != X.dim:
            remedy = (
                "Rows must be samples: pass x.T and x_next.T."
                if len(self) == X.dim
                else "Give one column for each axis of X."
            )
            raise ValueError(
                f"The data have shape {self.x.shape}, but X has {X.dim} axes. {remedy}"
            )
        if not X.contains(self.x).any():
            raise ValueError(
                f"No recorded state lies in X: the data run from {self.x.min(axis=0)} "
                f"to {self.x.max(axis=0)}. Check X's bounds, units and axis order."
            )
        if U is not None and (self.u is None or self.u.shape[1] != U.dim):
            recorded = 0 if self.u is None else self.u.shape[1]
            raise ValueError(
                f"inputs has {U.dim} axes, but the data record {recorded} inputs. "
                "Pass Transitions(x, x_next, u) with one column of u for each."
            )


def _table(values: ArrayLike, name: str, may_overflow: bool = False) -> Array:
    table = frozen(values, name)
    if table.ndim not in (1, 2) or not table.size:
        raise ValueError(
            f"{name} has shape {table.shape}, but must be (K, n) with at least one row."
        )
    table = table.reshape(len(table), -1)
    require_at_most(len(table), MAX_PAIRS, "pairs", "Keep a random share of them.")
    if not np.isfinite(table).all():
        bad = np.flatnonzero(np.isnan(table).any(axis=1) if may_overflow else ~finite_rows(table))
        if bad.size:
            raise ValueError(
                f"{name} holds {'NaN' if may_overflow else 'NaN or inf'} in "
                f"{len(bad)} rows, first in row {bad[0]}. Remove those pairs."
            )
    return table
