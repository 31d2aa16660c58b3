"""A thin-plate function g that separates labelled states, by an LP with soft rows.

It wants g ≤ −1 on the states that may be claimed, and g ≥ 1 on those that must not be, where an
error costs far more. The first rounds add centres where errors remain. The last ones only add the
rows that the latest g breaks.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from invariant.arrays import Array
from invariant.bases import Features, Splines, embed, farthest_points, on_circles
from invariant.domains import Domain
from invariant.progress import counting
from invariant.solvers import LinearProgram, SolverError, solve

_PRICE = 150  # of a forbidden state, against 1 for an allowed one
_SIDE_PRICE = 15  # of a leak, or of a forbidden state that was sought out
_DECAY = 0.2  # ρ
_GROWTH = (0.15, 0.4, 0.7, 1)  # each round's share of the most centres
_REPAIRS = 6
_HOPELESS = 0.05  # a share that leaks, which further repairs do not mend
_FINE = 0.002  # of the set's volume: with no more lost, further centres are not worth their time

Function = Callable[[Array], Array]
Successor = Callable[[Array, Function], Array]
_Rows = tuple[Array, float, Array | float]  # with their limit and their prices


@dataclass(frozen=True)
class Pool:
    """Uniform states of X, split by their label. `size` of them lie in the invariant set."""

    allowed: Array
    forbidden: Array
    size: int
    weight: float  # how many states each allowed one stands for


@dataclass(frozen=True)
class Separator:
    centers: Array
    periodic: tuple[int, ...]
    coefficients: Array

    @cached_property
    def features(self) -> Features:
        return on_circles(Splines(self.centers), self.periodic)

    def __call__(self, z: Array) -> Array:
        return self.features.combine(z, self.coefficients)

    def grown(self, spots: Array, size: int) -> Separator:
        """The same function, with room for more centres spread over some spots."""
        more = min(size - len(self.centers), len(spots) // 2)
        fresh = farthest_points(embed(spots[: 3 * more], self.periodic), more)
        coefficients = np.pad(self.coefficients, (0, len(fresh)))
        return Separator(np.vstack([self.centers, fresh]), self.periodic, coefficients)


def separate(
    X: Domain,
    pool: Pool,
    is_allowed: Function,
    successor: Successor | None,
    searches: int,
    rng: np.random.Generator,
) -> Separator:
    """With a `successor`, also ask that g(z⁺) ≤ ρ·g(z), which makes {g ≤ 0} invariant."""
    allowed, forbidden = pool.allowed, pool.forbidden
    nowhere = embed(allowed[:0], X.periodic)
    g = Separator(nowhere, X.periodic, np.zeros(1 + nowhere.shape[1]))
    low, high = -np.ones(len(allowed)), np.ones(len(forbidden))
    spots, moves = np.vstack([allowed[:500], forbidden[:500]]), np.empty((2, 0, X.dim))
    barred, sought, leak = np.empty(0, int), allowed[:0], 0.0
    most = 60 if X.dim == 1 else 450 if X.dim <= 3 or successor else 600
    # A price on the coefficients' size keeps g from growing without end between the two classes.
    roughness = pool.size * (5e-8 if X.dim <= 2 else 1e-8)
    growth, repairs = list(_GROWTH), 0
    repaired: list[tuple[float, Separator]] = []  # a repair can open new flaws, so keep them all
    for _ in counting("Fitting a formula", len(_GROWTH) + _REPAIRS, "rounds"):
        if growth:
            g = g.grown(rng.permutation(spots), int(growth.pop(0) * most))
            size = len(g.centers) + 200
            kept, chance = _draw(low + 1, 8 * size, rng)
            barred = barred[high[barred] < 1.5]
        else:
            repairs += 1
        barred = np.union1d(barred, _draw(-high, (6 if repairs else 15) * size, rng)[0])
        phi = g.features
        rows: list[_Rows] = [
            (phi(allowed[kept]), -1, pool.weight / chance),
            (-phi(forbidden[barred]), -1, _PRICE),
            (-phi(sought), -1, _SIDE_PRICE),
            (phi(moves[1]) - _DECAY * phi(moves[0]), 0, _SIDE_PRICE * 1.5**repairs),
        ]
        g = _improved(g, rows, roughness)
        was_clear = low < -1
        low, high = g(allowed), g(forbidden)
        holes = rng.permutation(np.setdiff1d(np.flatnonzero(was_clear & (low > 0)), kept))[:100]
        kept, chance = np.r_[kept, holes], np.r_[chance, np.ones(len(holes))]
        if successor and len(growth) < 3 and (low < 0).mean() < 0.25:
            break  # no more is claimed than where orbits gather, and more rows cannot change that
        if pool.weight * (low > 0).sum() < _FINE * pool.size:
            growth = []
        spots = np.vstack([allowed[low > -1][:3000], forbidden[high < 1.01][:300]])
        overlooked = np.setdiff1d(np.flatnonzero(high < 0.9), barred)
        barred = np.union1d(barred, _worst(overlooked, high[overlooked], 2000, rng))
        if successor:
            moves, leak = _with_leaks(moves, allowed[low < 1][:30_000], g, successor, rng)
            spots = np.vstack([spots, moves[1][g(moves[1]) > -0.5][-1000:]])
        if repairs:
            flaw = max((high[overlooked] < 0).sum() / (1e-4 * pool.size), leak / 0.002)
            repaired.append((flaw, g))
            if flaw <= 1 or leak > _HOPELESS or repairs == _REPAIRS:
                break
        if len(growth) < 2:
            edge = forbidden[np.argsort(high)[:searches]]
            sought = np.vstack([sought, _near_misses(X, edge, g, is_allowed, rng)])
    return min(repaired, key=lambda entry: entry[0])[1] if repaired else g


def _draw(overshoot: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """About `count` rows, mostly tight ones, and the chance with which each was drawn."""
    alike = max(2 * int(np.count_nonzero(overshoot >= 0)), count // 4)
    if not np.ptp(overshoot):
        alike = len(overshoot)
    chance = 1 / np.maximum(np.arange(len(overshoot)), alike)
    chance = (chance * count / chance.sum()).clip(max=1)
    drawn = rng.random(len(overshoot)) < chance
    return np.argsort(-overshoot)[drawn], chance[drawn]


def _worst(rows: Array, values: Array, count: int, rng: np.random.Generator) -> Array:
    """Some of the rows, leaning to those of low value: the lowest alone would all lie together."""
    return rows[np.argsort(values.argsort().argsort() * rng.random(len(rows)))[:count]]


def _near_misses(
    X: Domain, edge: Array, g: Separator, is_allowed: Function, rng: np.random.Generator
) -> Array:
    """Forbidden states that g gets wrong are too rare to draw, so seek them round the edge."""
    z = edge.repeat(12, axis=0)
    z = z + rng.normal(size=z.shape) * 10 ** rng.uniform(-2.6, -1.4, (len(z), 1))
    z = X.unit.nearest(z)  # thin wedges lie where the set meets the edge of X
    values = g(z)
    rows = np.flatnonzero(values < 0.9)
    rows = rows[~is_allowed(z[rows])]
    return z[_worst(rows, values[rows], 1000, rng)]


def _with_leaks(
    moves: Array, z: Array, g: Separator, successor: Successor, rng: np.random.Generator
) -> tuple[Array, float]:
    """The moves (z, z⁺) that are still tight, with new ones; and the share that leaves {g ≤ 0}."""
    tight = g(moves[1]) - _DECAY * g(moves[0]) > -0.5
    tried = np.array([z, successor(z, g)])
    before, after = g(tried[0]), g(tried[1])
    slack = _DECAY * before - after
    rows = np.flatnonzero(slack < 0.5)
    new = tried[:, _worst(rows, slack[rows], 1500, rng)]
    leak = float((after[before <= 0] > 0).sum() / max((before <= 0).sum(), 1))
    return np.concatenate([moves[:, tight], new], axis=1), leak


def _improved(g: Separator, parts: list[_Rows], roughness: float) -> Separator:
    size = g.features.size
    sizes = 1e-3 * np.eye(size)[size - len(g.centers) :]
    parts = [*parts, (np.vstack([sizes, -sizes]), 0, 1e3 * roughness)]
    rows = np.vstack([rows for rows, _, _ in parts])
    limits = np.concatenate([np.full(len(rows), limit) for rows, limit, _ in parts])
    prices = np.concatenate([np.full(len(rows), price, float) for rows, _, price in parts])
    # Solving for the change starts the solver at the scale that g has already grown to.
    program = LinearProgram(np.zeros(size), rows, limits - rows @ g.coefficients, prices)
    try:
        change = solve(program, "interior-point" if g.coefficients.any() else "auto", 1e-2).x
    except SolverError:
        return g  # HiGHS would take minutes at this size, and any g is tried on fresh states
    return replace(g, coefficients=g.coefficients + change)
