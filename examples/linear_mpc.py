"""A linear predictive controller in OSQP, with a terminal polytope that is found from data."""

import numpy as np
import osqp
from scipy import sparse

import invariant as inv

HORIZON, STEPS, DT = 8, 500, 0.1
A, B = np.array([[1, DT], [0, 1]]), np.array([[DT**2 / 2], [DT]])
X, U = inv.Box([-5, -4], [5, 4]), inv.Box([-1], [1])
TARGETS = (4.8, -4.8)  # positions near the walls, which take turns
TURN = 100  # steps
SPARE = 1e-6  # on every limit, for the solver's tolerance


def step(x, u):
    return x @ A.T + u @ B.T


result = inv.estimate(inv.sample(step, X, 500, inputs=U), X, inputs=U)
polytope = result.to_polytope()


def controller(terminal):
    """A function from a state and a target to an input, or to None if the QP is infeasible."""
    # The states of the plan are free @ x + forced @ inputs.
    free = np.vstack([np.linalg.matrix_power(A, k + 1) for k in range(HORIZON)])
    pulse = np.vstack([B, free[:-2] @ B])
    forced = np.hstack([np.pad(pulse, ((2 * k, 0), (0, 0)))[: len(pulse)] for k in range(HORIZON)])
    rows = np.vstack([np.eye(len(free)), -np.eye(len(free))])
    bounds = np.r_[np.tile(X.upper, HORIZON), -np.tile(X.lower, HORIZON)]
    if terminal is not None:
        rows = np.vstack([rows, np.pad(terminal.A, ((0, 0), (len(free) - 2, 0)))])
        bounds = np.r_[bounds, terminal.b]
    weighted = forced.T * np.tile([1, 0.05], HORIZON)
    lower = np.r_[np.tile(U.lower, HORIZON), np.full(len(rows), -np.inf)]
    solver = osqp.OSQP()
    solver.setup(
        P=sparse.csc_matrix(weighted @ forced + 0.01 * np.eye(HORIZON)),
        q=np.zeros(HORIZON),
        A=sparse.csc_matrix(np.vstack([np.eye(HORIZON), rows @ forced])),
        l=lower,
        u=np.full(len(lower), np.inf),
        eps_abs=SPARE / 100,
        eps_rel=0,
        max_iter=200_000,
        verbose=False,
    )

    def choose(x, target):
        upper = np.r_[np.tile(U.upper, HORIZON), bounds - SPARE - rows @ free @ x]
        solver.update(q=weighted @ (free @ x - np.tile([target, 0], HORIZON)), u=upper)
        plan = solver.solve(raise_error=False)
        return U.project(plan.x[:1]) if plan.info.status == "solved" else None

    return choose


def run(choose):
    states = [np.array([-4.0, 0.0])]
    for k in range(STEPS):
        if (u := choose(states[-1], TARGETS[k // TURN % 2])) is None:
            break
        states.append(step(states[-1], u))
    return np.array(states)


plain, guarded = run(controller(None)), run(controller(polytope))
print(f"Feasible steps of {STEPS}: {len(plain) - 1} alone, {len(guarded) - 1} with the polytope.")
assert len(plain) - 1 < STEPS
assert len(guarded) - 1 == STEPS
assert X.contains(guarded).all()

ax = result.inner.plot(color="#c6dbef")
polytope.plot(ax, color="#08458c", label=f"terminal polytope, {len(polytope.b)} faces")
ax.plot(*plain.T, "--", color="#d55e00", label="no terminal set")
ax.plot(*plain[-1], "x", color="#d55e00", markersize=9, label="infeasible")
ax.plot(*guarded.T, color="black", linewidth=1, label="with the polytope")
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small")
ax.set(xlabel="position", ylabel="speed")
figure = ax.figure

if __name__ == "__main__":
    figure.savefig("linear-mpc.png", dpi=130)
