"""Where each piece of a piecewise model applies: a multinomial logistic regression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from invariant.arrays import Array
from invariant.identify.base import Samples
from invariant.identify.linear import Linear
from invariant.identify.local import neighbours, spacing
from invariant.identify.monomials import Monomials
from invariant.identify.piecewise import Piecewise

_MOST_WEIGHTS = 340
_MOST_REGIONS = 9  # with flat faces: enough for a box in four dimensions, and its outside
_PROGRESS = 0.7  # a richer gate must give this share of the samples to a wrong piece, or fewer
_STRAY = 5e-4  # of the samples: so few on the wrong side do not call for a further region
_NEAR_A_SWITCH = 4  # one sample in so many of a region shows the shape of its edge
# Where pieces meet without a jump, a gate that errs for so few samples, and by so few tolerances on
# average, adds little to the pieces' own error.
_SELDOM, _SLIGHTLY = 0.015, 3
_REASSIGNMENTS = 6  # of the samples among the repeats of their piece

Scored = tuple[Piecewise, Array]  # with the rows that it gives to a wrong piece


def with_gates(
    pieces: tuple[Linear, ...], samples: Samples, least: Array, tolerance: float
) -> list[Piecewise]:
    """The pieces under the gates that suit them, with flat switches or with curved ones.

    `least` is how far the best piece misses each sample.
    """

    def scored(start: Piecewise) -> Scored:
        model = gated(start, samples, tolerance)
        return model, np.flatnonzero(samples.misses(model) > least + tolerance)

    def with_degree(degree: int, weights: Array) -> Scored:
        terms = Monomials(samples.dim, degree)
        gate = Linear(terms, np.pad(weights, ((0, terms.size - len(weights)), (0, 0))))
        return scored(Piecewise(pieces, gate, np.empty(0)))

    flat, few = [with_degree(1, np.zeros((0, len(pieces))))], 1 + _STRAY * len(samples)
    model, wrong = flat[0]
    excess = samples[wrong].misses(model) - least[wrong]
    if len(wrong) < _SELDOM * len(samples) and excess.sum() < _SLIGHTLY * tolerance * len(wrong):
        return [model]
    curved, top = flat[:1], Monomials.at_most(samples.dim, _MOST_WEIGHTS / len(pieces), degree=6)
    for degree in sorted({min(degree, top.degree) for degree in (2, 4, 6)} - {1}):
        if not len(curved[-1][1]) or (len(flat) > 1 and len(flat[-1][1]) <= few):
            break  # spare terms would only bend the switches between the samples
        curved.append(with_degree(degree, curved[-1][0].gate.coefficients))
        if degree > 2 and len(curved[-1][1]) > _PROGRESS * len(curved[-2][1]):
            break
        if degree == 2:
            flat = _in_more_regions(flat[0], curved[-1][0], samples, scored, few)
    # Too few held-out samples lie near a switch to show that a gate is too stiff for it.
    fewest = min(len(wrong) for _, wrong in flat + curved)
    return [model for model, wrong in flat + curved[1:] if len(wrong) <= 4 * fewest + 2]


def _in_more_regions(
    first: Scored,
    curved: Piecewise,
    samples: Samples,
    scored: Callable[[Piecewise], Scored],
    few: float,
) -> list[Scored]:
    """A flat gate, and then one more region at a time, until few rows are wrong or none gains."""
    flat = [first]
    while len(flat[-1][1]) > few and len(flat[-1][0].pieces) < _MOST_REGIONS:
        flat.append(scored(_split(*flat[-1], curved, samples)))
        if len(flat) > 2 and len(flat[-1][1]) > _PROGRESS**0.5 * len(flat[-3][1]):
            break
    return flat


def _split(model: Piecewise, wrong: Array, curved: Piecewise, samples: Samples) -> Piecewise:
    """The model with the region cut in two that errs most and is least convex.

    Under linear scores a region is convex, so a piece that applies in a union of half-spaces needs
    one for each. The cut is across the way in which the normals of a `curved` gate fan out.
    """
    x, normals = samples.points, curved.normals(samples.points)
    owner, near = _owners(model.gate, x, _misses(model, samples)), np.argsort(curved.distances(x))
    cuts = []
    for k in np.unique(owner):
        rows = near[owner[near] == k]
        rows = rows[: 1 + len(rows) // _NEAR_A_SWITCH]
        centre = x[rows].mean(axis=0)
        fanning = (x[rows] - centre).T @ normals[rows] / len(rows)
        rates, ways = np.linalg.eigh(fanning + fanning.T)
        errors = np.sum((owner[wrong] == k) | (model.gate(x[wrong]).argmax(axis=1) == k))
        cuts.append((errors * rates[-1], k, np.r_[-centre @ ways[:, -1], ways[:, -1]]))
    _, k, cut = max(cuts, key=lambda entry: entry[0])
    order = np.insert(np.arange(len(model.pieces)), k, k)
    weights = model.gate.coefficients[:, order]
    weights[:, k] += cut
    gate = replace(model.gate, coefficients=weights)
    return Piecewise(tuple(model.pieces[j] for j in order), gate, np.empty(0))


def gated(model: Piecewise, samples: Samples, tolerance: float) -> Piecewise:
    """The model with its gate fitted to these samples, and each piece limited to its own."""
    misses, gate, numbers = _misses(model, samples), model.gate, model.numbers
    owner = _owners(gate, samples.points, misses)
    for _ in range(_REASSIGNMENTS):
        gate, before = _fit_gate(gate, samples.points, misses, owner, tolerance), owner
        owner = _owners(gate, samples.points, misses)
        if (numbers[owner] == numbers[before])[owner != before].sum() <= len(owner) / 1000:
            break
    owner = numbers[owner]
    owned = [samples[owner == k] if k in owner else samples for k in numbers]
    ranges = np.array([_padded(own.targets, np.ptp(own.targets, axis=0) / 2) for own in owned])
    pad, whole = 4 * spacing(samples.points, samples.points[:200]), np.ptp(samples.points, axis=0)
    boxes = np.array([_padded(own.points, pad) for own in owned])
    small = np.flatnonzero(
        (np.ptp(boxes, axis=1) / whole.clip(1e-9)).clip(max=1).prod(axis=1) < 0.25
    )
    return Piecewise(
        model.pieces, gate, ranges, 0.0, tuple(small.tolist()), boxes[small] if len(small) else None
    )


def _padded(rows: Array, pad: Array | float) -> Array:
    return np.array([rows.min(axis=0) - pad, rows.max(axis=0) + pad])


def kinks(model: Piecewise, samples: Samples) -> Samples:
    """Made-up samples just either side of where two pieces meet, if they do so without a jump.

    That places the switch of a saturation or of friction far better than the gaps between samples.
    """
    first_of_each = np.searchsorted(model.numbers, model.numbers)
    owner, points, targets = first_of_each[model.gate(samples.points).argmax(axis=1)], [], []
    rows = np.argsort(model.distances(samples.points))[:600]
    near = neighbours(samples.points[rows], samples.points[rows], min(8, len(rows)))[1]
    a, b = (
        rows,
        rows[near[np.arange(len(rows)), (owner[rows[near]] != owner[rows, None]).argmax(axis=1)]],
    )
    for i, j in np.unique(np.c_[owner[a], owner[b]][owner[a] != owner[b]], axis=0):
        start, end = (samples.points[ends[(owner[a] == i) & (owner[b] == j)]] for ends in (a, b))
        first, last = (model.pieces[i](at) - model.pieces[j](at) for at in (start, end))
        change = np.square(first - last).sum(axis=1, keepdims=True) + 1e-300
        t = (first * (first - last)).sum(axis=1, keepdims=True) / change
        meet = (
            (np.square(first + t * (last - first)).sum(axis=1, keepdims=True) < 1e-3 * change)
            & (np.abs(t - 0.5) < 0.5)
        )[:, 0]
        for piece, side in ((i, -0.01), (j, 0.01)):
            points.append((start + (t + side) * (end - start))[meet])
            targets.append(model.pieces[piece](points[-1]))
    made = np.vstack([samples.points[:0], *points])
    return Samples(made, np.vstack([samples.targets[:0], *targets]), np.zeros(len(made), int))


def _misses(model: Piecewise, samples: Samples) -> Array:
    """Shape (K, pieces)."""
    return np.column_stack([samples.misses(piece) for piece in model.pieces])


def _owners(gate: Linear, points: Array, misses: Array) -> Array:
    """The piece that explains each point best: of its repeats, the one with the highest score."""
    best = misses == misses.min(axis=1, keepdims=True)
    return np.where(best, gate(points), -np.inf).argmax(axis=1)


def _fit_gate(gate: Linear, points: Array, misses: Array, owner: Array, tolerance: float) -> Linear:
    """Scores, of which the highest marks the owner of a point, or a piece that is about as good.

    Newton's method goes on from `gate`. A piece is kept off a point as firmly as it would harm.
    """
    best = misses.min(axis=1, keepdims=True)
    wanted = np.eye(misses.shape[1])[owner]
    harm = ((misses - best) / (10 * tolerance + 5 * best)).clip(1e-9, 1)
    handicap = np.ascontiguousarray(((1 - wanted) * 4 * np.log(harm)).T)
    stakes = (1 + best[:, 0] / (30 * tolerance)) ** -2  # if no piece explains it, it says little
    values, weights = gate.terms.values(points), gate.coefficients
    ridge = 1e-9 if values.shape[1] <= Monomials(points.shape[1], 2).size else 1e-7

    def loss(weights: Array) -> tuple[float, Array]:
        scores = weights.T @ values.T + handicap
        scores -= scores.max(axis=0)
        odds = np.exp(np.maximum(scores, -50))
        total = odds.sum(axis=0)
        surprise = np.log(total) - scores[owner, np.arange(len(points))]
        return float(stakes @ surprise + ridge / 2 * np.square(weights).sum()), (odds / total).T

    (current, chances), length = loss(weights), 1.0
    for _ in range(40):
        errors = stakes[:, None] * (chances - wanted)
        slope = (values.T @ errors + ridge * weights).T.ravel()
        unsure = np.flatnonzero(stakes * (1 - chances.max(axis=1)) > 1e-5)
        every = -(-len(unsure) // 4000) or 1
        rows = unsure[::every]
        rooted = values[rows] * np.sqrt(every * stakes[rows, None])
        joint = (chances[rows, :, None] * rooted[:, None]).reshape(len(rows), len(slope))
        curvature = ridge * np.eye(len(slope)) - joint.T @ joint
        for k, part in enumerate(np.split(np.arange(len(slope)), misses.shape[1])):
            curvature[np.ix_(part, part)] += (
                joint[:, k * len(weights) : (k + 1) * len(weights)].T @ rooted
            )
        move = np.linalg.solve(curvature, slope).reshape(-1, len(weights)).T
        for length in min(6 * length, 1) * 0.4 ** np.arange(12):  # noqa: B020
            lower, chances = loss(weights - length * move)
            if lower < current:
                break
        else:
            break
        weights, current, gain = weights - length * move, lower, current - lower
        if gain < 2e-3 * current:
            break
    return Linear(gate.terms, weights)
