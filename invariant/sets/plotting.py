"""Pictures of sets: filled regions, surfaces, slices and shadows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from invariant.arrays import Array, as_rows
from invariant.data import Map, Simulator, Transitions
from invariant.domains import Domain
from invariant.dynamics import Simulated
from invariant.problem import Problem
from invariant.rollout import Loop, look_ahead

if TYPE_CHECKING:
    from invariant.sets.base import StateSet

# One hue from light to dark, so that the layers differ for every kind of colour vision.
_SHADES = {1: ["#56a0d3"], 3: ["#c6dbef", "#56a0d3", "#08458c"]}
_TRUTH, _DATA, _EDGE = "#d55e00", "#222222", "#777777"
_PIXELS = {1: 2000, 2: 401, 3: 56}
_SHADOW_PIXELS = {1: 200, 2: 90, 3: 28}
_SHADOW_SAMPLES = 400_000


@dataclass(frozen=True)
class _View:
    """A grid on some axes of X, that a set is sliced along or projected onto."""

    X: Domain
    axes: list[int]
    at: Array
    project: bool

    @property
    def ticks(self) -> list[Array]:
        pixels = (_SHADOW_PIXELS if self.project else _PIXELS)[len(self.axes)]
        return [np.linspace(self.X.lower[k], self.X.upper[k], pixels) for k in self.axes]

    def image(self, holds: Callable[[Array], Array]) -> Array:
        """Membership on the grid, from that of rows of X in unit coordinates."""
        ticks = self.ticks
        shape = tuple(map(len, ticks))
        if self.project:
            z = self.X.unit.sample(_SHADOW_SAMPLES)
            z = z[holds(z)][:, self.axes]
            image = np.zeros(shape, bool)
            image[tuple(np.rint((z.T + 1) / 2 * (shape[0] - 1)).astype(int))] = True
            return image
        x = np.tile(self.at, (int(np.prod(shape)), 1))
        x[:, self.axes] = np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1).reshape(len(x), -1)
        inside = self.X.contains(x)
        inside[inside] = holds(self.X.to_unit(x[inside]))
        return inside.reshape(shape)


def plot(
    found: StateSet,
    ax: Axes | None,
    axes: Sequence[int] | None,
    at: ArrayLike | None,
    project: bool,
    data: Transitions | None,
    truth: Map | None,
) -> Axes:
    X = found.domain
    flat = ax is not None and ax.name != "3d"
    shown = list(range(X.dim if X.dim <= 3 - flat else 2) if axes is None else axes)
    if not 1 <= len(shown) == len({*shown} & {*range(X.dim)}) <= 3:
        raise ValueError(f"axes must be one to three different numbers from 0 to {X.dim - 1}.")
    if ax is None:
        projection = {"projection": "3d"} if len(shown) == 3 else {}
        _, ax = plt.subplots(
            figsize=(5.4, 2 if len(shown) == 1 else 5.4),
            layout="constrained",
            subplot_kw=projection,
        )
    if (ax.name == "3d") != (len(shown) == 3):
        raise ValueError(
            'Three axes need Matplotlib axes with projection="3d", and fewer need ordinary ones.'
        )
    view = _View(
        X,
        shown,
        X.origin if at is None else as_rows(at, X.dim, "at", found.names)[0][0],
        project and len(shown) < X.dim,
    )
    layers = found.layers()
    handles: list[Any] = []
    for depth, (name, layer) in enumerate(layers.items()):
        color, image = _SHADES[len(layers)][depth], view.image(layer.holds)
        _fill(ax, view, image, color, front=depth == len(layers) - 1)
        handles.append(Patch(color=color, label=name if image.any() else f"{name} (none here)"))
    if len(shown) == 2 and not view.project:
        _outline(ax, view, view.image(X.unit.contains), _EDGE)
    if truth is not None:
        loop = Loop(Simulated(Problem(X), Simulator(truth)))
        _outline(ax, view, view.image(look_ahead([loop], np.random.default_rng(0)).holds), _TRUTH)
        handles.append(Line2D([], [], color=_TRUTH, label="simulated"))
    if data is not None:
        x = data.x[:: -(-len(data) // 3000), shown]
        dots = x.T if len(shown) > 1 else (x[:, 0], np.full(len(x), 0.5))
        handles += ax.plot(*dots, ".", color=_DATA, markersize=1.5, alpha=0.5, label="data")
    _label(ax, view, found.names or [f"x{k + 1}" for k in range(X.dim)])
    ax.legend(
        handles=handles,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        frameon=False,
        ncols=min(len(handles), 4),
        fontsize="small",
        handlelength=1.2,
        columnspacing=1,
        markerscale=4,
        borderaxespad=0.2,
    )
    return ax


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


def _fill(ax: Any, view: _View, image: Array, color: str, front: bool) -> None:
    if not image.any():
        return
    if image.ndim == 1:
        ax.fill_between(*view.ticks, 0, 1, where=image, color=color, linewidth=0)
    elif image.ndim == 2:
        ax.contourf(*view.ticks, image.T.astype(float), [0.5, 1.5], colors=[color])
    else:
        from scipy.ndimage import gaussian_filter
        from skimage.measure import marching_cubes

        # A blur rounds the voxels off. It is not allowed to move the surface past a grid point.
        padded = np.pad(image, 1)
        blurred = gaussian_filter(padded.astype(float), 1.2)
        field = np.where(padded, blurred.clip(min=0.52), blurred.clip(max=0.48))
        corners, faces, *_ = marching_cubes(field, 0.5)
        points = [
            np.interp(corners[:, k] - 1, np.arange(len(t)), t) for k, t in enumerate(view.ticks)
        ]
        ax.computed_zorder = False
        ax.plot_trisurf(
            points[0],
            points[1],
            faces,
            points[2],
            color=color,
            linewidth=0,
            alpha=1 if front else 0.2,
            antialiased=not front,
        )


def _outline(ax: Any, view: _View, image: Array, color: str) -> None:
    if image.ndim != 2:
        points = [ticks[at] for ticks, at in zip(view.ticks, np.nonzero(image), strict=True)]
        height = [np.full(len(points[0]), 0.25)] * (image.ndim == 1)
        ax.plot(*points, *height, ".", color=color, markersize=0.6)
    elif image.any() and not image.all():
        ax.contour(*view.ticks, image.T.astype(float), [0.5], colors=[color], linewidths=0.8)


def _label(ax: Any, view: _View, names: Sequence[str]) -> None:
    labels = [names[k] for k in view.axes]
    if hidden := [k for k in range(view.X.dim) if k not in view.axes]:
        where = ", ".join(f"{names[k]} = {view.at[k]:.3g}" for k in hidden)
        if len(hidden) > 3 and len(set(view.at[hidden])) == 1:
            where = f"{view.at[hidden[0]]:.3g} on the other axes"
        labels[0] += "\n(projection)" if view.project else f"\n(slice at {where})"
    for letter, k, label in zip("xyz", view.axes, labels, strict=False):
        getattr(ax, f"set_{letter}label")(label, parse_math=False, usetex=False)
        getattr(ax, f"set_{letter}lim")(view.X.lower[k], view.X.upper[k])
    if len(labels) == 1:
        ax.set(ylim=(0, 1), yticks=[])
    elif len(labels) == 2:
        ax.set_box_aspect(1)
    else:
        ax.set_box_aspect((1, 1, 1), zoom=0.88)
        ax.locator_params(nbins=4)
        ax.locator_params("y", prune="lower")  # its first label would run into x's last
