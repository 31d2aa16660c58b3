"""Array types, and the checks that turn what users pass into clean arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from invariant.names import is_placeholder, position

Array = NDArray[Any]
Seed = int | np.random.Generator

# f'(x) = Im f(x + ih) / h. Nothing is subtracted, so h may be far below any scale of the problem.
COMPLEX_STEP = 1e-100


def as_floats(values: ArrayLike, name: str) -> Array:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        return array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers ({error}).") from None


def frozen(values: ArrayLike, name: str) -> Array:
    """A read-only copy, so that the caller's later edits cannot change a result."""
    array = as_floats(values, name).copy()
    array.flags.writeable = False
    return array


def as_vector(values: ArrayLike, name: str, or_else: float = np.nan) -> Array:
    """Finite numbers, or the one infinity `or_else`."""
    vector = np.atleast_1d(frozen(values, name))
    if vector.ndim != 1 or not vector.size or not (np.isfinite(vector) | (vector == or_else)).all():
        other = "" if np.isnan(or_else) else f", or {or_else} for no limit"
        raise ValueError(f"{name} must be one finite number for each axis{other}, not {values!s}.")
    return vector


def column_names(values: object) -> tuple[str, ...]:
    """A DataFrame's column names. Arrays and numbered columns have none."""
    labels = tuple(getattr(values, "columns", ()))
    return labels if all(isinstance(label, str) for label in labels) else ()


def by_name(values: Any, names: Sequence[str], name: str = "x") -> Any:
    """These columns of a DataFrame, or of one of its rows, in this order. Else `values` itself."""
    is_row = len(names) > 1 and hasattr(values, "to_frame") and hasattr(values, "index")
    labels = column_names(values.to_frame().T if is_row else values)
    if not labels or all(map(is_placeholder, names)):
        return values
    places = [position(wanted, labels, numbered=False) for wanted in names]
    found = list(dict.fromkeys(labels[place] for place in places if place is not None))
    if len(found) < len(names):
        raise ValueError(
            f"{name} has the columns {', '.join(labels)}, but needs {', '.join(names)}. "
            "Rename them, or pass .to_numpy() to take them in their order."
        )
    return values[found]


def as_rows(
    values: ArrayLike, dim: int, name: str = "x", names: Sequence[str] = ()
) -> tuple[Array, bool]:
    """Shape (K, dim), and whether a single point was given. A DataFrame is matched to `names`."""
    array = as_floats(by_name(values, names, name), name)
    if array.ndim <= 1 and array.size == dim:
        return array.reshape(1, dim), True
    if array.ndim == 1 and dim == 1:
        return array[:, None], False
    if array.ndim != 2 or array.shape[1] != dim:
        hint = " Transpose it." if array.ndim == 2 and len(array) == dim else ""
        raise ValueError(
            f"{name} has shape {array.shape}, but must be ({dim},) or (K, {dim}).{hint}"
        )
    return array, False


def per_state(
    function: Callable[[Array], Array], x: ArrayLike, dim: int, names: Sequence[str] = ()
) -> Any:
    """Apply a function of many states to one state or many."""
    rows, single = as_rows(x, dim, names=names)
    result = function(rows)
    return result[0] if single else result


def whole_number(value: object, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def blocks(count: int, size: int) -> Iterator[slice]:
    size = max(size, 1)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def in_blocks(function: Callable[[Array], Array], rows: Array, size: int) -> Array:
    """function(rows), a block at a time, so that its work space stays small."""
    if len(rows) <= size:
        return function(rows)
    return np.concatenate([function(rows[block]) for block in blocks(len(rows), size)])


def by_columns(rows: Array) -> Array:
    """The rows in Fortran order, in which NumPy is fast though there are few columns."""
    return rows.astype(rows.dtype, order="F", copy=False)


def pick(rows: Array, chosen: Array) -> Array:
    """rows[chosen] for row numbers, in Fortran order."""
    return rows.T.take(chosen, axis=-1).T


def times(rows: Array, matrix: Array) -> Array:
    """rows @ matrix, in Fortran order."""
    return (matrix.T @ rows.T).T


def chosen(options: Array, index: Array) -> Array:
    """options[index[k], …, k] for each k, where index is an `argmax` over the first axis."""
    index = index.reshape(*[1] * (len(options.shape) - 1), -1)
    return np.take_along_axis(options, index, axis=0)[0]


def clip(values: Array | float, low: Array | float, high: Array | float) -> Array:
    """Faster than `numpy.clip` on short arrays, and it can be traced."""
    return np.minimum(np.maximum(values, low), high)


def row_max(rows: Array) -> Array:
    """rows.max(axis=1), which NumPy is slow at when there are few columns."""
    return by_columns(rows).max(axis=1)


def finite_rows(rows: Array) -> Array:
    return reduce(np.logical_and, np.isfinite(rows).T, np.ones(len(rows), bool))


def set_fields(instance: object, **fields: object) -> None:
    """Store the cleaned arguments of a frozen dataclass."""
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
