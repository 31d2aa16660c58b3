"""What the subcommands print and write."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from invariant.streams import output_to_stderr
from invariant.writing import atomic, require_writable

_PICTURES = ("png", "pdf", "svg", "jpg", "jpeg", "eps")

seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="Fixes every random draw."
)
workers_option = click.option(
    "--workers",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="Processes that share a slow map.",
)


class OutputFile(click.Path):
    """A path that is checked before the work starts, so that no result is lost for want of it."""

    def __init__(self, endings: tuple[str, ...] = ()) -> None:
        super().__init__(dir_okay=False, path_type=Path)
        self.endings = endings

    def convert(self, value: Any, param: Any, ctx: Any) -> Path:
        path = Path(str(super().convert(value, param, ctx)))
        if self.endings and path.suffix[1:].lower() not in self.endings:
            self.fail(f"The name must end in .{' or .'.join(self.endings)}.", param, ctx)
        try:
            require_writable(path)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        return path


plot_option = click.option(
    "--plot", type=OutputFile(_PICTURES), help="Draw the result in this file."
)


def prints_result(command: Callable[..., Any]) -> Callable[..., None]:
    """Add --json, and print what the command returns: `str(result)`, or `result.summary()`."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of text.")
    @functools.wraps(command)
    def wrapper(as_json: bool, **options: Any) -> None:
        with output_to_stderr():  # the user's map may print
            result = command(**options)
            text = json.dumps(result.summary(), allow_nan=False) if as_json else str(result)
        click.echo(text)

    return wrapper


def save_picture(draw: Callable[[], Any], path: Path) -> None:
    """Save the figure, or the figure of the axes, that `draw` returns."""
    import matplotlib

    matplotlib.use("agg")
    figure = draw().figure
    with atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set, so that the library's defaults apply to the others."""
    return {name: value for name, value in options.items() if value is not None}
