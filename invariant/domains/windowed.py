"""A box whose bounds are infinite or far away, with a window that sets the working scale."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from invariant.arrays import Array, set_fields
from invariant.domains.base import Domain
from invariant.domains.box import Box
from invariant.domains.obstacles import Obstructed

# Half-widths of the window. An infinite bound is put twice as far, which no finite state reaches.
ENDLESS = 1e6


@dataclass(frozen=True, eq=False, repr=False)
class Windowed(Domain):
    """The states of `allowed`. Samples, volumes and pictures are those of `window`, within it."""

    allowed: Box
    window: Box

    def __post_init__(self) -> None:
        window = self.window
        set_fields(self, lower=window.lower, upper=window.upper, periodic=self.allowed.periodic)

    def __repr__(self) -> str:
        return repr(self.allowed)

    @cached_property
    def _walls(self) -> Box:
        ends = self.origin + 2 * ENDLESS * self.scale * [[-1], [1]]
        bounds = np.array([self.allowed.lower, self.allowed.upper])
        lower, upper = np.where(np.isfinite(bounds), bounds, ends)
        return Box(lower, upper, self.periodic)

    @cached_property
    def unit_bounds(self) -> tuple[Array, Array]:
        lower, upper = (np.array([self._walls.lower, self._walls.upper]) - self.origin) / self.scale
        return lower, upper

    def margin(self, x: Array) -> Array:
        return np.maximum(self._walls.margin(x), -self.scale.max())

    def nearest(self, x: Array) -> Array:
        return self._walls.nearest(x)

    def volume(self) -> float:
        return self.window.volume()

    def _in_unit_coordinates(self) -> Windowed:
        lower, upper = (
            (end - self.origin) / self.scale for end in (self.allowed.lower, self.allowed.upper)
        )
        return Windowed(
            Box(lower, upper, self.periodic), Box(-np.ones(self.dim), np.ones(self.dim))
        )


def room_of(X: Domain) -> Domain:
    """X without its obstacles and its window."""
    if isinstance(X, Obstructed):
        return room_of(X.room)
    return X.allowed if isinstance(X, Windowed) else X


def seen_through(X: Domain, window: object) -> Domain:
    """X with this window. One that holds all of X changes nothing."""
    if isinstance(X, Obstructed):
        return replace(X, room=seen_through(X.room, window))
    if not (isinstance(window, Box) and window.dim == X.dim):
        raise ValueError(f"window must be a Box with {X.dim} axes, as X has.")
    if not isinstance(room := room_of(X), Box):
        raise ValueError("A window needs X to be a Box, with or without obstacles. Leave it out.")
    wraps = np.isin(np.arange(X.dim), X.periodic)
    lower = np.where(wraps, room.lower, np.maximum(room.lower, window.lower))
    upper = np.where(wraps, room.upper, np.minimum(room.upper, window.upper))
    if (bad := np.flatnonzero(~(lower < upper) | np.isinf([lower, upper]).any(axis=0))).size:
        raise ValueError(f"On axis {bad[0]}, the window must hold a finite part of X. Move it.")
    if (lower == room.lower).all() and (upper == room.upper).all():
        return room
    return Windowed(room, Box(lower, upper))
