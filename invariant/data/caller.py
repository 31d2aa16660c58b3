"""Finding out whether a map takes many states at once, without ever guessing."""

from __future__ import annotations

import copy
import time
from collections.abc import Sequence

import numpy as np

from invariant.arrays import Array, row_max
from invariant.data.calls import Layout, Map, MapError, evaluate, take

SPOT_CHECKS = 3


class Caller:
    """Calls a map on rows (K, n), in the fastest layout that is known to be right.

    If the map accepts a single state, those calls define it. Many states go in at once, as rows or
    as columns, only while that reproduces single calls; the check is repeated as batches grow.
    """

    def __init__(self, step: Map, frugal: bool = False) -> None:
        if not callable(step):
            raise ValueError(
                "The source must be a map that can be called as step(x), not a "
                f"{type(step).__name__}. For arrays, pass Transitions(x, x_next)."
            )
        self.step = step
        self.calls = 0
        self.seconds = 0.0
        self._frugal = frugal
        self._layouts: tuple[Layout, ...] = ()  # those not ruled out; the first is in use
        self._checked = 0  # the largest batch that was compared with single calls

    @property
    def settled(self) -> bool:
        return len(self._layouts) == 1 or self._checked > 0

    @property
    def one_by_one(self) -> bool:
        return self._layouts == ("single",)

    def fork(self) -> Caller:
        """A copy for a worker: it knows what this one knows, and counts from zero."""
        other = copy.copy(self)
        other.calls, other.seconds = 0, 0.0
        return other

    def __call__(self, arguments: Sequence[Array]) -> Array:
        count = len(arguments[0])
        if not count:
            return arguments[0].copy()
        if not self._layouts:
            first = self._first(take(arguments, slice(1)))
            return np.vstack([first, self(take(arguments, slice(1, None)))])
        while len(layouts := self._layouts) > 1:
            proven = count <= 2 * self._checked
            if not proven and count <= SPOT_CHECKS:
                return self._timed("single", arguments)
            try:
                result = self._timed(layouts[0], arguments)
            except MapError:
                result = None
            if result is not None and (proven or self._agrees(arguments, result)):
                # A square batch cannot tell rows from columns, so it proves nothing for later.
                if not proven and count != arguments[0].shape[1]:
                    self._checked = count
                return result
            self._checked, self._layouts = 0, layouts[1:]
        return self._timed(layouts[0], arguments)

    def _first(self, arguments: Sequence[Array]) -> Array:
        """Find out, on one state, whether the map takes a single state."""
        try:
            result = self._timed("single", arguments)
        except MapError as alone:
            try:
                result = self._timed("rows", arguments)
            except MapError as as_row:
                misshapen = isinstance(alone.__cause__, IndexError | np.exceptions.AxisError)
                telling = as_row if misshapen else alone
                raise telling from telling.__cause__
            self._layouts = ("rows",)
        else:
            self._layouts = ("single",) if self._frugal else ("rows", "columns", "single")
        return result

    def _agrees(self, arguments: Sequence[Array], result: Array) -> bool:
        """Whether single calls give the same, at a few ordinary states and then at the extremes.

        A test such as `norm(x) < 0.1` sends a whole batch one way, and only extremes may show it.
        """
        ordinary = np.linspace(0, len(result) - 1, SPOT_CHECKS).astype(int)
        sizes = np.column_stack([*arguments, row_max(np.abs(arguments[0]))])
        extreme = np.setdiff1d([sizes.argmin(axis=0), sizes.argmax(axis=0)], ordinary)
        tolerance = 1e-12 * np.abs(arguments[0][ordinary]).max(axis=0)
        return all(
            np.allclose(
                result[spots], self._timed("single", take(arguments, spots)), 1e-11, tolerance
            )
            for spots in (ordinary, extreme)
            if spots.size
        )

    def _timed(self, layout: Layout, arguments: Sequence[Array]) -> Array:
        start = time.perf_counter()
        result = evaluate(self.step, layout, arguments, trial=len(self._layouts) > 1)
        self.seconds += time.perf_counter() - start
        self.calls += len(result)
        return result
