"""A formula as a Python file that needs only NumPy."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from pprint import pformat

import numpy as np

from invariant.arrays import COMPLEX_STEP, Array
from invariant.export.tracing import Program, Recurrence

_FORMS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "less": "{}.real < {}.real",
    "where": "np.where({} != 0, {}, {})",
    "floor": "np.floor({}.real)",
}


def python_source(formula: Recurrence, margin: Program, names: Sequence[str]) -> str:
    """A module for the states with `margin` and v at most 0."""
    tables: list[str] = []
    parts = {"start": formula.start, "step": formula.step, "finish": formula.finish}
    functions = [_function(*entry, tables) for entry in {**parts, "margin": margin}.items()]
    settings = (
        f"NAMES = {tuple(map(str, names))!a}\nSTATES = {margin.width}\nSTEPS = {formula.count}\n"
        f"COMPLEX_STEP = {COMPLEX_STEP}\n"
    )
    return "\n\n".join([_QUERIES, *functions, settings + "\n".join(tables) + "\n"])


def _function(name: str, program: Program, tables: list[str]) -> str:
    """A function of columns. The arrays that it needs are added to `tables`."""

    def table(values: Array) -> str:
        text = textwrap.indent(pformat(values.tolist(), width=90, compact=True), "    ")
        tables.append(f"T{len(tables)} = np.array(\n{text.replace('inf', 'np.inf')}\n)")
        return f"T{len(tables) - 1}"

    def at(slots: Array) -> str:
        in_a_row = (np.diff(slots) == 1).all()
        return f"w[{slots[0]}:{slots[-1] + 1}]" if in_a_row else f"w[{table(slots)}]"

    lines = [f"w = np.empty(({program.size}, x.shape[1]), x.dtype)", f"w[:{program.width}] = x"]
    if program.constants:
        slots, values = np.array([*program.constants.values()]), np.array([*program.constants])
        lines.append(f"{at(slots)} = {table(values)}[:, None]")
    for each in program.instructions:
        if each.matrix is None:
            form = f"np.{each.operation}({', '.join(['{}'] * len(each.arguments))})"
            arguments = (at(slots if np.ptp(slots) else slots[:1]) for slots in each.arguments)
            value = _FORMS.get(each.operation, form).format(*arguments)
        else:
            value = f"{table(each.matrix)} @ {at(*each.arguments)}"
        lines.append(f"w[{each.target.start}:{each.target.stop}] = {value}")
    lines.append(f"return {at(program.result)}")
    return f"def _{name}(x):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


_QUERIES = '''"""The set {x in X : v(x) <= 0}, written by invariant-sets. It needs only NumPy.

Each function takes one state (n,) or many (K, n). NAMES holds the states' names, if they have any.
"""

import numpy as np


def value(x):
    """v(x). It says nothing about states outside X."""
    return _per_state(_value, x)


def gradient(x):
    """The gradient of v, in the shape of x. A complex step gives it without cancellation."""

    def slopes(columns):
        steps = 1j * COMPLEX_STEP * np.eye(STATES)[:, :, None]
        return np.column_stack([_value(columns + step).imag / COMPLEX_STEP for step in steps])

    return _per_state(slopes, x)


def contains(x):
    """Whether x lies in X and has v(x) <= 0."""

    def inside(columns):
        with np.errstate(invalid="ignore", over="ignore"):
            worst = np.maximum(_margin(columns)[0], _value(columns))
        return (worst <= 0) & np.isfinite(columns).all(axis=0)

    return _per_state(inside, x)


def _per_state(function, x):
    x = np.asarray(x, float)
    if x.ndim <= 1 and x.size == STATES:
        return function(x.reshape(STATES, 1))[0]
    if x.shape[1:] != (STATES,) and (x.ndim, STATES) != (1, 1):
        raise ValueError(f"x has shape {x.shape}, but must be ({STATES},) or (K, {STATES}).")
    blocks = np.array_split(x.reshape(-1, STATES), 1 + len(x) // 512)
    return np.concatenate([function(block.T) for block in blocks])


def _value(columns):
    state = _start(columns)
    for _ in range(STEPS):
        if not state[0].any():
            break
        state = _step(state)
    return _finish(state)[0]
'''
