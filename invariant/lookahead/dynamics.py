"""One step of a system, through the user's map or through a model.

States z are in unit coordinates. So are actions a, which are an input followed by a disturbance.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from invariant.arrays import Array
from invariant.bases import embed
from invariant.data import Simulator
from invariant.domains import Domain
from invariant.models import Coverage, Model
from invariant.storage import storable

ROUNDING = 1e-9  # a state this far outside X has not left it
_FAR = 1.0  # the margin given to an orbit that overflows or passes beyond the data


def pick(rows: Array, chosen: Array) -> Array:
    """rows[chosen] for row numbers, column by column: NumPy is slow across short rows."""
    return rows.T.take(chosen, axis=-1).T


@dataclass(frozen=True, eq=False)
class Dynamics(ABC):
    X: Domain
    U: Domain | None
    W: Domain | None
    clearance: float = field(default=0.0, kw_only=True)  # a step must end this far inside X

    @abstractmethod
    def step(self, z: Array, a: Array) -> Array: ...

    def verdict(self, z: Array, a: Array, k: int = 0) -> tuple[Array, float] | None:
        """The rows that cannot be followed at step k of a hold, and the margin to give them."""
        return None

    def applied(self, z: Array, u: Array) -> Array:
        """The inputs that `step` really applies when it is given u."""
        return u

    @cached_property
    def input_dim(self) -> int:
        return self.U.dim if self.U else 0

    @cached_property
    def action_dim(self) -> int:
        return self.input_dim + (self.W.dim if self.W else 0)

    @np.errstate(over="ignore", invalid="ignore")
    def hold(self, z: Array, a: Array, steps: int) -> tuple[Array, Array]:
        """Apply a for some steps. Gives the last states inside X, and the worst margins.

        An orbit that leaves stops there, since a map need not work outside X. Its margin is
        extrapolated to the end of the hold, so that leaving later is better than leaving sooner.
        """
        X, rows = self.X.unit, np.arange(len(z))
        end, worst = np.empty(z.shape, order="F"), np.empty(len(z))
        z, peak, margin = np.asfortranarray(z), np.full(len(z), -np.inf), None
        for k in range(steps):
            moved = self.step(z, a)
            before, margin = margin, X.margin(moved) + self.clearance
            np.maximum(peak, margin, out=peak)
            going = margin <= ROUNDING
            if (verdict := self.verdict(z, a, k)) is not None:
                going &= ~verdict[0]
            if not going.all():
                gone, kept = np.flatnonzero(~going), np.flatnonzero(going)
                last = pick(z, gone)
                speed = margin[gone] - (X.margin(last) if before is None else before[gone])
                final = np.fmin(margin[gone] + (steps - 1 - k) * speed.clip(0), _FAR)
                if verdict is not None:
                    final[verdict[0][gone]] = verdict[1]
                end[rows[gone]], worst[rows[gone]] = last, final
                moved, a = pick(moved, kept), pick(a, kept)
                rows, peak, margin = rows[kept], peak[kept], margin[kept]
                if not len(rows):
                    return end, worst
            z = moved
        if len(rows) == len(end):
            return z, peak
        end[rows], worst[rows] = z, peak
        return end, worst


@storable
@dataclass(frozen=True, eq=False)
class Simulated(Dynamics):
    """The user's own map. Saved files hold no code, so a loaded one may lack it."""

    simulator: Simulator | None

    def step(self, z: Array, a: Array) -> Array:
        return self.X.to_unit(self.call(self.X.from_unit(z), a))

    def call(self, x: Array, a: Array, u: Array | None = None) -> Array:
        """The map at states in the user's units, with u in place of a's input if it is given."""
        if self.simulator is None:
            raise ValueError(
                "This result looks ahead through your map, and saved files hold no code. "
                "Use its inner and outer, or open it with load(path, step)."
            )
        others = []
        if self.U:
            others.append(self.U.from_unit(a[:, : self.input_dim]) if u is None else u)
        if self.W:
            others.append(self.W.from_unit(a[:, self.input_dim :]))
        return self.simulator(x, *others)


def regressors(X: Domain, z: Array, a: Array) -> Array:
    """What a model sees of states and actions."""
    points = embed(z, X.periodic)
    return np.concatenate([points.T, a.T]).T if a.shape[1] else points


@storable
@dataclass(frozen=True, eq=False)
class Modelled(Dynamics):
    """A model of the increment z⁺ − z.

    Attributes:
        free: The axes of the action that the model takes.
        feedback: A model of the other axes, which the data tie to the state.
        coverage: If given, orbits end where there are no data.
        hopeful: Whether those orbits count as staying in X.
        stride: Coverage is looked up every so many steps, in which orbits move little.
    """

    model: Model
    free: tuple[int, ...]
    feedback: Model | None = None
    coverage: Coverage | None = None
    hopeful: bool = False
    stride: int = 1

    def step(self, z: Array, a: Array) -> Array:
        return self.X.unit.wrap(z + self.model(self._points(z, a)))

    def verdict(self, z: Array, a: Array, k: int = 0) -> tuple[Array, float] | None:
        if self.coverage is None or k % self.stride:
            return None
        return ~self.coverage(self._points(z, a)), -np.inf if self.hopeful else _FAR

    def applied(self, z: Array, u: Array) -> Array:
        if self.feedback is None or self.U is None:
            return u
        u = u.copy()
        u[:, np.delete(np.arange(self.U.dim), self.free)] = self.feedback(embed(z, self.X.periodic))
        return self.U.unit.nearest(u)

    def _points(self, z: Array, a: Array) -> Array:
        return regressors(self.X, z, a if len(self.free) == a.shape[1] else a[:, self.free])
