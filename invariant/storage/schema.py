"""Format 2: the kinds of object in a saved file, and their fields.

The names of kinds and fields are the format, and never change. Code may be renamed or moved: then
only the place in `KINDS` changes, or the attribute that follows a field's name and "=".
"""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from invariant.arrays import Array

# kind: (the class's place in the package, its fields). Classes are imported only when needed.
KINDS = {
    "box": ("domains.box.Box", "lower upper periodic"),
    "ball": ("domains.ball.Ball", "center radius"),
    "polytope": ("domains.polytope.Polytope", "A b"),
    "finite": ("domains.finite.Finite", "points"),
    "obstructed": ("domains.obstacles.Obstructed", "room obstacle axes shift stretch"),
    "windowed": ("domains.windowed.Windowed", "allowed window"),
    "constraints": ("constraints.Constraints", "models scales on_inputs reserve anchor"),
    "problem": ("problem.Problem", "X U W constraints T continuous"),
    "samples": ("data.checkpoint.Samples", "domain inputs draw done x x_next u"),
    "splines": ("bases.thin_plate.Splines", "centers"),
    "legendre": ("bases.polynomial.Legendre", "powers"),
    "on-circles": ("bases.base.OnCircles", "flat periodic"),
    "all-monomials": ("identify.monomials.Monomials", "dim degree"),
    "monomials": ("identify.monomials.SomeMonomials", "powers"),
    "multiquadrics": ("identify.multiquadrics.Multiquadrics", "centers width"),
    "linear": ("identify.linear.Linear", "terms coefficients"),
    "ridge": ("identify.ridge.Ridge", "layers output"),
    "piecewise": ("identify.piecewise.Piecewise", "pieces gate ranges lean small boxes"),
    "local": ("identify.local.Local", "anchors terms coefficients"),
    "offset": ("identify.noise.Offset", "model offset slopes"),
    "blend": ("identify.alternatives.Blend", "model other share"),
    "gaps": ("identify.coverage.Gaps", "normals offsets centers radii"),
    "neighbours": ("storage.format1.NeighbourVote", "points exits votes"),
    "network": ("policy.laws.Network", "domain middle reach direct layers"),
    "greedy": ("policy.laws.Greedy", "scores options reach"),
    "steady": ("policy.laws.Steady", "value"),
    "tied": ("policy.laws.Tied", "policy feedback axes domain"),
    "map": ("dynamics.Simulated", "problem"),
    "model": ("dynamics.Modelled", "problem move=model free limits additive part parts"),
    "loop": (
        "rollout.loop.Loop",
        "dynamics policy disturbance stride dead_ends longest_stride cautious doubt",
    ),
    "terminal-set": ("rollout.terminal.TerminalSet", "metric centers radii periodic beyond"),
    "look-ahead": (
        "rollout.lookahead.Lookahead",
        "loops horizons terminal share settled late_exit relaxation",
    ),
    "rollout": (
        "rollout.value.Rollout",
        "loops steps terminal ramp must_arrive worst_case delayed beyond",
    ),
    "identified": (
        "identify.identification.Identified",
        "nominal facts notes members gaps feedback inputs error record extent",
    ),
    "record": ("identify.runs.Record", "states run_length noise starts doomed doomed_run delay"),
    "closed-form": (
        "sets.closed_form.ClosedForm",
        "domain features coefficients level facts names",
    ),
    "look-ahead-form": (
        "sets.lookahead_form.LookaheadForm",
        "domain rollout level facts names volume_samples",
    ),
    "invariant-polytope": (
        "sets.convex.InvariantPolytope",
        "domain center input gain inputs disturbances facts names A b",
    ),
    "invariant-ellipsoid": (
        "sets.convex.InvariantEllipsoid",
        "domain center input gain inputs disturbances facts names P",
    ),
    "estimate": (
        "methods.estimate.result.Estimate",
        "names identified=_identified seed=_seed known=_known",
    ),
}
_OPTIONAL = (
    ("loop", "doubt"),
    ("greedy", "reach"),
)  # fields that a file may leave at their defaults
_BY_PLACE = {f"invariant.{place}": kind for kind, (place, _) in KINDS.items()}


def fields(kind: str) -> dict[str, str]:
    """The attribute that holds each field."""
    return {entry.split("=")[0]: entry.split("=")[-1] for entry in KINDS[kind][1].split()}


def encode(content: object) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header's entries, and the arrays. An object that occurs twice is written once."""
    objects: list[dict[str, Any]] = []
    arrays: dict[str, Array] = {}
    written: dict[int, tuple[object, dict[str, Any]]] = {}  # which keeps each alive, with its id

    def encoded(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, tuple):
            return [encoded(item) for item in value]
        if isinstance(value, Mapping):
            return {"mapping": {key: encoded(item) for key, item in value.items()}}
        if id(value) not in written:
            written[id(value)] = value, added(value)
        return written[id(value)][1]

    def added(value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray):
            arrays[key := f"array{len(arrays)}"] = value
            return {"array": key}
        cls = type(value)
        if (kind := _BY_PLACE.get(f"{cls.__module__}.{cls.__name__}")) is None:
            raise ValueError(
                f"Cannot save this: its {cls.__name__} is your own code, and saved files hold no "
                "code. Use the built-in bases and domains, or store the set's `coefficients` "
                "yourself."
            )
        objects.append(
            {
                "kind": kind,
                **{name: encoded(getattr(value, own)) for name, own in fields(kind).items()},
            }
        )
        return {"object": len(objects) - 1}

    return {"content": encoded(content), "objects": objects}, arrays


def decode(header: Mapping[str, Any], archive: Mapping[str, Array]) -> Any:
    objects: list[Any] = []

    def decoded(value: Any) -> Any:
        match value:
            case {"array": key}:
                return archive[key]
            case {"object": number}:
                return objects[number]
            case {"mapping": items}:
                return {key: decoded(item) for key, item in items.items()}
            case list():
                return tuple(map(decoded, value))
        return value

    for entry in header["objects"]:  # each refers to earlier ones only
        names = [
            name
            for name in fields(entry["kind"])
            if name in entry or (entry["kind"], name) not in _OPTIONAL
        ]
        objects.append(build(entry["kind"], {name: decoded(entry[name]) for name in names}))
    return decoded(header["content"])


def build(kind: str, values: Mapping[str, Any]) -> Any:
    """An object from its fields."""
    module, _, name = f"invariant.{KINDS[kind][0]}".rpartition(".")
    attributes = fields(kind)
    return getattr(import_module(module), name)(
        **{attributes[key]: item for key, item in values.items()}
    )
