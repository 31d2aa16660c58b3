"""The truth by plain simulation: every step of every orbit, with no terminal set."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, as_rows, whole_number
from invariant.audit.trials import overshoot
from invariant.data import Map, Simulator, System, acting_on, flow_of, step_on
from invariant.domains import Domain, Inputs
from invariant.dynamics import ROUNDING, Simulated, worst_of
from invariant.identify import Identified
from invariant.identify.limits import learn_constraints
from invariant.methods.estimate import Estimate
from invariant.methods.estimate.guess import stand_in
from invariant.policy import Planner, TrajectorySearch, close_loop
from invariant.policy.choices import choices
from invariant.problem import Problem, target_in
from invariant.progress import progress
from invariant.rollout import Loop, look_ahead
from invariant.sets import LookaheadForm, StateSet

Policy = Callable[[Array], ArrayLike]


class Simulation:
    """A map on a set's domain, with a horizon and its own search for inputs and disturbances.

    What is not given is that of the set, or else that of the system.
    """

    def __init__(
        self,
        found: StateSet,
        step: Map,
        inputs: Inputs | None,
        disturbances: Inputs | None,
        constraints: Map | None,
        target: Domain | None,
        horizon: int | None,
        workers: int,
        rng: np.random.Generator,
    ) -> None:
        self.X = found.domain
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
        self.notes: list[str] = []
        problem = self._problem(found, constraints, target, flow_of(step) is not None, rng)
        self.dynamics = Simulated(problem, Simulator(step_on(step, problem.domains), workers))
        model = (
            stand_in(Identified(self.dynamics, {}), rng).nominal
            if self.U or self.W
            else self.dynamics
        )
        loops = close_loop(model, rng)
        self.loops = [replace(loop, dynamics=self.dynamics) for loop in loops]
        self.adversary = (
            TrajectorySearch(Planner(model, aims=False), loops, False) if self.W else None
        )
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

    def _problem(
        self,
        found: StateSet,
        constraints: Map | None,
        target: Domain | None,
        continuous: bool,
        rng: np.random.Generator,
    ) -> Problem:
        asked = problem_of(found) or Problem(self.X)
        T = asked.T if target is None else target_in(self.X, target)
        # Only `estimate` promises anything between the time steps.
        problem = Problem(
            self.X, self.U, self.W, asked.constraints, T, continuous and asked.continuous
        )
        if constraints is not None:
            return replace(problem, constraints=learn_constraints(constraints, problem, rng))
        if asked.constraints and not asked.constraints.function:
            self.notes.append(
                "The constraints are those of the set's own model of them. To audit that model "
                "too, pass the function as constraints= (--constraints)."
            )
        return problem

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
        problem, steps = self.dynamics.problem, self.horizon if plans is None else len(plans)
        split = problem.input_dim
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
                x, kept = self._next(x, a, self._inputs(x, policy))
                if problem.T and plans is None and k >= 3 * steps // 4:
                    kept[kept] = problem.off_target(self.X.to_unit(x[kept])) <= 0
                if not kept.all():
                    left[rows[~kept]], loss[rows[~kept]] = True, overshoot(self.X, x[~kept])
                    rows, x = rows[kept], x[kept]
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
            lost[rows] = ~np.all([kept & self._within(found, end) for end, kept in ends], axis=0)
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

    def _within(self, found: StateSet, x: Array) -> Array:
        """To leave the window is no failure."""
        outside = np.abs(self.X.to_unit(x)).max(axis=1) > 1
        return found.contains(x) | (outside & self.X.is_windowed)

    def _next(self, x: Array, a: Array, u: Array | None) -> tuple[Array, Array]:
        """The map's step under the actions a, and whether it keeps all limits.

        If u is given, it takes the place of the actions' input.
        """
        problem, z = self.dynamics.problem, self.X.to_unit(x)
        if u is not None and self.U:
            a = np.c_[self.U.to_unit(u), a[:, self.U.dim :]]
        others = problem.arguments(z, a)[1:]
        reached = self.X.wrap(self.dynamics.call(x, *(others if u is None else [u, *others[1:]])))
        kept = self.X.contains(reached)
        if problem.constraints or problem.continuous:
            z, a = z[kept], a[kept]
            move = self.X.unit.difference(self.X.to_unit(reached[kept]), z)
            limits = self.dynamics.violation(z, a), self.dynamics.on_the_way(z, a, move)
            kept[kept] = worst_of(np.zeros(len(z)), *limits) <= ROUNDING
        return reached, kept


def problem_of(found: StateSet) -> Problem | None:
    """What was asked of `estimate`, for its result or one of that result's formulas."""
    if isinstance(found, LookaheadForm):
        return found.rollout.loops[0].dynamics.problem
    return found._problem if isinstance(found, Estimate) else None
