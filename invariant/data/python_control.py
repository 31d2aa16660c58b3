"""python-control systems as maps and vector fields.

A system's inputs are the inputs followed by the disturbances, and are zero if neither is given.
Its equations are evaluated at time 0, and its outputs are ignored.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from invariant.arrays import Array
from invariant.data.calls import Map, MapError


def is_system(source: object, kind: str = "InputOutputSystem") -> bool:
    # Whoever holds such a system has imported the package, which is slow to import.
    return isinstance(source, getattr(sys.modules.get("control"), kind, ()))


def as_map(source: Any) -> Map:
    """A discrete python-control system's update. Anything else is returned as it is."""
    if not is_system(source):
        return source
    update = _right_side(source)
    if not source.isdtime(strict=True):
        raise ValueError(
            f"The python-control system is not in discrete time (its dt is {source.dt}). "
            "Give it a time step with discretize(system, dt), or with --dt in the command."
        )
    return update


def as_field(source: Any) -> Map:
    """A continuous python-control system's vector field. Anything else is returned as it is."""
    if not is_system(source):
        return source
    if source.isdtime(strict=True):
        raise ValueError(
            f"The python-control system is in discrete time already (its dt is {source.dt}). "
            "Pass it as it is, without discretize or --dt."
        )
    return _right_side(source)


def _right_side(system: Any) -> Map:
    if not is_system(system, "NonlinearIOSystem"):  # which StateSpace derives from
        raise ValueError(
            f"A {type(system).__name__} has no states for X to bound. "
            "Give a state-space system, in the coordinates of X."
        )
    return _RightSide(system, is_system(system, "StateSpace"))


@dataclass(frozen=True)
class _RightSide:
    system: Any
    linear: bool

    def __call__(self, x: Array, *others: Array) -> Array:
        system, x = self.system, np.asarray(x)
        if others:
            u = np.concatenate([np.atleast_1d(other) for other in others], axis=-1)
        else:
            u = np.zeros((*x.shape[:-1], system.ninputs or 0))
        for what, size, given in (("states", system.nstates, x), ("inputs", system.ninputs, u)):
            if size not in (None, given.shape[-1]):
                raise MapError(
                    f"The python-control system has {size} {what}, but was given "
                    f"{given.shape[-1]}. Give bounds for each of its {what}."
                )
        if self.linear:
            return x @ system.A.T + u @ system.B.T if others else x @ system.A.T
        if x.ndim != 1:  # `dynamics` would flatten a batch into one long state
            raise MapError("A nonlinear python-control system takes one state at a time.")
        try:
            return system.dynamics(0, x, u)
        except RuntimeError as error:
            # An interconnection iterates until its signals repeat, which NaN never does.
            if "algebraic loop" not in str(error) or not (flags := _flags_raised(system, x, u)):
                raise
            return np.full(x.shape, np.nan if flags == {"invalid value"} else np.inf)


def _flags_raised(system: Any, x: Array, u: Array) -> set[str]:
    """NumPy's names for the floating-point errors on the way to a failure."""
    flags: set[str] = set()
    with (
        np.errstate(all="call", under="ignore", call=lambda flag, _: flags.add(flag)),
        suppress(RuntimeError),
    ):
        system.dynamics(0, x, u)
    return flags
