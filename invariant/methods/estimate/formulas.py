"""Choosing the steps, the models and the level of `inner` and `outer`, against labelled states.

Both are found alike. A formula makes a claim about a state, "safe" for inner and "unsafe" for
outer, where its signed value s·v is at most a threshold below 0. A wrong claim has a high penalty.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from invariant.arrays import Array
from invariant.confidence import error_bound, most_wrong
from invariant.domains import Domain
from invariant.rollout import Rollout

log = logging.getLogger(__name__)

CONFIDENCE = 0.95
FULL_POOL = 32_000  # safe states. Where labels are slow a pool holds fewer, and so do other samples
# The bound on inner's excess and on what outer misses, with a full pool and with a small one.
_TARGETS = (3e-4, 1e-3)
_RISK = 2.5e-3  # the bound under noise, on the share of runs from inner that leave X
_STRAYS = 3
_THRESHOLDS = -np.geomspace(1e-6, 1, 76)  # each is 1.2 times the last
_CLEARANCE = 2  # thresholds that are kept from a wrong claim, as others like it were not drawn
# Penalties, against 1 for the share of the set on which no claim is made:
_WRONG = 300  # for the share that is claimed wrongly
_WRONG_IF_NOISY = 120
_WRONG_ON_EDGE = 12  # for the share of states near the claim's edge that are
_LEAK = 40  # for the share of inner that leaves inner in one step, beyond this:
MOST_LEAK = 4e-4
_GOOD_ENOUGH = 1e-3  # of the set's volume: a longer formula must gain more than this
# Each further model must gain as much. One that takes over so many nanoseconds a step must gain
# more in proportion, up to so many times, since every later query pays for it.
_CHEAP, _DEAREST = 100, 3
_SIZES = (1, 3, 5, 7)  # counts of models to try: the nominal one, and members in opposite pairs
MOST_STEPS = 2048
_SEARCHES = 3  # rounds of counterexamples
_SEGMENTS, _HALVINGS = 600, 14  # of the bisections in a round
_KEPT = 4000  # states of each kind that choose a formula


@dataclass(frozen=True)
class Pool:
    """Uniform states of X with their exit times, which are inf for the safe ones."""

    z: Array
    exit_times: Array

    @property
    def safe(self) -> Array:
        return self.exit_times == np.inf


@dataclass(frozen=True)
class Fitted:
    rollout: Rollout
    level: float
    inner: bool
    noisy: bool = False  # whether labels are single random runs, so that some fail anywhere

    @property
    def sign(self) -> int:
        return 1 if self.inner else -1

    def claims(self, z: Array) -> Array:
        return (self.rollout(z, self.level, self.level) <= self.level) == self.inner


def choose_formula(
    whole: Fitted,
    pool: Pool,
    rng: np.random.Generator,
    label: Callable[[Array], Array] | None = None,
    step: Callable[[Array], Array] | None = None,
) -> Fitted:
    """The shortest part of `whole` that is about as good as any, with its level.

    Args:
        whole: All the loops to choose from, and the most steps.
        pool: Labelled states.
        rng: Draws among them.
        label: For inner: gives the exit times of the states that a search of its edge finds.
        step: For inner: gives the successors, which it should hold too.
    """
    rollout = whole.rollout
    late = np.quantile(np.r_[0, pool.exit_times[~pool.safe]], 0.98) / rollout.loops[0].stride
    steps = int(np.clip(rollout.steps, 1, MOST_STEPS))
    whole = replace(whole, rollout=replace(rollout, ramp=int(late), steps=steps))
    effort = np.clip(pool.safe.sum() / FULL_POOL, 0.15, 1) if pool.safe.any() else 1
    z, safe, weights = _thinned(pool, whole, int(_KEPT * effort), rng)
    # That an orbit lasts says too little of its future, unless many states have shown otherwise.
    aimed = rollout.loops[0].dynamics.problem.T is not None
    may_last = not whole.inner or (pool.safe.sum() > 1000 and not aimed)
    table = _Table(whole, may_arrive=whole.inner or aimed, may_last=may_last)
    table.add(z, safe == whole.inner, weights)
    if step:
        table.add_leaks(step(z[safe]))
    for _ in range(_SEARCHES if label and not whole.noisy else 0):
        assert label is not None
        edge = _edge_states(found := table.best(), z, int(_SEGMENTS * effort), rng)
        wrong = edge[label(edge) < np.inf]
        log.debug("%d of %d states near the edge are claimed wrongly.", len(wrong), len(edge))
        if not len(wrong):
            return found
        weights = np.full(len(wrong), _WRONG_ON_EDGE / _WRONG / len(edge))
        table.add(wrong, np.zeros(len(wrong), bool), weights)
    return table.best()


def calibrated(
    choose: Callable[[Pool], Fitted], pool: Callable[[int], Pool]
) -> tuple[Fitted, float]:
    """A formula that is chosen on one pool and passes a binomial test on another, and its bound.

    If it fails, it is chosen again from both, and a third pool sets its level. Each of the two
    tests takes half of the risk.
    """
    training, confidence = pool(0), (1 + CONFIDENCE) / 2
    for fresh in map(pool, (1, 2)):
        found = choose(training)
        error, true = "excess" if found.inner else "missed", int(fresh.safe.sum())
        # A test that allowed no wrong state at all would fail on every stray one.
        target = np.clip(error_bound(error, _STRAYS, true, confidence), *_TARGETS)
        target = max(target, _RISK * found.noisy)
        allowed = max(most_wrong(error, target, true, confidence), 0)
        others = fresh.z[fresh.safe != found.inner]
        wrong = np.sort(found.sign * found.rollout(others[found.claims(others)]))
        log.debug("%d fresh states are claimed wrongly, and %d may be.", len(wrong), allowed)
        if len(wrong) <= allowed:
            break
        training = Pool(np.r_[training.z, fresh.z], np.r_[training.exit_times, fresh.exit_times])
    else:
        found = replace(found, level=found.sign * float(wrong[allowed] - 1e-9))
    return found, float(error_bound(error, allowed, true, confidence))


class _Table:
    """For each loop, variant of the formula and state: at how many thresholds it is claimed.

    The variants are the counts of steps, first with `must_arrive` and then without.
    """

    def __init__(self, formula: Fitted, may_arrive: bool, may_last: bool) -> None:
        whole = self.whole = formula.rollout
        self.formula, self.inner, self.sign = formula, formula.inner, formula.sign
        self.combined = np.min if formula.inner == whole.worst_case else np.max  # over the loops
        self.counts = np.unique(np.r_[0, np.geomspace(1, whole.steps, 36)].astype(int)).tolist()
        self.variants = np.flatnonzero(np.repeat([may_arrive, may_last], len(self.counts)))
        # Batches of states, with what is added to their ranks, and the ranks found so far.
        self.states: list[tuple[Array, Array, list[Array]]] = []
        self.successors: list[tuple[Array, Array, list[Array]]] = []
        self.gains = np.empty(0)

    def add(self, z: Array, right: Array, weights: Array) -> None:
        """More states, whether a claim about each would be right, and their shares of the set."""
        self.states.append((z, ~right * np.uint8(0 if self.formula.noisy else _CLEARANCE), []))
        penalty = _WRONG_IF_NOISY if self.formula.noisy else _WRONG
        self.gains = np.r_[self.gains, np.where(right, weights, -penalty * weights)]

    def add_leaks(self, successors: Array) -> None:
        """Penalise a claim on one of the first states, unless its successor is claimed too."""
        self.successors.append((successors, np.zeros(len(successors), np.uint8), []))

    def best(self) -> Fitted:
        """The fewest loops that are good enough, and then the first variant that is."""
        whole, worths, most = self.whole, dict[int, Array](), self.gains.clip(0).sum()
        count = len(whole.loops)
        penalty = _GOOD_ENOUGH * np.clip(whole.loops[0].dynamics.cost / _CHEAP, 1, _DEAREST)
        for size in [count] if whole.delayed else sorted({min(k, count) for k in (*_SIZES, count)}):
            if any(most - each.max() <= penalty * (size - k) for k, each in worths.items()):
                break  # more loops could not repay their cost, even if they made no error
            worths[size] = self._worth(size)
        size = max(worths, key=lambda size: worths[size].max() - penalty * size)
        by_variant = worths[size].max(axis=1)
        row = np.argmax(by_variant >= by_variant.max() - _GOOD_ENOUGH)
        lasts, column = divmod(int(self.variants[row]), len(self.counts))
        steps = self.counts[column]
        rollout = replace(whole, loops=whole.loops[:size], steps=steps, must_arrive=not lasts)
        level = self.sign * float(_THRESHOLDS[worths[size][row].argmax()])
        return replace(self.formula, rollout=rollout, level=level)

    def _ranks(self, batches: list[tuple[Array, Array, list[Array]]], loops: int) -> Array:
        """Those of so many loops together, shape (variants, states)."""
        limits = (-np.inf, 0) if self.inner else (0, np.inf)
        parts = [np.empty((len(self.variants), 0), np.uint8)]
        for z, clearance, known in batches:
            for number in range(len(known), loops):
                values = np.vstack([*self.whole.by_steps(number, z, self.counts, *limits)])
                depths = np.maximum(-self.sign * values[self.variants], 1e-300)
                passed = np.log(depths / -_THRESHOLDS[0]) / np.log(_THRESHOLDS[1] / _THRESHOLDS[0])
                ranks = (1 + passed).clip(0, len(_THRESHOLDS)).astype(np.uint8)
                known.append(ranks + (ranks > 0) * clearance)
            parts.append(self.combined(known[:loops], axis=0))
        return np.hstack(parts)

    def _worth(self, loops: int) -> Array:
        """The gain of each variant at each threshold."""

        def claimed(ranks: Array) -> Array:
            size, gains = len(_THRESHOLDS) + _CLEARANCE + 1, self.gains[: ranks.shape[1]]
            sums = np.array([np.bincount(row, gains, size) for row in ranks])
            return sums[:, ::-1].cumsum(axis=1)[:, ::-1][:, 1 : len(_THRESHOLDS) + 1]

        ranks, later = (self._ranks(each, loops) for each in (self.states, self.successors))
        first = ranks[:, : later.shape[1]]
        leak = claimed(first) - claimed(np.minimum(first, later))
        return claimed(ranks) - _LEAK * (leak - MOST_LEAK).clip(0)


def _thinned(
    pool: Pool, whole: Fitted, most: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """States that stand for the pool, the safe ones first, with their labels and weights.

    Rare kinds are kept whole: those that the first loop gets wrong, and the last ones to leave.
    """
    alone = replace(whole.rollout, loops=whole.rollout.loops[:1], delayed=0)
    safe, first = pool.safe, replace(whole, rollout=alone)
    suspect = safe != whole.inner
    suspect[suspect] = first.claims(pool.z[suspect])
    late = np.zeros(len(safe), bool)
    late[np.argsort(np.where(safe | suspect, np.inf, -pool.exit_times))[:most]] = True
    kinds = [safe & ~suspect, suspect, ~safe & ~suspect & late, ~safe & ~suspect & ~late]
    drawn = [rng.permutation(np.flatnonzero(kind))[:most] for kind in kinds]
    weights = [
        np.full(len(rows), kind.sum() / max(len(rows), 1))
        for kind, rows in zip(kinds, drawn, strict=True)
    ]
    rows = np.concatenate(drawn)
    return pool.z[rows], safe[rows], np.concatenate(weights) / max(safe.sum(), len(safe) / 1000)


def _edge_states(found: Fitted, z: Array, segments: int, rng: np.random.Generator) -> Array:
    """Claimed states at all distances from the claim's edge, where an optimiser would go."""
    made = found.claims(z)
    if made.all() or not made.any():
        return z[:0]
    return towards_the_edge(found.claims, found.rollout.loops[0].X, z, made, segments, rng)[0]


def towards_the_edge(
    holds: Callable[[Array], Array],
    X: Domain,
    z: Array,
    inside: Array,
    segments: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Bisections between states inside and outside a set: all the inside points, and the last."""
    near, far = (rng.choice(z[side], segments) for side in (inside, ~inside))
    trail, rows = [], np.arange(segments)
    # Two halvings at a time, as a call costs more than its few rows do.
    for _ in range(_HALVINGS // 2):
        quarters = np.arange(5)[:, None, None] / 4 * X.difference(far, near)
        tried = X.wrap((near + quarters).reshape(-1, X.dim))
        within = tried[segments:-segments]
        held = (holds(within) & (X.margin(within) <= 0)).reshape(3, segments)
        tried, last = tried.reshape(5, segments, -1), np.zeros(segments, int)
        for jump in (2, 1):
            last += jump * (moved := held[last + jump - 1, rows])
            trail.append(tried[last, rows][moved])
        near, far = tried[last, rows], tried[last + 1, rows]
    return np.vstack(trail), near
