"""One way in to the back ends, whose answers are all checked."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from invariant.limits import require_memory
from invariant.progress import progress
from invariant.solvers.highs import solve_highs
from invariant.solvers.interior_point import solve_interior_point
from invariant.solvers.program import LinearProgram, Solution, SolverError

BACK_ENDS = {"interior-point": solve_interior_point, "highs": solve_highs}
SOLVERS = ("auto", *BACK_ENDS)

_HELD_ENTRIES = 50_000_000  # 400 MB of rows


def solve(program: LinearProgram, solver: str = "auto", tolerance: float = 1e-7) -> Solution:
    """Solve to a relative `tolerance`. "auto" is the interior-point method, and then HiGHS."""
    if solver not in SOLVERS:
        raise ValueError(f"solver must be one of {', '.join(SOLVERS)}, not {solver!r}.")
    count, size = len(program.limits), len(program.cost)
    held = max(_HELD_ENTRIES // size, 20 * size)
    _require_room(min(count, held), size)
    if isinstance(program.rows, np.ndarray):
        return _solve_held(program, solver, tolerance)
    if count <= held:
        return _solve_held(replace(program, rows=program.rows[np.arange(count)]), solver, tolerance)
    return _solve_in_passes(program, held // 2, solver, tolerance)


def _require_room(count: int, size: int) -> None:
    require_memory(8 * size * (count + 30 * size), f"An LP with {size:,} functions", "Use fewer.")


def _solve_held(program: LinearProgram, solver: str, tolerance: float) -> Solution:
    reach = program.rows @ np.ones(len(program.cost))
    if not np.isfinite(np.r_[reach, program.cost, program.limits]).all():
        raise ValueError("The linear program holds NaN or inf. Check the basis and the data.")
    failures = []
    for name in BACK_ENDS if solver == "auto" else [solver]:
        try:
            return program.checked(*BACK_ENDS[name](program, tolerance), name, 5 * tolerance)
        except SolverError as error:
            failures.append(f"with {name}, {error}")
    raise SolverError(
        f"The linear program was not solved: {'; '.join(failures)}. "
        "Use fewer basis functions or more data."
    )


def _solve_in_passes(program: LinearProgram, held: int, solver: str, tolerance: float) -> Solution:
    """Solve on the rows that fit in memory, until a pass over all rows finds none violated."""
    kept = program.spread_rows(held)
    backbone = kept[::4]  # keeps every round bounded
    boost = len(program.limits) / held  # at first, each soft row stands for those left out
    with progress("Checking every row", unit="passes") as bar:
        for rounds in range(100):
            _require_room(len(kept), len(program.cost))  # every broken soft row must be held
            part = LinearProgram(
                program.cost,
                program.rows[kept],
                program.limits[kept],
                boost * program.weights[kept],
            )
            solution = _solve_held(part, solver, tolerance)
            del part
            overshoot = program.rows @ solution.x - program.limits
            bar.update()
            left_out = np.delete(overshoot, kept).max(initial=0)
            if left_out <= tolerance and (rounds or not program.soft.any()):
                return replace(
                    solution,
                    objective=program.objective(solution.x, overshoot),
                    violation=float(overshoot[~program.soft].max(initial=0)),
                )
            broken = int(np.count_nonzero(overshoot[program.soft] > 0))
            count = min(held // 2 + 2 * broken, len(overshoot))
            tightest = np.argpartition(-overshoot, count - 1)[:count]
            kept, boost = np.union1d(kept if rounds else backbone, tightest), 1
    raise SolverError("The linear program did not settle. Use fewer basis functions.")
