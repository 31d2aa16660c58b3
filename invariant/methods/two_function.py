"""The sampled linear program in two functions, which the SOS program imposes on all of X."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array, Seed
from invariant.bases import Basis, Features
from invariant.data import Map, Transitions
from invariant.domains import Domain, state_domain
from invariant.methods.bellman import ZERO_LEVEL, mean_over, prepare_basis
from invariant.methods.pairs import (
    checked_discount,
    gather_pairs,
    require_autonomous,
    require_informative,
)
from invariant.sets import ClosedForm
from invariant.solvers import LinearProgram, solve

_DEPTH = 10.0  # v ≥ −_DEPTH. Without a floor, v runs off to −∞ where states leave X at once.


def two_function_lp(
    source: Transitions | Map,
    X: Domain,
    *,
    basis: Basis | None = None,
    discount: float = 0.6,
    pairs: int = 30_000,
    solver: str = "auto",
    seed: Seed = 0,
    workers: int = 1,
) -> ClosedForm:
    """An outer estimate {w ≥ 1} of the maximum invariant set, by the two-function LP.

    It minimises the mean of w, with α·v(x⁺) ≤ v(x) for each pair that stays in X, and w ≥ v + 1
    and w ≥ 0 at each state. These hold at samples only, so the set can miss a little.

    Args:
        source: Transitions, or a map to sample, without inputs.
        X: The states allowed.
        basis: The functions that v and w are each made of. By default ThinPlate(200), or fewer
            for few pairs.
        discount: α, between 0 and 1.
        pairs: How many pairs to draw from a map.
        solver: "interior-point", "highs", or "auto" for the first and, if it fails, the second.
        seed: Fixes the centres and all draws.
        workers: How many joblib workers share a slow map.
    """
    X, discount, rng = state_domain(X), checked_discount(discount), np.random.default_rng(seed)
    require_autonomous(source, "two_function_lp")
    data = gather_pairs(source, X, None, pairs, rng, workers)
    basis, features, probes = prepare_basis(basis, data, X, rng, most=200)
    staying, states = data[data.cost == 0], np.vstack([data.z, probes])
    groups = [
        _Inequalities(staying.z, v=-1, landed=staying.landed, v_landed=discount),
        _Inequalities(states, v=1, w=-1, limit=-1),
        _Inequalities(states, w=-1),
        _Inequalities(probes, v=-1, limit=_DEPTH),
    ]
    limits = np.concatenate([np.full(len(group.z), group.limit) for group in groups])
    solution = solve(
        LinearProgram(
            cost=np.r_[np.zeros(features.size), mean_over(X, features, rng)],
            rows=_Rows(features, groups),
            limits=limits,
            weights=np.full(len(limits), np.inf),
        ),
        solver,
    )
    facts = {
        "method": "two-function LP",
        "basis": repr(basis),
        "discount": discount,
        "pairs": len(data),
        "solver": solution.solver,
        "objective": solution.objective,
        "largest_violation": solution.violation,
        "notes": data.notes,
    }
    w = solution.x[features.size :]
    found = ClosedForm(X, features, -w, ZERO_LEVEL - 1, facts, data.names)
    require_informative(found._holds(data.leavers))
    return found


@dataclass(frozen=True)
class _Inequalities:
    """v·v(z) + w·w(z) + v_landed·v(landed) ≤ limit, at each of the states z."""

    z: Array
    v: float = 0.0
    w: float = 0.0
    limit: float = 0.0
    landed: Array | None = None
    v_landed: float = 0.0


@dataclass(frozen=True)
class _Rows:
    """The groups' rows one after another, over v's coefficients and then w's."""

    basis: Features
    groups: list[_Inequalities]

    def __getitem__(self, index: Array) -> Array:
        """The rows with these rising numbers."""
        rows = np.empty((len(index), 2 * self.basis.size))
        on_v, on_w = np.hsplit(rows, 2)
        start = 0
        for group in self.groups:
            part = slice(*np.searchsorted(index, [start, start + len(group.z)]))
            chosen = index[part] - start
            values = self.basis(group.z[chosen])
            np.multiply(group.v, values, out=on_v[part])
            np.multiply(group.w, values, out=on_w[part])
            if group.landed is not None:
                on_v[part] += group.v_landed * self.basis(group.landed[chosen])
            start += len(group.z)
        return rows

    def __matmul__(self, c: Array) -> Array:
        v, w = np.split(c, 2)
        sides = []
        for group in self.groups:
            sides.append(self.basis.combine(group.z, group.v * v + group.w * w))
            if group.landed is not None:
                sides[-1] += self.basis.combine(group.landed, group.v_landed * v)
        return np.concatenate(sides)
