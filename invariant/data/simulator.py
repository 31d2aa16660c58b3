"""Calling the user's map safely, whether it takes many states or one."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from invariant.arrays import Array, as_floats, blocks, finite_rows, whole_number
from invariant.progress import progress

Map = Callable[..., Any]
Layout = Literal["rows", "columns", "single"]

_SPOT_CHECKS = 3
_SECONDS_A_BLOCK = 0.25  # of a slow map: often enough for a progress bar


class MapError(ValueError):
    """The user's map raised, returned NaN, or gave the wrong shape."""


class Simulator:
    """The user's map, as a function of rows (K, n) and further rows such as inputs.

    If the map accepts a single state, those calls define it. Many states go in at once, as rows or
    as columns, only while that reproduces single calls; the check is repeated as batches grow.
    Rows that overflow come back as inf.

    Args:
        step: The map.
        workers: How many joblib workers share a slow map.
        frugal: Spend no calls on finding a faster way to call the map.
    """

    def __init__(self, step: Map, workers: int = 1, *, frugal: bool = False) -> None:
        if not callable(step):
            raise ValueError(
                "The source must be a map that can be called as step(x), not a "
                f"{type(step).__name__}. For arrays, pass Transitions(x, x_next)."
            )
        self.step = step
        self.workers = whole_number(workers, "workers")
        self.calls = 0
        self.seconds = 0.0
        self._frugal = frugal
        self._takes_one: bool | None = None
        self._layouts: list[Layout] = ["rows", "columns", "single"]  # the first is in use
        self._checked = 0  # the largest batch that was compared with single calls

    @property
    def seconds_a_state(self) -> float:
        return self.seconds / max(self.calls, 1)

    def __call__(self, x: Array, *others: Array) -> Array:
        arguments = (x, *others)
        if not len(x):
            return x.copy()
        if self._takes_one is None:
            return np.vstack(
                [self._first(_rows(arguments, slice(1))), self(*_rows(arguments, slice(1, None)))]
            )
        if len(x) <= self._block():
            return self._run(arguments)
        result, done = np.empty(x.shape), 0
        with progress("Calling the map", len(x)) as bar:
            while done < len(x):
                if self.workers > 1 and self._is_known_slow(len(x) - done):
                    result[done:] = self._share(_rows(arguments, slice(done, None)), bar.update)
                    break
                rows = slice(done, min(done + self._block(), len(x)))
                result[rows] = self._run(_rows(arguments, rows))
                bar.update(rows.stop - done)
                done = rows.stop
        return result

    def _block(self) -> int:
        """As many states as take a moment, but not far more than have been timed."""
        return int(np.clip(_SECONDS_A_BLOCK / max(self.seconds_a_state, 1e-9), 1, 8 * self.calls))

    def _is_known_slow(self, count: int) -> bool:
        return self.seconds > 0.05 and count * self.seconds_a_state > 1

    def _first(self, arguments: Sequence[Array]) -> Array:
        """Find out, on one state, whether the map takes a single state."""
        try:
            result = self._timed("single", arguments)
        except MapError as alone:
            try:
                result = self._timed("rows", arguments)
            except MapError as as_row:
                misshapen = isinstance(alone.__cause__, IndexError | np.exceptions.AxisError)
                raise (as_row if misshapen else alone) from (
                    as_row if misshapen else alone
                ).__cause__
            self._takes_one, self._layouts = False, ["rows"]
        else:
            self._takes_one = True
            if self._frugal:
                self._layouts = ["single"]
        return result

    def _run(self, arguments: Sequence[Array]) -> Array:
        count = len(arguments[0])
        while len(self._layouts) > 1:
            proven = count <= 2 * self._checked
            if not proven and count <= _SPOT_CHECKS:
                return self._timed("single", arguments)
            try:
                result = self._timed(self._layouts[0], arguments)
            except MapError:
                result = None
            if result is not None and (proven or self._agrees(arguments, result)):
                # A square batch cannot tell rows from columns, so it proves nothing for later.
                if not proven and count != arguments[0].shape[1]:
                    self._checked = count
                return result
            self._layouts, self._checked = self._layouts[1:], 0
        return self._timed(self._layouts[0], arguments)

    def _agrees(self, arguments: Sequence[Array], result: Array) -> bool:
        spots = np.linspace(0, len(result) - 1, _SPOT_CHECKS).astype(int)
        alone = self._timed("single", _rows(arguments, spots))
        tolerance = 1e-12 * np.abs(arguments[0][spots]).max(axis=0)
        return bool(np.isclose(result[spots], alone, rtol=1e-11, atol=tolerance).all())

    def _timed(self, layout: Layout, arguments: Sequence[Array]) -> Array:
        result, seconds = _evaluate_timed(self.step, layout, arguments)
        self.calls += len(result)
        self.seconds += seconds
        return result

    def _share(self, arguments: Sequence[Array], advance: Callable[[int], object]) -> Array:
        from joblib import Parallel, delayed

        count = len(arguments[0])
        layout = self._layouts[0] if self._checked or len(self._layouts) == 1 else "single"
        size = min(self._block(), -(-count // self.workers), 2 * self._checked or count)
        jobs = (
            delayed(_evaluate_timed)(self.step, layout, _rows(arguments, rows))
            for rows in blocks(count, size)
        )
        results = []
        for result, seconds in Parallel(self.workers, return_as="generator")(jobs):
            results.append(result)
            self.calls += len(result)
            self.seconds += seconds
            advance(len(result))
        return np.concatenate(results)


def _rows(arguments: Sequence[Array], rows: slice | Array) -> list[Array]:
    return [argument[rows] for argument in arguments]


def _evaluate_timed(step: Map, layout: Layout, arguments: Sequence[Array]) -> tuple[Array, float]:
    start = time.perf_counter()
    with np.errstate(all="ignore"):
        result = _evaluate(step, layout, arguments)
    return result, time.perf_counter() - start


def _evaluate(step: Map, layout: Layout, arguments: Sequence[Array]) -> Array:
    x = arguments[0]
    if layout == "single":
        result = np.array([_call(step, layout, state) for state in zip(*arguments, strict=True)])
    else:
        try:
            result = _call(step, layout, arguments)
        except MapError as error:
            if len(x) == 1 or error.__cause__ is None:
                raise
            # Halve the batch until the state at fault stands alone, for the message to show.
            result = np.concatenate(
                [
                    _evaluate(step, layout, _rows(arguments, half))
                    for half in blocks(len(x), (len(x) + 1) // 2)
                ]
            )
    if not np.isfinite(result).all():
        broken = ~finite_rows(result)
        for row in np.flatnonzero(broken & ~np.isinf(result).any(axis=1)):
            state = _rows(arguments, row if layout == "single" else slice(row, row + 1))
            with np.errstate(over="raise"):  # inf − inf is NaN, but began as an overflow
                if np.isnan(_call(step, layout, state)).any():
                    raise MapError(
                        f"The map returned NaN at {_show(state)}. Make it return a "
                        "number there, or inf for a state that has left X."
                    )
        result[broken] = np.inf
    return result


def _call(step: Map, layout: Layout, arguments: Sequence[Array]) -> Array:
    """One call, on copies: some maps update their argument in place or reuse their output."""
    given = [(a.T if layout == "columns" else a).copy(order="K") for a in arguments]
    shape, alone = given[0].shape, arguments[0].size == arguments[0].shape[-1]
    try:
        returned = step(*given)
    except MapError:
        raise
    except Exception as error:
        if alone and (
            isinstance(error, OverflowError)
            or (isinstance(error, FloatingPointError) and "overflow" in str(error))
        ):
            return np.full(arguments[0].shape, np.inf)
        raise MapError(
            f"The map raised {type(error).__name__} ({error}) at {_show(arguments)}. "
            "Make it work on all of X, or narrow X."
        ) from error
    try:
        result = as_floats(returned, "What the map returns").copy(order="K")
    except ValueError as error:
        raise MapError(f"At {_show(arguments)}: {error}") from None
    flat = result.size == given[0].size and (layout == "single" or arguments[0].shape[1] == 1)
    if returned is None or (result.shape != shape and not flat):
        got = "None" if returned is None else f"shape {result.shape}"
        raise MapError(
            f"The map returned {got} for shape {shape}, at {_show(arguments)}. "
            "It must return the next state, in the shape that it was given."
        )
    return result.reshape(shape).T if layout == "columns" else result.reshape(shape)


def _show(arguments: Sequence[Array]) -> str:
    x, *others = (np.atleast_2d(argument)[0].tolist() for argument in arguments)
    return f"x = {x}" + "".join(f", with {other}" for other in others)
