"""Taking the sensor noise out of runs."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.linalg import solveh_banded

from invariant.arrays import Array
from invariant.dynamics import Model
from invariant.identify.base import Samples
from invariant.identify.pairs import Pairs
from invariant.identify.polynomials import rough_model
from invariant.identify.ridge import Ridge, ridge_networks, trained
from invariant.identify.runs import growth

_SPANS = (2, 4, 8, 16, 32)  # rows over which readings may be smoothed
_SMOOTHED_TRAVEL = 0.4  # half-widths that a state may move in such a span
_CANCELLING = 1.8  # growth of the summed residuals: that of pure sensor noise is 1
_PASSES = 4  # each with a better rough model
_NETWORKS = 3  # of up to eight units, which is enough for a few saturations or stops
_JUDGED_ROWS, _ITERATIONS = 20_000, 10
_CLEARLY = 10  # in Akaike's criterion: the usual difference that leaves the worse model no support
_FILTER_MEMORY = 4  # rows: over more, the sums of a filter's noise have stopped growing
_LEVELLED = 1.3  # times their size then, below which they count as not growing
_END_ROWS = 2  # of a run, in which a filter's noise is largest
_MOST_AT_ENDS = 0.2  # of the rows: shorter runs cannot spare them
_NEXT_ROWS = 6  # that those are compared with
_NOISY_END = 6.0  # times their mean square, which chance alone seldom gives at both ends


def filtered_axes(pairs: Pairs) -> tuple[Array, Array]:
    """Which axes are much noisier at both ends of the runs, and the rows at those ends.

    That marks the noise of a filter that looks both ways, as for rates from positions. Nothing in
    the system itself can foresee the end of a run.
    """
    starts = np.flatnonzero(~pairs.follows)
    lasts, row = np.r_[starts[1:], len(pairs)] - 1, np.arange(len(pairs))
    ends = np.minimum(row - starts[pairs.run], lasts[pairs.run] - row) < _END_ROWS
    long = lasts - starts > 2 * (_END_ROWS + _NEXT_ROWS)
    if not long.any() or ends.mean() > _MOST_AT_ENDS:
        return np.zeros(pairs.z.shape[1], bool), ends & False
    samples, inwards = pairs.samples(), np.arange(_END_ROWS + _NEXT_ROWS)[:, None]
    squares = np.square(samples.residuals(rough_model(samples)))
    rows = np.array([starts[long] + inwards, lasts[long] - inwards])
    usual = np.maximum(squares[rows[:, _END_ROWS:]].mean(axis=(1, 2)), squares.mean(axis=0))
    filtered = (squares[rows[:, 0]].mean(axis=1) > _NOISY_END * usual + 1e-20).all(axis=0)
    return filtered, ends & filtered.any()


def denoised(pairs: Pairs, filtered: Array) -> Pairs:
    """The runs without their sensor noise, on the axes where it outweighs all else.

    A rough model accounts for the motion, and Whittaker's smoother takes the noise out of the sum
    of its residuals. A model that is fitted to the result is in effect judged over many steps.
    On the `filtered` axes the noise has a memory, so that it cancels only over longer spans.
    """
    clean = pairs
    for _ in range(_PASSES):
        samples = clean.samples()
        if (clean := _smoothed(pairs, rough_model(samples)(samples.points), filtered)) is pairs:
            return pairs
    # The result takes after the rough model. What that cannot follow shows only in the raw moves.
    raw = replace(clean.samples(), targets=pairs.moves)
    kinked = _with_kinks(raw.thinned(_JUDGED_ROWS))
    return _smoothed(pairs, kinked(raw.points), filtered) if kinked else clean


def _with_kinks(samples: Samples) -> Model | None:
    """A small ridge network, if Akaike's criterion clearly prefers one to a polynomial."""

    def criterion(model: Model, weights: int) -> float:
        errors = np.square(samples.residuals(model)).sum(axis=0) + 1e-300
        return float(len(samples) * np.log(errors).sum() + 2 * weights)

    scores = {}
    for (candidate,) in islice(ridge_networks(samples, np.empty(0)), _NETWORKS):
        assert isinstance(candidate.model, Ridge)
        network = trained(candidate.model, samples, _ITERATIONS)
        scores[network] = criterion(network, network.weights + network.output.size)
    smooth = rough_model(samples)
    to_beat = criterion(smooth, int(np.count_nonzero(smooth.coefficients))) - _CLEARLY
    best = min(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] < to_beat else None


def _smoothed(pairs: Pairs, motion: Array, filtered: Array) -> Pairs:
    """`motion` is a model's move for each pair. With no noise to take out, the same pairs."""
    residuals, spans = pairs.moves - motion, np.zeros(pairs.z.shape[1])
    pace = np.median(np.linalg.norm(motion, axis=1))
    for span in _SPANS:
        if span * pace < _SMOOTHED_TRAVEL:
            widest_so_far = spans == (span // 2 if span > 2 else 0)
            spans[widest_so_far & (growth(pairs, residuals, span) < _CANCELLING)] = span
            if span > _FILTER_MEMORY and filtered.any():
                earlier = growth(pairs, residuals, max(span // 4, _FILTER_MEMORY))
                spans[filtered & (growth(pairs, residuals, span) < _LEVELLED * earlier)] = span
    if not spans.any() or np.abs(residuals).mean() < 1e-6 * pace:
        return pairs
    # Each run has one more reading than pairs, and each pair starts at one of these.
    at = np.arange(len(pairs)) + pairs.run
    totals = np.zeros((at[-1] + 2, len(spans)))
    totals[at + 1] = residuals
    totals, noise = totals.cumsum(axis=0), np.zeros(totals.shape)
    for axis in np.flatnonzero(spans):
        smooth = _whittaker(totals[:, axis], at[pairs.follows], spans[axis])
        noise[:, axis] = totals[:, axis] - smooth
    return replace(pairs, z=pairs.z - noise[at], moves=pairs.moves - noise[at + 1] + noise[at])


def _whittaker(values: Array, middles: Array, span: float) -> Array:
    """The nearest series whose second differences, at these places, are small."""
    weights = np.zeros(len(values))
    weights[middles] = (span / 2) ** 4
    before, after = np.roll(weights, 1), np.roll(weights, -1)
    bands = [1 + before + 4 * weights + after, -2 * (weights + after), after]
    return solveh_banded(np.array(bands), values, lower=True)
