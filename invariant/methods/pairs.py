"""The pairs that a sampled LP is built on, and the refusal of data that cannot carry it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from invariant.arrays import Array, whole_number
from invariant.bases import embed
from invariant.data import Map, Simulator, System, Transitions, inputs_of, sample
from invariant.domains import Domain, Inputs

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Pairs:
    """States z of X in unit coordinates, where they land in X, and the cost of the way there."""

    z: Array
    landed: Array
    cost: Array
    names: tuple[str, ...]
    notes: tuple[str, ...]
    has_inputs: bool

    def __len__(self) -> int:
        return len(self.z)

    @property
    def leavers(self) -> Array:
        """Some of the states that were seen to leave X."""
        return self.z[self.cost > 0][:2000]

    def __getitem__(self, rows: Array) -> Pairs:
        return Pairs(
            self.z[rows],
            self.landed[rows],
            self.cost[rows],
            self.names,
            self.notes,
            self.has_inputs,
        )


def gather_pairs(
    source: Transitions | Map,
    X: Domain,
    inputs: Inputs | None,
    count: int,
    rng: np.random.Generator,
    workers: int = 1,
    steps: int = 1,
    discount: float = 1.0,
) -> Pairs:
    """Pairs `steps` steps apart. Their cost is the discounted mean of min(distance to X, 1)."""
    U = inputs_of(source, inputs)
    if whole_number(steps, "steps") > 1 and (isinstance(source, Transitions) or U is not None):
        raise ValueError("Rows over several steps need a map without inputs. Leave steps at 1.")
    data = (
        source
        if isinstance(source, Transitions)
        else sample(source, X, count, inputs=U, seed=rng, workers=workers)
    )
    data.check(X, U)
    usable = X.contains(data.x)
    if U is not None and data.u is not None:
        usable &= U.unit.margin(U.to_unit(data.u)) <= _ROUNDING
    reached = X.to_unit(data.x_next[usable])
    cost = np.zeros(len(reached))
    step = None if isinstance(source, Transitions) else Simulator(source, workers)
    shares = discount ** (np.arange(steps) / steps)
    for k, share in enumerate(shares / shares.sum()):
        landed = X.unit.project(reached)
        away = np.linalg.norm(X.unit.wrap(reached).clip(-1e3, 1e3) - landed, axis=1)
        cost += share * np.where(away > _ROUNDING, away.clip(max=1), 0)
        if step and k + 1 < steps:
            reached = X.to_unit(step(X.from_unit(landed)))
    notes = data.notes
    if left_out := len(data) - int(usable.sum()):
        notes += (f"{left_out:,} pairs with a state or input out of bounds were left out.",)
    return Pairs(X.to_unit(data.x[usable]), landed, cost, data.names, notes, data.u is not None)


def require_support(pairs: Pairs, X: Domain, functions: int) -> None:
    """Refuse too few pairs, or pairs that leave much of X unseen: v could do anything there."""
    if len(pairs) < 2 * functions:
        raise ValueError(
            f"{len(pairs):,} pairs in X cannot settle {functions:,} basis functions. Give at least "
            f"{2 * functions:,} pairs, use fewer functions, or use estimate, which needs no basis."
        )
    rng = np.random.default_rng(0).spawn(1)[0]  # the verdict should not hang on the seed
    probes = embed(X.unit.sample(500, rng), X.periodic)

    def gaps(points: Array) -> Array:
        return KDTree(embed(points, X.periodic), balanced_tree=False).query(probes)[0]

    # Unseen: further from the data than almost any state is from a uniform sample half the size.
    seen = pairs.z[rng.choice(len(pairs), min(len(pairs), 5000), replace=False)]
    uniform = X.unit.sample(min(len(seen) // 2, 500), rng)
    unseen = np.mean(gaps(seen) > np.quantile(gaps(uniform), 0.99))
    if unseen > 0.1:
        raise ValueError(
            f"The data leave about {unseen:.0%} of X unseen, and the LP would say nothing true "
            "there. Record pairs all over X, shrink X to the data, or use estimate."
        )


def require_informative(claimed_leavers: Array) -> None:
    """Refuse a set that holds most of the states which were seen to leave X at once."""
    if len(claimed_leavers) >= 10 and claimed_leavers.mean() > 0.8:
        raise ValueError(
            f"The LP's set holds {claimed_leavers.mean():.0%} of the states that were seen to "
            "leave X, so it says nothing. Lower the discount (0.6 is usual), use more basis "
            "functions, or use estimate."
        )


def require_autonomous(source: Transitions | Map, method: str) -> None:
    driven = isinstance(source, System) and not (source.inputs is source.disturbances is None)
    if driven or (isinstance(source, Transitions) and source.u is not None):
        raise ValueError(f"{method} takes no inputs or disturbances. Use estimate.")


def checked_discount(discount: float) -> float:
    if not 0 < discount < 1:
        raise ValueError(f"discount must lie strictly between 0 and 1, not {discount}. Try 0.6.")
    return float(discount)
