"""Models of the user's constraint function, so that formulas and saved files work without it."""

from __future__ import annotations

import numpy as np

from invariant.constraints import ConstraintCaller, Constraints
from invariant.data import Map
from invariant.domains import Finite
from invariant.identify.base import Samples
from invariant.identify.selection import STAND_IN, learn
from invariant.limits import require_at_most
from invariant.policy.choices import choices
from invariant.problem import Problem

_CALLS = 10_000
_MOST_VALUES = 64
_LEAST_RESERVE = 0.002  # of a value's scale
_HUGE = 50  # times a value's usual size: one that overflows is taken as this


def learn_constraints(g: Map, problem: Problem, rng: np.random.Generator) -> Constraints:
    z, a = problem.sample_widely(_CALLS, rng)
    U, x, u = problem.U, problem.X.from_unit(z), a[:, : problem.input_dim]
    function = ConstraintCaller(g, x, U.from_unit(u) if U else None)
    require_at_most(function.count, _MOST_VALUES, "constraints", "Put linear ones in a Polytope.")
    values = function(x, U.from_unit(u) if U else None)
    others = function(x, U.from_unit(u[::-1])) if U and function.takes_input else values
    on_inputs = (values != others).any(axis=0)
    most = _HUGE * np.median(np.abs(np.nan_to_num(values, posinf=0)), axis=0) + 1e-300
    values = np.where(np.isinf(values), most, values)
    # A linear function's value is then about a distance in half-widths, as X's own margin is.
    scales = np.sqrt(3) * values.std(axis=0) + 1e-9 * np.abs(values).max(axis=0) + 1e-300
    points = problem.limit_points(z, u if on_inputs.any() else u[:, :0])
    fits = [
        learn(Samples.in_blocks(points, each[:, None]), rng, tolerance=STAND_IN)
        for each in (values / scales).T
    ]
    errors = [np.quantile(fit.misses, 0.99) for fit in fits] * on_inputs
    anchor = None
    if U and on_inputs.any() and not isinstance(U, Finite):
        tried = np.vstack([U.unit.nearest(U.to_unit(np.zeros((1, U.dim)))), u[:50]])
        tried = np.vstack([tried, choices(U, [3] * U.dim)])
        at = function(np.tile(x[:200], (len(tried), 1)), U.from_unit(tried).repeat(200, axis=0))
        worst = (at / scales)[:, on_inputs].max(axis=1).reshape(len(tried), -1)
        anchor = tried[(worst + 10 * (worst > 0)).mean(axis=1).argmin()]
    reserve = _LEAST_RESERVE + 3 * float(errors.max())
    return Constraints(
        tuple(fit.model for fit in fits), scales, on_inputs, reserve, anchor, function
    )
