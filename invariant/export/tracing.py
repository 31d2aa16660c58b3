"""Recording what NumPy code does to one row of numbers, as a list of simple instructions.

The code runs on a `Traced` array, which holds the numbers of slots in a work vector in place of
values. Indexing, joining and transposing only rearrange those numbers, and arithmetic adds an
instruction. Code that is to be traced makes its arrays with `empty_like` or `full_like`, and
chooses with `where` instead of `if`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from invariant.arrays import Array

# Every language that is written out has these, beside "matmul".
ELEMENTWISE = (
    *("add", "subtract", "multiply", "divide", "maximum", "minimum", "less", "where"),
    *("sqrt", "log", "sin", "cos", "tanh", "floor"),
)
_SPELLED_OTHERWISE: dict[str, Callable[..., Any]] = {
    "negative": lambda a: 0 - a,
    "square": lambda a: a * a,
    "greater": lambda a, b: np.less(b, a),
}


@dataclass(frozen=True)
class Instruction:
    """work[target] = operation(work[arguments[0]], …), or matrix @ work[arguments[0]]."""

    operation: str
    target: range
    arguments: tuple[Array, ...]
    matrix: Array | None = None


@dataclass
class Program:
    """Instructions on a work vector of `size` slots, whose first slots hold the argument."""

    width: int  # of the argument
    size: int
    constants: dict[float, int] = field(default_factory=dict)  # each value's slot
    instructions: list[Instruction] = field(default_factory=list)
    result: Array = field(default_factory=lambda: np.empty(0, int))

    def slots(self, value: Any) -> Array:
        if isinstance(value, Traced):
            return value.slots
        numbers = np.asarray(value, float)
        for number in numbers.ravel().tolist():
            if number not in self.constants:
                self.constants[number], self.size = self.size, self.size + 1
        found = [self.constants[number] for number in numbers.ravel().tolist()]
        return np.array(found, int).reshape(numbers.shape)

    def add(
        self, operation: str, shape: tuple[int, ...], *arguments: Array, matrix: Array | None = None
    ) -> Traced:
        target = range(self.size, self.size + int(np.prod(shape)))
        self.size = target.stop
        if len(target):
            flat = tuple(slots.flatten() for slots in arguments)
            self.instructions.append(Instruction(operation, target, flat, matrix))
        return Traced(self, np.array(target, int).reshape(shape))


@dataclass(frozen=True)
class Recurrence:
    """A formula: state = start(x); then `count` times state = step(state); then v = finish(state).

    Once the first entry of the state is 0, further steps do not change v. `bounds` gives from a
    state the least and the most that v can still be. A formula with no steps has none.
    """

    start: Program
    step: Program
    count: int
    finish: Program
    bounds: Program | None = None


def trace(function: Callable[[Any], Any], width: int) -> Program:
    """The program of a function of rows (K, width)."""
    program = Program(width, width)
    program.result = program.slots(function(Traced(program, np.arange(width)[None]))).flatten()
    return program


class Traced(NDArrayOperatorsMixin):
    """Stands in for an array of floats."""

    dtype = np.dtype(float)

    def __init__(self, program: Program, slots: Array) -> None:
        self.program, self.slots, self.shape = program, slots, np.shape(slots)

    def __len__(self) -> int:
        return len(self.slots)

    def __bool__(self) -> bool:
        raise TypeError("A traced value cannot be tested. Use numpy.where.")

    def __getitem__(self, index: Any) -> Traced:
        return Traced(self.program, self.slots[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.slots[index] = self.program.slots(value)

    @property
    def T(self) -> Traced:
        return Traced(self.program, self.slots.T)

    @property
    def real(self) -> Traced:
        return self

    def copy(self, order: str = "C") -> Traced:
        return Traced(self.program, self.slots.copy())

    def reshape(self, *shape: int) -> Traced:
        return Traced(self.program, self.slots.reshape(shape))

    def take(self, rows: Array, axis: int, out: Traced | None = None, *_: Any) -> Traced:
        return Traced(self.program, self.slots.take(rows, axis, None if out is None else out.slots))

    def astype(self, *_: Any, **__: Any) -> Traced:
        return self

    def sum(self, axis: int) -> Traced:
        return self._reduced("add", axis)

    def max(self, axis: int) -> Traced:
        return self._reduced("maximum", axis)

    def min(self, axis: int) -> Traced:
        return self._reduced("minimum", axis)

    def argmax(self, axis: int) -> Traced:
        """Numbers that `take_along_axis` accepts, along the first axis."""
        assert axis == 0
        rows: Any = self
        best, index = rows[0], 0 * rows[0]
        for k in range(1, len(self)):
            best, index = np.maximum(best, rows[k]), np.where(best < rows[k], k, index)
        return index

    def __array_ufunc__(self, ufunc: np.ufunc, _: str, *inputs: Any, out: Any = None) -> Traced:
        if ufunc is np.matmul:
            result = self._product(*inputs)
        elif ufunc.__name__ in _SPELLED_OTHERWISE:
            result = _SPELLED_OTHERWISE[ufunc.__name__](*inputs)
        else:
            result = self._elementwise(ufunc.__name__, inputs)
        if out is not None:
            out[0][...] = result
        return result

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Traced:
        if function is np.where:
            return self._elementwise("where", args)
        if function is np.take_along_axis:
            assert kwargs["axis"] == 0
            options, index = args
            taken = options[:1]
            for k in range(1, len(options)):
                taken = np.where(index > k - 0.5, options[k : k + 1], taken)
            return taken
        if function in (np.concatenate, np.stack):
            parts = [self.program.slots(part) for part in args[0]]
            return Traced(self.program, function(parts, **kwargs))
        if function in (np.empty_like, np.full_like):
            fill = np.full(kwargs.get("shape", self.shape), self.program.slots(*args[1:] or [0]))
            return Traced(self.program, fill)
        return NotImplemented

    def _elementwise(self, operation: str, inputs: Sequence[Any]) -> Traced:
        if operation not in ELEMENTWISE:
            raise TypeError(f"numpy.{operation} cannot be traced.")
        slots = np.broadcast_arrays(*map(self.program.slots, inputs))
        return self.program.add(operation, slots[0].shape, *slots)

    def _product(self, left: Any, right: Any) -> Traced:
        """A constant matrix times the one row, or its transpose."""
        if left is self:
            return self._product(np.transpose(right), self.T).T
        shape = (*np.shape(left)[:-1], 1)
        return self.program.add("matmul", shape, self.slots, matrix=np.atleast_2d(left))

    def _reduced(self, operation: str, axis: int) -> Traced:
        parts = Traced(self.program, np.moveaxis(self.slots, axis, 0))
        while half := len(parts) // 2:
            pairs = self._elementwise(operation, (parts[:half], parts[half : 2 * half]))
            parts = Traced(self.program, np.concatenate([pairs.slots, parts.slots[2 * half :]]))
        return parts[0]
