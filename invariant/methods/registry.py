"""The methods that the command and `compare` offer. Importing this does not import NumPy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import invariant

if TYPE_CHECKING:
    from invariant.data import Map, Transitions
    from invariant.domains import Domain

_ASKED = ("inputs", "disturbances", "constraints", "target", "window")


@dataclass(frozen=True)
class Method:
    """How to call one method.

    Attributes:
        title: Its row in a comparison.
        function: Its public name. It takes a source, X and `workers`.
        settings: The command's options that belong to it.
        accepts: Which parts of a problem it takes, and whether `seed` and `basis`.
        needs_map: Whether recorded transitions will not do.
        parts: The attributes of its result that are sets too.
    """

    title: str
    function: str
    settings: tuple[str, ...]
    accepts: tuple[str, ...] = ()
    needs_map: bool = False
    parts: tuple[str, ...] = ()

    def __call__(self, source: Transitions | Map, X: Domain, **options: Any) -> Any:
        """Run it. `seed` may always be given, and so may parts of a problem that are None."""
        for name in _ASKED:
            if name not in self.accepts and options.pop(name, None) is not None:
                raise ValueError(f"This method takes no {name}. Use the default method.")
        if "seed" not in self.accepts:
            options.pop("seed", None)
        if "basis" in self.accepts:
            if "degree" in options and "functions" in options:
                raise ValueError("--degree and --functions each choose a basis. Give one of them.")
            if "degree" in options:
                options["basis"] = invariant.Polynomial(options.pop("degree"))
            elif "functions" in options:
                options["basis"] = invariant.ThinPlate(options.pop("functions"))
        return getattr(invariant, self.function)(source, X, **options)


_SAMPLED = ("functions", "degree", "discount", "pairs", "solver")

# By their names in --method. The first is the default, and judges the others on recorded data.
METHODS = {
    "lookahead": Method(
        "best guess",
        "estimate",
        settings=("budget", "noise"),
        accepts=(*_ASKED, "seed"),
        parts=("outer", "inner"),
    ),
    "lp": Method(
        "Bellman LP",
        "bellman_lp",
        settings=(*_SAMPLED, "steps", "conservative", "outliers"),
        accepts=("inputs", "seed", "basis"),
    ),
    "two-function-lp": Method(
        "two-function LP", "two_function_lp", settings=_SAMPLED, accepts=("seed", "basis")
    ),
    "sos": Method("SOS", "sos", settings=("degree", "discount", "solver"), needs_map=True),
}
