"""A formula as a CasADi function."""

from __future__ import annotations

from typing import Any

from invariant.export.tracing import Program, Recurrence

_NAMES = {
    "add": "plus",
    "subtract": "minus",
    "multiply": "times",
    "divide": "rdivide",
    "maximum": "fmax",
    "minimum": "fmin",
    "less": "lt",
    "where": "if_else",
}


def casadi_function(formula: Recurrence) -> Any:
    try:
        import casadi
    except ImportError as error:
        raise ImportError(
            'to_casadi needs CasADi. Install it with: pip install "invariant-sets[casadi]"'
        ) from error

    def function(name: str, program: Program) -> Any:
        work = casadi.SX.zeros(program.size)
        work[: program.width] = argument = casadi.SX.sym("argument", program.width)
        work[list(program.constants.values())] = casadi.DM(list(program.constants))
        for each in program.instructions:
            values = [work[slots.tolist()] for slots in each.arguments]
            if each.matrix is None:
                result = getattr(casadi, _NAMES.get(each.operation, each.operation))(*values)
            else:
                result = casadi.mtimes(casadi.sparsify(casadi.DM(each.matrix)), values[0])
            work[each.target.start : each.target.stop] = result
        return casadi.Function(name, [argument], [work[program.result.tolist()]])

    x = casadi.MX.sym("x", formula.start.width)
    state = function("start", formula.start)(x)
    if formula.count:
        state = function("step", formula.step).fold(formula.count)(state)
    return casadi.Function("v", [x], [function("finish", formula.finish)(state)], ["x"], ["v"])
