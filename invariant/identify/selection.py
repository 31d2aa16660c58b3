"""Choosing a model by its error on held-out blocks of rows, and an ensemble round it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
from scipy.spatial import KDTree

from invariant.arrays import Array
from invariant.dynamics import Model
from invariant.identify.alternatives import alternatives
from invariant.identify.base import Candidate, Family, Refitted, Samples
from invariant.identify.noise import pattern_share, sensor_noise, without_bias
from invariant.identify.outliers import find_outliers
from invariant.identify.pieces import piecewise
from invariant.identify.polynomials import (
    dense_polynomials,
    sparse_polynomials,
    trimmed_polynomials,
)
from invariant.identify.ridge import cascade_networks, ridge_networks

log = logging.getLogger(__name__)

# A family that is listed twice tries its quick batches first, and the slow ones later.
FAMILIES: tuple[Family, ...] = (
    dense_polynomials,
    trimmed_polynomials,
    sparse_polynomials,
    ridge_networks,
    piecewise,
    ridge_networks,
    cascade_networks,
    partial(cascade_networks, seed=1),  # a cascade often ends in a poor local minimum
)

EXACT = 1e-6  # an error this small, as a share of a typical target, leaves nothing to gain
STAND_IN = 3e-5  # likewise, for a model whose answers are checked against the map itself
FOR_SLOPES = 3e-4  # and for one that only guides the search for a policy
_CLOSE = 5  # times such an error: not worth the time of another family
_PROGRESS = 0.8  # a family goes on while two batches bring its error down to this share
_QUICK = 4  # batches
_OUT_OF_REACH = 8  # times the least error, which the slow batches seldom make up
_DEAR = 100  # nanoseconds a row: a batch of such models has to keep that pace alone
_WORTH_THINNING = 0.5  # of a dense polynomial's cost, as selected terms are each slower to compute
_DRAWS = 4  # of the bootstrap. Each gives two members, on either side of the fit
_SLIGHT = 3e-4  # of a typical target: one draw is enough below it, and each doubling adds one
_DOUBT = 3.0  # members lie this many standard errors from the fit
_PATTERN_DOUBT = 2.0  # and at least this many times the error that has a pattern
_CELLS = 60
_WILD, _RARELY = 2, 0.005  # times the largest target, which a tame model passes at so few points
_MUCH_BETTER = 0.7  # of the error of the best tame model


@dataclass(frozen=True)
class Fit:
    """The model chosen, its ensemble, and its errors on held-out rows."""

    name: str
    model: Model
    members: list[Model]
    misses: Array
    notes: list[str]
    outliers: Array
    noisy: bool  # whether the residuals are noise, rather than the model's own error


def learn(
    samples: Samples,
    rng: np.random.Generator,
    follows: Array | None = None,
    periodic: tuple[int, ...] = (),
    tolerance: float = EXACT,
    outliers_possible: bool = False,
    between: Array | None = None,
) -> Fit:
    """Fit the targets to the points.

    Where the targets are the recorded increments of the points' first axes, pass `follows`, which
    marks the rows that go on from the previous row. Then noise on those axes is allowed for, unless
    they are `periodic`. An error of `tolerance` times a typical target is as good as none.
    `between` are points all over the range of the samples, where a model should not be wild.
    """
    notes, targets = [], samples.targets
    outliers = find_outliers(samples) if outliers_possible else np.zeros(len(samples), bool)
    typical = max(np.linalg.norm(targets[~outliers], axis=1).mean(), 1e-7)
    enough = tolerance * typical
    tried = _try_families(samples[~outliers], enough)
    if between is not None:
        tried = _without_the_wild(tried, between, np.abs(targets[~outliers]).max(axis=0))
    best, misses = _simplest_of_the_best(tried, samples[~outliers], enough)
    # The search for outliers had only a rough model, so the chosen one has the last word.
    usual = max(3 * np.quantile(misses, 0.99), 100 * EXACT * typical)
    outliers[outliers] = samples[outliers].misses(best.model) > usual
    if outliers.any():
        notes.append(f"Outliers left out, as unlike all their neighbours: {outliers.sum():,}.")
        samples = samples[~outliers]
        follows = None if follows is None else (follows & ~np.roll(outliers, 1))[~outliers]
    refitted, members = best.refit(samples), []
    inexact = np.quantile(misses, 0.99) > 10 * enough
    pattern = pattern_share(refitted.model, samples) if inexact else 1
    if pattern < 1 and follows is not None:
        variance = sensor_noise(refitted.model, samples, follows)
        variance[list(periodic)] = 0  # those axes hold cosines, not states
        if variance.any():
            notes.append("The recorded x may be noisy too, and the model allows for that.")
            members.append(refitted.model)
            refitted = best.refit(without_bias(best, refitted.model, samples, variance, rng))
    members += refitted.members
    in_runs = follows is not None and bool(follows.mean() > 0.5)
    if inexact:
        members += _bootstrap(
            refitted,
            misses.mean(),
            pattern * (not in_runs),  # the residuals of runs are replayed, which covers a pattern
            1 + int((misses.mean() > _SLIGHT * typical * 2 ** np.arange(_DRAWS - 1)).sum()),
            in_runs,
            rng,
        )
        if in_runs and between is not None:
            members[:0] = alternatives(refitted.model, members, tried, samples.points, between)
    return Fit(best.name, refitted.model, members, misses, notes, outliers, pattern < 1)


def _split(samples: Samples) -> tuple[Samples, Samples]:
    held_out = samples.block % 5 == 2
    return samples[~held_out], samples[held_out].thinned(6000)


def _try_families(samples: Samples, enough: float) -> list[tuple[Candidate, Array]]:
    """Candidates, with their errors on the held-out rows."""
    (train, test), tried = _split(samples), list[tuple[Candidate, Array]]()
    least, begun = np.full(1, np.inf), dict[Family, Iterator[None]]()

    def batches_of(family: Family) -> Iterator[None]:
        """Judges one batch at a time, for as long as the family makes progress."""
        nonlocal least
        errors = [np.inf, np.inf]
        for batch in family(train, least):
            tried.extend(judged := [(each, test.misses(each.model)) for each in batch])
            least = min((misses for _, misses in tried), key=np.mean)
            errors.append(min([errors[-1], *(misses.mean() for _, misses in judged)]))
            log.debug("Held-out error %.3g, up to: %s.", errors[-1], batch and batch[-1].name)
            is_dear = any(each.model.cost > _DEAR for each in batch)
            slowed = errors[-1] > _PROGRESS * errors[-3] or (
                is_dear and errors[-1] > _PROGRESS**0.5 * errors[-2]
            )
            if least.mean() < enough or slowed:
                return
            before = least.mean()
            yield
            if least.mean() < before and errors[-1] > _OUT_OF_REACH * least.mean():
                return  # another family has overtaken it meanwhile

    for turn, family in enumerate(FAMILIES):
        if least.mean() > _CLOSE * enough:
            batches = begun.setdefault(family, batches_of(family))
            list(islice(batches, _QUICK if family in FAMILIES[turn + 1 :] else None))
        if family is dense_polynomials and least.mean() <= _CLOSE * enough:
            tried += [*_with_fewer_terms(train, test, tried, enough)]
    return tried


def _with_fewer_terms(
    train: Samples, test: Samples, tried: list[tuple[Candidate, Array]], enough: float
) -> Iterator[tuple[Candidate, Array]]:
    """Sparse polynomials, while they are much cheaper than a dense one that is accurate enough."""
    best, least = min(tried, key=lambda entry: (max(entry[1].mean(), enough), entry[0].model.cost))
    for (candidate,) in sparse_polynomials(train, least):
        if candidate.model.cost > _WORTH_THINNING * best.model.cost:
            return
        yield candidate, (misses := test.misses(candidate.model))
        if misses.mean() <= enough:
            return


def _without_the_wild(
    tried: list[tuple[Candidate, Array]], between: Array, largest: Array
) -> list[tuple[Candidate, Array]]:
    """Drop the candidates that swing far between the samples, unless they fit those much better.

    Held-out rows cannot show such swings where a log has gaps, as they lie along the same runs.
    """

    def is_tame(model: Model) -> bool:
        return bool(np.mean(np.abs(model(between)) > _WILD * largest + EXACT) <= _RARELY)

    tame = [entry for entry in tried if is_tame(entry[0].model)]
    least, least_tame = (min([np.inf, *(m.mean() for _, m in each)]) for each in (tried, tame))
    return tried if least < _MUCH_BETTER * least_tame else tame


def _simplest_of_the_best(
    tried: list[tuple[Candidate, Array]], samples: Samples, enough: float
) -> tuple[Candidate, Array]:
    """The cheapest candidate that is as good as the best, by the one-standard-error rule."""
    test, least = _split(samples)[1], min((misses for _, misses in tried), key=np.mean)

    def as_good(misses: Array) -> bool:
        loss = np.bincount(test.block, misses - least)[np.unique(test.block)]
        doubt = min(np.sqrt(len(loss)) * loss.std(), 0.2 * least.sum())
        return bool(loss.sum() <= doubt + 1e-3 * least.sum() or misses.mean() <= enough)

    return min(
        (entry for entry in tried if as_good(entry[1])), key=lambda entry: entry[0].model.cost
    )


def _bootstrap(
    refitted: Refitted,
    held_out_error: float,
    pattern: float,
    draws: int,
    in_runs: bool,
    rng: np.random.Generator,
) -> list[Model]:
    """The wild cluster bootstrap: fits to the residuals with random signs.

    Neighbouring rows share a sign, and so in turn do those of a run. Then an error that has a
    pattern counts in full, where noise averages out.
    """
    samples = refitted.samples
    residuals = samples.residuals(refitted.richer)
    fitted = samples.targets - residuals
    # A fit takes up some of the errors at its own rows.
    residuals *= _DOUBT * np.clip(held_out_error / np.linalg.norm(residuals, axis=1).mean(), 1, 30)
    members = []
    for draw in range(draws):
        cell = KDTree(rng.choice(samples.points, _CELLS)).query(samples.points)[1]
        cell = samples.block % _CELLS if draw % 2 and in_runs else cell
        flipped = residuals * rng.choice([-1, 1], _CELLS)[cell, None]
        member = refitted.fit_to(fitted + flipped)
        # A fit cannot follow all of a pattern that it missed before, so its size is made up.
        spread = np.linalg.norm(member(samples.points) - fitted, axis=1).mean()
        if (short := _PATTERN_DOUBT * pattern * held_out_error / (spread + 1e-300)) > 1:
            member = refitted.fit_to(fitted + (flipped := flipped * min(short, 30)))
        members += [member, refitted.fit_to(fitted - flipped)]
    return members
