"""`invariant estimate`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import invariant as inv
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

_SAMPLED = {"functions", "degree", "discount", "pairs", "solver"}
_SETTINGS = {
    "lookahead": {"budget"},
    "lp": _SAMPLED | {"steps", "conservative", "outliers"},
    "two-function-lp": _SAMPLED,
    "sos": {"degree", "discount", "solver"},
}


@click.command()
@with_source
@click.option(
    "--method",
    type=click.Choice(list(_SETTINGS)),
    default="lookahead",
    show_default=True,
    help="The default needs no settings; the others are published methods that give one outer set.",
)
@click.option("--budget", type=int, help="lookahead: call the map on at most this many states.")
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
    if stray := sorted(settings.keys() - _SETTINGS[method]):
        owner = next(name for name, known in _SETTINGS.items() if stray[0] in known)
        raise ValueError(
            f"--{stray[0]} is not a setting of --method {method}. "
            f"Leave it out, or use --method {owner}."
        )
    found = _find(problem(), method, seed, workers, settings)
    if save:
        found.save(save)
    if plot:
        save_picture(found.plot, plot)
    return found


def _find(problem: Problem, method: str, seed: int, workers: int, settings: dict[str, Any]) -> Any:
    source, X = problem.source, problem.X
    if method == "lookahead":
        return inv.estimate(
            source,
            X,
            inputs=problem.inputs,
            disturbances=problem.disturbances,
            seed=seed,
            workers=workers,
            **settings,
        )
    if problem.disturbances is not None or (problem.inputs is not None and method != "lp"):
        what = "inputs" if problem.disturbances is None else "disturbances"
        raise ValueError(f"--method {method} takes no {what}. Use the default method.")
    if method == "sos":
        return inv.sos(source, X, **settings)
    if "degree" in settings and "functions" in settings:
        raise ValueError("--degree and --functions each choose a basis. Give one of them.")
    if "degree" in settings:
        settings["basis"] = inv.Polynomial(settings.pop("degree"))
    elif "functions" in settings:
        settings["basis"] = inv.ThinPlate(settings.pop("functions"))
    if method == "lp":
        return inv.bellman_lp(source, X, inputs=problem.inputs, seed=seed, **settings)
    return inv.two_function_lp(source, X, seed=seed, **settings)
