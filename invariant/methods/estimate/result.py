"""The three answers of `estimate`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from invariant import storage
from invariant.arrays import Array, as_rows
from invariant.data import Simulator
from invariant.domains import Domain
from invariant.lookahead import Lookahead, Simulated
from invariant.methods.estimate.closed_forms import fit_inner, fit_outer
from invariant.methods.estimate.evidence import Evidence
from invariant.methods.estimate.futures import Futures
from invariant.methods.estimate.safety_filter import SafetyFilter
from invariant.methods.estimate.verdicts import Verdicts
from invariant.sets import ClosedForm, StateSet, Volume


@storage.storable
@dataclass(frozen=True, eq=False, repr=False)
class Estimate(StateSet):
    """The best guess of the invariant set, which `contains`, `volume` and `plot` are about.

    `outer` and `inner` are fitted when first asked for. Printing, plotting and saving ask for both.
    """

    domain: Domain
    names: tuple[str, ...]
    _evidence: Evidence
    _lookahead: Lookahead
    _seed: int
    _worked_out: dict[str, Any] = field(default_factory=dict)

    @property
    def inputs(self) -> Domain | None:
        """The inputs allowed."""
        return self._evidence.best.U

    @property
    def disturbances(self) -> Domain | None:
        """The disturbances allowed for."""
        return self._evidence.best.W

    @property
    def horizon(self) -> int:
        """The most steps for which a state is followed."""
        return self._lookahead.horizon

    @property
    def outer(self) -> ClosedForm:
        """A closed form that encloses the set."""
        return self._once("outer", lambda: self._named(fit_outer(self._verdicts, self._rng(2))))

    @property
    def inner(self) -> ClosedForm:
        """A closed form that lies within the set, and is itself invariant. It may be empty."""
        return self._once(
            "inner", lambda: self._named(fit_inner(self._verdicts, self._futures, self._rng(3)))
        )

    @property
    def undecided(self) -> float:
        """The share of X that may stay in X but does not surely, for want of data."""

        def share() -> float:
            evidence, z = self._evidence, self.domain.unit.sample(20_000, self._rng(4))
            if self._lookahead.settled and not (
                evidence.rivals or evidence.cautious or evidence.one_sided
            ):
                return 0.0
            possible = evidence.one_sided or self._verdicts.longest(z) == np.inf
            return float((possible & ~self._verdicts.surely(z)).mean())

        return self._once("undecided", share)

    def safe_input(self, x: ArrayLike, wanted: ArrayLike | None = None) -> Array:
        """An input that keeps a state of `inner` in `inner`, whatever the disturbance does.

        Where no input reaches `inner` in one step, it is the one that best steers away from X's
        edge, and so back to `inner` if that can be done.

        Args:
            x: One state (n,), or many (K, n).
            wanted: An input (m,), or one for each state (K, m). The answer is then the safe input
                nearest to it, and the wanted one itself if that is safe.
        """
        if self.inputs is None:
            raise ValueError("This system has no inputs to choose. Pass inputs= to estimate.")
        states, single = as_rows(x, self.domain.dim)
        wishes = None if wanted is None else as_rows(wanted, self.inputs.dim, "wanted")[0]
        if not all(np.isfinite(rows).all() for rows in (states, wishes) if rows is not None):
            raise ValueError("x or wanted holds NaN or inf. Give finite numbers.")
        if wishes is not None:
            if len(wishes) not in (1, len(states)):
                raise ValueError(
                    f"There are {len(states)} states and {len(wishes)} wanted inputs. "
                    "Give one input, or one for each state."
                )
            wishes = np.broadcast_to(wishes, (len(states), self.inputs.dim))
        u = self._filter(self.domain.to_unit(states).clip(-10, 10), wishes)
        return u[0] if single else u

    def holds(self, z: Array) -> Array:
        return self._lookahead.holds(z)

    def layers(self) -> dict[str, StateSet]:
        return {"outer": self.outer, "best guess": self, "inner": self.inner}

    def summary(self) -> dict[str, Any]:
        facts = {"method": "look-ahead", **self._evidence.facts, "horizon": self.horizon}
        for name, found in (("", self), ("outer_", self.outer), ("inner_", self.inner)):
            volume = found.volume()
            facts |= {f"{name}volume": volume, f"{name}volume_error": volume.error}
        notes = [*self._evidence.notes]
        if not self._lookahead.share:
            what = "best guess" if self.undecided else "set"
            notes.append(f"The {what} is empty, or has no volume: every state tried leaves X.")
        if not self._lookahead.settled:
            notes.append(
                "Orbits had not settled, so the best guess holds only for the horizon, "
                "and may be far too large."
            )
        notes += [note for form in (self.outer, self.inner) for note in form.facts.get("notes", ())]
        return {**facts, "undecided_share_of_X": self.undecided, "notes": tuple(notes)}

    def save(self, path: storage.PathLike) -> None:
        """Write all three answers, and the model. A map of yours is not saved: see `load`."""
        self.summary()
        storage.write(path, self.through(None))

    def through(self, simulator: Simulator | None) -> Estimate:
        """This result with another handle on the map that it looks ahead through, if it has one."""
        if not isinstance(dynamics := self._evidence.best, Simulated):
            return self
        dynamics = replace(dynamics, simulator=simulator)
        lookahead = self._lookahead.through(dynamics)
        return replace(self, _evidence=replace(self._evidence, best=dynamics), _lookahead=lookahead)

    @cached_property
    def _usual_volume(self) -> Volume:
        share = self._once("share", lambda: self._measure().share)
        return Volume.from_share(share, self.domain.volume())

    @cached_property
    def _verdicts(self) -> Verdicts:
        return Verdicts(self._evidence, self._lookahead, self._seed)

    @cached_property
    def _futures(self) -> Futures:
        return Futures(self._verdicts.cautious_loop, self._evidence.rivals)

    @cached_property
    def _filter(self) -> SafetyFilter:
        return SafetyFilter(self._futures, self.inner.unit_value)

    def _once(self, name: str, work: Callable[[], Any]) -> Any:
        """Unlike a cached property, this is saved."""
        if name not in self._worked_out:
            self._worked_out[name] = work()
        return self._worked_out[name]

    def _named(self, found: ClosedForm) -> ClosedForm:
        return replace(found, names=self.names)

    def _rng(self, purpose: int) -> np.random.Generator:
        """A stream for each answer, so that the order of asking changes none of them."""
        return np.random.default_rng([self._seed, purpose])
