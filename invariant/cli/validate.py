"""`invariant validate`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import invariant as inv
from invariant.cli.output import (
    given,
    plot_option,
    prints_result,
    save_picture,
    seed_option,
    workers_option,
)
from invariant.cli.source import Problem, with_source


@click.command()
@click.argument("saved", metavar="SET")
@with_source
@click.option(
    "--part", type=click.Choice(["inner", "outer"]), help="Audit this, not the best guess."
)
@click.option(
    "--max-excess",
    type=click.FloatRange(0, min_open=True),
    help="Exit with status 3 if the bound on excess, in percent, is above this.",
)
@click.option("--confidence", type=float, help="Of each bound.  [default: 0.95]")
@click.option("--samples", type=int, help="Maps: how many states to draw in the set.")
@click.option("--horizon", type=int, help="Maps: how many steps to simulate.")
@click.option("--block", type=int, help="Files: count this many pairs in a row as one trial.")
@click.option(
    "--shift", type=float, help="The chi-squared distance of the states in use.  [default: 1]"
)
@seed_option
@workers_option
@plot_option
@prints_result
def validate(
    saved: str,
    problem: Callable[..., Problem],
    max_excess: float | None,
    plot: Path | None,
    **options: Any,
) -> Any:
    """Measure how wrong a saved SET is, and where.

    SOURCE is module:name or file.py:name of a map or a system, or data files that the set was not
    fitted to.
    """
    found = inv.load(saved)
    task = problem(found.domain, found.names)
    if task.X.dim != found.domain.dim:
        raise ValueError(
            f"{saved} has {found.domain.dim} states and the source has {task.X.dim}. "
            "Give the source that the set was found for."
        )
    if isinstance(task.source, inv.Transitions):
        if max_excess is not None:
            raise ValueError("Recordings cannot show excess. Give a map, or drop --max-excess.")
    elif isinstance(found, inv.Estimate) and found._through(None) is not found:
        found = inv.load(saved, task.source)
        click.echo(
            "This set's best guess and safe_input look ahead through SOURCE itself, so they "
            "adapt to it. If SOURCE is not the map that it was found with, use --part.",
            err=True,
        )
    if repr(task.X) != repr(found.domain):
        click.echo(f"The set is audited on its own domain, {found.domain!r}.", err=True)
    options |= {name: task.further.get(name) for name in ("constraints", "target")}
    if "window" in task.further:
        raise ValueError("A set is audited in its own window. Leave the window out.")
    report = inv.validate(
        found, task.source, inputs=task.inputs, disturbances=task.disturbances, **given(**options)
    )
    if plot:
        save_picture(report.plot, plot)
    if max_excess is not None and not report.excess.bound <= max_excess:
        click.get_current_context().call_on_close(lambda: _fail(report, max_excess))
    return report


def _fail(report: Any, most: float) -> None:
    """Called once the report is printed."""
    message = f"The bound on excess, {report.excess.bound:.4g}%, is above {most:g}%."
    if report.excess < most:
        message += " The measured excess is not, so more --samples may settle it."
    click.echo(message, err=True)
    raise click.exceptions.Exit(3)
