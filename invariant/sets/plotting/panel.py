"""One set on one pair of Matplotlib axes, which may hold other sets already."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like, to_rgb
from numpy.typing import ArrayLike

from invariant.arrays import Array
from invariant.data import Map, Simulator, Transitions
from invariant.data.transitions import in_order
from invariant.dynamics import Simulated
from invariant.names import Key
from invariant.problem import Problem
from invariant.rollout import Lookahead, Loop, look_ahead
from invariant.sets.plotting.marks import Mark
from invariant.sets.plotting.view import View

if TYPE_CHECKING:
    from invariant.sets.base import StateSet

# For sets in the order that they are drawn. They suit the common kinds of colour blindness.
_COLORS = ("#56a0d3", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#5d3a9b", "#08458c")
_BLUES = ("#c6dbef", "#56a0d3", "#08458c")  # an estimate's three layers, from light to dark
_LINES = ("dotted", "dashed", "solid")  # and their outlines
_TRUTH, _DATA, _EDGE, _UNDECIDED = "#000000", "#8c8c8c", "#777777", "#d55e00"
_SEE_THROUGH = 0.3  # the opacity of a filled set that lies over another
_APART = 1.02  # times the volume
_MOST_DOTS = 3000
_SHARED = ("simulated", "data", "undecided")
_TAG = "invariant-set"  # marks one artist for each set on the axes
_LEGEND: dict[str, Any] = {
    "frameon": False,
    "fontsize": "small",
    "handlelength": 1.4,
    "columnspacing": 1,
    "markerscale": 4,
    "borderaxespad": 0.2,
}


@dataclass(frozen=True, eq=False)
class Drawing:
    """A set with its looks, and what is drawn with it. The fields are as for `StateSet.plot`."""

    found: StateSet
    color: Any = None
    label: str | None = None
    fill: bool | None = None
    data: Transitions | None = None
    truth: Map | None = None
    whole: bool = True  # whether an estimate shows all three answers, or its best guess alone

    def __post_init__(self) -> None:
        if self.color is not None and not is_color_like(self.color):
            raise ValueError(
                f'color must be a Matplotlib colour such as "red", not {self.color!r}.'
            )
        if self.data is not None and self.data.x.shape[1] != self.found.domain.dim:
            raise ValueError(
                f"The data have {self.data.x.shape[1]} states and the set has "
                f"{self.found.domain.dim}. Pass the data that it was found from."
            )

    def draw(self, ax: Any, view: View) -> None:
        earlier = sum(artist.get_gid() == _TAG for artist in ax.get_children())
        layers = self.found._layers() if self.whole else {"set": self.found}
        images = {name: view.image(layer._holds) for name, layer in layers.items()}
        marks = self._marks(len(layers), earlier, solid=len(view.states) == 3)
        front = [*images.values()][-1]
        for (name, image), mark in zip(images.items(), marks, strict=True):
            if self.label is not None:
                name = f"{self.label}: {name}" if len(layers) > 1 else self.label
            # A surface that all but coincides with the front one would only blur it.
            if image.ndim < 3 or image is front or image.sum() > _APART * front.sum():
                mark.draw(ax, view.ticks, image)
            entry = mark.name(ax, name if image.any() else f"{name} (none here)")
        entry.set_gid(_TAG)
        if self.data is not None and len(layers) > 1 and len(view.states) < 3:
            _draw_undecided(ax, view, images["outer"] & ~images["inner"])
        flat = len(view.states) == 2 and not view.is_shadow
        if flat and not earlier and not (allowed := view.image(view.X.unit.contains)).all():
            Mark(_EDGE, line="solid", width=0.8).draw(ax, view.ticks, allowed)
        if self.truth is not None:
            mark = Mark(_TRUTH, line="solid", width=0.6, lane=-1)
            mark.draw(ax, view.ticks, view.image(self._simulated.holds))
            mark.name(ax, "simulated")
        if self.data is not None:
            x = view.X.wrap(in_order(self.data, self.found.names).x)
            x = x[:: -(-len(x) // _MOST_DOTS), view.states]
            dots = x.T if len(view.states) > 1 else (x[:, 0], np.full(len(x), 0.5))
            ax.plot(*dots, ".", color=_DATA, markersize=1.5, alpha=0.7, label="data")
        _frame(ax, view)

    @cached_property
    def _simulated(self) -> Lookahead:
        assert self.truth is not None
        loop = Loop(Simulated(Problem(self.found.domain), Simulator(self.truth)))
        return look_ahead([loop], np.random.default_rng(0))

    def _marks(self, count: int, earlier: int, solid: bool) -> list[Mark]:
        """From the back to the front. Only the first set on the axes may hide what is behind it."""
        color = _COLORS[earlier % len(_COLORS)] if self.color is None else self.color
        if self.fill is False or earlier:
            opacity = _SEE_THROUGH / count**0.5 if self.fill else 0
            return [Mark(color, opacity, line, lane=earlier) for line in _LINES[-count:]]
        if count == 1:
            return [Mark(color, 1)]
        rgb = np.array(to_rgb(color))
        shades = _BLUES if self.color is None else (1 - (1 - rgb) / 3, rgb, 0.55 * rgb)
        opacities = (_SEE_THROUGH, _SEE_THROUGH, 1) if solid else (1, 1, 1)
        return [Mark(*look) for look in zip(shades, opacities, strict=True)]


def plot(
    drawing: Drawing,
    ax: Axes | None,
    states: Sequence[Key] | None,
    at: ArrayLike | None,
    project: bool,
    resolution: int | None,
) -> Axes:
    dim, flat = drawing.found.domain.dim, ax is not None and ax.name != "3d"
    if states is None:
        states = range(dim if dim <= 3 - flat else 2 + (ax is not None and not flat))
    view = View.of(drawing.found, states, at, project, resolution)
    if (count := len(view.states)) > 3:
        raise ValueError("A plot shows at most three states. For more, use plot_pairs.")
    if ax is None:
        projection = {"projection": "3d"} if count == 3 else {}
        size = 5.4, 2 if count == 1 else 5.4
        _, ax = plt.subplots(figsize=size, layout="constrained", subplot_kw=projection)
    if (ax.name == "3d") != (count == 3):
        raise ValueError(
            'Three states need Matplotlib axes with projection="3d", and fewer need ordinary ones.'
        )
    drawing.draw(ax, view)
    if caption := view.caption():
        ax.set_xlabel(f"{ax.get_xlabel()}\n({caption})")
    add_legend(ax, [ax], loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def add_legend(owner: Any, panels: Sequence[Axes], columns: int = 4, **place: Any) -> None:
    """One entry for each label on the panels, in so many columns or fewer."""
    entries: dict[tuple[str, int], Any] = {}
    for ax in panels:
        seen: list[str] = []
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            label = label.removesuffix(" (none here)") if len(panels) > 1 else label
            # Two sets may have the same label, while the data need only one entry.
            entries.setdefault((label, seen.count(label) * (label not in _SHARED)), handle)
            seen.append(label)
    if not (labels := [label for label, _ in entries]):
        return
    columns = max(min(columns, columns * 14 // max(map(len, labels))), 1)
    columns = -(-len(labels) // -(-len(labels) // columns))  # as few as fill the same rows
    owner.legend(list(entries.values()), labels, ncols=columns, **_LEGEND, **place)


def _draw_undecided(ax: Any, view: View, image: Array) -> None:
    if image.any():
        mark = Mark(_UNDECIDED, hatch="////")
        mark.draw(ax, view.ticks, image)
        mark.name(ax, "undecided")


def _frame(ax: Any, view: View) -> None:
    for letter, k in zip("xyz", view.states, strict=False):
        getattr(ax, f"set_{letter}label")(view.names[k], parse_math=False, usetex=False)
        getattr(ax, f"set_{letter}lim")(view.X.lower[k], view.X.upper[k])
    if len(view.states) == 1:
        ax.set(ylim=(0, 1), yticks=[])
    elif len(view.states) == 2:
        ax.set_box_aspect(1)
    else:
        ax.set_box_aspect((1, 1, 1), zoom=0.88)
        ax.locator_params(nbins=4)
        ax.locator_params("y", prune="lower")  # its first label would run into x's last
