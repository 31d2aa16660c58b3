"""`invariant compare`."""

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
@with_source
@click.option("--pairs", type=int, help="How many pairs to draw from a map.  [default: 30000]")
@seed_option
@workers_option
@plot_option
@prints_result
def compare(problem: Callable[[], Problem], plot: Path | None, **options: Any) -> Any:
    """Run every method on SOURCE, and print their errors and times."""
    task = problem()
    task.refuse_further()
    if task.disturbances is not None:
        raise ValueError("Only the default method takes disturbances. Use invariant estimate.")
    table = inv.compare(task.source, task.X, inputs=task.inputs, **given(**options))
    if plot:
        save_picture(table.plot, plot)
    return table
