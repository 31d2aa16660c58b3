"""Several loops as one, each on rows of its own.

With few states a step costs about the same however many there are. So the members of an ensemble
are followed side by side, and share the calls of the policy, the margins and the terminal set.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from invariant.arrays import Array
from invariant.dynamics import Dynamics
from invariant.rollout.loop import Loop


def differ_only_in_dynamics(loops: Sequence[Loop]) -> bool:
    return len({(x.policy, x.disturbance, x.stride, x.dead_ends, x.cautious) for x in loops}) == 1


def side_by_side(loops: Sequence[Loop], owners: Array) -> Loop:
    """The loop that advances row k as `loops[owners[k]]` does. The owners must be sorted."""
    ends = np.searchsorted(owners, np.arange(len(loops) + 1)).tolist()
    shares = [(loop.dynamics, slice(*ends[k : k + 2])) for k, loop in enumerate(loops)]
    shares = [(dynamics, rows) for dynamics, rows in shares if rows.start < rows.stop]
    return replace(loops[0], dynamics=_ByRows(loops[0].dynamics.problem, tuple(shares)))


@dataclass(frozen=True, eq=False)
class _ByRows(Dynamics):
    shares: tuple[tuple[Dynamics, slice], ...]

    @property
    def cost(self) -> float:
        return self.shares[0][0].cost

    @property
    def has_own_limits(self) -> bool:
        return any(each.has_own_limits for each, _ in self.shares)

    def move(self, z: Array, a: Array) -> Array:
        return np.concatenate([each.move(z[rows], a[rows]).T for each, rows in self.shares], 1).T

    def violation(self, z: Array, a: Array) -> Array | None:
        return self._margins(z, lambda each, rows: each.violation(z[rows], a[rows]))

    def within_a_stride(self, z: Array, a: Array) -> Array | None:
        return self._margins(z, lambda each, rows: each.within_a_stride(z[rows], a[rows]))

    def on_the_way(self, z: Array, a: Array, move: Array) -> Array | None:
        if not self.problem.continuous:
            return None
        return self._margins(z, lambda each, rows: each.on_the_way(z[rows], a[rows], move[rows]))

    def _margins(self, z: Array, margin: Callable[[Dynamics, slice], Array | None]) -> Array:
        margins = np.full(len(z), -np.inf, z.dtype)
        for each, rows in self.shares:
            if (own := margin(each, rows)) is not None:
                margins[rows] = own
        return margins
