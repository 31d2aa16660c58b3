"""`to_polytope` beside Gilbert and Tan's method as a plain loop over `linprog`."""

import numpy as np
from common import row, timed
from scipy.linalg import expm, solve_discrete_are
from scipy.optimize import linprog

import invariant as inv


def under_lqr(A, B, costs, limits, most_input):
    """The closed loop at a step of 0.05, and the limits on its states and inputs."""
    n, m = B.shape
    both = expm(0.05 * np.block([[A, B], [np.zeros((m, n + m))]]))
    A, B, R = both[:n, :n], both[:n, n:], 0.5 * np.eye(m)
    P = solve_discrete_are(A, B, np.diag(costs), R)
    K = np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
    rows = np.r_[np.eye(n), K]
    return A - B @ K, np.r_[rows, -rows], np.tile(np.r_[limits, np.full(m, most_input)], 2)


def cart_pole():
    A = np.array([[0, 1, 0, 0], [0, 0, -0.98, 0], [0, 0, 0, 1], [0, 0, 21.56, 0]])
    return under_lqr(A, np.c_[[0, 1, 0, -2]], [10, 1, 10, 1], [1, 2, 0.3, 2], 5)


def five_masses():
    springs = np.eye(5, k=1) + np.eye(5, k=-1) - 2 * np.eye(5)
    A = np.block([[np.zeros((5, 5)), np.eye(5)], [4 * springs, -0.5 * np.eye(5)]])
    return under_lqr(A, np.eye(10)[:, [5, 9]], np.ones(10), np.r_[np.ones(5), 2 * np.ones(5)], 2)


def plain(A, H, h):
    def matters(row, bound, rows, bounds):
        found = linprog(-row, rows, bounds, bounds=(None, None))
        return not found.success or -found.fun > bound + 1e-9

    rows, bounds, later = H, h, H @ A
    while any(new := [matters(*each, rows, bounds) for each in zip(later, h, strict=True)]):
        rows, bounds, later = np.r_[rows, later[new]], np.r_[bounds, h[new]], later @ A
    kept = np.ones(len(rows), bool)
    for k in range(len(rows)):
        kept[k] = False
        kept[k] = matters(rows[k], bounds[k], rows[kept], bounds[kept])
    return bounds[kept]


def measure(name, A, H, h):
    result, estimating = timed(lambda: inv.estimate(lambda x: x @ A.T, inv.Polytope(H, h)))
    ours, seconds = timed(result.to_polytope, 3)
    theirs, peer = timed(lambda: plain(A, H, h), 3)
    times = (f"{each:.2f}" for each in (estimating, seconds, peer))
    row(name, len(ours.b), len(theirs), *times, f"{peer / seconds:.1f}")


if __name__ == "__main__":
    row("Loop", "Faces", "Peer's", "estimate, s", "to_polytope, s", "Peer, s", "Ratio")
    measure("Cart-pole, 4 states", *cart_pole())
    measure("Five masses, 10 states", *five_masses())
