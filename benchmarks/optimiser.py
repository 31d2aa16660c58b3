"""Labelling the planar quadrotor's states, beside one IPOPT solve for each.

IPOPT has the equations. It calls a state viable if it finds inputs that keep it in X and bring it
to rest. Its time for 100,000 states is scaled up from fewer, and ours includes the fitting.
"""

import casadi
import numpy as np
from common import row, timed

import invariant as inv
from systems import planar_quadrotor as system

X, U = system.domain, system.inputs
STATES, SOLVED, STEPS, DT = 100_000, 500, 40, 0.05


def step(x, u):
    def field(x):
        lift = (u[0] + u[1]) / 0.5
        pushes = -lift * casadi.sin(x[2]), lift * casadi.cos(x[2]) - 9.81, 7.5 * (u[1] - u[0])
        return casadi.vertcat(x[3:], *pushes)

    a = field(x)
    b = field(x + DT / 2 * a)
    c = field(x + DT / 2 * b)
    return x + DT / 6 * (a + 2 * b + 2 * c + field(x + DT * c))


def optimiser():
    """A function from a state to whether it is viable, by multiple shooting."""
    start, x, u = (
        casadi.SX.sym("start", 6),
        casadi.SX.sym("x", 6, STEPS),
        casadi.SX.sym("u", 2, STEPS),
    )
    gaps = [step(x[:, k - 1] if k else start, u[:, k]) - x[:, k] for k in range(STEPS)]
    problem = {
        "x": casadi.veccat(x, u),
        "p": start,
        "f": casadi.sumsqr(u - U.origin) / STEPS,
        "g": casadi.vertcat(*gaps, x[2:, -1]),
    }
    quiet = {"print_time": False, "ipopt.print_level": 0, "ipopt.sb": "yes"}
    solver = casadi.nlpsol("viable", "ipopt", problem, quiet)
    lower, middle, upper = (
        np.r_[np.tile(getattr(X, end), STEPS), np.tile(getattr(U, end), STEPS)]
        for end in ("lower", "origin", "upper")
    )

    def viable(state):
        solver(x0=middle, p=state, lbx=lower, ubx=upper, lbg=0, ubg=0)
        return solver.stats()["success"]

    return viable


if __name__ == "__main__":
    x, viable = X.sample(STATES, seed=5), optimiser()
    u = U.sample(1)[0]
    assert np.allclose(np.ravel(step(casadi.DM(x[0]), u)), system(x[0], u))
    truth, theirs = timed(lambda: np.array([viable(state) for state in x[:SOLVED]]))
    print(
        f"IPOPT takes {1e3 * theirs / SOLVED:.0f} ms a state, and finds {truth.mean():.0%} viable."
    )
    result, fitting = timed(lambda: inv.estimate(system))
    row("Answer", "Missed of IPOPT's, %", "Beyond IPOPT's, %", "Seconds", "Ratio")
    for name, part in (("Best guess", lambda: result), ("Inner", lambda: result.inner)):
        claimed, seconds = timed(lambda part=part: part().contains(x)[:SOLVED])
        errors = (100 * rows.sum() / truth.sum() for rows in (truth & ~claimed, claimed & ~truth))
        ratio = theirs * STATES / SOLVED / (fitting + seconds)
        row(name, *(f"{each:.1f}" for each in (*errors, fitting + seconds)), f"{ratio:.0f}")
