"""A closed form outside the library: as a CasADi function, or as a Python file."""

from __future__ import annotations

import textwrap
from pprint import pformat
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from invariant.bases import Legendre, OnCircles, Splines
from invariant.domains import Ball, Box, Domain, Obstructed, Polytope

if TYPE_CHECKING:
    from invariant.sets.closed_form import ClosedForm

_NUDGE = 1e-14  # added to each squared distance, it keeps log s finite at a centre


def casadi_function(found: ClosedForm) -> Any:
    try:
        import casadi
    except ImportError as error:
        raise ImportError(
            'to_casadi needs CasADi. Install it with: pip install "invariant-sets[casadi]"'
        ) from error

    X, (flat, circles) = found.domain, _parts(found)
    x = casadi.SX.sym("x", X.dim)
    z = casadi.vertsplit((x - X.origin) / X.scale)
    for axis in X.periodic:
        z[axis] -= 2 * casadi.floor((z[axis] + 1) / 2)
    for axis in circles:
        z.append(casadi.sin(np.pi * z[axis]) / 2)
        z[axis] = casadi.cos(np.pi * z[axis]) / 2
    if isinstance(flat, Splines):
        squares = sum((t - column) ** 2 for t, column in zip(z, flat.centers.T, strict=True))
        terms = casadi.vertcat(1, *z, (squares + _NUDGE) * casadi.log(squares + _NUDGE))
    else:
        terms = casadi.SX(flat.norms[flat.powers].prod(axis=1))
        for t, degrees in zip(z, flat.powers.T, strict=True):
            table: list[Any] = [1, t]
            for k in range(1, degrees.max()):
                table.append(((2 * k + 1) * t * table[k] - k * table[k - 1]) / (k + 1))
            terms *= casadi.vertcat(*(table[degree] for degree in degrees))
    v = casadi.dot(casadi.SX(found.coefficients), terms) - found.level
    return casadi.Function("v", [x], [v], ["x"], ["v"])


def python_source(found: ClosedForm) -> str:
    X, (flat, circles) = found.domain, _parts(found)
    if isinstance(flat, Splines):
        formula, data = _SPLINES, f"CENTERS = {_array(flat.centers)}\nNUDGE = {_NUDGE}"
    else:
        formula, data = _LEGENDRE, f"POWERS = {_array(flat.powers)}"
    return f"""{_QUERIES}

{formula}

def _allowed(x):
    ok = np.isfinite(x).all(axis=1)
{textwrap.indent(_tests(X), "    ")}
    return ok


NAMES = {tuple(map(str, found.names))!a}
ORIGIN = {_array(X.origin)}
SCALE = {_array(X.scale)}
PERIODIC = {list(X.periodic)}
CIRCLES = {list(circles)}
LEVEL = {float(found.level)!r}
COEFFICIENTS = {_array(found.coefficients)}
{data}
"""


def _parts(found: ClosedForm) -> tuple[Splines | Legendre, tuple[int, ...]]:
    """The functions, and the axes that are put on circles before they see them."""
    flat = found.features
    circles: tuple[int, ...] = ()
    if isinstance(flat, OnCircles):
        circles, flat = flat.periodic, flat.flat
    if not isinstance(flat, Splines | Legendre):
        raise ValueError(
            "Cannot export this set: its basis is your own code. Use ThinPlate or Polynomial, "
            "or combine your functions with the set's `coefficients` and `level` yourself."
        )
    return flat, circles


def _tests(X: Domain) -> str:
    """Statements that clear `ok` for the rows x outside X."""
    if not isinstance(X, Obstructed):
        return f"ok &= ({_heights(X, 'x')} <= 0).all(axis=1)"
    lines = [_tests(X.room), f"y = {_array(X.shift)} + {_array(X.stretch)} * x[:, {list(X.axes)}]"]
    for axis in np.flatnonzero(X.periods):
        y, period, middle = f"y[:, {axis}]", X.periods[axis], X.obstacle.origin[axis]
        lines.append(f"{y} -= {period} * np.round(({y} - {middle}) / {period})")
    return "\n".join([*lines, f"ok &= ({_heights(X.obstacle, 'y')} >= 0).any(axis=1)"])


def _heights(X: Domain, x: str) -> str:
    """An expression with a column for each face of X, positive beyond that face."""
    if isinstance(X, Box):
        ends = [axis for axis in range(X.dim) if axis not in X.periodic]
        x = f"{x}[:, {ends}]"
        return f"np.hstack([{_array(X.lower[ends])} - {x}, {x} - {_array(X.upper[ends])}])"
    if isinstance(X, Ball):
        return f"np.linalg.norm({x} - {_array(X.center)}, axis=1, keepdims=True) - {X.radius}"
    if isinstance(X, Polytope):
        return f"{x} @ {_array(X.A.T)} - {_array(X.b)}"
    raise ValueError(f"Cannot export a {type(X).__name__}. Use a Box, Ball or Polytope for X.")


def _array(values: ArrayLike) -> str:
    array = np.asarray(values)
    if not array.size:
        return f"np.empty({array.shape})"
    text = pformat(array.tolist(), width=90, compact=True)
    return (
        "np.array(\n" + textwrap.indent(text, "    ") + "\n)"
        if "\n" in text
        else f"np.array({text})"
    )


_QUERIES = '''"""The set {x in X : v(x) <= 0}, written by invariant-sets. It needs only NumPy.

Each function takes one state (n,) or many (K, n). NAMES holds the states' names, if they have any.
"""

import numpy as np


def value(x):
    """v(x). It says nothing about states outside X."""
    return _per_state(lambda rows: _sum(_coordinates(rows)) - LEVEL, x)


def gradient(x):
    """The gradient of v, in the shape of x."""

    def slopes(rows):
        z, n = _coordinates(rows), len(ORIGIN)
        g = _slopes(z)
        g[:, CIRCLES] = np.pi * (g[:, n:] * z[:, CIRCLES] - g[:, CIRCLES] * z[:, n:])
        return g[:, :n] / SCALE

    return _per_state(slopes, x)


def contains(x):
    """Whether x lies in X and has v(x) <= 0."""
    with np.errstate(invalid="ignore", over="ignore"):
        return _per_state(_allowed, x) & (value(x) <= 0)


def _per_state(function, x):
    x, n = np.asarray(x, float), len(ORIGIN)
    if x.ndim <= 1 and x.size == n:
        return function(x.reshape(1, n))[0]
    if x.shape[1:] != (n,) and (x.ndim, n) != (1, 1):
        raise ValueError(f"x has shape {x.shape}, but must be ({n},) or (K, {n}).")
    blocks = np.array_split(x.reshape(-1, n), 1 + len(x) // 256)
    return np.concatenate([function(block) for block in blocks])


def _coordinates(x):
    """X's bounding box becomes [-1, 1] on each axis, and each angle a point on a circle."""
    z = (x - ORIGIN) / SCALE
    z[:, PERIODIC] -= 2 * np.floor((z[:, PERIODIC] + 1) / 2)
    angles = np.pi * z[:, CIRCLES]
    z[:, CIRCLES] = np.cos(angles) / 2
    return np.hstack([z, np.sin(angles) / 2])
'''

_SPLINES = '''def _squares(z):
    return NUDGE + sum((t[:, None] - column) ** 2 for t, column in zip(z.T, CENTERS.T))


def _sum(z):
    """An affine function, plus s log s for the squared distance s to each centre."""
    s = _squares(z)
    return np.hstack([np.ones((len(z), 1)), z, s * np.log(s)]) @ COEFFICIENTS


def _slopes(z):
    affine = z.shape[1] + 1
    pull = 2 * (np.log(_squares(z)) + 1) * COEFFICIENTS[affine:]
    return COEFFICIENTS[1:affine] + z * pull.sum(axis=1, keepdims=True) - pull @ CENTERS
'''

_LEGENDRE = '''def _sum(z, derived=None):
    """Products of normalised Legendre polynomials, with one axis differentiated on request."""
    series = np.diag(np.sqrt(2 * np.arange(POWERS.max() + 1) + 1))
    terms = 1
    for axis, degrees in enumerate(POWERS.T):
        own = np.polynomial.legendre.legder(series, int(axis == derived))
        terms = terms * np.polynomial.legendre.legval(z[:, axis], own)[degrees]
    return COEFFICIENTS @ terms


def _slopes(z):
    return np.column_stack([_sum(z, axis) for axis in range(z.shape[1])])
'''
