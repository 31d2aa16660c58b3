"""Named vectors and matrices, turned so that rows are samples, and put together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array
from invariant.limits import MAX_DIMENSION


@dataclass(frozen=True)
class Columns:
    """Named columns, with one matrix for each run."""

    names: list[str]
    runs: list[Array]

    @classmethod
    def of(cls, name: str, runs: list[Array], dim: int | None, lengths: Sequence[int]) -> Columns:
        """The width `dim` and the runs' `lengths`, where known, show which way round it is."""
        if all(np.isnan(run).all() for run in runs):
            raise ValueError(f"{name} holds no values. Leave it out, or choose another.")
        if any(run.size > max(run.shape, default=1) for run in runs):
            runs = _upright(name, runs, dim, lengths)
            return cls([f"{name}[{k}]" for k in range(runs[0].shape[1])], runs)
        if dim and dim > 1 and len(runs) > 1 and all(run.size == dim for run in runs):
            raise ValueError(f"{name} holds one state in each cell. Join them into a matrix.")
        return cls([name], [run.reshape(-1, 1) for run in runs])

    @property
    def lengths(self) -> list[int]:
        return [len(run) for run in self.runs]

    def only(self, column: int) -> Columns:
        if column >= len(self.names):
            raise ValueError(f"There is no column {column} after {self.names[-1]}. Count from 0.")
        return Columns([self.names[column]], [run[:, [column]] for run in self.runs])

    def require_beside(self, other: Columns, slack: int = 0) -> None:
        """Refuse runs that are not as long as the other's, or up to `slack` rows shorter."""
        if len(self.runs) != len(other.runs) or any(
            not 0 <= n - m <= slack for n, m in zip(other.lengths, self.lengths, strict=True)
        ):
            raise ValueError(
                f"{self.names[0]} has {self.lengths[:8]} samples, and {other.names[0]} has "
                f"{other.lengths[:8]}. Name variables that were recorded together."
            )


def combined(parts: Sequence[Columns], as_runs: bool) -> Columns:
    """Further runs of the same columns, or further columns of the same runs."""
    if as_runs:
        return Columns(parts[0].names, [run for part in parts for run in part.runs])
    for part in parts:
        part.require_beside(parts[0])
    runs = [np.hstack(runs) for runs in zip(*(part.runs for part in parts), strict=True)]
    return Columns([name for part in parts for name in part.names], runs)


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
