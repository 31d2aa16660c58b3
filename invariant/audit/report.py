"""What an audit found."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from invariant.arrays import Array, frozen
from invariant.audit.bounds import Bounded, Losses, shifted, trials_needed
from invariant.audit.regions import Region, Regions, find_regions
from invariant.audit.trials import Trials
from invariant.domains import Domain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

UNKNOWN = Bounded(math.nan, math.inf)
_LISTED = 100  # failing states in a summary


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The result of `validate`. Each figure is a float in percent, with an upper `.bound`.

    Each bound holds with probability `confidence`, on its own. What was not measured is NaN.

    Attributes:
        excess: Claimed but not invariant, against the true set's volume.
        missed: Invariant but not claimed, against the true set's volume.
        escaping: The percentage of the set that leaves X within the horizon.
        leaving: The percentage of the set that leaves the set in one step.
        horizon: For how many steps orbits were followed; None for recordings.
        missed_states: The invariant states that were drawn and are not in the set.
    """

    excess: Bounded
    missed: Bounded
    escaping: Bounded
    leaving: Bounded
    horizon: int | None
    confidence: float
    shift: float
    domain: Domain
    names: tuple[str, ...]
    sample: Trials
    missed_states: Array
    notes: tuple[str, ...]

    @property
    def trials(self) -> int:
        """How many independent trials were made inside the set."""
        return len(self.overshoot.values)

    @cached_property
    def failures(self) -> Array:
        """The states that escaped, or in recordings left the set. The worst come first."""
        failed = self.sample[self.sample.failed]
        return frozen(failed.x[np.argsort(-failed.loss, kind="stable")], "failures")

    @cached_property
    def overshoot(self) -> Losses:
        """How far orbits land outside X as they leave it: in half-widths, and at most 1."""
        losses = np.sort(self.sample.worst(self.sample.loss))
        return Losses(frozen(losses, "losses"), self.confidence)

    @cached_property
    def regions(self) -> Regions | None:
        return find_regions(self.sample, self.domain, self.confidence)

    def under_shift(self, chi2: float) -> Bounded:
        """The worst `escaping` if the states met in use are within this χ² of the trials."""
        failing = self.leaving if self.horizon is None else self.escaping
        return Bounded(shifted(failing.value, chi2), shifted(failing.bound, chi2))

    def trials_needed(self, percent: float) -> int:
        """How many trials without a failure bring a bound down to `percent`."""
        return trials_needed(percent, self.confidence)

    def plot(self, axes: Sequence[Axes] | None = None) -> Figure:
        """Draw where the set fails and how badly, on two Matplotlib axes or a new figure."""
        from invariant.audit.plotting import plot  # Matplotlib is slow to import

        return plot(self, axes)

    def summary(self) -> dict[str, Any]:
        """Plain numbers and text for JSON, with None for what is unknown or unbounded."""
        facts: dict[str, Any] = {
            "confidence": self.confidence,
            "trials": self.trials,
            "horizon": self.horizon,
            "shift": self.shift,
        }
        for key, _, figure, _ in self._rows():
            facts |= _entries(key, figure)
        facts["overshoot_band"], facts["regions"] = self.overshoot.band, None
        if regions := self.regions:
            facts["regions"] = {
                "worst_lower": regions.worst.lower.tolist(),
                "worst_upper": regions.worst.upper.tolist(),
                "worst_share": regions.worst.share,
                **_entries("worst_failing", regions.worst.failing),
                "failure_variance": regions.failure_variance,
                "overshoot_variance": regions.loss_variance,
            }
        return {**facts, "failures": self.failures[:_LISTED].tolist(), "notes": list(self.notes)}

    def __str__(self) -> str:
        lines = [f"{'':32}{'measured':>10}{f'{100 * self.confidence:g}% bound':>14}"]
        for _, label, figure, unit in self._rows():
            if not math.isnan(figure):
                lines.append(f"{label:32}{_text(figure, unit):>10}{_text(figure.bound, unit):>14}")
        span = "from recordings" if self.horizon is None else f"horizon {self.horizon:,} steps"
        lines += ["", f"Trials in the set: {self.trials:,}; {span}."]
        if regions := self.regions:
            lines += [
                self._describe(regions.worst),
                f"Variance between regions: {regions.failure_variance:.2g} of failure, "
                f"{regions.loss_variance:.2g} of overshoot.",
            ]
        if len(self.failures):
            lines.append(f"Worst of {len(self.failures):,} failures: {self.failures[0].tolist()}.")
        elif self.trials:
            wanted = 10.0 ** math.floor(math.log10(100 / self.trials))
            lines.append(
                f"No trial failed. Bounds then fall as 1/n: {wanted:g}% needs "
                f"{self.trials_needed(wanted):,} trials."
            )
        return "\n".join([*lines, *self.notes])

    def __repr__(self) -> str:
        return f"<Report on {self.trials:,} trials>"

    def _rows(self) -> list[tuple[str, str, Bounded, str]]:
        """Each figure's key, label, value and unit."""
        losses = self.overshoot
        return [
            ("excess", "excess", self.excess, "%"),
            ("missed", "missed", self.missed, "%"),
            ("leaving", "leaving the set in one step", self.leaving, "%"),
            ("escaping", "escaping from X", self.escaping, "%"),
            (
                "under_shift",
                f"  at worst, within chi² = {self.shift:g}",
                self.under_shift(self.shift),
                "%",
            ),
            ("overshoot_mean", "overshoot (0 to 1), mean", losses.mean, ""),
            ("overshoot_quantile_95", "  95% quantile", losses.quantile(0.95), ""),
            ("overshoot_cvar_95", "  mean of the worst 5% (CVaR)", losses.cvar(0.95), ""),
        ]

    def _describe(self, region: Region) -> str:
        X = self.domain
        narrowed = np.flatnonzero((region.lower > X.lower) | (region.upper < X.upper))
        digits = np.ceil(np.log10(np.maximum(np.abs(X.origin) / X.scale, 1))).astype(int) + 3
        sides = ", ".join(
            f"{self.names[k]} from {region.lower[k]:.{n}g} to {region.upper[k]:.{n}g}"
            for k, n in zip(narrowed, digits[narrowed], strict=True)
        )
        return (
            f"Worst region: {sides or 'all of X'}. It holds {_text(100 * region.share)} of the "
            f"set, and {_text(region.failing)} of it fails (bound {_text(region.failing.bound)})."
        )


def _entries(key: str, figure: Bounded) -> dict[str, float | None]:
    numbers = {key: figure.value, f"{key}_bound": figure.bound}
    return {name: number if math.isfinite(number) else None for name, number in numbers.items()}


def _text(number: float, unit: str = "%") -> str:
    if not math.isfinite(number):
        return "unknown" if math.isnan(number) else "infinite"
    return f"{number:,.0f}{unit}" if number >= 100 else f"{number:.3g}{unit}"
