"""What is asked: the states allowed, what acts on them, and where they must settle."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from invariant.arrays import Array, Seed, clip
from invariant.bases import embed
from invariant.constraints import Constraints
from invariant.domains import Domain, sample_jointly

_MODEL_REACH = 1.05  # times X's reach: orbits that graze X's edge still follow a model


@dataclass(frozen=True, eq=False)
class Problem:
    """The states X, inputs U, disturbances W and target T, in the user's units.

    All work is done on states z in X's unit coordinates, and on actions a: an input followed by a
    disturbance, each in the unit coordinates of its domain.

    Attributes:
        continuous: Whether the limits must also hold between the time steps.
    """

    X: Domain
    U: Domain | None = None
    W: Domain | None = None
    constraints: Constraints | None = None
    T: Domain | None = None
    continuous: bool = False

    @cached_property
    def input_dim(self) -> int:
        return self.U.dim if self.U else 0

    @cached_property
    def action_dim(self) -> int:
        return self.input_dim + (self.W.dim if self.W else 0)

    @cached_property
    def domains(self) -> list[Domain]:
        return [domain for domain in (self.X, self.U, self.W) if domain]

    @cached_property
    def without_code(self) -> Problem:
        """The problem as a formula sees it, with models in place of the constraint function."""
        if self.constraints is None:
            return self
        return replace(self, constraints=replace(self.constraints, function=None))

    def sample(self, count: int, seed: Seed, sobol: bool = False) -> tuple[Array, Array]:
        """Uniform states and actions."""
        z, *drawn = sample_jointly([domain.unit for domain in self.domains], count, seed, sobol)
        return z, np.hstack([z[:, :0], *drawn])

    def sample_widely(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """For a model to learn from: a fifth of the states lie round the window, if X has one."""
        z, a = self.sample(count, rng)
        if self.X.is_windowed:
            wide = rng.uniform(*self.X.reach, z[4::5].shape)
            z[4::5] = np.where(self.X.unit.contains(wide)[:, None], wide, z[4::5])
        return z, a

    def arguments(self, z: Array, a: Array) -> list[Array]:
        """What the user's map takes: x, and u and w where there are any."""
        parts = (self.X, z), (self.U, a[:, : self.input_dim]), (self.W, a[:, self.input_dim :])
        return [domain.from_unit(part) for domain, part in parts if domain]

    def regressors(self, z: Array, a: Array) -> Array:
        """What a model sees of states and actions."""
        points = embed(z, self.X.periodic)
        return np.concatenate([points.T, a.T]).T if a.shape[1] else points

    def limit_points(self, z: Array, a: Array) -> Array:
        """Likewise, with the states brought to where models were learned."""
        low, high = self.X.reach
        z = clip(self.X.unit.wrap(z), _MODEL_REACH * low, _MODEL_REACH * high)
        return self.regressors(z, a)

    def violation(self, z: Array, a: Array, states_only: bool = False) -> Array | None:
        """Positive where the constraint function is broken. None if there is none to break."""
        limits = self.constraints
        if limits is None or (states_only and limits.on_inputs.all()):
            return None
        if limits.function:
            x, *others = self.arguments(self.X.unit.nearest(z), a)
            values = (limits.function(x, *others[:1]) / limits.scales).T
        else:
            u = a[:, : self.input_dim if limits.on_inputs.any() else 0]
            values = limits.modelled(self.limit_points(z, u))
        return limits.margin(values, states_only)

    def admitted(self, z: Array, a: Array) -> Array:
        """The actions, with inputs that break the constraint function brought back to its limit."""
        if self.constraints is None or self.constraints.anchor is None:
            return a
        u = self.constraints.admitted(lambda u: self.limit_points(z, u), a[:, : self.input_dim])
        return np.concatenate([u.T, a[:, self.input_dim :].T]).T

    def off_target(self, z: Array) -> Array:
        """At most 0 in the target, and about the distance from it in half-widths of X."""
        X, T = self.X, self.T
        assert T is not None
        x = T.origin + X.difference(X.from_unit(z), T.origin[None])
        return T.unit.margin(T.to_unit(x)) * (T.scale / X.scale).min()


def target_in(X: Domain, target: object) -> Domain | None:
    if target is None or (isinstance(target, Domain) and target.dim == X.dim):
        return target
    raise ValueError(f"target must be a Box, Ball or Polytope with {X.dim} axes, as X has.")
