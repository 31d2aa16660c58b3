"""Korda's linear program over Bellman inequalities."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from invariant.arrays import Array, Seed, blocks, whole_number
from invariant.bases import Basis, Features, ThinPlate
from invariant.data import Map, Transitions
from invariant.domains import Domain, Inputs, state_domain
from invariant.methods.pairs import (
    Pairs,
    checked_discount,
    gather_pairs,
    require_informative,
    require_support,
)
from invariant.sets import ClosedForm
from invariant.solvers import LinearProgram, solve

_HELD_OUT = 0.2
ZERO_LEVEL = 1e-6  # where the true v is 0, the solver's is 0 to within its tolerance


def bellman_lp(
    source: Transitions | Map,
    X: Domain,
    *,
    basis: Basis | None = None,
    discount: float = 0.6,
    inputs: Inputs | None = None,
    pairs: int = 30_000,
    steps: int = 1,
    conservative: bool = False,
    outliers: float = 0.0,
    solver: str = "auto",
    seed: Seed = 0,
    workers: int = 1,
) -> ClosedForm:
    """An outer estimate of the maximum (controlled) invariant set, by the Bellman LP.

    Args:
        source: Transitions, or a map to sample.
        X: The states allowed.
        basis: The functions that v is made of. By default ThinPlate(400), or fewer for few pairs.
        discount: α, between 0 and 1.
        inputs: The inputs allowed. A map with inputs needs it, unless it is a System; recorded
            inputs outside it are left out.
        pairs: How many pairs to draw from a map.
        steps: Impose the inequality over this many steps of a map, which tightens the set for a
            flow with a short time step. The discount then spans them all.
        conservative: Hold out a fifth of the pairs, and widen the set by their worst violation.
        outliers: The largest share of the pairs whose inequality may be broken, at a price.
        solver: "interior-point", "highs", or "auto" for the first and, if it fails, the second.
        seed: Fixes the centres and all draws.
        workers: How many joblib workers share a slow map.
    """
    X, discount, rng = state_domain(X), checked_discount(discount), np.random.default_rng(seed)
    if not 0 <= outliers < 1:
        raise ValueError(f"outliers must be a share from 0 to below 1, not {outliers}. Try 0.02.")
    given = data = gather_pairs(source, X, inputs, pairs, rng, workers, steps, discount)
    if conservative:
        held_out = rng.permutation(len(given)) < _HELD_OUT * len(given)
        data = given[~held_out]
    basis, features, probes = prepare_basis(basis, data, X, rng)
    ones = np.ones(len(probes))
    price = 1 / ((1 - discount) * outliers * len(data)) if outliers else np.inf
    solution = solve(
        LinearProgram(
            cost=-mean_over(X, features, rng),
            rows=_BellmanRows(features, data, discount, features(probes)),
            limits=np.r_[data.cost, ones / (1 - discount), ones],
            weights=np.r_[np.full(len(data), price), np.inf * ones, np.inf * ones],
        ),
        solver,
    )

    def v(z: Array) -> Array:
        return features.combine(z, solution.x)

    level = ZERO_LEVEL
    if not data.has_inputs:
        require_informative(v(data.leavers) <= level)
    if conservative:
        test = given[held_out]
        level += (v(test.z) - discount * v(test.landed) - test.cost).max(initial=0) / (1 - discount)
    facts = {
        "method": "conservative Bellman LP" if conservative else "Bellman LP",
        "basis": repr(basis),
        "discount": discount,
        "steps": steps,
        "pairs": len(given),
        "solver": solution.solver,
        "objective": -solution.objective,
        "largest_violation": solution.violation,
        "notes": given.notes,
    }
    return ClosedForm(X, features, solution.x, level, facts, given.names)


def prepare_basis(
    basis: Basis | None, data: Pairs, X: Domain, rng: np.random.Generator, most: int = 400
) -> tuple[Basis, Features, Array]:
    """The basis, its functions on X, and probes: states all over X at which to bound them."""
    basis = basis or ThinPlate(int(np.clip(len(data) // 25, X.dim + 10, most)))
    if not isinstance(basis, Basis):
        raise ValueError(
            "basis must be ThinPlate(count), Polynomial(degree) or Custom(values), "
            f"not a {type(basis).__name__}."
        )
    features = basis.bind(X, rng)
    require_support(data, X, features.size)
    return basis, features, X.unit.sample(3 * features.size + 1000, rng)


def mean_over(X: Domain, features: Features, rng: np.random.Generator) -> Array:
    """The mean of each function over X."""
    z = X.unit.sample(2**14, rng, sobol=True)
    return sum(
        features.values(z[rows]).sum(axis=0) for rows in blocks(len(z), features.block)
    ) / np.array(len(z))


@dataclass(frozen=True)
class _BellmanRows:
    """φ(x) − α·φ(proj x⁺) for each pair; then φ and −φ at the probes, which bound v."""

    basis: Features
    pairs: Pairs
    discount: float
    probes: Array

    def __getitem__(self, index: Array) -> Array:
        """The rows with these rising numbers."""
        rows = np.empty((len(index), self.basis.size))
        count = int(np.searchsorted(index, len(self.pairs)))
        z, landed = self.pairs.z[index[:count]], self.pairs.landed[index[:count]]
        for part in blocks(count, self.basis.block):
            rows[part] = self.basis.values(z[part]) - self.discount * self.basis.values(
                landed[part]
            )
        side, probe = np.divmod(index[count:] - len(self.pairs), len(self.probes))
        rows[count:] = (1 - 2 * side)[:, None] * self.probes[probe]
        return rows

    def __matmul__(self, c: Array) -> Array:
        v = self.probes @ c
        return np.r_[
            self.basis.combine(self.pairs.z, c)
            - self.discount * self.basis.combine(self.pairs.landed, c),
            v,
            -v,
        ]


def sample_size(
    accuracy: float, confidence: float, *, dim: int, lipschitz: float, discount: float = 0.6
) -> int:
    """How many uniform pairs bring the LP's objective within `accuracy` of its limit.

    This is Korda's bound. It is about the objective, not the set, and is far from tight.

    Args:
        accuracy: ε.
        confidence: The probability, 1 − δ, with which that holds.
        dim: The number of states, plus that of inputs.
        lipschitz: A Lipschitz constant L of the Bellman inequality, in unit coordinates.
        discount: α.
    """
    if not (0 < confidence < 1 and accuracy > 0 and lipschitz > 0):
        raise ValueError("accuracy and lipschitz must be positive, and confidence between 0 and 1.")
    radius = accuracy * (1 - checked_discount(discount)) / lipschitz
    if radius >= 1:
        return 1
    if (cell := radius ** whole_number(dim, "dim")) < 1e-300:
        raise ValueError("The bound is above 1e300 pairs. Ask for less accuracy.")
    return math.ceil((-math.log1p(-confidence) - dim * math.log(radius)) / -math.log1p(-cell))
