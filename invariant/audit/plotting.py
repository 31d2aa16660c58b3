"""The picture of an audit: where the set fails, and how badly."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from invariant.arrays import Array

if TYPE_CHECKING:
    from invariant.audit.report import Report

_PASSED, _FAILED, _MISSED = "#9ecae1", "#d55e00", "#08458c"
_MOST_DOTS = 20_000
_LEGEND: dict[str, Any] = {
    "loc": "lower center",
    "bbox_to_anchor": (0.5, 1),
    "ncols": 4,
    "frameon": False,
    "fontsize": "small",
    "handlelength": 1.2,
    "columnspacing": 1,
    "markerscale": 4,
}


def plot(report: Report, axes: Sequence[Axes] | None) -> Figure:
    if axes is None:
        axes = plt.subplots(1, 2, figsize=(9.6, 4.8), layout="constrained")[1]
    if np.shape(np.array(axes, object)) != (2,):
        raise ValueError("The report has two panels. Pass two axes, as from plt.subplots(1, 2).")
    _where(axes[0], report)
    _how_badly(axes[1], report)
    figure = axes[0].figure
    return figure if isinstance(figure, Figure) else figure.figure


def _where(ax: Axes, report: Report) -> None:
    """The states, projected on the two axes that the worst region narrows most."""
    X, sample = report.domain, report.sample
    region = report.regions.worst if report.regions else None
    widths = (region.upper - region.lower) / X.scale if region else np.ones(X.dim)
    shown = np.sort(np.argsort(widths.round(9), kind="stable")[:2])

    def dots(x: Array, color: str, label: str) -> None:
        x = X.wrap(x[:: -(-len(x) // _MOST_DOTS) or 1])[:, shown]
        if len(x):
            height = x[:, 1] if X.dim > 1 else np.linspace(0, 1, len(x))
            ax.plot(x[:, 0], height, ".", color=color, markersize=1.8, label=label, rasterized=True)

    dots(sample.x[~sample.failed], _PASSED, "passed")
    dots(report.missed_states, _MISSED, "missed")
    dots(sample.x[sample.failed], _FAILED, "failed")
    if region:
        (left, bottom, *_), (right, top, *_) = [*region.lower[shown], 0], [*region.upper[shown], 1]
        box = Rectangle(
            (left, bottom), right - left, top - bottom, fill=False, label="worst region"
        )
        ax.add_patch(box).set(zorder=3, clip_on=False)
    for letter, k in zip("xy", shown, strict=False):
        getattr(ax, f"set_{letter}label")(report.names[k], parse_math=False, usetex=False)
        getattr(ax, f"set_{letter}lim")(X.lower[k], X.upper[k])
    if X.dim == 1:
        ax.set(ylim=(0, 1), yticks=[])
    if ax.lines:
        ax.legend(**_LEGEND)


def _how_badly(ax: Axes, report: Report) -> None:
    losses = report.overshoot
    reach = min(1.2 * losses.values.max(initial=0), 1) or 1
    t = np.linspace(0, reach, 1000, endpoint=False)
    count = len(losses.values)
    beyond = 100 * (count - np.searchsorted(losses.values, t, "right")) / max(count, 1)
    low, high = (beyond + 100 * losses.band * np.array([[-1], [1]])).clip(0, 100)
    ax.plot(t, beyond, color=_FAILED, label="measured", clip_on=False)
    band = f"{100 * report.confidence:g}% band"
    ax.fill_between(t, low, high, color=_FAILED, alpha=0.2, linewidth=0, label=band)
    ax.set(
        xlim=(0, reach),
        ylim=(0, 1.05 * high.max()),
        xlabel="overshoot of X, in half-widths",
        ylabel="% of trials that overshoot further",
    )
    ax.legend(**_LEGEND)
