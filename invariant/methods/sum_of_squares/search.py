"""Getting from a solver the tightest certificate that passes the check."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from invariant.arrays import Array
from invariant.methods.sum_of_squares.certificate import Checker
from invariant.methods.sum_of_squares.program import Answer, Program
from invariant.solvers import SolverError

Solver = Callable[[Program], list[Answer]]

_LARGEST_MARGIN = 1e-4  # a solver that is further off has failed, rather than met rounding


def certify(program: Program, to_v: Array, checker: Checker, solve: Solver) -> tuple[Answer, float]:
    """An answer, and the level that the check gives it."""
    answers, margin = solve(program), 0.0
    while True:
        try:
            return _tightest(answers, program.cost, to_v, checker)
        except SolverError:
            shortfall = checker.shortfall(to_v @ answers[0].y, answers[0].grams[0])
            margin = 2 * margin + 4 * shortfall  # the error grows somewhat with the margin
            if not (shortfall > 0 and margin <= _LARGEST_MARGIN):
                raise
        # Room for the error inside the identity costs far less than a bound on it over all of X.
        answers = _with_margin(program, margin, solve)


def _with_margin(program: Program, margin: float, solve: Solver) -> list[Answer]:
    """Answers whose first Gram matrix has no eigenvalue below `margin`."""
    first, *others = program.identities
    first = replace(first, constant=first.constant - margin)  # its rows are divided by |p|²
    answers = solve(replace(program, identities=[first, *others]))
    for grams in (answer.grams[0] for answer in answers):
        grams[0] = grams[0] + margin * np.eye(len(grams[0]))
    return answers


def _tightest(
    answers: list[Answer], cost: Array, to_v: Array, checker: Checker
) -> tuple[Answer, float]:
    """The answer with the least mean of w once its level is added to v and w, and that level."""
    best, least, failures = None, np.inf, []
    for answer in answers:
        objective = cost @ answer.y
        if best and objective >= least:
            continue
        try:
            level = checker.level(to_v @ answer.y, answer.grams[0])
        except SolverError as error:
            failures.append(error)
            continue
        if objective + level < least:
            best, least = (answer, level), objective + level
    if best is None:
        raise failures[0]
    return best
