"""Choosing a model by its error on held-out blocks of rows."""

from __future__ import annotations

import numpy as np

from invariant.arrays import Array
from invariant.models.base import Candidate, Fit, Model, Samples
from invariant.models.linear import Linear, polynomials, splines
from invariant.models.local import local_quadratics
from invariant.models.noise import deblurred, find_outliers, sensor_noise
from invariant.models.piecewise import piecewise

_BLOCKS = 100
_EXACT = 1e-6  # an error this small, as a share of a typical target, leaves nothing to gain


def learn(
    points: Array,
    targets: Array,
    probes: Array,
    rng: np.random.Generator,
    follows: Array | None = None,
    exact: bool = False,
    periodic: tuple[int, ...] = (),
) -> Fit:
    """Fit targets to points, whose rows are in the order recorded.

    The model will be used at points like the `probes`. Where the targets are the increments of the
    points' first axes, pass `follows`, which marks the rows that go on from the previous row. Then
    noise on those axes is allowed for, unless they are `periodic`. `exact` data hold no outliers.
    """
    samples = Samples(
        points, targets, np.arange(len(points)) * min(_BLOCKS, len(points)) // len(points)
    )
    notes = []
    outliers = np.zeros(len(samples), bool) if exact else find_outliers(samples)
    negligible = max(_EXACT * np.linalg.norm(targets[~outliers], axis=1).mean(), 1e-13)
    best, misses = _choose(samples[~outliers], negligible)
    # The search for outliers had only a rough model, so the chosen one has the last word.
    usual = max(3 * np.quantile(misses, 0.99), 100 * negligible)
    outliers[outliers] = samples[outliers].misses(best.model) > usual
    if outliers.any():
        notes.append(f"Outliers left out, as unlike all their neighbours: {outliers.sum():,}.")
        samples = samples[~outliers]
        follows = None if follows is None else (follows & ~np.roll(outliers, 1))[~outliers]
    model, rivals = best.refit(samples, rng)
    # Other models err in slivers, such as along a switch, which the probes would seldom hit.
    if misses.mean() <= negligible and isinstance(model, Linear):
        rivals = [rival for rival in rivals if _differ(model, rival, probes[:500])]
    elif follows is not None and isinstance(model, Linear):
        variance = sensor_noise(model, samples, follows)
        variance[list(periodic)] = 0  # those axes hold cosines, not states
        if variance.any():
            notes.append("The recorded x may be noisy too, and the model allows for that.")
            plain, model = model, deblurred(model, samples, variance)
            shift = model.coefficients - plain.coefficients
            rivals = [plain, *(_shifted(rival, shift) for rival in rivals)]
    return Fit(best.name, model, rivals, misses, notes)


def _shifted(model: Model, shift: Array) -> Model:
    assert isinstance(model, Linear)
    extra = len(model.coefficients) - len(shift)
    return Linear(model.terms, model.coefficients + np.pad(shift, ((0, extra), (0, 0))))


def _differ(model: Model, rival: Model, points: Array) -> bool:
    return bool(
        np.abs(model(points) - rival(points)).mean()
        > 100 * _EXACT * np.abs(model(points)).mean() + 1e-12
    )


def _choose(samples: Samples, negligible: float) -> tuple[Candidate, Array]:
    held_out = samples.block % 5 == 2
    train, test = samples[~held_out], samples[held_out].thinned(6000)
    tried: list[tuple[Candidate, Array]] = []  # simpler ones first

    def attempt(candidates: list[Candidate]) -> float:
        tried.extend((candidate, test.misses(candidate.model)) for candidate in candidates)
        return min(misses.mean() for _, misses in tried)

    error = np.inf
    for batch in polynomials(train):
        before, error = error, attempt(batch)
        if error <= negligible or error > 0.6 * before:
            break
    if error > 30 * negligible:
        smooth = min(np.median(misses) for _, misses in tried)
        attempt(splines(train))
        attempt(local_quadratics(train.thinned(100_000), test.points))
        floor = min(np.median(misses) for _, misses in tried)
        if floor < smooth / 2:  # most places are easy and a few are hard, as at a switch
            attempt(piecewise(train, max(3 * floor, error / 100)))
            if floor < error / 3000:  # the pieces may be exact
                attempt(piecewise(train, max(3 * floor, error / 1e4)))

    # The simplest model that the blocks cannot tell from the best.
    least = min((misses for _, misses in tried), key=np.mean)

    def as_good(misses: Array) -> bool:
        loss = np.bincount(test.block, misses - least)[np.unique(test.block)]
        doubt = min(np.sqrt(len(loss)) * loss.std(), 0.2 * least.sum())
        return bool(loss.sum() <= doubt + 1e-3 * least.sum() or misses.mean() <= negligible)

    return next(entry for entry in tried if as_good(entry[1]))
