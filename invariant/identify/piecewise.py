"""Piecewise polynomials, for systems that switch or saturate.

Each piece grows from a small patch until it holds every sample that one polynomial explains. A
gate, fitted by multinomial logistic regression, then learns where each piece applies.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from invariant.arrays import Array, blocks, by_columns, chosen, clip, in_blocks, pick
from invariant.dynamics import Model
from invariant.identify.base import Candidate, Refitted, Samples
from invariant.identify.gate import fit_gate
from invariant.identify.linear import LeastSquares, Linear, Terms, trimmed
from invariant.identify.local import fit_local, neighbours, spacing
from invariant.identify.monomials import Monomials

_MOST_PIECES = 20
_HEAVY_TAIL = 4  # times the median miss, which one miss in a hundred exceeds. Noise stays below it
_HOPELESS = 4  # times the best error so far, which another tolerance does not make up
_MOST_TERMS = 130
_MOST_GATE_WEIGHTS = 340
_IN_SMALL_BATCHES = 1.6  # times the cost: a look-ahead makes most calls on under 2,000 rows
_FEW_PRODUCTS = 6e5  # with fewer, one product for all pieces is quicker than sorting the rows


@dataclass(frozen=True, eq=False)
class Piecewise(Model):
    pieces: tuple[Linear, ...]
    gate: Linear  # the piece with the highest score applies
    ranges: Array  # (pieces, 2, targets): a thin piece is wild a little way from its samples
    lean: float = 0.0  # moves each switch this far, in favour of the later piece if positive
    # The small pieces, and a box (2, axes) for each: a gate may give one a patch far from its own.
    small: tuple[int, ...] = ()
    boxes: Array | None = None

    def __call__(self, points: Array) -> Array:
        index = in_blocks(self._piece, points, 4 * self.gate.terms.block)
        if not isinstance(index, np.ndarray):  # it is being traced, so every piece may apply
            table = self._terms.values(points).T
            return chosen(
                np.stack([self._values(k, table) for k in range(len(self.pieces))]), index
            ).T
        if 0 < len(points) * self._weights.size < _FEW_PRODUCTS:
            every = self._weights @ self._terms.values(points).T
            own = every.reshape(len(self.pieces), -1, len(points))[index, :, np.arange(len(points))]
            return by_columns(clip(own, self.ranges[index, 0], self.ranges[index, 1]))
        # Sorted by piece, the rows need no further copies.
        order = index.astype(np.uint8).argsort(kind="stable")
        index, points = index[order], pick(points, order)
        values = np.empty((self.ranges.shape[2], len(points)), points.dtype)
        for rows in blocks(len(points), self._terms.block):
            table, own = self._terms.values(points[rows]).T, values[:, rows]
            ends = index[rows].searchsorted(np.arange(len(self.pieces) + 1)).tolist()
            for piece, (start, stop) in zip(self.pieces, pairwise(ends), strict=True):
                if stop > start:
                    terms = table[: piece.terms.size, start:stop]
                    np.matmul(piece.coefficients.T, terms, out=own[:, start:stop])
        counts = np.bincount(index, minlength=len(self.pieces))
        values = clip(values, *self.ranges.transpose(1, 2, 0).repeat(counts, axis=2))
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return pick(values.T, places)

    @property
    def cost(self) -> float:
        slopes = (2 + len(self._slopes) // len(self.pieces)) * bool(self.lean)
        gate = len(self.pieces) * (8 + slopes) + self.gate.cost * (1 + slopes)
        return _IN_SMALL_BATCHES * (1.5 * self._terms.size + gate)

    def distances(self, points: Array) -> Array:
        """About how far each point is from the nearest switch."""
        table = self.gate.terms.values(points).T
        return self._nearest_switch(self._scores(points, table), table)[2]

    @cached_property
    def _terms(self) -> Terms:
        """The terms of each piece lead these."""
        return max((piece.terms for piece in self.pieces), key=lambda terms: terms.size)

    @cached_property
    def _weights(self) -> Array:
        """The coefficients of all pieces, shape (pieces · targets, terms)."""
        size, own = self._terms.size, (piece.coefficients.T for piece in self.pieces)
        return np.vstack([np.pad(each, ((0, 0), (0, size - each.shape[1]))) for each in own])

    @cached_property
    def _slopes(self) -> Array:
        """Coefficients of the scores' slopes, shape (pieces · axes, terms)."""
        terms = self.gate.terms
        assert isinstance(terms, Monomials)
        slopes = np.array(
            [terms.derivative(axis) @ self.gate.coefficients for axis in range(terms.dim)]
        )
        return slopes.transpose(2, 0, 1).reshape(-1, terms.size)

    def _piece(self, points: Array) -> Array:
        table = self.gate.terms.values(points).T.real
        scores = self._scores(points, table)
        if not self.lean:
            return scores.argmax(axis=0)
        first, second, distance = self._nearest_switch(scores, table)
        return np.where(distance < np.where(first < second, self.lean, -self.lean), second, first)

    def _values(self, piece: int, table: Array) -> Array:
        weights, (low, high) = self.pieces[piece].coefficients, self.ranges[piece, :, :, None]
        return clip(weights.T @ table[: len(weights)], low, high)

    def _scores(self, points: Array, table: Array) -> Array:
        scores = self.gate.coefficients.T @ table
        if self.boxes is not None:
            x, small = by_columns(points).T.real, list(self.small)
            outside = np.maximum(self.boxes[:, 0, :, None] - x, x - self.boxes[:, 1, :, None]).max(
                axis=1
            )
            scores[small] = np.where(outside > 0, -1e100, scores[small])
        return scores

    def _nearest_switch(self, scores: Array, table: Array) -> tuple[Array, Array, Array]:
        """The piece that applies, the runner-up, and about how far their switch is."""
        first, best = scores.argmax(axis=0), scores.max(axis=0)
        others = np.where(scores < best, scores, -1e200)
        second, slopes = others.argmax(axis=0), self._slopes @ table
        slopes = slopes.reshape(len(scores), len(slopes) // len(scores), table.shape[1])
        steepness = np.square(chosen(slopes, first) - chosen(slopes, second)).sum(axis=0)
        return first, second, (best - others.max(axis=0)) / np.sqrt(steepness + 1e-100)


def piecewise(train: Samples, misses: Array) -> Iterator[list[Candidate]]:
    """Tried where most places are easy to fit and a few are hard, as at a switch."""
    error, floor = misses.mean(), _local_error(train)
    if floor < np.median(misses) / 2 or np.quantile(misses, 0.99) > _HEAVY_TAIL * np.median(misses):
        floor = min(floor, np.median(misses))
        batch: list[Candidate] = []
        # Growth is greedy. Where it leaves rows with no piece, another tolerance often does not.
        for tolerance in max(2.5 * floor, error / 50) * np.array([1, 3, 0.4]):
            batch += (found := _candidates(train, tolerance, error))
            if not found or train.misses(found[-1].model).mean() < max(2 * floor, tolerance / 5):
                break
        yield batch
        if floor < error / 3000:  # the pieces may be exact
            yield _candidates(train, max(3 * floor, error / 1e4), error)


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


def _candidates(train: Samples, tolerance: float, to_beat: float) -> list[Candidate]:
    """`tolerance` is the error up to which a piece explains a sample."""
    train = train.thinned(16_000)
    pieces, tolerances = _grow_pieces(train, tolerance)
    if len(pieces) < 2:
        return []
    terms = Monomials.at_most(train.dim, _MOST_GATE_WEIGHTS / len(pieces), degree=6)
    gated: list[tuple[Piecewise, int]] = []  # with how many samples each gives to a wrong piece
    weights = np.zeros((0, len(pieces)))
    least = np.min([train.misses(piece) for piece in pieces], axis=0)
    if least.mean() > _HOPELESS * to_beat:  # even with a perfect gate
        return []
    for degree in sorted({min(degree, terms.degree) for degree in (1, 2, 4, 6)}):
        gate = Monomials(train.dim, degree)
        start = Linear(gate, np.pad(weights, ((0, gate.size - len(weights)), (0, 0))))
        model = _gated(Piecewise(pieces, start, np.empty(0)), train, tolerance)
        weights = model.gate.coefficients
        gated.append((model, wrong := int((train.misses(model) > least + tolerance).sum())))
        if not wrong or (degree > 2 and wrong > 0.7 * gated[-2][1]):
            break  # spare terms would only bend the switches between the samples
    # Too few held-out samples lie near a switch to show that a gate is too stiff for it.
    fewest = min(wrong for _, wrong in gated)
    name = f"piecewise polynomial with {len(pieces)} pieces"
    return [
        Candidate(name, model, partial(_refit, model, tolerances))
        for model, wrong in gated
        if wrong <= 4 * fewest + 2
    ]


def _refit(start: Piecewise, tolerances: Array, samples: Samples) -> Refitted:
    """Its members put the switches either side of the gate's."""
    samples = samples.thinned(30_000)
    misses = np.array([samples.misses(piece) for piece in start.pieces])
    owner = misses.argmin(axis=0)
    owner[misses.min(axis=0) > 2 * tolerances[owner]] = -1
    pieces = tuple(
        _fit_piece(samples[owner == k], tolerances[k])
        if (owner == k).sum() > 2 * samples.dim + 2
        else piece
        for k, piece in enumerate(start.pieces)
    )
    model = _gated(replace(start, pieces=pieces), samples, tolerances[0])
    if len(kinks := _kinks(model, samples)):
        both = Samples(
            *(np.concatenate(parts) for parts in zip(astuple(samples), astuple(kinks), strict=True))
        )
        model = _gated(model, both, 1e-3 * tolerances[0] + np.quantile(samples.misses(model), 0.9))
    # Even exact samples leave a switch free to move, past about one sample for each weight.
    passed = int(3 * (model.gate.terms.size + 5) * np.sqrt(len(pieces) - 1))
    play = float(np.sort(model.distances(samples.points))[:passed][-1])
    fits = [LeastSquares(piece.terms, samples[owner == k], 1e-6) for k, piece in enumerate(pieces)]

    def fit_to(targets: Array) -> Model:
        others = (
            fit.fit_to(targets[owner == k]) if len(fit.samples) > 2 * fit.terms.size else pieces[k]
            for k, fit in enumerate(fits)
        )
        return replace(model, pieces=tuple(others))

    leaning = replace(model, lean=play), replace(model, lean=-play)
    return Refitted(model, model, samples, fit_to, leaning)


def _kinks(model: Piecewise, samples: Samples) -> Samples:
    """Made-up samples just either side of where two pieces meet, if they do so without a jump.

    That places the switch of a saturation or of friction far better than the gaps between samples.
    """
    owner, points, targets = model.gate(samples.points).argmax(axis=1), [], []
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


def _gated(model: Piecewise, samples: Samples, tolerance: float) -> Piecewise:
    misses = np.column_stack([samples.misses(piece) for piece in model.pieces])
    owner = misses.argmin(axis=1)
    owned = [samples[owner == k] if k in owner else samples for k in range(len(model.pieces))]
    ranges = np.array([_padded(own.targets, np.ptp(own.targets, axis=0) / 2) for own in owned])
    pad, whole = 4 * spacing(samples.points, samples.points[:200]), np.ptp(samples.points, axis=0)
    boxes = np.array([_padded(own.points, pad) for own in owned])
    small = np.flatnonzero(
        (np.ptp(boxes, axis=1) / whole.clip(1e-9)).clip(max=1).prod(axis=1) < 0.25
    )
    gate = fit_gate(model.gate, samples.points, misses, tolerance)
    return Piecewise(
        model.pieces, gate, ranges, 0.0, tuple(small.tolist()), boxes[small] if len(small) else None
    )


def _padded(rows: Array, pad: Array | float) -> Array:
    return np.array([rows.min(axis=0) - pad, rows.max(axis=0) + pad])
