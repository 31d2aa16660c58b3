"""Formulas outside the library.

Each formula is written once, in NumPy. `tracing` records what that code does, and the other modules
write the record out in another language.
"""

from invariant.export.c import CFilter, CSet, write_c
from invariant.export.casadi import casadi_function
from invariant.export.matrices import json_text, matlab_file
from invariant.export.python import python_source
from invariant.export.tracing import Recurrence, trace

__all__ = [
    "CFilter",
    "CSet",
    "Recurrence",
    "casadi_function",
    "json_text",
    "matlab_file",
    "python_source",
    "trace",
    "write_c",
]
