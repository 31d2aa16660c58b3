"""Tall, dense linear programs."""

from invariant.solvers.program import LazyRows, LinearProgram, Solution, SolverError
from invariant.solvers.solve import SOLVERS, solve

__all__ = [
    "SOLVERS",
    "LazyRows",
    "LinearProgram",
    "Solution",
    "SolverError",
    "solve",
]
