"""The truth by plain simulation: every step of every orbit, with no terminal set."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, as_rows, whole_number
from invariant.audit.trials import overshoot
from invariant.data import Map, Simulator, System, acting_on
from invariant.domains import Inputs
from invariant.dynamics import Simulated
from invariant.identify import Identified
from invariant.methods.estimate.guess import stand_in
from invariant.policy import Planner, TrajectorySearch, close_loop
from invariant.policy.choices import choices
from invariant.problem import Problem
from invariant.progress import progress
from invariant.rollout import Loop, look_ahead
from invariant.sets import StateSet

Policy = Callable[[Array], ArrayLike]


class Simulation:
    """A map on a set's domain, with a horizon and its own search for inputs and disturbances.

    Inputs and disturbances that are not given are those of the set, or else those of the system.
    """

    def __init__(
        self,
        found: StateSet,
        step: Map,
        inputs: Inputs | None,
        disturbances: Inputs | None,
        horizon: int | None,
        workers: int,
        rng: np.random.Generator,
    ) -> None:
        self.X, simulator = found.domain, Simulator(step, workers)
        self.U, self.W = acting_on(
            step,
            getattr(found, "inputs", None) if inputs is None else inputs,
            getattr(found, "disturbances", None) if disturbances is None else disturbances,
        )
        if isinstance(step, System) and step.domain.dim != self.X.dim:
            raise ValueError(
                f"The set has {self.X.dim} states and the system has {step.domain.dim}. "
                "Give the system that the set was found for."
            )
        self.dynamics = Simulated(Problem(self.X, self.U, self.W), simulator)
        model = (
            stand_in(Identified(self.dynamics, {}), rng).nominal
            if self.U or self.W
            else self.dynamics
        )
        loops = close_loop(model, rng)
        self.loops = [replace(loop, dynamics=self.dynamics) for loop in loops]
        self.adversary = TrajectorySearch(Planner(model), loops, False) if self.W else None
        self.notes: list[str] = []
        if horizon is None:
            search = look_ahead(self.loops, rng)
            horizon = search.horizon
            if not search.settled:
                self.notes.append("Orbits were still leaving at the horizon, so more may fail.")
        self.horizon = whole_number(horizon, "horizon")
        if self.U:
            self.notes.append(
                f"A state counts as invariant once a search of {self.U!r} finds inputs that keep "
                "it in X. Where the search fails, excess is overstated and missed understated."
            )
        if self.W:
            self.notes.append("Disturbances are the worst that a search finds. Worse may exist.")

    def stays(self, x: Array, policy: Policy | None = None) -> Array:
        return ~self.follow(x, policy)[0]

    def follow(self, x: Array, policy: Policy | None = None) -> tuple[Array, Array]:
        """Whether each orbit leaves X within the horizon, and its overshoot as it does."""
        left, loss = np.zeros(len(x), bool), np.zeros(len(x))
        for loop in self.loops:
            rows = np.flatnonzero(~left)
            left[rows], loss[rows] = self._follow(loop, x[rows], policy)
        if self.adversary:  # each state's own worst sequence, which is then tried on the map
            rows = np.flatnonzero(~left)
            plans = self.adversary.search(self.X.to_unit(x[rows]))[2].repeat(
                self.adversary.planner.hold, axis=0
            )
            left[rows], loss[rows] = self._follow(
                self.loops[0], x[rows], policy, plans[: self.horizon]
            )
        return left, loss

    def _follow(
        self, loop: Loop, x: Array, policy: Policy | None, plans: Array | None = None
    ) -> tuple[Array, Array]:
        left, loss, rows = np.zeros(len(x), bool), np.zeros(len(x)), np.arange(len(x))
        steps, split = (
            self.horizon if plans is None else len(plans),
            self.dynamics.problem.input_dim,
        )
        with progress("Simulating", steps, "steps") as bar:
            for k in range(steps):
                if not len(rows):
                    break
                a = (
                    loop.action(self.X.to_unit(x))
                    if self.W or (self.U and not policy)
                    else x[:, :0]
                )
                if plans is not None:
                    a = np.c_[a[:, :split], plans[k, rows, split:]]
                x = self._next(x, a, self._inputs(x, policy))
                if not (inside := self.X.contains(x)).all():
                    left[rows[~inside]], loss[rows[~inside]] = True, overshoot(self.X, x[~inside])
                    rows, x = rows[inside], x[inside]
                bar.update()
        return left, loss

    def leaves(self, found: StateSet, x: Array, policy: Policy | None) -> Array:
        """Whether one step takes each state out of the set: for every input, some disturbance."""
        u, split = self._inputs(x, policy), self.dynamics.problem.input_dim
        chosen = [loop.action(self.X.to_unit(x)) for loop in self.loops]
        inputs, disturbances = [chosen[0][:, :split]], [a[:, split:] for a in chosen]
        for domain, tried in ((None if policy else self.U, inputs), (self.W, disturbances)):
            if domain:
                tried += [
                    np.tile(value, (len(x), 1)) for value in choices(domain, [3] * domain.dim)
                ]
        lost = np.ones(len(x), bool)
        for own in inputs:
            rows = np.flatnonzero(lost)
            given = None if u is None else u[rows]
            ends = (self._next(x[rows], np.c_[own[rows], w[rows]], given) for w in disturbances)
            lost[rows] = ~np.all([found.contains(end) for end in ends], axis=0)
        return lost

    def _inputs(self, x: Array, policy: Policy | None) -> Array | None:
        if policy is None or not len(x):
            return None
        if self.U is None:
            raise ValueError("A policy needs the inputs allowed. Pass inputs=U.")
        u = as_rows(policy(x.copy()), self.U.dim, "What the policy returns")[0]
        if len(u) != len(x) or not (self.U.unit.margin(self.U.to_unit(u)) <= 1e-6).all():
            raise ValueError(
                f"The policy must return an input in {self.U!r} for each row of states. "
                "Clip what it returns, or give the bounds that it was made for."
            )
        return u

    def _next(self, x: Array, a: Array, u: Array | None) -> Array:
        """The map's step under the actions a, with u in place of their input if it is given."""
        others = (
            [] if self.U is None else [self.U.from_unit(a[:, : self.U.dim]) if u is None else u]
        )
        if self.W:
            others.append(self.W.from_unit(a[:, -self.W.dim :]))
        return self.X.wrap(self.dynamics.call(x, *others))
