"""The `invariant` command. Its modules import NumPy only once a subcommand runs."""

from __future__ import annotations

from typing import Any

import click

from invariant.cli.compare import compare
from invariant.cli.estimate import estimate
from invariant.cli.export import export
from invariant.cli.sample import sample
from invariant.cli.systems import systems
from invariant.cli.validate import validate
from invariant.streams import prepare_streams


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        prepare_streams()
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (ValueError, ImportError, OSError, MemoryError) as error:
            raise click.ClickException(str(error) or "Out of memory. Use less data.") from error


@click.group(
    cls=_Commands,
    commands=[compare, estimate, export, sample, systems, validate],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="invariant-sets")
def main() -> None:
    """Find the states of a system that stay within bounds for ever."""
