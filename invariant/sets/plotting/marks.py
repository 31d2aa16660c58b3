"""Drawing the points of a grid that a set holds: on a line, in a plane, or in space."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import Polygon
from scipy.ndimage import gaussian_filter

from invariant.arrays import Array

_BLUR = 1.2  # grid points
_SMOOTHING = (0.5, -0.53) * 15  # Taubin's pairs of steps, which smooth a mesh without shrinking it
_LIGHT = np.array([-0.1, -0.75, 0.65])  # from above, and from the left of the usual viewpoint
_SHINE = 0.6  # of the way to white, where a surface faces the light
_LOST = 0.15  # of a solid: a blur that takes off more is held back, as the set is thin
_LANES = 8  # on a line, outlines lie above each other


@dataclass(frozen=True)
class Mark:
    """How a region looks. It has a face if `opacity` is above 0, and an edge if it has a `line`."""

    color: Any
    opacity: float = 0.0
    line: str | None = None
    width: float = 1.3
    hatch: str | None = None
    lane: int = 0

    def draw(self, ax: Any, ticks: list[Array], image: Array) -> None:
        if image.any():
            (self._on_line, self._in_plane, self._in_space)[image.ndim - 1](ax, ticks, image)

    def name(self, ax: Any, label: str) -> Any:
        """An empty artist with the label, so that `ax.legend()` lists it with the user's own."""
        if self.line and not self.opacity:
            style = {"color": self.color, "linestyle": self.line, "linewidth": self.width}
            return ax.plot([], [], **style, label=label)[0]
        edge = self.color if self.line or self.hatch else "none"
        face, width = (to_rgb(self.color), self.opacity), self.width * bool(self.line)
        patch = Polygon(np.empty((0, 2)), fc=face, ec=edge, lw=width, hatch=self.hatch, label=label)
        patch.set(in_layout=False)
        if ax.name == "3d":  # which sorts its patches by depth
            patch.do_3d_projection = lambda: 0  # type: ignore[attr-defined]
        return ax.add_artist(patch)

    def _on_line(self, ax: Any, ticks: list[Array], image: Array) -> None:
        if self.opacity or self.hatch:
            face = to_rgb(self.color), self.opacity
            ax.fill_between(
                *ticks, 0, 1, where=image, fc=face, ec=self.color, lw=0, hatch=self.hatch
            )
        if self.line:
            height = np.where(image, 1 - (0.5 + self.lane % _LANES) / _LANES, np.nan)
            ax.plot(*ticks, height, color=self.color, linestyle=self.line, linewidth=self.width)

    def _in_plane(self, ax: Any, ticks: list[Array], image: Array) -> None:
        grid = *(np.pad(each, 1, "edge") for each in ticks), _smoothed(image).T
        if self.opacity:
            ax.contourf(*grid, [0.5, 1.5], colors=[self.color], alpha=self.opacity)
        if self.hatch:
            region = ax.contourf(*grid, [0.5, 1.5], colors="none", hatches=[self.hatch])
            region.set(edgecolor=self.color, linewidth=0)
        if self.line:
            ax.contour(
                *grid, [0.5], colors=[self.color], linewidths=self.width, linestyles=self.line
            )

    def _in_space(self, ax: Any, ticks: list[Array], image: Array) -> None:
        """A lit surface. An outline is one that lets the sets behind it show through."""
        from mpl_toolkits.mplot3d.art3d import Poly3DCollection

        corners, faces = _surface(image)
        a, b, c = corners[faces].transpose(1, 0, 2)
        normals = np.cross(b - a, c - a)
        at_corners = np.zeros_like(corners)
        np.add.at(at_corners, faces, normals[:, None])
        normals = at_corners[faces].sum(axis=1)
        lit = np.abs(normals @ _LIGHT)[:, None] / np.linalg.norm(normals, axis=1)[:, None].clip(
            1e-12
        )
        colors = np.array(to_rgb(self.color)) * (0.55 + 0.45 * lit)
        colors += (1 - colors) * _SHINE * lit**2
        points = [np.interp(corners[:, k], np.arange(len(t)), t) for k, t in enumerate(ticks)]
        surface = Poly3DCollection(
            np.transpose(points)[faces],
            facecolors=colors,
            linewidths=0,
            alpha=1 if self.opacity == 1 else 0.15,
            antialiased=False,  # or the seams between the triangles would show
            rasterized=True,
        )
        ax.computed_zorder = False
        ax.add_collection3d(surface)


def _smoothed(image: Array) -> Array:
    """With a border. A blur rounds the steps off, but may not move the edge past a grid point.

    In space it may, since sheets that are thinner than the grid would only show as bumps.
    """
    blurred = gaussian_filter(image.astype(float), _BLUR, mode="nearest")
    if image.ndim == 3 and np.mean(blurred[image] <= 0.5) < _LOST:
        return np.pad(blurred, 1)
    return np.pad(np.where(image, blurred.clip(min=0.52), blurred.clip(max=0.48)), 1)


def _surface(image: Array) -> tuple[Array, Array]:
    """Corners in grid coordinates, and triangles."""
    from scipy.sparse import coo_array
    from skimage.measure import marching_cubes

    corners, faces, *_ = marching_cubes(_smoothed(image), 0.5)
    sides = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    links = coo_array((np.ones(faces.size), sides), (len(corners),) * 2).tocsr()
    counts = links.sum(axis=1).clip(1)[:, None]
    for step in _SMOOTHING:
        corners = corners + step * (links @ corners / counts - corners)
    return corners - 1, faces
