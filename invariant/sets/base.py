"""What every set of states can do."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from invariant import storage
from invariant.arrays import Array, Seed, in_blocks, per_state
from invariant.data import Map, Transitions
from invariant.domains import Domain
from invariant.names import Key

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.typing import ColorType

VOLUME_SAMPLES = 100_000


class Volume(float):
    """A volume estimated from uniform samples. It is a float.

    Attributes:
        error: Its standard error.
        share: The volume as a share of the domain's.
    """

    error: float
    share: float

    @classmethod
    def from_share(cls, share: float, whole: float, samples: int = VOLUME_SAMPLES) -> Volume:
        volume = cls(share * whole)
        volume.share, volume.error = share, whole * math.sqrt(share * (1 - share) / samples)
        return volume

    def describe(self) -> str:
        return f"{self:.4g} ± {self.error:.2g} ({100 * self.share:.3g}% of X)"


class StateSet(ABC):
    """A subset of a domain X.

    Attributes:
        domain: X.
        names: The states' names, where the data gave them.
    """

    domain: Domain
    names: tuple[str, ...]

    @abstractmethod
    def _holds(self, z: Array) -> Array:
        """Membership of rows z of X, in unit coordinates."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The facts that printing shows, as plain numbers and text."""

    def _layers(self) -> dict[str, StateSet]:
        """What a plot shows, from the back to the front."""
        return {"set": self}

    def contains(self, x: ArrayLike) -> NDArray[np.bool_]:
        """Whether one state (n,), or each of many (K, n), is in the set."""

        def members(rows: Array) -> Array:
            inside = self.domain.contains(rows)
            inside[inside] = self._holds(self.domain.to_unit(rows[inside]))
            return inside

        return per_state(
            lambda rows: in_blocks(members, rows, 2**17), x, self.domain.dim, self.names
        )

    def volume(self, samples: int | None = None, seed: Seed = 0) -> Volume:
        """The volume in your units, with its standard error as `.error`.

        By default it takes 100,000 samples, or fewer if each is slow to test.
        """
        if (samples, seed) == (None, 0):
            return self._usual_volume
        return self._measure(samples, seed)

    @cached_property
    def _usual_volume(self) -> Volume:
        return self._measure()

    def _usual_samples(self) -> int:
        return VOLUME_SAMPLES

    def _measure(self, samples: int | None = None, seed: Seed = 0) -> Volume:
        samples = self._usual_samples() if samples is None else samples
        # A stream of its own: the set may have been fitted to the points that `seed` gives.
        z = self.domain.unit.sample(samples, np.random.default_rng(seed).spawn(1)[0])
        return Volume.from_share(float(self._holds(z).mean()), self.domain.volume(), samples)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        states: Sequence[Key] | None = None,
        at: ArrayLike | None = None,
        project: bool = False,
        data: Transitions | None = None,
        truth: Map | None = None,
        color: ColorType | None = None,
        label: str | None = None,
        fill: bool | None = None,
        resolution: int | None = None,
        axes: Sequence[int] | None = None,
    ) -> Axes:
        """Draw the set: a region for two states, or a surface for three.

        Sets that are drawn on the same axes all stay visible, and share a legend.

        Args:
            ax: Matplotlib axes to draw on. By default, a new figure's.
            states: Numbers or names of the states to show. By default all, or the first two of
                four or more.
            at: A state that fixes the other coordinates of a slice. By default, X's centre.
            project: Show the set's shadow on those states instead of a slice.
            data: Transitions whose states to mark. An estimate then also marks what is undecided.
            truth: A map without inputs, whose simulated invariant set to outline.
            color: Any Matplotlib colour. By default each set on the axes gets another.
            label: The set's name in the legend.
            fill: Whether to fill the set or only outline it. By default the first set is filled.
            resolution: The grid points along each state.
            axes: The earlier name of `states`.
        """
        from invariant.sets.plotting import Drawing, plot  # Matplotlib is slow to import

        if axes is not None and states is not None:
            raise ValueError("axes is the earlier name of states. Give only states.")
        drawing = Drawing(self, color, label, fill, data, truth)
        return plot(drawing, ax, axes if states is None else states, at, project, resolution)

    def plot_pairs(
        self,
        figure: Figure | None = None,
        *,
        states: Sequence[Key] | None = None,
        at: ArrayLike | None = None,
        project: bool = False,
        data: Transitions | None = None,
        truth: Map | None = None,
        color: ColorType | None = None,
        label: str | None = None,
        fill: bool | None = None,
        resolution: int | None = None,
    ) -> Figure:
        """Draw a panel for each pair of states. Three states get their surface beside those.

        Pass the figure of an earlier call to lay this set over it. The rest is as for `plot`, but
        the surface gets a quarter of the resolution.
        """
        from invariant.sets.plotting import Drawing, plot_pairs

        drawing = Drawing(self, color, label, fill, data, truth)
        return plot_pairs(drawing, figure, states, at, project, resolution)

    def save(self, path: storage.PathLike) -> None:
        """Write the set to a file that `invariant.load` opens."""
        storage.write(path, self)

    def __str__(self) -> str:
        facts = self.summary()
        notes = facts.pop("notes", ())
        width = max(map(len, facts))
        lines = [
            f"{key.replace('_', ' '):{width}}  {_text(value)}"
            for key, value in facts.items()
            if not key.endswith("volume_error")
        ]
        return "\n".join([*lines, *notes])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} in {self.domain!r}>"


def _text(value: object) -> str:
    if isinstance(value, Volume):
        return value.describe()
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)
