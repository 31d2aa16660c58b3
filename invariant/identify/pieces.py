"""Fitting piecewise polynomials.

Each piece grows from a small patch until it holds every sample that one polynomial explains. A
gate then learns where each piece applies.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple, replace
from functools import partial

import numpy as np

from invariant.arrays import Array
from invariant.dynamics import Model
from invariant.identify.base import Candidate, Refitted, Samples
from invariant.identify.gate import gated, kinks, with_gates
from invariant.identify.linear import LeastSquares, Linear, trimmed
from invariant.identify.local import fit_local
from invariant.identify.monomials import Monomials
from invariant.identify.piecewise import Piecewise

_MOST_PIECES = 20
_HEAVY_TAIL = 4  # times the median miss, which one miss in a hundred exceeds. Noise stays below it
_HOPELESS = 4  # times the best error so far, which another tolerance does not make up
_NO_WORSE = 1.2  # times the mean miss
_MOST_TERMS = 130


def piecewise(train: Samples, misses: Array) -> Iterator[list[Candidate]]:
    """Tried where most places are easy to fit and a few are hard, as at a switch."""
    error, floor = misses.mean(), _local_error(train)
    if floor < np.median(misses) / 2 or np.quantile(misses, 0.99) > _HEAVY_TAIL * np.median(misses):
        floor = min(floor, np.median(misses))
        batch: list[Candidate] = []
        # Growth is greedy. Where it leaves rows with no piece, another tolerance often does not.
        for tolerance in max(2.5 * floor, error / 50) * np.array([1, 3, 0.4]):
            found, least = _candidates(train, tolerance, error)
            batch += found
            if not found or least < max(2 * floor, tolerance / 5):
                break
        yield batch
        if floor < error / 3000:  # the pieces may be exact
            yield _candidates(train, max(3 * floor, error / 1e4), error)[0]


def _local_error(samples: Samples) -> float:
    """The median error of polynomials through the neighbours of some samples."""
    terms = Monomials.at_most(samples.dim, min(28, len(samples) / 100), degree=2)
    some, rest = (
        samples[np.arange(len(samples)) % 10 == 0].thinned(300),
        samples[np.arange(len(samples)) % 10 > 0],
    )
    count = min(2 * terms.size + 2, len(rest))
    local = fit_local(rest.thinned(25_000), some.points, terms, count)[0]
    return float(np.median(some.misses(local)))


def _candidates(train: Samples, tolerance: float, to_beat: float) -> tuple[list[Candidate], float]:
    """With their error under a perfect gate. A piece explains a sample up to `tolerance`."""
    train = train.thinned(16_000)
    pieces, tolerances = _grow_pieces(train, tolerance)
    if len(pieces) < 2:
        return [], np.inf
    least = np.min([train.misses(piece) for piece in pieces], axis=0)
    error = float(least.mean())
    models = with_gates(pieces, train, least, tolerance) if error <= _HOPELESS * to_beat else []
    name = f"piecewise polynomial with {len(pieces)} pieces"
    return [Candidate(name, each, partial(_refit, each, tolerances)) for each in models], error


def _refit(start: Piecewise, tolerances: Array, samples: Samples) -> Refitted:
    """Its members put the switches either side of the gate's."""
    samples = samples.thinned(30_000)
    numbers = start.numbers
    pieces = [start.pieces[k] for k in np.unique(numbers, return_index=True)[1]]
    misses = np.array([samples.misses(piece) for piece in pieces])
    owner = misses.argmin(axis=0)
    owner[misses.min(axis=0) > 2 * tolerances[owner]] = -1
    pieces = [
        _fit_piece(samples[owner == k], tolerances[k])
        if (owner == k).sum() > 2 * samples.dim + 2
        else piece
        for k, piece in enumerate(pieces)
    ]
    model = gated(replace(start, pieces=tuple(pieces[k] for k in numbers)), samples, tolerances[0])
    if len(made := kinks(model, samples)):
        both = Samples(
            *(np.concatenate(parts) for parts in zip(astuple(samples), astuple(made), strict=True))
        )
        before, least = samples.misses(model), 1e-3 * tolerances[0]
        sharper = gated(model, both, least + np.quantile(before, 0.9))
        # So fine a tolerance neglects the samples of inexact pieces, which may go to a wild one.
        if samples.misses(sharper).mean() <= _NO_WORSE * before.mean() + least:
            model = sharper
    # Even exact samples leave a switch free to move, past about one sample for each weight.
    passed = int(3 * (model.gate.terms.size + 5) * np.sqrt(len(numbers) - 1))
    play = float(np.sort(model.distances(samples.points))[:passed][-1])
    fits = [LeastSquares(piece.terms, samples[owner == k], 1e-6) for k, piece in enumerate(pieces)]

    def fit_to(targets: Array) -> Model:
        others = [
            fit.fit_to(targets[owner == k]) if len(fit.samples) > 2 * fit.terms.size else pieces[k]
            for k, fit in enumerate(fits)
        ]
        return replace(model, pieces=tuple(others[k] for k in numbers))

    leaning = replace(model, lean=play), replace(model, lean=-play)
    return Refitted(model, model, samples, fit_to, leaning)


def _grow_pieces(samples: Samples, finest: float) -> tuple[tuple[Linear, ...], Array]:
    """Pieces, and the tolerance of each. Slivers with few samples get a coarser one."""
    pieces: list[Linear] = []
    tolerances: list[float] = []
    patch = 2 * samples.dim + 3
    for tolerance in finest * 4.0 ** np.arange(4):
        untried, failures = np.ones(len(samples), bool), 0
        while len(pieces) < _MOST_PIECES and failures < 3 and untried.sum() > patch:
            members = _flattest_patch(samples, untried, patch)
            untried[members] = False
            piece, members = _grow(samples, members, tolerance)
            if len(members) < max(2 * patch, len(samples) / 20):
                failures += 1
                continue
            pieces.append(piece)
            tolerances.append(tolerance)
            rest = np.delete(np.arange(len(samples)), members)
            samples, untried = samples[rest], untried[rest]
    if pieces and samples.dim + 2 <= len(samples) < 4 * patch:  # such as a few bounces in a log
        pieces.append(trimmed(Monomials(samples.dim, 1), samples)[0])
        tolerances.append(max(3 * float(np.median(samples.misses(pieces[-1]))), finest))
    return tuple(pieces), np.array(tolerances)


def _grow(samples: Samples, members: Array, tolerance: float) -> tuple[Linear, Array]:
    while True:
        piece = _fit_piece(samples[members], tolerance)
        grown = np.flatnonzero(samples.misses(piece) < tolerance)
        if len(grown) <= 1.005 * len(members):
            return piece, grown
        members = grown


def _flattest_patch(samples: Samples, untried: Array, size: int) -> Array:
    """The neighbours that a plane fits best: they are unlikely to straddle a switch."""
    seeds = samples[untried].thinned(200).points
    local, near = fit_local(samples, seeds, Monomials(samples.dim, 1), size)
    planes = local.coefficients
    offsets = samples.points[near] - seeds[:, None]
    misses = planes[:, :1] + offsets @ planes[:, 1:] - samples.targets[near]
    return near[np.abs(misses).max(axis=(1, 2)).argmin()]


def _fit_piece(members: Samples, tolerance: float) -> Linear:
    """The lowest degree that fits well, since that reaches furthest beyond the members."""
    members = members.thinned(1500)
    for size in (30, _MOST_TERMS):
        top = Monomials.at_most(members.dim, min(size, len(members) / 1.8), degree=10)
        fits = LeastSquares(top, members, ridge=1e-9)
        ladder = [Monomials(top.dim, degree) for degree in range(1, top.degree + 1)]
        errors = np.array(
            [
                np.sqrt(fits.squared_error(terms.size).sum() * len(members))
                / max(len(members) - terms.size, 1)
                for terms in ladder
            ]
        )
        if errors.min() < tolerance / 30 or len(members) < 2 * size:
            break
    terms = ladder[np.argmax(errors <= max(tolerance / 30, 1.05 * errors.min()))]
    return fits.model(terms)
