"""SOURCE and the options that describe it, which every subcommand shares."""

from __future__ import annotations

import csv
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import invariant as inv
from invariant.cli.output import given

if TYPE_CHECKING:
    from invariant.domains import Domain, Inputs


@dataclass(frozen=True)
class Problem:
    source: Any  # Transitions or a map
    X: Domain
    inputs: Inputs | None
    disturbances: Inputs | None
    further: dict[str, Any] = field(default_factory=dict)  # any constraints, target and window

    def refuse_further(self) -> None:
        if self.further:
            raise ValueError(
                f"Only invariant estimate and validate take the {min(self.further)}. Leave it out."
            )


class _Numbers(click.ParamType):
    name = "a,b,…"

    def convert(self, value: Any, param: Any, ctx: Any) -> list[float]:
        try:
            return [float(part) for part in value.split(",")]
        except ValueError:
            self.fail(f"{value!r} is not a list of numbers such as -1,2.5.", param, ctx)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _bounds(prefix: str, what: str) -> list[Any]:
    return [
        click.option(f"--{prefix}{end}", type=_Numbers(), help=f"The {what}' {end} bounds.")
        for end in ("lower", "upper")
    ]


_COLUMNS = {
    "states": "the states, by name or by number from 0",
    "inputs": "the inputs, which act from their row to the next",
    "time": "the time, whose gaps split the runs; '' for none",
    "run": "the label that tells runs apart; '' for none",
    "next_states": "the successors, if each row is a ready pair",
    "rates": "the states whose rates of change to append as further states",
}
_PARAMETERS = [
    click.argument("sources", metavar="SOURCE", nargs=-1, required=True),
    *_bounds("", "states"),
    click.option("--periodic", metavar="AXES", help="The states that wrap, by name or from 0."),
    *_bounds("input-", "inputs"),
    *_bounds("disturbance-", "disturbances"),
    *_bounds("target-", "settled states"),
    *_bounds("window-", "sampled states"),
    click.option(
        "--constraints",
        metavar="FUNCTION",
        help="module:name or file.py:name of g(x) or g(x, u), which must stay at most 0.",
    ),
    *(
        click.option(_flag(role), metavar="COLUMNS", help=f"Files: {what}.")
        for role, what in _COLUMNS.items()
    ),
    click.option(
        "--dt",
        type=float,
        help="The time step: follow a vector field for it, or resample and join files.",
    ),
    click.option(
        "--substeps",
        type=int,
        help="With --dt: Runge-Kutta steps in it.  [default: from the error]",
    ),
]


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Add SOURCE and its options. The command receives `problem`, a function that loads it.

    Loading waits for the call, so that a command can check its own options first. The call takes
    a domain to use where neither SOURCE nor the options give one, and the names of its states.
    """

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        from invariant.cli.code import file_of

        own = {name: options.pop(name) for name in names}
        code = [*own["sources"], *filter(None, [own["constraints"]])]
        for path in options.values():
            if isinstance(path, Path) and path.resolve() in map(file_of, code):
                raise ValueError(f"{path} is the source, and would be lost. Write to another file.")
        command(problem=functools.partial(_problem, **own), **options)

    before = len(getattr(wrapper, "__click_params__", []))
    for parameter in reversed(_PARAMETERS):
        parameter(wrapper)
    names = [parameter.name for parameter in wrapper.__dict__["__click_params__"][before:]]
    return wrapper


def _problem(
    default: Domain | None = None,
    names: Sequence[str] = (),
    **options: Any,
) -> Problem:
    from invariant.cli.code import imported

    further = given(
        constraints=options["constraints"] and imported(options["constraints"]),
        target=_box(options, "target_"),
        window=_box(options, "window_"),
    )
    return replace(_source(default, names, **options), further=further)


def _source(
    default: Domain | None, names: Sequence[str], *, sources: Sequence[str], **options: Any
) -> Problem:
    from invariant.cli.code import imported, is_code

    has_code = any(map(is_code, sources))
    for name in _COLUMNS if has_code else ("substeps",):
        if options[name] is not None:
            owner = "data files" if has_code else "vector fields"
            raise ValueError(f"{_flag(name)} is only for {owner}. Leave it out.")
    X, U, W = (_box(options, prefix) for prefix in ("", "input_", "disturbance_"))
    if not has_code:
        return _recorded(
            [Path(source) for source in sources], X, U, W, default, options | {"names": names}
        )
    if len(sources) > 1:
        raise ValueError("Give one map or system, or only data files.")
    source = imported(sources[0])
    if stepping := given(dt=options["dt"], substeps=options["substeps"]):
        if isinstance(source, inv.System) or "dt" not in stepping:
            raise ValueError("--dt, and --substeps with it, are only for vector fields.")
        source = inv.discretize(source, **stepping)
    if isinstance(source, inv.System):
        X = _domain(X or source.domain, sources[0], options)
        return Problem(source.step, X, U or source.inputs, W or source.disturbances)
    return Problem(source, _domain(X or default, sources[0], options), U, W)


def _recorded(
    paths: list[Path],
    X: Domain | None,
    U: Inputs | None,
    W: Inputs | None,
    default: Domain | None,
    options: dict[str, Any],
) -> Problem:
    from invariant.data.checkpoint import saved_samples
    from invariant.data.transitions import in_order

    if saved := saved_samples(paths[0]):
        X, U = X or saved.domain, U or saved.inputs
    X = X or default
    columns: dict[str, Any] = {role: _split(options[role]) for role in _COLUMNS}
    data = inv.read(paths, dim=X.dim if X else None, dt=options["dt"], **columns)
    data = in_order(data, options["names"])
    X = _domain(X, str(paths[0]), options, data.names)
    return Problem(data.without_wraps(X), X, U, W)


def _domain(
    X: Domain | None, source: str, options: dict[str, Any], names: Sequence[str] = ()
) -> Domain:
    """X, with the axes that --periodic names."""
    from invariant.names import positions

    if X is None:
        raise ValueError(
            f"{source} does not say which states are allowed. "
            "Give their bounds, as in --lower=-1,-1 --upper=1,1."
        )
    if not (keys := _split(options["periodic"])):
        return X
    if not isinstance(X, inv.Box):
        raise ValueError("--periodic needs a box. Give --lower and --upper.")
    names = names or [str(axis) for axis in range(X.dim)]
    return inv.Box(X.lower, X.upper, positions(keys, names, "--periodic"))


def _box(options: dict[str, Any], prefix: str) -> Domain | None:
    lower, upper = options[f"{prefix}lower"], options[f"{prefix}upper"]
    if lower is None and upper is None:
        return None
    if lower is None or upper is None:
        raise ValueError(f"Give both {_flag(prefix)}lower and {_flag(prefix)}upper.")
    return inv.Box(lower, upper)


def _split(text: str | None) -> list[str] | None:
    """The names in a list. One that holds a comma is quoted, as in a CSV file."""
    return None if text is None else next(csv.reader([text], skipinitialspace=True))
