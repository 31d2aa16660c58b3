"""Recorded transitions (x, x⁺), with or without inputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, by_name, column_names, finite_rows, frozen, set_fields
from invariant.data.rates import with_rates
from invariant.data.repeats import without_repeats
from invariant.data.runs import complete_pairs, counted, listed, stack_runs, time_step
from invariant.data.wraps import unmarked_wraps
from invariant.domains import Domain
from invariant.limits import MAX_PAIRS, require_at_most
from invariant.names import Key, permutation, plain, position, positions, successor_names


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Transitions:
    """Pairs of a state and its successor. Rows are samples.

    Args:
        x: States, shape (K, n).
        x_next: Their successors. A row with inf has left every domain.
        u: The inputs applied, shape (K, m), if the system has any.
        names: The states' names, by default a DataFrame's own. They label axes, and DataFrames
            are matched to them.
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
        x = _picked(x, names)
        names = tuple(names) or column_names(x)
        x_next = _successors(x_next, column_names(x) or names)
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
        if len(names) and len(names) != before.shape[1]:
            raise ValueError(
                f"There are {len(names)} names for {before.shape[1]} states. Give one each."
            )
        set_fields(self, x=before, x_next=after, u=inputs, names=tuple(names), notes=tuple(notes))

    @classmethod
    def from_trajectories(
        cls,
        runs: Iterable[ArrayLike],
        inputs: Iterable[ArrayLike] | None = None,
        *,
        names: Sequence[str] = (),
        dt: float | None = None,
        rates: Key | Sequence[Key] = (),
    ) -> Transitions:
        """Pair each state with the next of its run, in time order. Pairs with NaN are dropped.

        Args:
            runs: For each run, its states at equal steps of time: (N, n), or (N,) for one state.
            inputs: For each run, (N,), (N, m) or (N − 1, m). Row i acts from state i to i + 1.
            names: The recorded states' names, by default the DataFrames' own.
            dt: The time between rows, which `rates` needs.
            rates: States, by name or number, whose rates of change to append as further states.
        """
        tables = [_picked(run, names) for run in listed(runs)]
        x, u, run = stack_runs(tables, inputs)
        names = tuple(names) or max(map(column_names, tables), key=len)
        axes = _axes(rates, names, x.shape[1])
        x, notes = without_repeats(x, linked := run[:-1] == run[1:], names)
        if axes:
            if dt is None:
                raise ValueError("rates needs the time between rows. Give it as dt.")
            x, names, remarks = with_rates(x, linked, axes, time_step(dt), names)
            notes += remarks
        kept = np.flatnonzero(linked & complete_pairs(x[:-1], x[1:], None if u is None else u[:-1]))
        if not kept.size:
            raise ValueError(
                "No run has two states in a row without NaN, so there are no pairs. "
                "Give each run as (N, n), with one row for each sample."
            )
        if lost := int(linked.sum()) - len(kept):
            notes.append(f"Dropped {counted(lost, 'pair')} with a missing value.")
        return cls(x[kept], x[kept + 1], None if u is None else u[kept], names=names, notes=notes)

    def without_wraps(self, X: Domain) -> Transitions:
        """These pairs, less those in which an angle wraps round outside X."""
        self._check_states(X)
        kept = np.ones(len(self), bool)
        for _, _, rows in unmarked_wraps(self.x, self.x_next, X):
            kept[rows] = X.contains(self.x[rows])
        if kept.all():
            return self
        note = f"Dropped {counted(int((~kept).sum()), 'pair')} in which an angle wraps outside X."
        u = None if self.u is None else self.u[kept]
        return Transitions(
            self.x[kept], self.x_next[kept], u, names=self.names, notes=(*self.notes, note)
        )

    def __len__(self) -> int:
        return len(self.x)

    def __repr__(self) -> str:
        inputs = "" if self.u is None else f", {self.u.shape[1]} inputs"
        return f"Transitions({len(self):,} pairs, {self.x.shape[1]} states{inputs})"

    def check(self, X: Domain, U: Domain | None = None) -> None:
        """Refuse data that cannot belong to these domains. Every method calls this first."""
        self._check_states(X)
        if U is not None and (self.u is None or self.u.shape[1] != U.dim):
            recorded = 0 if self.u is None else self.u.shape[1]
            raise ValueError(
                f"inputs has {U.dim} axes, but the data record {recorded} inputs. "
                "Pass Transitions(x, x_next, u) with one column of u for each."
            )
        for axis, turn, rows in unmarked_wraps(self.x, self.x_next, X):
            remedy = (
                "unwrap it"
                if X.contains(self.x[rows]).any()
                else "drop those pairs with data.without_wraps(X)"
            )
            raise ValueError(
                f"{self.names[axis] if self.names else f'State {axis}'} jumps by {turn} in "
                f"{counted(len(rows), 'pair')}, first from {self.x[rows[0], axis]:.4g} to "
                f"{self.x_next[rows[0], axis]:.4g}, as an angle that wraps does. Give it bounds "
                f"{turn} apart and mark it with periodic=[{axis}] (--periodic {axis}), or "
                f"{remedy}; if it is no angle, change its units."
            )

    def _check_states(self, X: Domain) -> None:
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


def in_order(data: Transitions, names: Sequence[str]) -> Transitions:
    """The data with its states in the order of `names`, if it has just those."""
    if (order := permutation(data.names, names)) is None:
        return data
    x, x_next = data.x[:, order], data.x_next[:, order]
    return Transitions(x, x_next, data.u, names=names, notes=data.notes)


def _picked(values: Any, names: Sequence[str]) -> Any:
    """Names pick a DataFrame's columns, unless they can only be new labels for them."""
    labels = column_names(values)
    places = [position(name, labels, numbered=False) for name in names]
    relabels = len(names) == len(labels) and all(at in (None, k) for k, at in enumerate(places))
    return values if relabels else by_name(values, names)


def _successors(x_next: Any, names: Sequence[str]) -> Any:
    """A DataFrame's columns, whether they are called as the states are or as `angle_next` is."""
    labels = column_names(x_next)
    spelled = [
        next((label for label in labels if plain(label) in successor_names(name)), name)
        for name in names
    ]
    return _picked(x_next, spelled)


def _axes(rates: Key | Sequence[Key], names: Sequence[str], dim: int) -> list[int]:
    if names and len(names) != dim:
        raise ValueError(f"There are {len(names)} names for {dim} recorded states. Give one each.")
    keys = [rates] if isinstance(rates, Key) else list(rates)
    return positions(keys, names or [str(axis) for axis in range(dim)], "rates")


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
