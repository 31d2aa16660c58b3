"""Piecewise polynomials, for systems that switch or saturate.

Each piece grows from a small patch until it holds every sample that one polynomial explains. A
gate, fitted by multinomial logistic regression, then learns where each piece applies.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from invariant.arrays import Array, in_blocks
from invariant.models.base import Candidate, Model, Samples
from invariant.models.linear import LeastSquares, Linear
from invariant.models.local import fit_local
from invariant.models.monomials import Monomials
from invariant.storage import storable

_MOST_PIECES = 20
_MOST_TERMS = 130
_MOST_GATE_WEIGHTS = 340
_EXACT = 1e-9  # of a typical target: half the samples would give the same pieces


@storable
@dataclass(frozen=True, eq=False)
class Piecewise(Model):
    pieces: tuple[Linear, ...]
    gate: Linear  # the piece with the highest score applies
    ranges: Array  # (pieces, 2, targets): a thin piece is wild a little way from its samples
    lean: float = 0.0  # moves each switch this far, in favour of the later piece if positive

    def __call__(self, points: Array) -> Array:
        return in_blocks(self._predict, points, 32_768)

    def _predict(self, points: Array) -> Array:
        if self.lean:
            first, second, distance = _nearest_switch(self.gate, points)
            chosen = np.where(distance < self.lean * np.sign(second - first), second, first)
        else:
            chosen = self.gate(points).argmax(axis=1)
        result = np.empty((self.pieces[0].coefficients.shape[1], len(points)))
        for number in np.flatnonzero(np.bincount(chosen)):
            rows = np.flatnonzero(chosen == number)
            values = self.pieces[number](points.T.take(rows, axis=1).T)
            result[:, rows] = values.clip(*self.ranges[number]).T
        return result.T


def piecewise(train: Samples, tolerance: float) -> list[Candidate]:
    """`tolerance` is the error up to which a piece explains a sample."""
    train = train.thinned(25_000)
    pieces, tolerances = _grow_pieces(train, tolerance)
    if len(pieces) < 2:
        return []
    terms = Monomials.at_most(train.dim, _MOST_GATE_WEIGHTS / len(pieces), degree=6)
    gated: list[tuple[Piecewise, int]] = []  # with how many samples each gives to a wrong piece
    weights = np.zeros((0, len(pieces)))
    least = np.min([train.misses(piece) for piece in pieces], axis=0)
    for degree in sorted({min(degree, terms.degree) for degree in (1, 2, 4, 6)}):
        gate = Monomials(train.dim, degree)
        start = Linear(gate, np.pad(weights, ((0, gate.size - len(weights)), (0, 0))))
        model = _gated(Piecewise(pieces, start, np.empty(0)), train, tolerance)
        weights = model.gate.coefficients
        gated.append((model, wrong := int((train.misses(model) > least + tolerance).sum())))
        if not wrong:
            break  # spare terms would only bend the switches between the samples
    # Too few held-out samples lie near a switch to show that a gate is too stiff for it.
    fewest = min(wrong for _, wrong in gated)
    name = f"piecewise polynomial with {len(pieces)} pieces"
    return [
        Candidate(name, model, partial(_refit, model, tolerances))
        for model, wrong in gated
        if wrong <= 4 * fewest + 2
    ]


def _refit(
    start: Piecewise, tolerances: Array, samples: Samples, rng: np.random.Generator
) -> tuple[Model, list[Model]]:
    """Rivals put the switches either side of the gate's, or are fitted to half the samples."""

    def fitted(some: Samples) -> Piecewise:
        misses = np.array([some.misses(piece) for piece in start.pieces])
        owner = misses.argmin(axis=0)
        owner[misses.min(axis=0) > 2 * tolerances[owner]] = -1
        pieces = tuple(
            _fit_piece(some[owner == k], tolerances[k])
            if (owner == k).sum() > 2 * some.dim + 2
            else piece
            for k, piece in enumerate(start.pieces)
        )
        return _gated(replace(start, pieces=pieces), some, tolerances[0])

    samples = samples.thinned(40_000)
    model, half = fitted(samples), samples.coin_flips(rng)
    # Even exact samples leave a switch free to move, past about one sample for each weight.
    passed = int(2 * (model.gate.terms.size + 5) * np.sqrt(len(model.pieces) - 1))
    play = float(np.sort(_nearest_switch(model.gate, samples.points)[2])[:passed][-1])
    rivals: list[Model] = [replace(model, lean=play), replace(model, lean=-play)]
    if np.quantile(samples.misses(model), 0.99) > _EXACT * np.abs(samples.targets).mean():
        rivals += [fitted(samples[half]), fitted(samples[~half])]
    return model, rivals


def _nearest_switch(gate: Linear, points: Array) -> tuple[Array, Array, Array]:
    """The piece that applies at each point, the runner-up, and about how far their switch is."""
    scores, rows = gate(points), np.arange(len(points))
    first = scores.argmax(axis=1)
    best, scores[rows, first] = scores[rows, first], -np.inf
    second = scores.argmax(axis=1)
    lead = best - scores[rows, second]
    nudged = (gate(points + h) for h in 1e-6 * np.eye(points.shape[1]))
    rises = [each[rows, first] - each[rows, second] - lead for each in nudged]
    return first, second, 1e-6 * lead / np.linalg.norm(rises, axis=0).clip(1e-100)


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
    near = KDTree(samples.points, balanced_tree=False).query(seeds, size)[1]
    planes = fit_local(samples, seeds, Monomials(samples.dim, 1), size).coefficients
    offsets = samples.points[near] - seeds[:, None]
    misses = planes[:, :1] + offsets @ planes[:, 1:] - samples.targets[near]
    return near[np.abs(misses).max(axis=(1, 2)).argmin()]


def _fit_piece(members: Samples, tolerance: float) -> Linear:
    """The lowest degree that fits well, since that reaches furthest beyond the members."""
    members = members.thinned(1500)
    for size in (30, _MOST_TERMS):
        top = Monomials.at_most(members.dim, min(size, len(members) / 1.8), degree=10)
        fits = LeastSquares(top, members.points, members.targets, ridge=1e-9)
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
    return Linear(terms, fits.coefficients(terms.size))


def _gated(model: Piecewise, samples: Samples, tolerance: float) -> Piecewise:
    """Fit the gate by Newton's method. A piece is kept off a sample as firmly as it would harm."""
    misses = np.column_stack([samples.misses(piece) for piece in model.pieces])
    best = misses.min(axis=1, keepdims=True)
    wanted = np.eye(misses.shape[1])[misses.argmin(axis=1)]
    harm = ((misses - best) / (10 * tolerance + 5 * best)).clip(1e-9, 1)
    handicap = ((1 - wanted) * 4 * np.log(harm)).T
    stakes = (1 + best[:, 0] / (30 * tolerance)) ** -2  # if no piece explains it, it says little
    values, weights = model.gate.terms.values(samples.points), model.gate.coefficients
    ridge = 1e-9 if values.shape[1] <= Monomials(samples.dim, 2).size else 1e-7

    def loss(weights: Array) -> tuple[float, Array]:
        chances = softmax(weights.T @ values.T + handicap, axis=0).T
        surprise = -np.log(np.einsum("kp,kp->k", chances, wanted).clip(1e-300))
        return float(stakes @ surprise + ridge / 2 * np.square(weights).sum()), chances

    current, chances = loss(weights)
    for _ in range(40):
        errors = stakes[:, None] * (chances - wanted)
        slope = (values.T @ errors + ridge * weights).T.ravel()
        unsure = np.flatnonzero(stakes * (1 - chances.max(axis=1)) > 1e-5)
        every = -(-len(unsure) // 4000) or 1
        rows = unsure[::every]
        rooted = values[rows] * np.sqrt(every * stakes[rows, None])
        joint = (chances[rows, :, None] * rooted[:, None]).reshape(len(rows), len(slope))
        curvature = ridge * np.eye(len(slope)) - joint.T @ joint
        for k, part in enumerate(np.split(np.arange(len(slope)), len(model.pieces))):
            curvature[np.ix_(part, part)] += (
                joint[:, k * len(weights) : (k + 1) * len(weights)].T @ rooted
            )
        move = np.linalg.solve(curvature, slope).reshape(-1, len(weights)).T
        for length in 0.4 ** np.arange(12):
            lower, chances = loss(weights - length * move)
            if lower < current:
                break
        else:
            break
        weights, current, gain = weights - length * move, lower, current - lower
        if gain < 2e-3 * current:
            break
    owned = [samples.targets[own > 0] if own.any() else samples.targets for own in wanted.T]
    ranges = [[t.min(axis=0) - (pad := np.ptp(t, axis=0) / 2), t.max(axis=0) + pad] for t in owned]
    return Piecewise(model.pieces, Linear(model.gate.terms, weights), np.array(ranges))
