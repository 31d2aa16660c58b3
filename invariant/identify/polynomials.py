"""Polynomial models: with all terms up to a degree, or with those that forward selection picks."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from invariant.arrays import Array
from invariant.identify.base import Candidate, Refitted, Samples
from invariant.identify.linear import LeastSquares, Linear, best_columns, trimmed
from invariant.identify.monomials import Monomials, SomeMonomials

_SIZES = (12, 70, 240, 500)  # the most terms in each batch of dense polynomials
_MOST_SELECTED = 400
_ROWS_A_TERM = 3  # with fewer, a fit swings between the rows
_SELECTING_ROWS = 3000
_MOST_PRUNED = 130  # terms: larger models are for exact data, in which no term is noise
_ROUNDING = 1e-14
_MOST_WORK = 1.5e9  # rows times terms squared, in the last fit


def dense_polynomials(train: Samples, misses: Array) -> Iterator[list[Candidate]]:
    done = 0
    for size in _SIZES:
        top = Monomials.at_most(train.dim, min(size, len(train) / _ROWS_A_TERM))
        if top.degree > done:
            fits = LeastSquares(top, train.thinned(max(3000, 12 * top.size)))
            ladder = (Monomials(train.dim, degree) for degree in range(done + 1, top.degree + 1))
            yield [
                Candidate(
                    f"polynomial of degree {terms.degree}",
                    fits.model(terms),
                    partial(_refit, terms),
                )
                for terms in ladder
            ]
            done = top.degree


def sparse_polynomials(train: Samples, misses: Array) -> Iterator[list[Candidate]]:
    some = train.thinned(_SELECTING_ROWS)
    terms = SomeMonomials(Monomials(train.dim, 1).powers)
    while (
        count := int(min(_MOST_SELECTED, len(some) / _ROWS_A_TERM, 1.5 * terms.size + 4))
        - terms.size
    ) > 2:
        before, terms = terms, _grown(terms, some, count)
        if terms.size == before.size:
            return
        model = LeastSquares(terms, train.thinned(2 * _SELECTING_ROWS)).model()
        name = f"polynomial of degree {terms.powers.sum(axis=1).max()} with selected terms"
        yield [Candidate(name, model, partial(_refit, terms))]


def trimmed_polynomials(train: Samples, misses: Array) -> Iterator[list[Candidate]]:
    """For a system that acts otherwise in a corner, of which there are too few rows to learn it."""
    top = Monomials.at_most(train.dim, min(70, len(train) / 10), degree=5)
    some, batch = train.thinned(4000), []
    for terms in (Monomials(train.dim, degree) for degree in range(1, top.degree + 1)):
        model, kept = trimmed(terms, some)
        if len(kept) < 0.995 * len(some):  # noise alone trims fewer
            name = f"polynomial of degree {terms.degree}, for most pairs"
            batch.append(Candidate(name, model, partial(_refit_trimmed, terms)))
    yield batch


def rough_model(samples: Samples) -> Linear:
    """A polynomial that is quick to fit, with no term that noise would explain."""
    terms = Monomials.at_most(samples.dim, min(len(samples) / 10, 70), degree=5)
    fits = LeastSquares(terms, some := samples.thinned(30_000))
    ladder = [Monomials(samples.dim, degree) for degree in range(1, terms.degree + 1)]
    errors = np.array([fits.squared_error(each.size) for each in ladder]) + 1e-300
    criteria = len(some) * np.log(errors).sum(axis=1) + np.log(len(some)) * np.array(
        [each.size for each in ladder]
    )
    return _pruned(LeastSquares(ladder[criteria.argmin()], some))


def _refit_trimmed(terms: Monomials, samples: Samples) -> Refitted:
    return _refit(terms, trimmed(terms, samples.thinned(40_000))[1])


def _grown(terms: Monomials | SomeMonomials, samples: Samples, count: int) -> SomeMonomials:
    """More terms, by orthogonal matching pursuit among these terms' multiples of low degree."""
    values, factors = (
        terms.values(samples.points),
        Monomials(samples.dim, 2),
    )  # two, as maps may be odd
    basis, multipliers = np.linalg.qr(values)[0], factors.values(samples.points)
    residuals = samples.targets - basis @ (basis.T @ samples.targets)
    residuals /= np.sqrt(np.linalg.norm(residuals, axis=0) + 1e-300)  # so small targets count too
    scores = sum(np.square(values.T @ (multipliers * each[:, None])) for each in residuals.T)
    scores /= np.square(values).T @ np.square(multipliers) + 1e-300
    term, factor = np.unravel_index(np.argsort(-scores, axis=None)[: 40 * count], scores.shape)
    powers = terms.powers[term] + factors.powers[factor]
    first = np.sort(np.unique(powers, axis=0, return_index=True)[1])[: 3 * count + 30]
    powers, options = powers[first], values[:, term[first]] * multipliers[:, factor[first]]
    sizes = np.linalg.norm(options, axis=0) + 1e-150
    picked = best_columns((options - basis @ (basis.T @ options)) / sizes, residuals, count)
    return SomeMonomials.with_factors(np.vstack([terms.powers, powers[picked]]))


def _refit(terms: Monomials | SomeMonomials, samples: Samples) -> Refitted:
    samples = samples.thinned(max(int(_MOST_WORK / terms.size**2), 20 * terms.size))
    fits = LeastSquares(terms, samples)
    model = _pruned(fits)
    if np.abs(samples.residuals(model)).max() > 1e-12:
        count = int(min(model.terms.size / 4 + 2, len(samples) / 2 - terms.size))
        richer = _grown(
            SomeMonomials(_powers(model)), samples.thinned(_SELECTING_ROWS * 2), max(count, 1)
        )
        fits = LeastSquares(richer, samples)
    return Refitted(model, fits.model(), samples, fits.fit_to)


def _pruned(fits: LeastSquares) -> Linear:
    """Drop, one by one, the terms that noise explains (by the Bayesian information criterion).

    Targets are increments, so a state's own term is also tried at −1, where x⁺ lacks it.
    """
    model, count = fits.model(), len(fits.samples)
    result = np.where(np.abs(model.coefficients) > _ROUNDING, model.coefficients, 0)
    variances = fits.squared_error(model.terms.size) / count
    for target in np.flatnonzero((variances > _ROUNDING**2) & (model.terms.size <= _MOST_PRUNED)):
        c, spread = result[:, target], fits.inverse @ fits.inverse.T
        plain = np.zeros(len(c))
        if target + 1 < len(c) and c[target + 1] < -0.5:
            plain[target + 1] = -1
        free = np.ones(len(c), bool)
        while free.any():
            evidence = np.where(free, (c - plain) ** 2 / spread.diagonal().clip(1e-300), np.inf)
            weakest = evidence.argmin()
            if evidence[weakest] > np.log(count) * variances[target]:
                break
            pull = spread[weakest] / spread[weakest, weakest]
            c -= pull * (c - plain)[weakest]
            spread -= np.outer(pull, spread[weakest])
            free[weakest] = False
        c[~free] = plain[~free]
    used = SomeMonomials.with_factors(_powers(model)[result.any(axis=1)])
    if used.size > model.terms.size / 2:  # picking out terms would cost more than it saves
        return Linear(model.terms, result)
    same = (used.powers[:, None] == _powers(model)).all(axis=2)
    return Linear(used, same @ result)


def _powers(model: Linear) -> Array:
    assert isinstance(model.terms, Monomials | SomeMonomials)
    return model.terms.powers
