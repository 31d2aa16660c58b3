"""`invariant sample`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import click

import invariant as inv
from invariant.cli.output import OutputFile, prints_result, seed_option, workers_option
from invariant.cli.source import Problem, with_source


@dataclass(frozen=True)
class _Written:
    pairs: int
    file: str

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return f"{self.file} holds all {self.pairs:,} pairs."


@click.command()
@with_source
@click.option("--out", type=OutputFile(("npz",)), required=True, help="Keep the pairs here.")
@click.option("--pairs", type=int, default=10_000, show_default=True, help="How many to draw.")
@click.option("--sobol", is_flag=True, help="Spread the states by a Sobol sequence.")
@seed_option
@workers_option
@prints_result
def sample(problem: Callable[[], Problem], out: Path, pairs: int, **settings: Any) -> _Written:
    """Call the map SOURCE all over its domain, and keep the pairs.

    Finished calls are saved as they come. If the run stops, the same command goes on from them.
    The file is a SOURCE for estimate.
    """
    loaded = problem()
    loaded.refuse_further()
    if isinstance(loaded.source, inv.Transitions):
        raise ValueError("sample needs a map, not data. Give module:name or file.py:name.")
    if loaded.disturbances is not None:
        raise ValueError("sample records no disturbances. Draw them inside the map.")
    try:
        data = inv.sample(
            loaded.source, loaded.X, pairs, inputs=loaded.inputs, checkpoint=out, **settings
        )
    except (inv.MapError, KeyboardInterrupt) as error:
        raise ValueError(
            f"{str(error) or 'Interrupted.'} Finished calls are kept in {out}, and the same "
            "command goes on from them."
        ) from error
    return _Written(len(data), str(out))
