"""All the methods on one problem, side by side."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from invariant.arrays import Array, Seed
from invariant.data import Map, Transitions, inputs_of, sample
from invariant.domains import Domain, Inputs, state_domain
from invariant.methods.estimate import estimate
from invariant.methods.registry import METHODS, Method
from invariant.sets import StateSet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STATES = 100_000


@dataclass(frozen=True)
class Row:
    """One method's set and its errors, in percent of the reference's volume; or why it has none."""

    method: str
    found: StateSet | None = None
    excess: float | None = None
    missed: float | None = None
    volume: float | None = None
    seconds: float | None = None
    reason: str = ""


@dataclass(frozen=True)
class Comparison:
    """The rows of `compare`. It prints as a table."""

    rows: tuple[Row, ...]
    reference: str
    _truth: Map | None

    def summary(self) -> dict[str, Any]:
        """The table as plain numbers and text."""
        rows = [
            {key: item for key, item in vars(row).items() if key != "found"} for row in self.rows
        ]
        return {"reference": self.reference, "rows": rows}

    def __str__(self) -> str:
        lines = [f"{'method':16}{'excess %':>10}{'missed %':>10}{'volume':>10}{'seconds':>9}"]
        for row in self.rows:
            shown = "".join(
                f"{'-':>10}" if e is None else f"{e:10.2f}" for e in (row.excess, row.missed)
            )
            figures = (
                f"  {row.reason}" if row.reason else f"{shown}{row.volume:10.4g}{row.seconds:9.1f}"
            )
            lines.append(f"{row.method:16}{figures}")
        return "\n".join([*lines, f"Errors are against {self.reference}."])

    def plot(self) -> Figure:
        """Lay the outlines of the sets over the best guess, in a new figure."""
        from invariant.sets.plotting import overlaid  # Matplotlib is slow to import

        return overlaid({row.method: row.found for row in self.rows if row.found}, self._truth)


def compare(
    source: Transitions | Map,
    X: Domain,
    *,
    inputs: Inputs | None = None,
    pairs: int = 30_000,
    seed: Seed = 0,
    workers: int = 1,
) -> Comparison:
    """Run each method with its default settings, and measure the sets on the same states.

    From a map, all methods but `sos` see only the same sampled pairs, and the errors are against
    simulation. From recorded data the truth is unknown, so they are against the best guess.

    Args:
        source: Transitions, or a map.
        X: The states allowed.
        inputs: The inputs allowed, as for `estimate`.
        pairs: How many pairs to draw from a map.
        seed: Fixes every random draw.
        workers: How many joblib workers share a slow map.
    """
    X, U = state_domain(X), inputs_of(source, inputs)
    z = X.unit.sample(_STATES, np.random.default_rng(seed).spawn(1)[0])
    if isinstance(source, Transitions):
        source.check(X, U)
        data, step, reference = source, None, None
    else:
        data, step = sample(source, X, pairs, inputs=U, seed=seed, workers=workers), source
        reference = estimate(step, X, inputs=U, seed=seed, workers=workers)._holds(z)

    @cache
    def run(method: Method) -> StateSet:
        if data.u is not None and "inputs" not in method.accepts:
            raise ValueError("It takes no inputs.")
        given = step if method.needs_map else data
        if given is None:
            raise ValueError("It needs a map.")
        return method(given, X, inputs=U, seed=seed, workers=workers)

    rows: list[Row] = []
    for method, part in ((m, part) for m in METHODS.values() for part in ("", *m.parts)):
        name, start = part or method.title, time.perf_counter()
        try:
            found = getattr(run(method), part) if part else run(method)
            claimed = found._holds(z)
        except (ValueError, ImportError) as error:
            rows.append(Row(name, reason=str(error)))
            continue
        if reference is None and not rows:
            reference = claimed
        seconds, volume = time.perf_counter() - start, float(claimed.mean() * X.volume())
        rows.append(Row(name, found, *errors(claimed, reference), volume, seconds))
    against = "simulation" if step else "the best guess, as recordings hold no truth"
    return Comparison(tuple(rows), against, step if U is None else None)


def errors(claimed: Array, truth: Array | None) -> tuple[float | None, float | None]:
    """Excess and missed, in percent of the true set's volume, from verdicts on the same states."""
    if truth is None or not (size := int(truth.sum())):
        return None, None
    return 100 * int((claimed & ~truth).sum()) / size, 100 * int((truth & ~claimed).sum()) / size
