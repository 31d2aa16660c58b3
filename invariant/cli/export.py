"""`invariant export`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import invariant as inv
from invariant.cli.output import OutputFile, given
from invariant.streams import output_to_stderr

_WRITERS = {"c": "to_c", "py": "to_python", "mat": "to_matlab", "json": "to_json", "npz": "save"}
_MATRICES = ("mat", "json")


@click.command()
@click.argument("saved", metavar="SET")
@click.option(
    "--to",
    "path",
    type=OutputFile(tuple(_WRITERS)),
    required=True,
    help="The file to write. Its ending chooses the format: .c, .py, .mat, .json or .npz.",
)
@click.option(
    "--part",
    type=click.Choice(["inner", "outer", "polytope", "ellipsoid"]),
    help="Which set of an estimate.  [default: the polytope for .mat and .json, and else inner]",
)
@click.option(
    "--map",
    "code",
    metavar="MODULE:NAME",
    help="The map that SET was found with, to use in place of the model saved with it.",
)
@click.option("--rate", type=float, help="For the safety filter in C: see safe_input.")
def export(saved: str, path: Path, part: str | None, code: str | None, rate: float | None) -> None:
    """Write a saved SET for a controller, or for MATLAB.

    A .c file comes with its header, and holds the safety filter if there are inputs.
    """
    from invariant.cli.code import imported, is_code

    if path.resolve() == Path(saved).resolve():
        raise ValueError(f"That would overwrite {saved}. Give --to another name.")
    ending = path.suffix[1:].lower()
    with output_to_stderr():  # the user's map may print
        found = inv.load(saved, imported(code) if code and is_code(code) else None)
        chosen = _chosen(found, part, ending)
        if rate is not None and not isinstance(chosen, inv.Estimate):
            raise ValueError("--rate is for an estimate's safety filter in C. Leave it out.")
        if not hasattr(chosen, _WRITERS[ending]):
            raise ValueError(
                f"Only a polytope or an ellipsoid can be written as .{ending}. Give an estimate "
                "with --part polytope or --part ellipsoid, or write a .c or .py file."
            )
        getattr(chosen, _WRITERS[ending])(path, **given(rate=rate))
    written = chosen.inner if isinstance(chosen, inv.Estimate) else chosen
    for note in written.facts.get("notes", ()):
        click.echo(note, err=True)
    click.echo(f"Wrote {path}" + f" and {path.with_suffix('.h')}" * (ending == "c") + ".")


def _chosen(found: Any, part: str | None, ending: str) -> Any:
    if not isinstance(found, inv.Estimate):
        if part:
            raise ValueError("Only the result of the default method has parts. Leave --part out.")
        return found
    match part or ("polytope" if ending in _MATRICES else "inner"):
        case "polytope":
            return found.to_polytope()
        case "ellipsoid":
            return found.to_ellipsoid()
        case "outer":
            return found.outer
    return found if ending == "c" else found.inner  # the estimate adds its filter to inner
