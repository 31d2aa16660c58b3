"""`inner` and `outer`, from the labels of uniform states."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from invariant.arrays import Array
from invariant.bases import Splines
from invariant.domains import Domain
from invariant.dynamics import Dynamics, Modelled, Simulated
from invariant.identify.noise import Offset
from invariant.methods.estimate.formulas import (
    CONFIDENCE,
    FULL_POOL,
    MOST_LEAK,
    Fitted,
    Pool,
    calibrated,
    choose_formula,
)
from invariant.methods.estimate.labels import TOO_NOISY, Labeller, Labels
from invariant.rollout import Loop, Rollout
from invariant.sets import ClosedForm, Formula, LookaheadForm
from invariant.sets.base import VOLUME_SAMPLES

log = logging.getLogger(__name__)

_WORK = 6e8  # nanoseconds for the labels of a pool
_FEWEST = 3900  # safe states, which bound an error by 0.1%
_OVERTIME = 10  # times the usual work, which a pool may take to hold so many
_FEWEST_STATES, _MOST_STATES = 1000, 1_000_000
_BRACKETS = (1, -1, 6, -6)  # times the mean error of a step
_UNDECIDED_SAMPLES = 4000  # for a share that is within 0.02
_CANDIDATES = 15  # loops that a formula chooses from. One that it lacks costs much of inner


@dataclass(frozen=True)
class Answers:
    labels: Labels
    _pools: dict[object, Pool] = field(default_factory=dict)

    @property
    def X(self) -> Domain:
        return self.labels.identified.nominal.problem.X

    @cached_property
    def inner(self) -> Formula:
        if reason := self.labels.why_none_is_sure():
            return self._constant("inner", False, reason)
        sure, noisy = self.labels.pessimistic, self.labels.identified.is_noisy
        pool, exact = partial(self._pool, sure), sure.first.loops[0]
        if not pool(0).safe.any():
            reason = TOO_NOISY if noisy else "Too few of the states tried surely stay in X."
            return self._constant("inner", False, reason)
        if self._all_is_safe():
            return self._all_of_X()
        loops = tuple(replace(loop, cautious=True) for loop in self._modelled(sure.first.loops))
        longest = Rollout(loops, sure.first.horizon // loops[0].stride // 2, sure.first.terminal)
        whole = Fitted(longest, level=0, inner=True, noisy=noisy)

        def step(z: Array) -> Array:
            return exact.advance(z)[0]

        def leak(found: Fitted, pool: Pool) -> float:
            z = pool.z[pool.safe][: 1 + pool.safe.sum() // 3]
            z = z[found.claims(z)]
            return float((~found.claims(step(z))).sum() / max(len(z), 1))

        def choose(pool: Pool) -> Fitted:
            found = choose_formula(whole, pool, self._rng(2), sure.exit_times, step)
            first, *members = found.rollout.loops
            if not members or pool.safe.sum() <= FULL_POOL / 2:
                return found
            if (leaked := leak(found, pool)) <= MOST_LEAK:
                return found
            # A successor can fail a member's test that its state passed. So test it too.
            both = replace(longest, loops=(first, *members, *members), delayed=len(members))
            among = replace(whole, rollout=both)
            wider = choose_formula(among, pool, self._rng(2), sure.exit_times, step)
            return wider if leak(wider, pool) < leaked else found

        found, bound = calibrated(choose, pool)
        found = self._within_the_record(found, bound)
        if noisy and not found.claims(pool(0).z[pool(0).safe]).any():
            return self._constant("inner", False, TOO_NOISY)
        if found.rollout.must_arrive and found.rollout.terminal is None:
            return self._constant("inner", False, "No place was found where orbits surely gather.")
        return self._form(found, bound, share_that_leaves=leak(found, pool(1)))

    @cached_property
    def outer(self) -> Formula:
        identified, guess = self.labels.identified, self.labels.guess
        if identified.leaves_inputs_open:
            reason = "Inputs that were not recorded might keep any state."
            return self._constant("outer", True, reason)
        possible = self.labels.optimistic
        if self._pool(possible, 0).safe.all():
            return self._constant("outer", True)
        # Any one disturbance rules a state out, and any one member keeps it in.
        disturbed = identified.nominal.problem.W is not None
        members = () if disturbed else identified.members
        others = (replace(guess.loops[0], dynamics=each) for each in members)
        loops = self._modelled((*guess.loops, *others))
        steps = guess.horizon // loops[0].stride
        rollout = Rollout(loops, steps, possible.first.terminal, worst_case=disturbed)
        choose = partial(choose_formula, Fitted(rollout, level=0, inner=False), rng=self._rng(3))
        return self._form(*calibrated(choose, partial(self._pool, possible)))

    def undecided(self) -> float:
        labels, unknown = self.labels, self.labels.identified.leaves_inputs_open
        doubted = labels.identified.members or labels.identified.has_gaps or unknown
        if labels.guess.settled and not doubted:
            return 0.0
        z = self.X.unit.sample(count := _UNDECIDED_SAMPLES, self._rng(4))
        if not labels.why_none_is_sure():
            if not (sure := labels.pessimistic).tests and self._pool_size(sure) >= count:
                z = self._pool(sure, 0).z[:count][~self._pool(sure, 0).safe[:count]]
            else:
                z = z[~sure.first.holds(z)]
        if not unknown:
            # States that other inputs might save are not undecided for want of data.
            tests = labels.optimistic.tests[: len(labels.identified.members)]
            z = z[replace(labels.optimistic, tests=tests).holds(z)]
        return len(z) / count

    @property
    def volume_samples(self) -> int:
        cost = max(self.labels.guess.cost * (1 + len(self.labels.identified.members)), 1)
        return int(np.clip(_WORK / cost, 4000, VOLUME_SAMPLES))

    def _all_is_safe(self) -> bool:
        sure, identified = self.labels.pessimistic, self.labels.identified
        problem, record = identified.nominal.problem, identified.record
        if problem.T and problem.U:  # the filter needs a formula that leads to the target
            return False
        if record and record.doomed is not None and len(record.doomed):
            return False
        drawn = all(self._pool(sure, number).safe.all() for number in (0, 1))
        return drawn and bool(sure.holds(self._rim()).all())

    def _all_of_X(self) -> Formula:
        everything, loops = self._constant("inner", True), self.labels.pessimistic.first.loops
        if loops[0].policy is None and not self.X.is_windowed:
            return everything
        # The safety filter needs the policy, and a value that falls away from X's edge.
        rollout = Rollout(self._modelled(loops)[:1], 0, None, beyond=int(self.X.is_windowed))
        return LookaheadForm(self.X, rollout, 0.0, everything.facts)

    def _within_the_record(self, found: Fitted, bound: float) -> Fitted:
        """Lower the level until the risk explains the recorded runs that go from inner out of X."""
        record = self.labels.identified.record
        if record is None or record.doomed is None or record.doomed_run is None:
            return found
        claimed = found.claims(record.doomed)
        values, runs = found.rollout(record.doomed[claimed]), record.doomed_run[claimed]
        deepest = np.sort([values[runs == run].min() for run in np.unique(runs)])
        share = found.claims(record.states[:: 1 + len(record.states) // 2000]).mean()
        started = share * self.labels.identified.facts["pairs"] / record.run_length
        log.debug("%d of about %d recorded runs go from inner out of X.", len(deepest), started)
        allowed = int(started * bound + 2 * np.sqrt(started * bound))
        if len(deepest) <= allowed:
            return found
        return replace(found, level=float(deepest[allowed]) - 1e-9)

    def _pool(self, labeller: Labeller, number: int) -> Pool:
        key = (labeller if labeller.tests else labeller.first), number
        if key not in self._pools:
            z = self.X.unit.sample(self._pool_size(labeller), self._rng(10 + number))
            self._pools[key] = Pool(z, labeller.exit_times(z))
        return self._pools[key]

    def _pool_size(self, labeller: Labeller) -> int:
        share, affordable = labeller.first.share, _WORK / labeller.cost
        if share <= 1e-9:
            return int(np.clip(affordable, _FEWEST_STATES, VOLUME_SAMPLES))
        # A search for inputs is slow, and with few states it is also seldom wrong.
        searches = labeller.tests and self.labels.guess.loops[0].policy
        overtime = min(self.X.dim**2 / 2, _OVERTIME) if searches else _OVERTIME
        wanted = np.clip(affordable, _FEWEST / share, FULL_POOL / share)
        return int(np.clip(min(wanted, overtime * affordable), _FEWEST_STATES, _MOST_STATES))

    def _rim(self) -> Array:
        """States on X's edges and corners, where uniform ones seldom fall."""
        X, rng = self.X.unit, self._rng(5)
        return X.nearest(X.sample(2000, rng) * rng.uniform(1, 4, (2000, 1)))

    def _modelled(self, loops: tuple[Loop, ...]) -> tuple[Loop, ...]:
        """Loops for a formula: through models alone, and all with the same stride."""
        exact = loops[0]
        if isinstance(exact.dynamics, Simulated):
            models = self.labels.models[: 1 if exact.disturbance else None]
            loops = tuple(replace(loop, dynamics=model) for model in models for loop in loops)
        first, *others = (
            replace(loop, dynamics=_without_code(loop.dynamics), stride=exact.coarse.stride)
            for loop in loops[:_CANDIDATES]
        )
        return first, *([] if exact.disturbance else self._brackets(first, exact)), *others

    def _brackets(self, loop: Loop, exact: Loop) -> list[Loop]:
        """Loops that expand and contract by more than this one errs.

        No tightening helps along a separatrix, where v jumps. These move the separatrix either way.
        """
        z = y = loop.X.sample(300, self._rng(7))
        for _ in range(loop.stride // exact.stride):
            y = exact.advance(y)[0]
        misses = np.linalg.norm(loop.X.difference(loop.advance(z)[0], y), axis=1)
        error = np.mean(misses * (loop.X.margin(y) <= 0)) / loop.stride
        # The ensemble shows a larger error, and its spread covers a much smaller one.
        if not max(1e-10, exact.doubt / max(_BRACKETS)) < error < 1e-3 * exact.pace:
            return []
        dynamics = loop.dynamics
        assert isinstance(dynamics, Modelled)
        identity = np.eye(dynamics.points(z, loop.action(z)).shape[1], loop.X.dim)
        models = (
            Offset(dynamics.model, np.zeros(1), factor * error * identity) for factor in _BRACKETS
        )
        return [replace(loop, dynamics=replace(dynamics, model=model)) for model in models]

    def _form(self, found: Fitted, bound: float, **more: float) -> LookaheadForm:
        name, error = ("inner", "excess") if found.inner else ("outer", "missed")
        promise = f"{error} at most {100 * bound:.2g}% with {CONFIDENCE:.0%} confidence"
        if found.noisy:
            promise = (
                f"at most {100 * bound:.2g}% of runs leave X within {self.labels.risk_horizon:,} "
                f"steps under the noise seen, with {CONFIDENCE:.0%} confidence"
            )
        rollout = replace(found.rollout, beyond=found.sign * self.X.is_windowed)
        facts = {"method": name, "calibrated": promise, **more}
        sizes = rollout.steps, rollout.loops[0].stride, len(rollout.loops), found.level
        log.info("%s: %d strides of %d steps, %d models, level %.2g; %s.", name, *sizes, promise)
        return LookaheadForm(self.X, rollout, found.level, facts, (), self.volume_samples)

    def _constant(self, name: str, whole: bool, reason: str = "") -> ClosedForm:
        everything = "all of the window" if self.X.is_windowed and name == "inner" else "all of X"
        note = f"{name} is {everything if whole else 'empty'}. {reason}".strip()
        facts, nothing = {"method": name, "notes": (note,)}, Splines(np.empty((0, self.X.dim)))
        return ClosedForm(self.X, nothing, np.zeros(nothing.size), 1.0 if whole else -1.0, facts)

    def _rng(self, purpose: int) -> np.random.Generator:
        """A stream for each job, so that the order of asking changes no answer."""
        return np.random.default_rng([self.labels.seed, purpose])


def _without_code(dynamics: Dynamics) -> Modelled:
    assert isinstance(dynamics, Modelled)
    part = dynamics.part and _without_code(dynamics.part)
    return replace(dynamics, problem=dynamics.problem.without_code, part=part)
