"""`inner` as the terminal set of a predictive controller with a short horizon. Needs CasADi."""

import casadi
import numpy as np

import invariant as inv
from systems import double_integrator as system

HORIZON, STEPS, DT = 4, 80, 0.05
START, TARGET = [-0.9, 0.0], 0.95
X, U = system.domain, system.inputs

inner = inv.estimate(inv.sample(system, X, 10_000, inputs=U), X, inputs=U).inner


def controller(terminal):
    """A function from a state to an input, or to None where the problem is infeasible."""
    start, u = casadi.SX.sym("start", 2), casadi.SX.sym("u", HORIZON)
    x, cost, constraints = start, 0, []
    for k in range(HORIZON):
        x = casadi.vertcat(x[0] + DT * x[1] + DT**2 / 2 * u[k], x[1] + DT * u[k])
        cost += (x[0] - TARGET) ** 2 + 0.01 * x[1] ** 2 + 1e-4 * u[k] ** 2
        constraints += [x - X.upper, X.lower - x]
    if terminal is not None:
        constraints.append(terminal(x))
    problem = {"x": u, "p": start, "f": cost, "g": casadi.vertcat(*constraints)}
    quiet = {"print_time": False, "ipopt.print_level": 0, "ipopt.sb": "yes"}
    solver = casadi.nlpsol("controller", "ipopt", problem, quiet)

    def choose(state):
        plan = solver(p=state, lbx=U.lower, ubx=U.upper, ubg=0)["x"]
        return np.array(plan[0]).ravel() if solver.stats()["success"] else None

    return choose


def run(choose):
    states = [np.array(START)]
    while len(states) <= STEPS and (u := choose(states[-1])) is not None:
        states.append(system(states[-1], u))
    return np.array(states)


plain, guarded = run(controller(None)), run(controller(inner.to_casadi()))
print(f"Feasible steps of {STEPS}: {len(plain) - 1} alone, {len(guarded) - 1} with inner.")
assert len(plain) - 1 < STEPS
assert len(guarded) - 1 == STEPS
assert X.contains(guarded).all()

ax = inner.plot()
ax.plot(*plain.T, "--", color="#d55e00", label="no terminal set")
ax.plot(*plain[-1], "x", color="#d55e00", markersize=9, label="infeasible")
ax.plot(*guarded.T, color="black", label="inner as the terminal set")
ax.legend(loc="lower left", fontsize="small")
ax.set(xlabel="position", ylabel="speed")
figure = ax.figure

if __name__ == "__main__":
    figure.savefig("predictive-control.png", dpi=130)
