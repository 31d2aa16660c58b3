"""The grid on which a set is sampled for a picture."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from invariant.arrays import Array, as_rows, whole_number
from invariant.domains import Domain
from invariant.limits import require_at_most
from invariant.names import Key, position

if TYPE_CHECKING:
    from invariant.sets.base import StateSet

Holds = Callable[[Array], Array]  # membership of rows of X in unit coordinates

_PIXELS = {1: 2000, 2: 401, 3: 64}
_SHADOW_PIXELS = {1: 200, 2: 90, 3: 28}
_SHADOW_SAMPLES = 400_000
_MOST_POINTS = 20_000_000


@dataclass(frozen=True)
class View:
    """A grid on some states of X, that a set is sliced along or projected onto.

    Attributes:
        members: For projections, the samples that each set holds. Views may share it.
    """

    X: Domain
    names: Sequence[str]
    states: list[int]
    at: Array
    project: bool
    resolution: int | None
    members: dict[Holds, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        found: StateSet,
        states: Sequence[Key],
        at: ArrayLike | None,
        project: bool,
        resolution: int | None,
    ) -> View:
        X = found.domain
        names = found.names or [f"x{k + 1}" for k in range(X.dim)]
        keys = [states] if isinstance(states, str | int) else states
        shown = [k for key in keys if (k := position(key, names)) is not None]
        if not 0 < len(keys) == len({*shown}):
            raise ValueError(
                f"states must be different numbers from 0 to {X.dim - 1}, or names among "
                f"{', '.join(names)}; not {states!r}."
            )
        point = X.origin if at is None else as_rows(at, X.dim, "at", found.names)[0][0]
        if resolution is not None:
            whole_number(resolution, "resolution", 2)
        return cls(X, names, shown, point, project, resolution)

    @property
    def is_shadow(self) -> bool:
        return self.project and len(self.states) < self.X.dim

    @cached_property
    def ticks(self) -> list[Array]:
        count = len(self.states)
        pixels = self.resolution or (_SHADOW_PIXELS if self.is_shadow else _PIXELS)[count]
        require_at_most(pixels**count, _MOST_POINTS, "grid points", "Lower the resolution.")
        return [np.linspace(self.X.lower[k], self.X.upper[k], pixels) for k in self.states]

    def image(self, holds: Holds) -> Array:
        """Membership on the grid."""
        shape = tuple(map(len, self.ticks))
        if self.is_shadow:
            if holds not in self.members:
                z = self.X.unit.sample(_SHADOW_SAMPLES)
                self.members[holds] = z[holds(z)]
            z, image = self.members[holds][:, self.states], np.zeros(shape, bool)
            image[tuple(np.rint((z.T + 1) / 2 * (shape[0] - 1)).astype(int))] = True
            return image
        x = np.tile(self.at, (int(np.prod(shape)), 1))
        grid = np.stack(np.meshgrid(*self.ticks, indexing="ij"), axis=-1)
        x[:, self.states] = grid.reshape(len(x), -1)
        inside = self.X.contains(x)
        inside[inside] = holds(self.X.to_unit(x[inside]))
        return inside.reshape(shape)

    def caption(self) -> str:
        """What has become of the states that are not shown."""
        if not (hidden := [k for k in range(self.X.dim) if k not in self.states]):
            return ""
        where = ", ".join(f"{self.names[k]} = {self.at[k]:.3g}" for k in hidden)
        if len(hidden) > 3 and len(set(self.at[hidden])) == 1:
            where = f"{self.at[hidden[0]]:.3g} on the other axes"
        return "projection" if self.project else f"slice at {where}"
