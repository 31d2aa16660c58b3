"""What a polytope and an ellipsoid both tell the user, in the user's units."""

from __future__ import annotations

from typing import Any

from invariant.arrays import Array
from invariant.convex.plant import Linearization
from invariant.dynamics import Modelled
from invariant.identify import Identified

NO_REST_POINT = (
    "No rest point was found within the limits and the data, and a convex invariant set always "
    "holds one. Widen X or U, give a center= near one, or use inner."
)


def common_fields(
    identified: Identified, linear: Linearization, gain: Array, method: str
) -> dict[str, Any]:
    problem, notes = identified.nominal.problem, []
    X, U = problem.X, problem.U
    if identified.members:
        notes.append(f"It allows for an ensemble of {len(identified.members) + 1} models.")
    if identified.is_noisy:
        notes.append(
            "Process noise can push a state out of it. To allow for bounded noise in full, pass "
            "disturbances= to estimate."
        )
    if isinstance(identified.nominal, Modelled) and identified.record is None:
        notes.append("It was found through a model of your map, and not through the map itself.")
    if X.is_windowed:
        notes.append("It keeps within the window. A wider one may give a larger set.")
    if identified.has_gaps:
        notes.append("It keeps to the states and inputs that the data surround.")
    if not identified.persistently_exciting:
        notes.append("It holds under the recorded feedback, which the gain repeats.")
    return {
        "domain": X,
        "center": X.from_unit(linear.center),
        "input": U.from_unit(linear.input) if U else None,
        "gain": U.scale[:, None] * linear.whole(gain) / X.scale if U else None,
        "inputs": U,
        "disturbances": problem.W,
        "facts": {"method": method, "notes": tuple(notes)},
        "names": (),
    }
