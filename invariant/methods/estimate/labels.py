"""Which states stay in X: by the best guess, surely, and possibly."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from invariant.arrays import Array
from invariant.dynamics import Modelled, Simulated
from invariant.identify import Identified
from invariant.methods.estimate.formulas import MOST_STEPS
from invariant.methods.estimate.guess import closed_loops, stand_in
from invariant.methods.estimate.holes import without_harmless_holes
from invariant.methods.estimate.replay import Replay
from invariant.policy import Planner, TrajectorySearch
from invariant.policy.choices import choices
from invariant.policy.laws import Greedy, Steady
from invariant.rollout import Lookahead, Loop, TerminalSet, follow, look_ahead
from invariant.rollout.drift import towards_rest

_RISK_HORIZON = 500  # steps, or about so many strides where steps are short
_MODELLED_BULGE = 3e-3  # half-widths of a flow off its chords, which the level of a formula covers
_MEMBERS_WITH_DISTURBANCES = 4  # as each runs under every disturbance
# So many places get so many runs each. At the risk that inner allows, hardly any would leave X.
_PLACES, _REPLAYS, _TOO_MANY = 50, 40, 4
_FOR_GAPS = " The model may be wrong about that, as the data have gaps. Record more."
TOO_NOISY = (
    "From every state, what the model failed to predict in the data leads out of X too often. "
    'Widen X, log what disturbs the system, or pass noise="sensor" if only the readings are noisy.'
)


@dataclass(frozen=True, eq=False)
class Labeller:
    """A look-ahead, and further tests of the states that it leaves open.

    Attributes:
        tests: Each says which states stay, and has a cost in nanoseconds for each.
        strict: Whether a state must pass all, or else any.
    """

    first: Lookahead
    tests: tuple[tuple[Callable[[Array], Array], float], ...]
    strict: bool

    @property
    def cost(self) -> float:
        share = self.first.share if self.strict else 1 - self.first.share
        return self.first.cost + share * sum(cost for _, cost in self.tests)

    def exit_times(self, z: Array) -> Array:
        times = self.first.exit_times(z)
        for stays, _ in self.tests:
            rows = np.flatnonzero((times == np.inf) == self.strict)
            overruled = rows[stays(z[rows]) != self.strict]
            times[overruled] = self.first.late_exit if self.strict else np.inf
        return times

    def holds(self, z: Array) -> Array:
        return self.exit_times(z) == np.inf


@dataclass(frozen=True, eq=False)
class Labels:
    identified: Identified
    guess: Lookahead
    seed: int

    @cached_property
    def models(self) -> tuple[Modelled, ...]:
        """The nominal model and its ensemble. For a map they stand in for it."""
        found = stand_in(self.identified, self._rng(0), self.guess)
        assert isinstance(found.nominal, Modelled)
        models, exact = (found.nominal, *found.members), self.identified.nominal
        if not (isinstance(exact, Simulated) and exact.problem.continuous):
            return models
        if (parts := exact.parts(_MODELLED_BULGE)) == 1 or self.guess.loops[0].coarse.stride > 1:
            return models
        part = stand_in(Identified(exact.part(parts), {}), self._rng(4), self.guess).nominal
        assert isinstance(part, Modelled)
        return tuple(replace(each, part=part, parts=parts) for each in models)

    @cached_property
    def pessimistic(self) -> Labeller:
        """The states that stay in X, and near the data, under every member and disturbance."""
        identified, problem = self.identified, self.identified.nominal.problem
        doubted = identified.members or identified.has_gaps or identified.is_noisy or problem.W
        if not self.guess.share or (self.guess.settled and not (doubted or self.guess.relaxation)):
            return Labeller(self.guess, (), strict=True)
        loops = self._near_the_data() if identified.has_gaps else self.guess.loops
        tests: list[tuple[Callable[[Array], Array], float]] = []
        if problem.W:
            planner = Planner(self.models[0], aims=False)
            # Value iteration's adversary has already weighed the steady pushes against each other.
            starts = loops[:1] if isinstance(loops[0].disturbance, Greedy) else loops
            search = TrajectorySearch(planner, self.through(self.models[0], starts), helpful=False)
            tests.append((search, search.cost))
        members = identified.members[: _MEMBERS_WITH_DISTURBANCES if problem.W else None]
        loops += tuple(loop.coarse for member in members for loop in self.through(member, loops))
        if not self.guess.settled and not (loops := towards_rest(loops, self._rng(6))):
            return Labeller(self.guess, (), strict=True)
        first = look_ahead(loops, self._rng(2), tests=[test for test, _ in tests])
        if identified.record and identified.is_noisy:
            # Noise is kept within X alone. The gaps have a margin of their own.
            free = replace(loops[0], dynamics=identified.nominal)
            replay = Replay(free, identified.record, self.risk_horizon)
            tests.append((replay, replay.cost))
        return Labeller(first, tuple(tests), strict=True)

    def _near_the_data(self) -> tuple[Loop, ...]:
        """Loops for which entering a gap in the data counts as leaving X."""
        identified, nominal = self.identified, self.identified.nominal
        assert isinstance(nominal, Modelled)
        gaps = identified.gaps and without_harmless_holes(identified.gaps, self.guess, self._rng(3))
        if unknown := replace(identified, gaps=gaps).unknown(with_actions=True):
            nominal = replace(nominal, limits=(*nominal.limits, unknown))
        usual = None if identified.inputs else self.guess.loops[0].policy  # it may use all of U
        return closed_loops(identified, nominal, self._rng(1), identified.inputs, usual)

    @property
    def risk_horizon(self) -> int:
        """The steps for which `inner` bounds the risk under noise."""
        stride = self.guess.loops[0].coarse.stride
        least = _RISK_HORIZON * max(stride, 2) // 2
        return int(np.clip(self.guess.horizon, least, 2 * _RISK_HORIZON * stride))

    @cached_property
    def optimistic(self) -> Labeller:
        """The states that stay in X or reach a gap in the data, under some member and inputs."""
        identified, guess, problem = self.identified, self.guess, self.identified.nominal.problem
        unknown = identified.unknown(with_actions=False)
        if not (identified.members or unknown or problem.U):
            return Labeller(guess, (), strict=False)
        # An orbit that outlasts the longest formula cannot be ruled out by one.
        horizon = min(guess.horizon, MOST_STEPS * guess.loops[0].coarse.stride)
        terminal = guess.terminal
        if unknown:
            terminal = replace(terminal or TerminalSet.nowhere(problem.X), beyond=unknown)
        first = replace(
            guess,
            horizons=(horizon,) * len(guess.loops),
            terminal=terminal,
            share=max(guess.share, 1e-9),
        )
        others = [
            replace(first, loops=tuple(loop.coarse for loop in self.through(member, guess.loops)))
            for member in identified.members
        ]
        tests = [(each.holds, others[0].cost) for each in others]
        if problem.U:
            loops = self.through(self.models[0], guess.loops)
            if not problem.W:  # other starts, as the best way may lead round the other side
                extremes = choices(problem.U, [2] * problem.U.dim)[:8]
                loops += tuple(replace(loops[0], policy=Steady(u)) for u in extremes)
            search = TrajectorySearch(Planner(self.models[0], aims=False), loops, helpful=True)
            tests.append((search, search.cost))
        return Labeller(first, tuple(tests), strict=False)

    @staticmethod
    def through(model: Modelled, loops: tuple[Loop, ...]) -> tuple[Loop, ...]:
        return tuple(replace(loop, dynamics=model) for loop in loops)

    def why_none_is_sure(self) -> str:
        steered = self.identified.nominal.problem.U is not None
        aim = " and bring it to the target" if self.identified.nominal.problem.T else ""
        if not self.guess.share:
            remedy = _FOR_GAPS * self.identified.has_gaps
            if steered:
                return f"The search found no inputs that keep any state in X{aim}.{remedy}"
            missed = ", or does not settle in the target" * bool(aim)
            return f"Every state tried leaves X{missed}.{remedy}"
        if self.guess.settled and self._is_too_noisy:
            return TOO_NOISY
        if (sure := self.pessimistic.first).share and sure.settled:
            return ""
        if not self.guess.settled:
            return f"Orbits were still leaving X, or drifting, after {self.guess.horizon:,} steps."
        if self.identified.has_gaps and sure.loops[0].dynamics not in self.identified.members:
            inputs = ", or need other inputs" if steered else ""
            return (
                f"The orbits that stay in X all pass where there are no data{inputs}. Record more."
            )
        return "Under some models that fit about as well, no state surely stays. Record more data."

    @cached_property
    def _is_too_noisy(self) -> bool:
        """Whether noise often drives states out even from the places where safe orbits end up."""
        loop, record = self.guess.loops[0], self.identified.record
        if not (record and self.identified.is_noisy):
            return False
        z = loop.X.sample(int(_PLACES / max(self.guess.share, 0.01)), self._rng(5))
        for _, _, y in follow(loop.coarse, z, self.guess.horizon // 4 // loop.coarse.stride):
            z = y
        stays = Replay(loop, record, self.risk_horizon)(z.repeat(_REPLAYS, axis=0))
        return bool(len(z) and (~stays).reshape(len(z), -1).sum(axis=1).min() >= _TOO_MANY)

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1, purpose])
