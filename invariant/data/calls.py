"""One batch of calls of the user's map, with errors that show the state at fault."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from invariant.arrays import Array, as_floats, blocks, finite_rows

Map = Callable[..., Any]
Layout = Literal["rows", "columns", "single"]


class MapError(ValueError):
    """The user's map raised, returned NaN, or gave the wrong shape."""


def take(arguments: Sequence[Array], rows: int | slice | Array) -> list[Array]:
    return [argument[rows] for argument in arguments]


@np.errstate(all="ignore")
def evaluate(step: Map, layout: Layout, arguments: Sequence[Array], trial: bool = False) -> Array:
    """The map's values as rows. A row that overflowed is inf throughout.

    A `trial` has another layout to fall back on, so it spends no calls on finding a state at fault.
    """
    x = arguments[0]
    if layout == "single":
        result = np.array([_call(step, layout, state) for state in zip(*arguments, strict=True)])
    else:
        try:
            result = _call(step, layout, arguments)
        except MapError as error:
            if trial or len(x) == 1 or error.__cause__ is None:
                raise
            # Halve the batch until the state at fault stands alone, for the message to show.
            result = np.concatenate(
                [
                    evaluate(step, layout, take(arguments, half))
                    for half in blocks(len(x), (len(x) + 1) // 2)
                ]
            )
    if not np.isfinite(result).all():
        broken = ~finite_rows(result)
        for row in np.flatnonzero(broken & ~np.isinf(result).any(axis=1)).tolist():
            state = take(arguments, row if layout == "single" else slice(row, row + 1))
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
    shape = given[0].shape
    try:
        returned = step(*given)
    except MapError:
        raise
    except Exception as error:
        if arguments[0].size == arguments[0].shape[-1] and (
            isinstance(error, OverflowError)
            or (isinstance(error, FloatingPointError) and "overflow" in str(error))
        ):
            return np.full(arguments[0].shape, np.inf)
        remedy = "Make it work on all of X, or narrow X."
        if isinstance(error, TypeError) and "positional argument" in str(error):
            remedy = (
                "Give inputs (--input-lower, --input-upper) and disturbances just if it takes them."
            )
        raise MapError(
            f"The map raised {type(error).__name__} ({error}) at {_show(arguments)}. {remedy}"
        ) from error
    try:
        result = as_floats(returned, "What the map returns").copy(order="K")
    except ValueError as error:
        raise MapError(f"At {_show(arguments)}: {error}") from None
    if result.shape == shape:
        return result.T if layout == "columns" else result
    flat = result.size == given[0].size and (layout == "single" or arguments[0].shape[1] == 1)
    if returned is None or not flat:
        got = "None" if returned is None else f"shape {result.shape}"
        raise MapError(
            f"The map returned {got} for shape {shape}, at {_show(arguments)}. "
            "It must return the next state, in the shape that it was given."
        )
    return result.reshape(shape).T if layout == "columns" else result.reshape(shape)


def _show(arguments: Sequence[Array]) -> str:
    x, *others = (np.atleast_2d(argument)[0].tolist() for argument in arguments)
    return f"x = {x}" + "".join(f", with {other}" for other in others)
