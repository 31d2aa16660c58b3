"""Programs as C functions: a loop for each instruction, over constant tables and a small stack."""

from __future__ import annotations

import math
import textwrap
from dataclasses import dataclass, field

import numpy as np

from invariant.arrays import Array
from invariant.export.tracing import Instruction, Program

_ROWS = 8  # of a matrix that are summed together: most processors have registers for so many
_FORMS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "less": "{} < {}",
    "where": "{} != 0 ? {} : {}",
    "maximum": "larger({}, {})",
    "minimum": "smaller({}, {})",
    "tanh": "1 - 2 / (exp(2 * {}) + 1)",  # faster than libm's, and within 3e-16 of it
}
_HELPERS = {
    name: f"static double {name}(double a, double b) {{ return a {sign} b || a != a ? a : b; }}"
    for name, sign in (("larger", ">"), ("smaller", "<"))
}  # unlike fmax and fmin they keep a NaN, which then never counts as safe


@dataclass
class CFunctions:
    """Collects functions, and the tables that they share.

    Attributes:
        stack: The most doubles that one of the functions keeps on the stack.
    """

    stack: int = 0
    _tables: dict[tuple[str, str], str] = field(default_factory=dict)
    _functions: list[str] = field(default_factory=list)

    def add(self, name: str, program: Program) -> None:
        """void name(const double *in, double *out), where `out` may be `in`."""
        instructions = _needed(program)
        place, resident, size = _layout(program, instructions)
        values = np.zeros(program.size)
        values[list(program.constants.values())] = list(program.constants)

        def operand(slots: Array) -> str:
            if (place[slots] < 0).any():
                own = values[slots]
                return number(own[0]) if (own == own[0]).all() else f"{self.table(own)}[i]"
            at, stride = place[slots], np.diff(place[slots])
            if not stride.any():
                return f"w[{at[0]}]"
            if (stride != stride[0]).any():
                return f"w[{self.table(at)}[i]]"
            return f"w[{at[0]} + {'' if stride[0] == 1 else f'{stride[0]} * '}i]"

        lines = [f"double w[{size}];", _loop(program.width, "w[i] = in[i];")]
        if len(resident):
            table = self.table(values[resident])
            lines.append(_loop(len(resident), f"w[{program.width} + i] = {table}[i];"))
        for each in instructions:
            at = place[each.target.start]
            if each.matrix is None:
                form = _FORMS.get(each.operation, each.operation + "({})")
                value = form.format(*map(operand, each.arguments))
                lines.append(_loop(len(each.target), f"w[{at} + i] = {value};"))
            elif len(used := np.flatnonzero(each.matrix.any(axis=0))):
                lines += self._product(each.matrix[:, used], operand(each.arguments[0][used]), at)
            else:
                lines.append(_loop(len(each.target), f"w[{at} + i] = 0;"))
        lines.append(_loop(len(program.result), f"out[i] = {operand(program.result)};"))
        if not any("w[" in line for line in lines[2:]):
            lines[:2] = ["(void) in;"]
        body = textwrap.indent("\n".join(lines), "    ")
        self._functions.append(f"static void {name}(const double *in, double *out)\n{{\n{body}\n}}")
        self.stack = max(self.stack, size)

    def _product(self, matrix: Array, factor: str, at: int) -> list[str]:
        """Several rows at a time, whose sums stay in registers and do not wait for each other."""
        whole, columns, lines = len(matrix) // _ROWS * _ROWS, matrix.shape[1], []
        for first, rows in ((0, matrix[:whole]), (whole, matrix[whole:])):
            if size := min(len(rows), _ROWS):
                table = self.table(rows.reshape(-1, size, columns).mT.astype(float))
                lines += [
                    f"for (int row = 0; row < {len(rows)}; row += {size}) {{",
                    f"    const double *m = {table} + (long) row * {columns};",
                    f"    double {', '.join(f's{k} = 0' for k in range(size))};",
                    f"    for (int i = 0; i < {columns}; i++, m += {size}) {{",
                    f"        const double factor = {factor};",
                    *(f"        s{k} += m[{k}] * factor;" for k in range(size)),
                    "    }",
                    *(f"    w[{at + first + k} + row] = s{k};" for k in range(size)),
                    "}",
                ]
        return lines

    def table(self, values: Array) -> str:
        """The name of a constant array of these numbers."""
        if values.dtype.kind == "f":
            kind, entries = "double", [number(each) for each in values.ravel()]
        else:
            kind = "unsigned short" if values.max() < 2**16 else "long"
            entries = list(map(str, values.ravel()))
        return self._tables.setdefault((kind, ", ".join(entries)), f"table{len(self._tables)}")

    def source(self, callers: str) -> str:
        """All that was added, followed by the code that calls it."""
        wrapper = textwrap.TextWrapper(
            100, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
        )
        tables = [
            f"static const {kind} {name}[] = {{\n{wrapper.fill(entries)}\n}};"
            for (kind, entries), name in self._tables.items()
        ]
        code = "\n\n".join([*self._functions, callers])
        helpers = [text for name, text in _HELPERS.items() if f" {name}(" in code]
        return "\n\n".join([*tables, *helpers, code])


def number(value: float) -> str:
    """A literal that reads back as the same double."""
    if math.isfinite(value):
        return repr(float(value))
    return "NAN" if math.isnan(value) else "HUGE_VAL" if value > 0 else "-HUGE_VAL"


def _loop(count: int, statement: str) -> str:
    if count == 1:
        return statement.replace(" + i]", "]").replace("[i]", "[0]")
    return f"for (int i = 0; i < {count}; i++) {statement}"


def _needed(program: Program) -> list[Instruction]:
    """The instructions that the result depends on."""
    read, needed = np.zeros(program.size, bool), []
    read[program.result] = True
    for each in reversed(program.instructions):
        if read[each.target].any():
            needed.append(each)
            read[np.concatenate(each.arguments)] = True
    return needed[::-1]


def _layout(program: Program, instructions: list[Instruction]) -> tuple[Array, Array, int]:
    """Each slot's place in a work array that is reused, the constants in it, and its size.

    A constant has a place only if an operand mixes it with other values, and else has −1.
    """
    constant, resident = np.zeros((2, program.size), bool)
    constant[list(program.constants.values())] = True
    last_read = np.zeros(program.size, int)
    for time, operands in enumerate([*(each.arguments for each in instructions), [program.result]]):
        for slots in operands:
            last_read[slots] = time
            resident[slots] |= constant[slots] & ~constant[slots].all()
    place, fixed = np.full(program.size, -1), np.r_[: program.width, np.flatnonzero(resident)]
    place[fixed] = np.arange(size := len(fixed))
    taken = [(0, size, len(instructions))]  # start, end, and when it is last read
    for time, each in enumerate(instructions):
        taken, start = sorted(block for block in taken if block[2] >= time), 0
        for begins, ends, _ in taken:
            if begins - start >= len(each.target):
                break
            start = ends
        taken.append((start, end := start + len(each.target), last_read[each.target].max()))
        place[each.target], size = np.arange(start, end), max(size, end)
    return place, np.flatnonzero(resident), size
