"""`invariant estimate`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from invariant.cli.output import (
    OutputFile,
    given,
    plot_option,
    prints_result,
    save_picture,
    seed_option,
    workers_option,
)
from invariant.cli.source import Problem, with_source
from invariant.methods.registry import METHODS


@click.command()
@with_source
@click.option(
    "--method",
    type=click.Choice(list(METHODS)),
    default=next(iter(METHODS)),
    show_default=True,
    help="The default needs no settings; the others are published methods that give one outer set.",
)
@click.option("--budget", type=int, help="lookahead: call the map on at most this many states.")
@click.option(
    "--noise", type=click.Choice(["sensor"]), help="lookahead: the noise is in the readings alone."
)
@click.option("--functions", type=int, help="LPs: use this many thin-plate functions.")
@click.option("--degree", type=int, help="LPs and sos: use polynomials of this degree.")
@click.option("--discount", type=float, help="LPs and sos: the discount, between 0 and 1.")
@click.option("--pairs", type=int, help="LPs: how many pairs to draw from a map.")
@click.option("--solver", help="LPs: auto, interior-point or highs. sos: an SDP solver.")
@click.option("--steps", type=int, help="lp: impose rows over this many steps of a map.")
@click.option(
    "--conservative",
    is_flag=True,
    default=None,
    help="lp: widen the set by the worst violation on held-out pairs.",
)
@click.option("--outliers", type=float, help="lp: the share of pairs that may be wrong.")
@seed_option
@workers_option
@plot_option
@click.option("--save", type=OutputFile(), help="Save the set in this file.")
@prints_result
def estimate(
    problem: Callable[[], Problem],
    method: str,
    seed: int,
    workers: int,
    plot: Path | None,
    save: Path | None,
    **options: Any,
) -> Any:
    """Find the invariant set of SOURCE.

    SOURCE is one or more data files, or module:name or file.py:name of a map or a system.
    """
    settings = given(**options)
    if stray := sorted(settings.keys() - METHODS[method].settings):
        owner = next(name for name, other in METHODS.items() if stray[0] in other.settings)
        raise ValueError(
            f"--{stray[0]} is not a setting of --method {method}. "
            f"Leave it out, or use --method {owner}."
        )
    task = problem()
    settings |= given(inputs=task.inputs, disturbances=task.disturbances, **task.further)
    found = METHODS[method](task.source, task.X, seed=seed, workers=workers, **settings)
    if save:
        found.save(save)
    if plot:
        save_picture(found.plot, plot)
    return found
