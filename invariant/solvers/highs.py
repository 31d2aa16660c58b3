"""The reference back end: HiGHS's dual simplex, adding rows as they are violated."""

from __future__ import annotations

import numpy as np

from invariant.arrays import Array
from invariant.progress import progress
from invariant.solvers.program import LinearProgram, SolverError

_FAR = 1e7  # a box round the whitened unknowns, which keeps the first rounds bounded
_OPTIONS: dict[str, bool | float | str] = {
    "output_flag": False,
    "solver": "simplex",
    "presolve": "off",
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}


def solve_highs(program: LinearProgram, tolerance: float) -> tuple[Array, Array]:
    import highspy

    size, whitening = len(program.cost), program.whitening
    cost = program.cost @ whitening
    unit = max(np.abs(cost).max(), program.weights[program.soft].max(initial=0)) or 1.0
    far = _FAR * (1 + np.abs(program.limits).max())
    highs = highspy.Highs()
    for option, value in _OPTIONS.items():
        highs.setOptionValue(option, value)
    highs.addVars(size, np.full(size, -far), np.full(size, far))
    highs.changeColsCost(size, np.arange(size), cost / unit)

    added, entering = np.empty(0, int), program.spread_rows(3 * size)
    with progress("Solving the LP with HiGHS", unit="rounds") as bar:
        while entering.size:
            count, soft = len(entering), np.flatnonzero(program.soft[entering])
            rows = program.rows[entering] @ whitening
            statuses = [
                highs.addRows(
                    count,
                    np.full(count, -np.inf),
                    program.limits[entering],
                    rows.size,
                    size * np.arange(count),
                    np.tile(np.arange(size), count),
                    rows.ravel(),
                ),
                # Each soft row gets a column of its own, which pays for its overshoot.
                highs.addCols(
                    len(soft),
                    program.weights[entering[soft]] / unit,
                    np.zeros(len(soft)),
                    np.full(len(soft), np.inf),
                    len(soft),
                    np.arange(len(soft)),
                    len(added) + soft,
                    -np.ones(len(soft)),
                ),
                highs.run(),
            ]
            status = highs.getModelStatus()
            if status == highspy.HighsModelStatus.kInfeasible:
                raise SolverError("its rows contradict each other")
            if (
                highspy.HighsStatus.kError in statuses
                or status != highspy.HighsModelStatus.kOptimal
            ):
                raise SolverError("it stopped short of an optimum")
            added = np.r_[added, entering]
            found = np.array(highs.getSolution().col_value[:size])
            overshoot = program.rows @ (whitening @ found) - program.limits
            overshoot[added] = 0
            worst = np.argsort(-overshoot)[: size + 50]
            entering = worst[overshoot[worst] > tolerance / 100]
            bar.update()
    duals = np.zeros(len(program.limits))
    duals[added] = -unit * np.array(highs.getSolution().row_dual)
    if np.abs(found).max() > far / 2 and np.abs(highs.getSolution().col_dual[:size]).max() > 1e-7:
        raise SolverError("its rows leave the objective unbounded")
    return whitening @ found, duals
