"""How large the program is at each degree, known before it is built."""

from __future__ import annotations

from itertools import count, takewhile

from invariant import limits
from invariant.domains import Domain
from invariant.methods.sum_of_squares.polynomials import dimension
from invariant.methods.sum_of_squares.program import block_sides, node_count, pool_size

_QUICK_NODES = 1000
_USUAL_DEGREE = 10


def default_degree(dim: int, map_degree: int) -> int:
    """The highest even degree, up to 10, that solves in seconds; at least 2."""
    degrees = range(2, _USUAL_DEGREE + 1, 2)
    return max((d for d in degrees if node_count(dim, d * map_degree) <= _QUICK_NODES), default=2)


def memory(X: Domain, degree: int, map_degree: int, solver: str) -> int:
    """Bytes at the peak, from above. The factors count the copies that are alive at once."""
    nodes, functions = node_count(X.dim, degree * map_degree), dimension(X.dim, degree)
    pool = pool_size(nodes)
    sides = block_sides(X, degree, map_degree)
    entries = pool**2 + 2 * nodes**2 + 20 * pool * functions + 20 * nodes * sum(sides)
    if solver != "interior-point":
        # A general solver holds the equations as one matrix, and all but SCS a Hessian a block.
        entries += 30 * nodes * sum(side**2 for side in sides)
        entries += 0 if solver == "scs" else 3 * sum(side**4 for side in sides)
    return 8 * entries


def require_room(X: Domain, degree: int, map_degree: int, solver: str) -> None:
    """Refuse a degree that is too high, naming the highest that is not."""
    free = limits.free_memory()

    def fits(d: int) -> bool:
        few_enough = dimension(X.dim, d) <= limits.MAX_FUNCTIONS
        return few_enough and memory(X, d, map_degree, solver) <= free

    if fits(degree):
        return
    largest = max(takewhile(fits, count(1)), default=0)
    remedy = f"The largest degree that fits is {largest}." if largest else "No degree fits."
    if solver != "interior-point":
        remedy += " The default solver needs less."
    limits.require_at_most(dimension(X.dim, degree), limits.MAX_FUNCTIONS, "coefficients", remedy)
    limits.require_memory(memory(X, degree, map_degree, solver), f"Degree {degree}", remedy)
