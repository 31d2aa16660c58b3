"""`invariant systems`."""

from __future__ import annotations

import importlib

import click


@click.command()
def systems() -> None:
    """List the example systems."""
    examples = importlib.import_module("systems")  # a source like any other: never imported by name
    for name in examples.__all__:
        if description := getattr(system := getattr(examples, name), "description", ""):
            inputs = "" if system.inputs is None else ", with input"
            click.echo(f"systems:{name:18} {system.domain.dim:2} states{inputs:12}  {description}")
