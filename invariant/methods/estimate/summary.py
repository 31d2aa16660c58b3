"""What the summary of an estimate says in words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from invariant.domains import Domain, Finite
from invariant.identify import Identified
from invariant.methods.estimate.labels import TOO_NOISY
from invariant.problem import Problem
from invariant.rollout import Lookahead

if TYPE_CHECKING:
    from invariant.methods.estimate.result import Estimate

_WANTING = 0.1  # of the best guess: if inner lacks more for want of data, the summary says so
_LISTED = 6  # values of a list of inputs


def problem_facts(problem: Problem) -> dict[str, str]:
    """The problem as it was read, so that a list of two inputs is not taken for an interval."""
    parts = {"inputs": problem.U, "disturbances": problem.W, "target": problem.T}
    facts = {name: _in_words(domain) for name, domain in parts.items() if domain}
    if problem.X.is_windowed:
        ends = zip(problem.X.lower, problem.X.upper, strict=True)
        facts["window"] = ", ".join(f"{low:.4g} to {high:.4g}" for low, high in ends)
    return facts


def notes_on(result: Estimate, identified: Identified, guess: Lookahead) -> tuple[str, ...]:
    problem, notes = identified.nominal.problem, []
    if problem.X.is_windowed:
        notes.append(
            "Volumes and shares are those in the window. Outside it, inner claims nothing and "
            "outer rules nothing out. window= sets it."
        )
    if guess.relaxation:
        notes.append(
            "Many orbits graze the edge of X, within the model's error. The best guess lets "
            f"them pass it by {guess.relaxation:.1g} of its half-width; widen X a little if "
            "they may."
        )
    if not guess.share and problem.U:
        notes.append(
            "The best guess is empty, as the search for a backup policy failed. That does not "
            "show that none exists: outer holds the states that may still be saved."
        )
    elif not guess.share:
        what = "best guess" if result.undecided else "set"
        fate = "leaves X or misses the target" if problem.T else "leaves X"
        notes.append(f"The {what} is empty, or has no volume: every state tried {fate}.")
    lacking = min(result.undecided, result.volume().share - result.inner.volume().share)
    too_noisy = any(TOO_NOISY in note for note in result.inner.facts.get("notes", ()))
    if identified.record and not too_noisy and lacking > _WANTING * result.volume().share:
        starts = (", ".join(f"{value:.3g}" for value in x) for x in result.suggest(3).states)
        notes.append(
            "inner is small for want of data. Runs from these states would enlarge it most, "
            f"though they are not known to be safe: ({'), ('.join(starts)}). suggest() gives more."
        )
    if not guess.settled:
        notes.append(
            "Orbits had not settled, so the best guess holds only for the horizon, "
            "and may be far too large."
        )
    return tuple(notes)


def _in_words(domain: Domain) -> str:
    if not isinstance(domain, Finite):
        return repr(domain)
    points = domain.points[:, 0] if domain.dim == 1 else domain.points
    listed = ", ".join(map(str, points[:_LISTED].tolist())) + ", ..." * (len(points) > _LISTED)
    return f"only the {len(points)} values {listed}"
