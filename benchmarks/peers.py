"""The Bellman LP as one would write it for a general solver."""

from __future__ import annotations

from typing import Any

import numpy as np
import piqp
import scipy.linalg
import scipy.optimize
from common import timed
from scipy.spatial.distance import cdist

import invariant as inv
import systems
from invariant.arrays import Array
from invariant.bases import Basis, Features, Splines
from invariant.methods.bellman import mean_over

DISCOUNT = 0.6
Program = tuple[Array, Array, Array]  # minimise cost·c with rows·c ≤ limits


def _numpy_values(features: Features, z: Array) -> Array:
    if not isinstance(features, Splines):
        return features(z)
    squares = cdist(z, features.centers, "sqeuclidean") + 1e-300
    return np.c_[np.ones(len(z)), z, squares * np.log(squares)]


def assemble(data: inv.Transitions, X: Any, basis: Basis) -> Program:
    """The very LP that bellman_lp solves with seed 0: same centres, probes and objective."""
    rng = np.random.default_rng(0)
    features = basis.bind(X, rng)
    probes = _numpy_values(features, X.unit.sample(3 * features.size + 1000, rng))
    z, z_next = X.to_unit(data.x), X.to_unit(data.x_next)
    rows = _numpy_values(features, z) - DISCOUNT * _numpy_values(features, X.unit.project(z_next))
    ones = np.ones(len(probes))
    limits = np.r_[np.minimum(X.unit.distance(z_next), 1), ones / (1 - DISCOUNT), ones]
    return -mean_over(X, features, rng), np.vstack([rows, probes, -probes]), limits


def with_piqp(program: Program) -> float:
    """The optimum by PIQP's dense solver, after the QR whitening without which it stalls."""
    cost, rows, limits = program
    whitened, factor = scipy.linalg.qr(rows, mode="economic")
    cost = scipy.linalg.solve_triangular(factor, cost, trans="T")
    solver = piqp.DenseSolver()
    solver.setup(np.zeros((len(cost), len(cost)), order="F"), cost, G=whitened, h_u=limits)
    if (status := solver.solve()) != piqp.PIQP_SOLVED:
        raise RuntimeError(f"PIQP did not report success: {status}")
    return float(-cost @ solver.result.x)


def with_highs(program: Program) -> float:
    """The optimum by one direct call of HiGHS."""
    found = scipy.optimize.linprog(*program, bounds=(None, None))
    if not found.success:
        raise RuntimeError(f"HiGHS did not report success: {found.message}")
    return float(-found.fun)


def yardstick() -> float:
    """Seconds for one PIQP solve of the Julia LP with 400 functions, and a row for each pair."""
    data = inv.sample(systems.julia, systems.julia.domain, 30_000, seed=1)

    def solve() -> float:
        cost, rows, limits = assemble(data, systems.julia.domain, inv.ThinPlate(400))
        return with_piqp((cost, rows[: len(data)], limits[: len(data)]))

    return timed(solve)[1]
