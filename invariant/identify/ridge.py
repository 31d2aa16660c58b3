"""Small networks of ridge functions √(1 + (w·x + b)²), which are grown a few units at a time.

With small weights a unit is smooth, and with large ones it is the kink of a saturation. Each layer
of a cascade sees the point and all earlier units, as nested saturations need. The weights are
fitted by the Levenberg-Marquardt method with variable projection (Kaufman's form).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from invariant.arrays import Array, times
from invariant.dynamics import Model
from invariant.identify.base import Candidate, Refitted, Samples
from invariant.identify.linear import best_columns

# The units that are added in turn, by batches: to a single layer, or as the layers of a cascade.
_WIDENING = ((2,), (2,), (4,), (8,), (16,), (16,))
_LAYERS = ((2, 2), (2, 2), (3, 3), (4, 4), (4,))
_HARD = 0.01  # of a typical target: a cascade is slow to fit, so it is tried only above this error
_MOST_WEIGHTS = 560  # in the hidden layers
_ROWS, _ITERATIONS = 3000, 25
_CASCADE_EFFORT = 0.65  # of both, for each layer, as every later layer trains it further
_STALLED = 0.99  # of the squared error: a step that leaves more has gained nothing
# A cascade's weight decay, times the share of the targets that is still unexplained. Without it,
# training ends early among large units that cancel each other.
_DECAY = 5e-3
_TRIES = 200  # random units, of which the best are added
_FAINT = 0.03  # of the strongest: a direction of the targets that the units hardly move


@dataclass(frozen=True, eq=False)
class Ridge(Model):
    layers: tuple[Array, ...]  # each (1 + axes + earlier units, units), with the biases first
    output: Array  # (1 + axes + all units, targets)

    def __call__(self, points: Array) -> Array:
        return times(_features(points, self.layers).T, self.output)

    @property
    def weights(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def cost(self) -> float:
        return 2 * len(self.output) + 0.04 * (self.weights + self.output.size)


def ridge_networks(train: Samples, misses: Array) -> Iterator[list[Candidate]]:
    return _networks(train, _WIDENING, cascade=False)


def cascade_networks(train: Samples, misses: Array, seed: int = 0) -> Iterator[list[Candidate]]:
    hard = misses.mean() > _HARD * np.linalg.norm(train.targets, axis=1).mean()
    return _networks(train, _LAYERS if hard else (), cascade=True, seed=seed)


def _networks(
    train: Samples, batches: tuple[tuple[int, ...], ...], cascade: bool, seed: int = 0
) -> Iterator[list[Candidate]]:
    effort, rng = _CASCADE_EFFORT if cascade else 1, np.random.default_rng(seed)
    some = train.thinned(int(effort * _ROWS))
    model = _Fit((), some).model
    for widths in batches:
        batch = []
        for width in widths:
            model = _grown(model, some, width, cascade, rng)
            if model.weights > min(_MOST_WEIGHTS, len(some) / 1.5):
                break
            model = trained(model, some, int(effort * _ITERATIONS))
            units = len(model.output) - 1 - train.dim
            name = f"{'cascade' if cascade else 'network'} of {units} ridge functions"
            batch.append(Candidate(name, model, partial(_refit, model)))
        if batch:
            yield batch
        if len(batch) < len(widths):
            return


def _refit(start: Ridge, samples: Samples) -> Refitted:
    samples = samples.thinned(max(int(1e9 / start.weights**2), 2 * _ROWS))
    model = trained(start, samples, _ITERATIONS // 2)
    richer = _grown(
        model, samples, 2 + len(model.output) // 8, len(model.layers) > 1, np.random.default_rng(0)
    )
    fit = _Fit(richer.layers, samples)

    def fit_to(targets: Array) -> Model:
        other = _Fit(richer.layers, replace(samples, targets=targets))
        return other.improved(fit.curvature, 1e-3)[0].model

    return Refitted(model, richer, samples, fit_to)


def _features(points: Array, layers: tuple[Array, ...]) -> Array:
    """Rows for 1, the axes and the units."""
    at = 1 + points.shape[1]
    size = at + sum(layer.shape[1] for layer in layers)
    table = np.empty_like(points, shape=(size, len(points)), order="C")
    table[0], table[1:at] = 1, points.T
    for layer in layers:
        np.sqrt(1 + np.square(layer.T @ table[:at]), out=table[at : (at := at + layer.shape[1])])
    return table


class _Fit:
    """The best output weights for some layers, and how the error changes with the layers.

    The error includes `decay` times the squares of what each unit adds to the output.
    """

    def __init__(self, layers: tuple[Array, ...], samples: Samples, decay: float = 0.0) -> None:
        self.layers, self.samples, self.decay = layers, samples, decay
        self.features = features = _features(samples.points, layers)
        gram = features @ features.T
        penalties = decay * (gram.diagonal() - gram[0] ** 2 / len(samples)).clip(0)
        penalties[: 1 + samples.dim] = 0
        self.inverse = np.linalg.inv(gram + np.diag(penalties + 1e-13 * (gram.diagonal() + 1)))
        output = self.inverse @ (features @ samples.targets)
        left = features @ (samples.targets - features.T @ output) - penalties[:, None] * output
        output += self.inverse @ left  # iterative refinement
        self.model, self.residuals = Ridge(layers, output), samples.targets - features.T @ output
        self.error = np.square(self.residuals).sum() + penalties @ np.square(output).sum(axis=1)

    @cached_property
    def curvature(self) -> Array:
        """The Gauss-Newton matrix of the layers' weights, with the output weights eliminated."""
        units, output = slice(1 + self.samples.dim, None), self.model.output

        def along(adjoint: Array) -> Array:
            pulls = self._back(adjoint[:, None].repeat(len(self.samples), axis=1))
            slopes = np.vstack(
                [(seen[:, None] * pull).reshape(-1, pull.shape[1]) for seen, pull in pulls]
            )
            shared = slopes @ self.features.T
            return slopes @ slopes.T - shared @ self.inverse @ shared.T

        if (
            len(self.layers) == 1
        ):  # then a unit's slopes are the same for all targets, up to a factor
            return along(np.ones(len(output))) * np.tile(
                output[units] @ output[units].T, (units.start,) * 2
            )
        reach = output[units] * self.features[units].std(axis=1)[:, None]
        _, strengths, directions = np.linalg.svd(reach, full_matrices=False)
        return np.sum(
            [along(output @ each) for each in directions[strengths >= _FAINT * strengths[0]]],
            axis=0,
        )

    def improved(self, curvature: Array, damping: float) -> tuple[_Fit, float]:
        """One step, and the damping that it took. If none lowers the error, this fit itself."""
        pulls = self._back(self.model.output @ self.residuals.T)
        descent = np.concatenate([(seen @ pull.T).ravel() for seen, pull in pulls])
        scale = np.diag(np.abs(curvature.diagonal()) + 1e-6 * np.abs(curvature).max() + 1e-300)
        edges = np.cumsum([layer.size for layer in self.layers])
        for trial in damping * 5.0 ** np.arange(8):
            moves = np.split(np.linalg.solve(curvature + trial * scale, descent), edges)
            layers = (
                each + move.reshape(each.shape)
                for each, move in zip(self.layers, moves, strict=False)
            )
            if (fit := _Fit(tuple(layers), self.samples, self.decay)).error < self.error:
                return fit, trial
        return self, damping

    def _back(self, adjoint: Array) -> list[tuple[Array, Array]]:
        """Backpropagation: for each layer, what it sees and the slope for each of its sums."""
        pulls = []
        for layer in reversed(self.layers):
            seen, own = self.features[: len(layer)], slice(len(layer), sum(layer.shape))
            pull = adjoint[own] * (layer.T @ seen) / self.features[own]
            adjoint[: len(layer)] += layer @ pull
            pulls.append((seen, pull))
        return pulls[::-1]


def _grown(
    model: Ridge, samples: Samples, width: int, cascade: bool, rng: np.random.Generator
) -> Ridge:
    """More units: those among many random ones that best explain what is left."""
    fit, points = _Fit(model.layers, samples), samples.points
    # A kink's direction shows in how the residuals curve. A nested one lies along what is known.
    curves = np.hstack(
        [np.linalg.eigh((points.T * r) @ points)[1][:, [0, -1]] for r in fit.residuals.T]
    )
    tries = np.zeros((len(model.output), _TRIES))
    blur = rng.normal(size=(samples.dim, _TRIES)) * rng.choice([0.1, 1], _TRIES)
    tries[1 : 1 + samples.dim] = rng.choice(curves, _TRIES, axis=1) + blur
    # A saturation often acts on one state or input alone, and an odd one does not curve.
    tries[1 : 1 + samples.dim, 1::4] = np.eye(samples.dim)[:, np.arange(_TRIES // 4) % samples.dim]
    if cascade and model.layers:
        known = model.output @ rng.normal(size=(model.output.shape[1], _TRIES // 2))
        tries[:, ::2] = 0.1 * tries[:, ::2] + known / (fit.features.T @ known).std(axis=0).clip(
            1e-100
        )
    sums = tries.T @ fit.features
    tries[0] -= sums[np.arange(_TRIES), rng.integers(len(samples), size=_TRIES)]
    tries *= rng.uniform(1, 4, _TRIES) / sums.std(axis=1).clip(1e-9)
    options = np.sqrt(1 + np.square(fit.features.T @ tries))
    options -= fit.features.T @ (fit.inverse @ (fit.features @ options))
    picked = best_columns(options, fit.residuals, width) or [0]
    if cascade:
        return _Fit((*model.layers, tries[:, picked]), samples).model
    return _Fit((np.hstack([*model.layers, tries[: 1 + samples.dim, picked]]),), samples).model


def trained(model: Ridge, samples: Samples, iterations: int) -> Ridge:
    fit, damping, stalls = _Fit(model.layers, samples), 5e-3, 0
    if len(model.layers) > 1:
        unexplained = fit.error / max(np.square(samples.targets).sum(), 1e-300)
        fit = _Fit(model.layers, samples, _DECAY * unexplained)
    for _ in range(iterations):
        before, (fit, damping) = fit, fit.improved(fit.curvature, damping / 5)
        stalls = stalls + 1 if fit.error > _STALLED * before.error else 0
        if stalls == 3 or fit is before:
            break
    return (_Fit(fit.layers, samples) if fit.decay else fit).model
