"""The three answers of `estimate`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from invariant import storage
from invariant.arrays import Array, as_rows, whole_number
from invariant.convex import find_ellipsoid, find_polytope
from invariant.cores import one_blas_thread
from invariant.data import Map, Simulator, step_on
from invariant.domains import Domain
from invariant.dynamics import Simulated
from invariant.identify import Identified
from invariant.limits import require_at_most
from invariant.methods.estimate.answers import Answers
from invariant.methods.estimate.embedded import EmbeddedFilter, model_error
from invariant.methods.estimate.filter_value import FilterValue
from invariant.methods.estimate.guess import best_guess
from invariant.methods.estimate.labels import Labels
from invariant.methods.estimate.reserve import error_with_reserve
from invariant.methods.estimate.safety_filter import SafetyFilter
from invariant.methods.estimate.suggestions import Suggestions, suggest
from invariant.methods.estimate.summary import notes_on, problem_facts
from invariant.problem import Problem
from invariant.rollout import Lookahead
from invariant.sets import (
    Formula,
    InvariantEllipsoid,
    InvariantPolytope,
    LookaheadForm,
    StateSet,
    Volume,
)

_MOST_SUGGESTIONS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(StateSet):
    """The best guess of the invariant set, which `contains`, `volume` and `plot` are about.

    `outer` and `inner` are fitted when first asked for. Printing, plotting and saving ask for both.
    """

    names: tuple[str, ...]
    _identified: Identified
    _seed: int
    _known: dict[str, Any] = field(default_factory=dict)  # what has been worked out. It is saved

    @property
    def domain(self) -> Domain:  # type: ignore[override]
        return self._problem.X

    @property
    def inputs(self) -> Domain | None:
        """The inputs allowed."""
        return self._problem.U

    @property
    def disturbances(self) -> Domain | None:
        """The disturbances allowed for."""
        return self._problem.W

    @property
    def horizon(self) -> int:
        """The most steps for which a state is followed."""
        return self._once("horizon", lambda: self._guess.horizon)

    @property
    def outer(self) -> Formula:
        """A formula for a set that encloses this one."""
        return self._once("outer", lambda: self._answers.outer._with(names=self.names))

    @property
    def inner(self) -> Formula:
        """A formula for a set within this one, whose states are safe. It may be empty."""
        return self._once("inner", lambda: self._answers.inner._with(names=self.names))

    @property
    def undecided(self) -> float:
        """The share of X that may stay in X but does not surely, for want of data."""
        return self._once("undecided", lambda: self._answers.undecided())

    def model(self, x: ArrayLike, u: ArrayLike | None = None, w: ArrayLike | None = None) -> Array:
        """The next state by the identified model, or by the one that stands in for your map.

        It is inf where the recorded steps overflow, or land too far outside X to be fitted.

        Args:
            x: One state (n,), or many (K, n).
            u: Where there are inputs: one (m,), or one for each state (K, m).
            w: Likewise, where there are disturbances. By default, the middle of their range.
        """
        z, single = self._states(x)
        if (u is None) != (self.inputs is None) or (w is not None and self.disturbances is None):
            raise ValueError(
                "Give u just if the system has inputs, and w only if it has disturbances."
            )
        actions = []
        for domain, given, name in (self.inputs, u, "u"), (self.disturbances, w, "w"):
            if domain:
                values = domain.origin if given is None else given
                actions.append(domain.to_unit(_for_each(values, domain, len(z), name)))
        model = self._once("model", lambda: self._answers.labels.models[0])
        a = np.hstack([z[:, :0], *actions])
        x_next = self.domain.from_unit(model.step(z, a))
        x_next[model.exits(z, a)] = np.inf
        return x_next[0] if single else x_next

    def policy(self, x: ArrayLike) -> Array:
        """The backup policy's input at one state (n,), or at many (K, n).

        Applied at every step, it keeps the states of `inner` in X.
        """
        U, (z, single), inner = self._allowed_inputs(), self._states(x), self._steered_inner
        loop = inner.rollout.loops[0] if isinstance(inner, LookaheadForm) else self._guess.loops[0]
        u = U.nearest(U.from_unit(loop.action(z)[:, : U.dim]))
        return u[0] if single else u

    def safe_input(
        self, x: ArrayLike, wanted: ArrayLike | None = None, *, rate: float | None = None
    ) -> Array:
        """The wanted input if it is safe, and else one as near to it as is safe.

        From a state outside `inner` it is the backup policy's input, which steers back if it can.

        Args:
            x: One state (n,), or many (K, n).
            wanted: An input (m,), or one for each state (K, m). By default the backup policy's.
            rate: The share of its distance from `inner`'s edge that the state may use up in one
                step, from above 0 to 1. A low rate brakes early and gently, and 1 at the last
                moment. By default it is chosen from how fast the system moves.
        """
        U, (z, single), guard = self._allowed_inputs(), self._states(x), self._filter
        if wanted is None:
            return self.policy(x)
        wishes = _for_each(wanted, U, len(z), "wanted")
        u = guard(z, asked := U.to_unit(wishes), self._rate(rate))
        granted = (u == asked).all(axis=1) & (U.margin(wishes) <= 0)
        u = np.where(granted[:, None], wishes, U.nearest(U.from_unit(u)))
        return u[0] if single else u

    def is_safe(
        self, x: ArrayLike, u: ArrayLike, *, rate: float | None = None
    ) -> NDArray[np.bool_]:
        """Whether `safe_input` lets u pass at x. Its arguments are the same."""
        U, (z, single) = self._allowed_inputs(), self._states(x)
        inputs = U.to_unit(_for_each(u, U, len(z), "u"))
        passes = self._filter.passes(z, inputs, self._rate(rate))
        is_backup = np.abs(inputs - self._filter.backup(z)).max(axis=1) <= 1e-9
        passes |= is_backup & self.inner._holds(z)
        return passes[0] if single else passes

    def suggest(self, count: int = 10) -> Suggestions:
        """Starting states for so many more runs, whose data would enlarge `inner` most."""
        if self._identified.record is None:
            raise ValueError(
                "Only a result from recorded data has runs to suggest. Estimate from the log."
            )
        require_at_most(whole_number(count, "count"), _MOST_SUGGESTIONS, "runs", "Ask for fewer.")
        rng = np.random.default_rng([self._seed, 2])
        return suggest(self._identified, self._guess, self.inner, self.outer, count, rng)

    def to_polytope(
        self, *, gain: ArrayLike | None = None, center: ArrayLike | None = None
    ) -> InvariantPolytope:
        """For a linear system in a polytope: the largest invariant set, as A x ≤ b.

        With inputs it is the largest under a linear feedback, which it holds too.

        Args:
            gain: Your own K in u = input − K (x − center). By default, the best of some LQRs'.
            center: A state at or near the rest point to use. By default, the one that is furthest
                within the limits.
        """
        rng = np.random.default_rng([self._seed, 3])
        return find_polytope(self._callable, gain, center, rng)._with(names=self.names)

    def to_ellipsoid(
        self, *, gain: ArrayLike | None = None, center: ArrayLike | None = None
    ) -> InvariantEllipsoid:
        """A large ellipsoid within `inner`, round a stable rest point, that is invariant.

        The arguments are those of `to_polytope`. By default the gain is chosen with the shape.
        """
        rng = np.random.default_rng([self._seed, 4])
        found = find_ellipsoid(self._callable, lambda: self.inner, gain, center, rng)
        return found._with(names=self.names)

    def to_c(self, path: storage.PathLike, *, rate: float | None = None) -> None:
        """Write `inner` as a C99 file and its header, with the safety filter if there are inputs.

        For drone.c the functions are `drone_contains`, `drone_value`, `drone_input` and
        `drone_policy`. `rate` is that of `safe_input`.
        """
        if self.inputs is None and rate is None:
            return self.inner.to_c(path)
        self._allowed_inputs()
        error = self._filter.error if self._identified.is_noisy else self._model_error
        guard = EmbeddedFilter(self._filter.value, self._guess, error)
        return guard.to_c(path, guard.usual_rate if rate is None else self._rate(rate))

    def _holds(self, z: Array) -> Array:
        return self._guess.holds(z)

    def _layers(self) -> dict[str, StateSet]:
        return {"outer": self.outer, "best guess": self, "inner": self.inner}

    def summary(self) -> dict[str, Any]:
        facts = {"method": "look-ahead", **self._identified.facts, **problem_facts(self._problem)}
        facts["horizon"] = self.horizon
        for name, found in (("", self), ("outer_", self.outer), ("inner_", self.inner)):
            volume = found.volume()
            facts |= {f"{name}volume": volume, f"{name}volume_error": volume.error}
        if promise := self.inner.facts.get("calibrated"):
            facts["inner_promise"] = promise
        own = self._once("notes", lambda: notes_on(self, self._identified, self._guess))
        notes = [*self._identified.notes, *own]
        notes += [note for form in (self.outer, self.inner) for note in form.facts.get("notes", ())]
        return {**facts, "undecided_share_of_X": self.undecided, "notes": tuple(notes)}

    def save(self, path: storage.PathLike) -> None:
        """Write all three answers, and the model. A map of yours is not saved: see `load`."""
        self.summary()
        if "guess" in self._known:
            self._once("model", lambda: self._answers.labels.models[0])
            if self.inputs and self._callable is self._identified:
                self._model_error  # noqa: B018 (to_c needs it, and it needs the map)
        storage.write(path, self)

    def _through(self, step: Map | None) -> Estimate:
        """This result with another handle on the map that it looks ahead through, if it has one."""
        if not isinstance(dynamics := self._identified.nominal, Simulated):
            return self
        simulator = None if step is None else Simulator(step_on(step, self._problem.domains))
        dynamics, known = replace(dynamics, simulator=simulator), dict(self._known)
        if guess := known.get("guess"):
            known["guess"] = replace(
                guess, loops=tuple(replace(each, dynamics=dynamics) for each in guess.loops)
            )
        return replace(self, _identified=replace(self._identified, nominal=dynamics), _known=known)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """What is only cached stays behind when a result travels to another process."""
        return Estimate, (self.names, self._identified, self._seed, self._known)

    @property
    def _problem(self) -> Problem:
        return self._identified.nominal.problem

    @property
    def _guess(self) -> Lookahead:
        return self._once(
            "guess", lambda: best_guess(self._identified, np.random.default_rng([self._seed, 0]))
        )

    @property
    def _callable(self) -> Identified:
        """With the model in place of a map that a saved file lacks."""
        nominal = self._identified.nominal
        if isinstance(nominal, Simulated) and not nominal.simulator and "model" in self._known:
            return replace(
                self._identified, nominal=self._known["model"], error=self._known.get("error")
            )
        return self._identified

    @property
    def _model_error(self) -> Array | None:
        rng = np.random.default_rng([self._seed, 5])
        return self._once("error", lambda: model_error(self._identified, self._steered_inner, rng))

    @cached_property
    def _answers(self) -> Answers:
        return Answers(Labels(self._identified, self._guess, self._seed))

    @cached_property
    def _usual_volume(self) -> Volume:
        samples = self._once("volume_samples", lambda: self._answers.volume_samples)
        share = self._once("share", lambda: self._measure(samples).share)
        return Volume.from_share(share, self.domain.volume(), samples)

    @cached_property
    def _steered_inner(self) -> Formula:
        """The `inner` of a file in the first format has no policy, so another is found for it."""
        if isinstance(self.inner, LookaheadForm) or not self.inner.volume():
            return self.inner
        return self._answers.inner

    @cached_property
    def _filter(self) -> SafetyFilter:
        if not isinstance(inner := self._steered_inner, LookaheadForm):
            reason = " ".join(inner.facts.get("notes", ["inner is empty."]))
            raise ValueError(f"No input is known to be safe, as {reason}")
        with one_blas_thread():
            error = error_with_reserve(self._answers.labels, value := FilterValue(inner))
        return SafetyFilter(value, self._guess, error)

    def _rate(self, rate: float | None) -> float:
        if rate is not None and not 0 < rate <= 1:
            raise ValueError(f"rate must be above 0 and at most 1, not {rate}. Try 0.2.")
        return self._filter.usual_rate if rate is None else rate

    def _allowed_inputs(self) -> Domain:
        if self.inputs is None:
            raise ValueError("This system has no inputs to choose. Pass inputs= to estimate.")
        return self.inputs

    def _states(self, x: ArrayLike) -> tuple[Array, bool]:
        states, single = as_rows(x, self.domain.dim, names=self.names)
        if not np.isfinite(states).all():
            raise ValueError("x holds NaN or inf. Give finite numbers.")
        return self.domain.to_unit(states), single

    def _once(self, name: str, work: Callable[[], Any]) -> Any:
        if name not in self._known:
            with one_blas_thread():
                self._known[name] = work()
        return self._known[name]


def _for_each(values: ArrayLike, domain: Domain, count: int, name: str) -> Array:
    """One row for each of so many states, from one row or from so many."""
    rows = as_rows(values, domain.dim, name)[0]
    if not np.isfinite(rows).all():
        raise ValueError(f"{name} holds NaN or inf. Give finite numbers.")
    if len(rows) not in (1, count):
        raise ValueError(
            f"There are {count} states and {len(rows)} {name} rows. Give one, or one each."
        )
    return rows if len(rows) == count else rows.repeat(count, axis=0)
