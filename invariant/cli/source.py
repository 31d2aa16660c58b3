"""SOURCE and the options that describe it, which every subcommand shares."""

from __future__ import annotations

import functools
import importlib
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import invariant as inv

if TYPE_CHECKING:
    from invariant.domains import Domain, Inputs


@dataclass(frozen=True)
class Problem:
    source: Any  # Transitions or a map
    X: Domain
    inputs: Inputs | None
    disturbances: Inputs | None


class _Numbers(click.ParamType):
    name = "a,b,…"

    def convert(self, value: Any, param: Any, ctx: Any) -> list[float]:
        try:
            return [float(part) for part in value.split(",")]
        except ValueError:
            self.fail(f"{value!r} is not a list of numbers such as -1,2.5.", param, ctx)


def _bounds(prefix: str, what: str) -> list[Any]:
    return [
        click.option(f"--{prefix}{end}", type=_Numbers(), help=f"The {what}' {end} bounds.")
        for end in ("lower", "upper")
    ]


_PARAMETERS = [
    click.argument("sources", metavar="SOURCE", nargs=-1, required=True),
    *_bounds("", "states"),
    click.option("--periodic", metavar="AXES", help="The states that wrap round, numbered from 0."),
    *_bounds("input-", "inputs"),
    *_bounds("disturbance-", "disturbances"),
]


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Add SOURCE and its options. The command receives `problem`, a function that loads it.

    Loading waits for the call, so that a command can check its own options first. The call takes
    a domain to use where neither SOURCE nor the options give one.
    """

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        own = {name: options.pop(name) for name in names}
        command(problem=functools.partial(_problem, **own), **options)

    before = len(getattr(wrapper, "__click_params__", []))
    for parameter in reversed(_PARAMETERS):
        parameter(wrapper)
    names = [parameter.name for parameter in wrapper.__dict__["__click_params__"][before:]]
    return wrapper


def _problem(
    default: Domain | None = None, *, sources: tuple[str, ...], periodic: str | None, **bounds: Any
) -> Problem:
    if len(sources) > 1:
        raise ValueError("Give one map or system.")
    source = _imported(sources[0])
    X = _box(bounds, "", [int(axis) for axis in periodic.split(",")] if periodic else [])
    inputs, disturbances = _box(bounds, "input_"), _box(bounds, "disturbance_")
    if isinstance(source, inv.System):
        return Problem(
            source.step,
            X or source.domain,
            inputs or source.inputs,
            disturbances or source.disturbances,
        )
    if (X := X or default) is None:
        raise ValueError(
            f"{sources[0]} does not say which states are allowed. "
            "Give their bounds, as in --lower=-1,-1 --upper=1,1."
        )
    return Problem(source, X, inputs, disturbances)


def _box(bounds: dict[str, Any], prefix: str, periodic: list[int] | None = None) -> Domain | None:
    lower, upper = bounds[f"{prefix}lower"], bounds[f"{prefix}upper"]
    if lower is None and upper is None and not periodic:
        return None
    if lower is None or upper is None:
        flag = "--" + prefix.replace("_", "-")
        raise ValueError(f"Give both {flag}lower and {flag}upper.")
    return inv.Box(lower, upper, periodic or ())


def _imported(source: str) -> Any:
    """The object that `module:name` or `file.py:name` names."""
    place, _, name = source.rpartition(":")
    if not place or not name.isidentifier():
        raise ValueError(
            f"{source} is neither a file nor module:name or file.py:name. "
            "`invariant systems` lists examples."
        )
    try:
        if place.endswith(".py"):
            sys.path.insert(0, str(Path(place).resolve().parent))  # as `python file.py` would
            names = runpy.run_path(place)
        else:
            sys.path.append(str(Path.cwd()))
            names = vars(importlib.import_module(place))
    except Exception as error:
        raise ValueError(f"Could not load {place}: {type(error).__name__}: {error}") from error
    if name not in names:
        raise ValueError(
            f"{place} has no {name}. Check the name; `invariant systems` lists examples."
        )
    return names[name]
