"""Formulas outside the library.

Each formula is written once, in NumPy. `tracing` records what that code does, and the other modules
write the record out in another language.
"""

from invariant.export.casadi import casadi_function
from invariant.export.python import python_source
from invariant.export.tracing import Recurrence, trace

__all__ = ["Recurrence", "casadi_function", "python_source", "trace"]
