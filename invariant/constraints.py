"""Limits that the user gives as a function, g(x) ≤ 0 or g(x, u) ≤ 0."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from invariant.arrays import Array, clip
from invariant.data import Map, MapError
from invariant.data.caller import Caller

Function = Callable[[Array], Array]

_AT_THE_LIMIT = 0.4  # the margin, below 0, of an input that uses all but the reserve of its limit
_ROUNDS = 4  # of the regula falsi that brings an input to its limit


class ConstraintCaller:
    """g as a function of rows x and u, with a row of values for each. g may take one or many."""

    def __init__(self, g: Map, x: Array, u: Array | None) -> None:
        """x and u are rows at which g can be tried."""
        if not callable(g):
            raise ValueError("constraints must be a function, g(x) or g(x, u), that is at most 0.")
        self.g, self.takes_input = g, _needs_two_arguments(g)
        if self.takes_input and u is None:
            raise ValueError("constraints takes x and u, but there are no inputs. Pass inputs=U.")
        rows = (x, u)[: 1 + self.takes_input]
        try:
            first = np.asarray(g(*(each[0].copy() for each in rows if each is not None)))
        except (IndexError, np.exceptions.AxisError):  # it takes only many states at once
            first = np.asarray(g(*(each[:1].copy() for each in rows if each is not None)))
        if first.dtype.kind not in "fiu" or not first.size:
            raise ValueError(
                "constraints must return numbers that are at most 0 where the limits hold. "
                "For a limit a ≤ b, return a - b."
            )
        self.count, self._caller = first.size, Caller(self._shaped)

    def __call__(self, x: Array, u: Array | None = None) -> Array:
        rows = [np.zeros((len(x), self.count)), x, *([u] if self.takes_input else [])]
        # In a square batch the values' axis could not be told from the states'.
        order = np.r_[: len(x), 0] if len(x) == self.count else slice(None)
        try:
            return self._caller([np.asarray(each)[order] for each in rows])[: len(x)]
        except MapError as error:
            cause = error.__cause__ or "it returned NaN, or another number of values"
            raise ValueError(
                f"constraints failed ({cause}). Make it return {self.count} numbers on all of X."
            ) from error

    def _shaped(self, like: Array, *arguments: Array) -> Any:
        """A `Caller` expects values in the shape of its first argument."""
        values = np.asarray(self.g(*arguments))
        return (values.T if values.shape == like.shape[::-1] else values).reshape(like.shape)


@dataclass(frozen=True, eq=False)
class Constraints:
    """g's values over their scales, and models of them for where g is not at hand.

    Attributes:
        models: One for each value. They take a state's regressors, and then any input's.
        on_inputs: Which values depend on the input.
        reserve: For those, how far below 0 the backup policy keeps them. It covers a model's error.
        anchor: The input that breaks them least, in unit coordinates. None if U is finite.
        function: g itself. Formulas and saved files do without it.
    """

    models: tuple[Function, ...]
    scales: Array
    on_inputs: Array
    reserve: float
    anchor: Array | None
    function: ConstraintCaller | None = None

    def margin(self, values: Array, states_only: bool = False) -> Array:
        """The worst of the scaled values (values, K)."""
        if states_only:
            return values[np.flatnonzero(~self.on_inputs)].max(axis=0)
        # The backup policy rides an input's limit, which says nothing of the state's safety.
        gains = np.where(self.on_inputs, _AT_THE_LIMIT / self.reserve, 1)
        return np.minimum((values * gains[:, None]).max(axis=0), 1)

    def modelled(self, points: Array) -> Array:
        return np.concatenate([model(points).T for model in self.models])

    def admitted(self, points: Callable[[Array], Array], u: Array) -> Array:
        """u, drawn towards the anchor as far as its limits need. `points` gives its regressors."""
        if self.anchor is None:
            return u
        models = [model for model, own in zip(self.models, self.on_inputs, strict=True) if own]

        def inputs(t: Array) -> Array:
            return self.anchor + t[:, None] * (u - self.anchor)

        def excess(t: Array) -> Array:
            at = points(inputs(t))
            return np.concatenate([model(at).T for model in models]).max(axis=0) + self.reserve

        zero, good = 0 * u[:, 0], self.reserve / 2
        low, high, below, above = zero, zero + 1, excess(zero), excess(zero + 1)
        low = np.where(above < good, high, low)
        for _ in range(_ROUNDS):
            t = low + (high - low) * clip(-below / np.maximum(above - below, 1e-12), 0.0, 1.0)
            fits = (value := excess(t)) < good
            low, below = np.where(fits, t, low), np.where(fits, value, below / 2)  # Illinois' rule
            high, above = np.where(fits, high, t), np.where(fits, above, value)
        return inputs(low)


def _needs_two_arguments(g: Map) -> bool:
    try:
        inspect.signature(g).bind(None)
    except TypeError:
        return True
    return False
