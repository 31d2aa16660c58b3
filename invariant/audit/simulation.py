"""The truth by plain simulation: every step of every orbit, with no early acquittal."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, as_rows, whole_number
from invariant.audit.trials import overshoot
from invariant.data import Map, Simulator, System, acting_on
from invariant.domains import Inputs
from invariant.lookahead import Loop, Simulated, close_loop, look_ahead
from invariant.progress import progress
from invariant.sets import StateSet

Policy = Callable[[Array], ArrayLike]


class Simulation:
    """A map on a set's domain, with a horizon and a way to choose inputs and disturbances.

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
        self.dynamics = Simulated(self.X, self.U, self.W, simulator)
        self.loop = close_loop(self.dynamics, rng)
        self.notes: list[str] = []
        if horizon is None:
            pilot = look_ahead(self.loop, rng)
            horizon = pilot.horizon
            if not pilot.settled:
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
        left, loss = self._follow(self.loop, x, policy)
        for loop in self.loop.under_steady_pushes():
            rows = np.flatnonzero(~left)
            left[rows], loss[rows] = self._follow(loop, x[rows], policy)
        return left, loss

    def _follow(self, loop: Loop, x: Array, policy: Policy | None) -> tuple[Array, Array]:
        left, loss = np.zeros(len(x), bool), np.zeros(len(x))
        rows, actions = np.arange(len(x)), x[:, :0]
        with progress("Simulating", self.horizon, "steps") as bar:
            for k in range(self.horizon):
                if not len(rows):
                    break
                if loop.guide and (self.W or not policy) and k % loop.steps == 0:
                    actions = loop.guide.play(loop.dynamics, self.X.to_unit(x), loop.steps)[0]
                x = self._next(x, actions, self._inputs(x, policy))
                if not (inside := self.X.contains(x)).all():
                    left[rows[~inside]], loss[rows[~inside]] = True, overshoot(self.X, x[~inside])
                    rows, x, actions = rows[inside], x[inside], actions[inside]
                bar.update()
        return left, loss

    def leaves(self, found: StateSet, x: Array, policy: Policy | None) -> Array:
        """Whether one step takes each state out of the set: for every input, some disturbance."""
        guide, u = self.loop.guide, self._inputs(x, policy)
        if guide is None:
            return ~found.contains(self._next(x, x[:, :0], u))
        by_input = guide.actions.reshape(len(guide.inputs), len(guide.disturbances), -1)
        lost = np.ones(len(x), bool)
        for actions in by_input[:1] if policy else by_input:
            rows = np.flatnonzero(lost)
            given = None if u is None else u[rows]
            ends = (self._next(x[rows], np.tile(a, (len(rows), 1)), given) for a in actions)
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

    def _next(self, x: Array, actions: Array, u: Array | None) -> Array:
        return self.X.wrap(self.dynamics.call(x, actions, u))
