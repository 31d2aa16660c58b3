"""Figures of several panels, or of several sets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, cast

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from invariant.data import Map
from invariant.names import Key
from invariant.sets.plotting.panel import Drawing, add_legend, plot
from invariant.sets.plotting.view import View

if TYPE_CHECKING:
    from invariant.sets.base import StateSet

_GRID_PIXELS = 600  # across a whole grid of panels


def plot_pairs(
    drawing: Drawing,
    figure: Figure | None,
    states: Sequence[Key] | None,
    at: ArrayLike | None,
    project: bool,
    resolution: int | None,
    surface: bool = True,
) -> Figure:
    keys = range(drawing.found.domain.dim) if states is None else states
    whole = View.of(drawing.found, keys, at, project, resolution)
    if (count := len(whole.states)) < 2:
        raise ValueError("Pairs need at least two states. For one, use plot.")
    shown = [list(pair) for pair in combinations(whole.states, 2)]
    shown += [whole.states] * (count == 3 and surface)
    if figure is None:
        figure = _in_a_row(len(shown)) if count <= 3 else _triangle(count)
    if len(figure.axes) != len(shown):
        raise ValueError(
            f"The figure has {len(figure.axes)} panels, and these states need {len(shown)}. "
            "Pass one that plot_pairs made for the same states."
        )
    if count > 3 and resolution is None and not project:
        whole = replace(whole, resolution=_GRID_PIXELS // (count - 1))
    for ax, own in zip(figure.axes, shown, strict=True):
        # A surface at a slice's resolution would take hours.
        pixels = whole.resolution if len(own) == 2 else resolution and max(resolution // 4, 2)
        drawing.draw(ax, view := replace(whole, states=own, resolution=pixels))
        if count > 3:
            ax.label_outer()
        elif len(own) == 2:
            ax.set_title(view.caption(), fontsize="medium", parse_math=False)
    if count > 3:
        point = ", ".join(f"{value:.3g}" for value in whole.at)
        caption = "Projections" if project else f"Slices through ({point})"
        figure.supxlabel(caption, fontsize="medium")
    figure.legends.clear()
    add_legend(figure, figure.axes, columns=6, loc="outside upper center")
    return figure


def overlaid(sets: Mapping[str, StateSet], truth: Map | None = None) -> Figure:
    """The first set filled, and the outlines of the others over it, on every pair of states."""
    ax = figure = None
    for number, (label, found) in enumerate(sets.items()):
        color, last = None if number else "#c6dbef", number == len(sets) - 1
        drawing = Drawing(found, color, label, truth=truth if last else None, whole=False)
        if found.domain.dim <= 2:
            ax = plot(drawing, ax, None, None, False, None)
        else:
            figure = plot_pairs(drawing, figure, None, None, False, None, surface=False)
    return cast(Figure, ax.figure) if ax else figure or plt.figure()


def side_by_side(sets: Mapping[str, StateSet], truth: Map | None = None) -> Figure:
    """One titled panel for each set, up to four in a row."""
    rows = max(-(-len(sets) // 4), 1)
    columns = max(-(-len(sets) // rows), 1)
    figure = plt.figure(figsize=(3.9 * columns, 4.2 * rows + 0.3), layout="constrained")
    for place, (title, found) in enumerate(sets.items(), 1):
        solid = found.domain.dim == 3
        ax = figure.add_subplot(rows, columns, place, projection="3d" if solid else None)
        found.plot(ax, truth=None if solid else truth).set_title(title, pad=22, parse_math=False)
    return figure


def _in_a_row(panels: int) -> Figure:
    """A fourth panel is for the surface."""
    widths = [3.4, 3.4, 3.4, 4.6][:panels]
    figure = plt.figure(figsize=(sum(widths), 4.3), layout="constrained")
    grid = figure.add_gridspec(1, panels, width_ratios=widths)
    for place in range(panels):
        figure.add_subplot(grid[place], projection="3d" if place == 3 else None)
    return figure


def _triangle(states: int) -> Figure:
    """A column for each state but the last, and a row for each but the first."""
    side = min(2.5 * (states - 1), 14)
    figure = plt.figure(figsize=(side, side + 0.5), layout="constrained")
    grid = figure.add_gridspec(states - 1, states - 1)
    for column, row in combinations(range(states), 2):
        figure.add_subplot(grid[row - 1, column])
    return figure
