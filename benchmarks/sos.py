"""`sos` against the textbook program on the Julia map: python benchmarks/sos.py [DEGREE].

The textbook program matches monomial coefficients in cvxpy. Its answers go through the check that
`sos` applies to its own, at several accuracies: a rough answer may pass, but its set is loose.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse
from common import timed
from peers import DISCOUNT
from scipy.signal import convolve2d

import invariant as inv
import systems
from invariant.arrays import Array
from invariant.bases import Legendre
from invariant.bases.polynomial import exponents
from invariant.methods.sum_of_squares.certificate import Checker
from invariant.methods.sum_of_squares.polynomials import fit_map
from invariant.methods.sum_of_squares.program import assemble

X = systems.julia.domain
# Entry [i, j] is the coefficient of xⁱyʲ.
MAP = np.array([[-0.7, 0, -1], [0, 0, 0], [1, 0, 0]]), np.array([[0.2, 0], [0, 2]])
DISC = np.array([[1.0, 0, -1], [0, 0, 0], [-1, 0, 0]])
SETTINGS: dict[str, list[dict[str, Any]]] = {
    "SCS": [{"eps": tol, "time_limit_secs": 60} for tol in (1e-2, 1e-3, 1e-4, 1e-5)],
    "CLARABEL": [{"tol_feas": tol, "tol_gap_abs": tol, "tol_gap_rel": tol} for tol in (1e-2, 1e-4)],
}


def _place(powers: Array) -> Array:
    """Where each monomial comes in `exponents`."""
    total = powers.sum(axis=-1)
    return total * (total + 1) // 2 + powers[..., 1]


def _squares(g: Array, half: int, rows: int) -> tuple[Any, cp.Variable]:
    """The coefficients of g·mᵀQm, for the monomials m up to degree `half`, and Q."""
    m = exponents(2, half)
    products = (m[:, None] + m).reshape(-1, 2)
    columns = np.arange(len(products))
    matrix = sum(
        scipy.sparse.csr_array(
            (np.full(len(columns), g[tuple(term)]), (_place(products + term), columns)),
            shape=(rows, len(columns)),
        )
        for term in np.argwhere(g)
    )
    Q = cp.Variable((len(m), len(m)), PSD=True)
    return matrix @ cp.vec(Q, order="C"), Q


def _nonnegative(coefficients: Any, half: int) -> tuple[Any, list[cp.Variable]]:
    free, Q = _squares(np.ones((1, 1)), half, coefficients.size)
    on_disc, R = _squares(DISC, half - 1, coefficients.size)
    return coefficients == free + on_disc, [Q, R]


def _composition(degree: int) -> Array:
    """The matrix that takes the coefficients of v to those of v∘f."""
    matrix = np.zeros((len(exponents(2, 2 * degree)), len(exponents(2, degree))))
    for column, powers in enumerate(exponents(2, degree)):
        product = np.ones((1, 1))
        for axis in np.repeat([0, 1], powers):
            product = convolve2d(product, MAP[axis])
        matrix[_place(np.argwhere(product)), column] = product[product != 0]
    return matrix


def _monomials(z: Array, degree: int) -> Array:
    return (z[:, None] ** exponents(2, degree)).prod(axis=2)


def textbook(degree: int, solver: str, settings: dict[str, Any]) -> tuple[Array, list[Array]]:
    """v's monomial coefficients, and the Gram matrices of v − α·v∘f."""
    after = _composition(degree)
    v, w = cp.Variable(after.shape[1]), cp.Variable(after.shape[1])
    decrease, grams = _nonnegative((np.eye(*after.shape) - DISCOUNT * after) @ v, degree)
    above, _ = _nonnegative(w - v - np.eye(w.size)[0], degree // 2)
    positive, _ = _nonnegative(w, degree // 2)
    means = _monomials(X.sample(2**14, sobol=True), degree).mean(axis=0)
    problem = cp.Problem(cp.Minimize(means @ w), [decrease, above, positive])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve(solver=solver, **settings)
    if v.value is None:
        raise inv.SolverError(f"The solver reports {problem.status}.")
    return v.value, [Q.value for Q in grams]


def checked(degree: int, v: Array, grams: list[Array]) -> inv.ClosedForm:
    """The textbook answer rewritten in the bases of `sos`, and widened or refused by its check."""
    rng = np.random.default_rng(0)
    f, features = fit_map(systems.julia, X, rng), Legendre(exponents(2, degree))
    identity = assemble(f, X, features, DISCOUNT, rng)[0].identities[0]
    z = identity.points
    scaled = _monomials(z, degree) * np.sqrt(identity.one)[:, None]
    # The textbook has no multiplier for f(x) being in X, so that Gram matrix stays zero.
    ours = [np.zeros((p.shape[1],) * 2) for _, p in identity.blocks]
    for k, Q in enumerate(grams):
        change = np.linalg.lstsq(identity.blocks[k][1], scaled[:, : len(Q)])[0]
        ours[k] = change @ Q @ change.T
    coefficients = np.linalg.lstsq(features(z), _monomials(z, degree) @ v)[0]
    level = Checker(f, DISCOUNT, features, identity).level(coefficients, ours)
    return inv.ClosedForm(X, features, -coefficients, level)


def _errors(found: inv.ClosedForm) -> str:
    report = inv.validate(found, systems.julia, seed=0)
    return f"excess {report.excess:.1f}%, missed {report.missed:.3f}%, level {found.level:.0e}"


def rows(degree: int) -> Iterator[tuple[str, float, str]]:
    found, seconds = timed(lambda: inv.sos(systems.julia, X, degree=degree), repeats=5)
    yield "sos, with its check", seconds, _errors(found)
    for solver, ladder in SETTINGS.items():
        for settings in ladder:
            name, seconds = f"textbook, {solver} at {next(iter(settings.values())):.0e}", np.nan
            try:
                answer, seconds = timed(run := partial(textbook, degree, solver, settings))
                if seconds < 1:
                    _, seconds = timed(run, repeats=5)
                found = checked(degree, *answer)
            except (inv.SolverError, cp.SolverError) as error:
                yield name, seconds, str(error)
            else:
                yield name, seconds, _errors(found)


if __name__ == "__main__":
    degree = int(sys.argv[1]) if sys.argv[1:] else 10
    if degree < 2 or degree % 2:
        sys.exit("The textbook program needs a positive even degree.")
    for name, seconds, outcome in rows(degree):
        print(f"{name:28} {seconds:7.3f} s  {outcome}", flush=True)
