"""A thin-plate function g that separates labelled states, by an LP with soft rows.

It wants g ≤ −1 on the states that may be claimed, and g ≥ 1 on those that must not be, where an
error costs far more. The first rounds add centres where errors remain. The last ones only add the
rows that the latest g breaks.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from invariant.arrays import Array
from invariant.bases import Features, Splines, embed, farthest_points, on_circles
from invariant.domains import Domain
from invariant.solvers import LinearProgram, solve

P = dict(price=100, l1=5e-8, rows=6, rho=0.2, inv=0.1, tol=1e-2, top=0, frows=15, jw=0.1, rep=4)
P.update(eval(os.environ.get("P", "{}")))
_PRICE = P["price"]  # of a forbidden state, against 1 for an allowed one
_SIDE_PRICE = P["inv"] * _PRICE  # of a leak, or of a forbidden state that was sought out
_ROUGHNESS = P["l1"]  # the price of a coefficient's size, which keeps g from growing without end
_DECAY = P["rho"]
_GROWTH = (0.15, 0.4, 0.7, 1)  # each round's share of the most centres
_REPAIRS = P["rep"]
_FINE = 0.002  # of the set's volume: with no more lost, further centres are not worth their time

Function = Callable[[Array], Array]
Successor = Callable[[Array, Function], Array]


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
    rng: np.random.Generator,
) -> Separator:
    """With a `successor`, also ask that g(z⁺) ≤ ρ·g(z), which makes {g ≤ 0} invariant."""
    allowed, forbidden = pool.allowed, pool.forbidden
    nowhere = embed(allowed[:0], X.periodic)
    g = Separator(nowhere, X.periodic, np.zeros(1 + nowhere.shape[1]))
    low, high = -np.ones(len(allowed)), np.ones(len(forbidden))
    spots, moves = np.vstack([allowed[:500], forbidden[:500]]), np.empty((2, 0, X.dim))
    barred, sought = np.empty(0, int), allowed[:0]
    growth, repairs = list(_GROWTH), 0
    while True:
        import time; t0=time.time()
        if growth:
            g = g.grown(rng.permutation(spots), int(growth.pop(0) * (P["top"] or 450)))
            count = len(g.centers) + 200
            kept, chance = _draw(low + 1, P["rows"] * count, rng)
            barred = np.union1d(barred[high[barred] < 1.5], _draw(-high, P["frows"] * count, rng)[0])
        else:
            repairs += 1
        prices = np.repeat([_PRICE, _SIDE_PRICE], [len(barred), len(sought)])
        outside = np.vstack([forbidden[barred], sought])
        g = _solve(g, (allowed[kept], pool.weight / chance), (outside, prices), moves, pool.size)
        t1=time.time()
        low, high = g(allowed), g(forbidden)
        if pool.weight * (low > 0).sum() < _FINE * pool.size:
            growth = []
        spots = np.vstack([allowed[low > -1][:3000], forbidden[high < 1][:300]])
        overlooked = np.setdiff1d(np.flatnonzero(high < 0.9), barred)
        barred = np.union1d(barred, _worst(overlooked, high[overlooked], 2000, rng))
        wrong = np.count_nonzero(high[overlooked] < 0)
        if len(growth) < 2:
            found = _near_misses(X, forbidden[np.argsort(high)[:2000]], g, is_allowed, rng)
            sought = np.vstack([sought, found])
        leak = 0.0
        if successor:
            moves, leak = _with_leaks(moves, allowed[low < 1][:30_000], g, successor, rng)
        if os.environ.get("V"): print("  ",len(g.centers),len(kept),len(barred),len(sought),moves.shape[1],"lost0 %.2f wrong %d leak %.2f"%(100*pool.weight*(low>0).sum()/pool.size,wrong,100*leak),"t %.2f %.2f"%(t1-t0,time.time()-t1))
        if repairs == _REPAIRS or (repairs and wrong <= 1e-4 * pool.size and leak < 0.002):
            return g


def _draw(overshoot: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """About `count` rows, mostly tight ones, and the chance with which each was drawn."""
    alike = max(2 * np.count_nonzero(overshoot >= 0), count // 4)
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
    z = edge.repeat(20, axis=0)
    z = X.unit.wrap(z + rng.normal(size=z.shape) * 10 ** rng.uniform(-2.3, -1.2, (len(z), 1)))
    z = z[X.unit.contains(z)]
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
    leak = np.count_nonzero(after[before <= 0] > 0) / max(np.count_nonzero(before <= 0), 1)
    return np.concatenate([moves[:, tight], new], axis=1), leak


def _solve(
    g: Separator, inside: tuple[Array, Array], outside: tuple[Array, Array], moves: Array, size: int
) -> Separator:
    """`inside` and `outside` are states with their prices."""
    phi = g.features
    roughness = 1e-3 * np.eye(phi.size)[phi.size - len(g.centers) :]
    parts: list[tuple[Array, float, Array | float]] = [  # rows, their limit and their prices
        (phi(inside[0]), -1, inside[1]),
        (-phi(outside[0]), -1, outside[1]),
        (phi(moves[1]) - _DECAY * phi(moves[0]), 0, _SIDE_PRICE),
        (np.vstack([roughness, -roughness]), 0, 1e3 * _ROUGHNESS * size),
    ]
    rows = np.vstack([rows for rows, _, _ in parts])
    limits = np.concatenate([np.full(len(rows), limit) for rows, limit, _ in parts])
    prices = np.concatenate([np.full(len(rows), price, float) for rows, _, price in parts])
    # Solving for the change starts the solver at the scale that g has already grown to.
    program = LinearProgram(np.zeros(phi.size), rows, limits - rows @ g.coefficients, prices)
    return replace(g, coefficients=g.coefficients + solve(program, "interior-point", tolerance=P["tol"]).x)
