"""The problems that are beyond a polytope or an ellipsoid. All such refusals are here."""

from __future__ import annotations

from invariant.domains import Box, Finite, Polytope
from invariant.domains.windowed import Windowed
from invariant.identify import Identified

TRY_ELLIPSOID = "Use to_ellipsoid() or inner instead."


def require_linear_feedback(identified: Identified) -> None:
    """What both shapes need."""
    U, record = identified.nominal.problem.U, identified.record
    if isinstance(U, Finite):
        raise ValueError(
            "A polytope or an ellipsoid is invariant under a linear feedback, which cannot keep to "
            "a list of inputs. Give inputs= as a Box, or use inner with its policy."
        )
    if U and identified.nominal.problem.T:
        raise ValueError(
            "A linear feedback need not bring the states to the target. Estimate without it and "
            "give a center= in the target, or use inner with its policy."
        )
    if record and record.delay:
        raise ValueError(
            "The recorded inputs act late, which a state feedback does not allow for. Shift them "
            "in the log, and add those that are still to act as states."
        )


def require_flat_faces(identified: Identified) -> None:
    """What a polytope needs besides, apart from a linear system."""
    problem = identified.nominal.problem
    if problem.X.periodic:
        raise ValueError(f"X has a periodic axis, so the set is no polytope. {TRY_ELLIPSOID}")
    if problem.constraints:
        raise ValueError(
            "A constraint function may be curved, so the set need not be a polytope. Give linear "
            "limits as the faces of a Polytope X or U, or use to_ellipsoid() or inner."
        )
    if problem.T:
        raise ValueError(f"The states that settle in a target need be no polytope. {TRY_ELLIPSOID}")
    for name, domain in (("X", problem.X), ("U", problem.U)):
        if domain and not isinstance(domain, Box | Polytope | Windowed):
            raise ValueError(
                f"{name} is {domain!r}, and not a Box or a Polytope, so the set is no polytope. "
                f"{TRY_ELLIPSOID}"
            )
    if getattr(identified.nominal, "limits", ()):
        raise ValueError(
            f"Some recorded steps land very far away, so the system is not linear. {TRY_ELLIPSOID}"
        )


def require_linear(what: str, miss: float, allowed: float) -> None:
    """`miss` is the largest error of the best linear fit, in half-widths."""
    if not miss <= allowed:
        raise ValueError(
            f"{what} is not linear: the best linear fit misses it by up to {miss:.2g} half-widths. "
            f"So the set is no polytope. {TRY_ELLIPSOID}"
        )
