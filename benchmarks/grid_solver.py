"""The best guess and `inner` from data, beside hj_reachability, which is given the true equations.

Both answer the same 100,000 queries, and both are timed on a second run, so that the grid solver's
compilation does not count. Errors are excess / missed, against the exact continuous-time sets.
"""

import hj_reachability as hj
import jax.numpy as jnp
import numpy as np
from common import row, shown, timed
from scipy.interpolate import RegularGridInterpolator
from scipy.stats import ortho_group

import invariant as inv

DT = 0.05
BOUNDS = np.array([1.0, 2.5])


class Driven(hj.ControlAndDisturbanceAffineDynamics):
    """x' = drift(x) + B·u, for |u| ≤ 1 on each axis."""

    def __init__(self, drift, B):
        self.drift, self.B = drift, jnp.array(B, float)
        ones = jnp.ones(self.B.shape[1])
        super().__init__(
            "max", "min", hj.sets.Box(-ones, ones), hj.sets.Box(0 * ones[:1], 0 * ones[:1])
        )

    def open_loop_dynamics(self, state, time):
        return self.drift(state)

    def control_jacobian(self, state, time):
        return self.B

    def disturbance_jacobian(self, state, time):
        return 0 * self.B[:, :1]


def on_a_grid(dynamics, X, nodes, room, seconds, x):
    """Membership of x, and the time taken. `room` is positive inside the allowed states."""
    pad = np.where(np.isin(range(X.dim), X.periodic), 0, 0.1 * X.scale)
    box = hj.sets.Box(X.lower - pad, X.upper + pad)
    grid = hj.Grid.from_lattice_parameters_and_boundary_conditions(
        box, (nodes,) * X.dim, periodic_dims=X.periodic
    )
    settings = hj.SolverSettings.with_accuracy(
        "very_high", hamiltonian_postprocessor=hj.solver.backwards_reachable_tube
    )

    def solve(span):
        values = np.array(
            hj.step(settings, dynamics, grid, 0.0, room(grid.states), -span, progress_bar=False)
        )
        ticks = [np.array(axis, float) for axis in grid.coordinate_vectors]
        for axis in X.periodic:
            ticks[axis] = np.r_[ticks[axis], X.upper[axis]]
            values = np.concatenate([values, values.take([0], axis)], axis)
        return RegularGridInterpolator(ticks, values, bounds_error=False, fill_value=None)(x) >= 0

    solve(1e-3)
    return timed(lambda: solve(seconds))


def from_data(field, X, inputs, pairs, x):
    U = inv.Box([-1] * inputs, [1] * inputs)
    data = inv.sample(inv.discretize(field, DT), X, pairs, inputs=U)
    inv.estimate(data, X, inputs=U)
    result, fitting = timed(lambda: inv.estimate(data, X, inputs=U))
    answers = timed(lambda: result.contains(x)), timed(lambda: result.inner.contains(x))
    return [(claimed, fitting + seconds) for claimed, seconds in answers]


def can_brake(y):
    return np.abs(y[:, 0] + y[:, 1] * np.abs(y[:, 1]) / 2) <= 1


def report(name, truth, ours, theirs):
    labels = "best guess", "inner", *(f"grid of {nodes} nodes an axis" for nodes in theirs)
    for label, (claimed, seconds) in zip(labels, [*ours, *theirs.values()], strict=True):
        row(name, label, shown(claimed, truth), f"{seconds:.2f}")


def integrators(count, grids):
    """Double integrators side by side. From data, two are seen through a rotation."""
    dim, bounds = 2 * count, np.tile(BOUNDS, count)
    A, B = np.kron(np.eye(count), [[0, 1], [0, 0]]), np.kron(np.eye(count), [[0], [1]])
    box = inv.Box(-bounds, bounds)
    y = box.sample(100_000, seed=99)
    truth = can_brake(y.reshape(-1, 2)).reshape(-1, count).all(axis=1)
    Q = ortho_group.rvs(dim, random_state=1) if count > 1 else np.eye(dim)
    X = inv.Polytope(np.vstack([Q.T, -Q.T]), np.tile(bounds, 2)) if count > 1 else box
    pairs = 10_000 if count == 1 else 30_000
    ours = from_data(lambda x, u: (x @ Q @ A.T + u @ B.T) @ Q.T, X, count, pairs, y @ Q.T)
    dynamics = Driven(lambda x: jnp.array(A) @ x, B)
    theirs = {
        n: on_a_grid(dynamics, box, n, lambda x: (bounds - abs(x)).min(axis=-1), 2.5, y)
        for n in grids
    }
    report(f"{count} double integrator{'s' * (count > 1)}", truth, ours, theirs)


def dubins(grids):
    """A car of speed 1 and turning radius 1/2, in a square room with a round pillar."""
    room = inv.Box([-2, -2, -np.pi], [2, 2, np.pi], periodic=[2])
    X = room.without(inv.Ball([0, 0], 0.5), axes=[0, 1])
    x = X.sample(100_000, seed=99)

    def field(x, u):
        return np.stack([np.cos(x[..., 2]), np.sin(x[..., 2]), 2 * u[..., 0]], axis=-1)

    def clear(x):
        return jnp.minimum(
            2 - abs(x[..., :2]).max(axis=-1), jnp.linalg.norm(x[..., :2], axis=-1) - 0.5
        )

    ours = from_data(field, X, 1, 30_000, x)
    dynamics = Driven(lambda x: jnp.array([jnp.cos(x[2]), jnp.sin(x[2]), 0]), [[0], [0], [2]])
    theirs = {n: on_a_grid(dynamics, room, n, clear, 5.0, x) for n in grids}
    finest = theirs.pop(grids[-1])[0]
    report(f"Dubins car, against {grids[-1]} nodes", finest, ours, theirs)


if __name__ == "__main__":
    row("System", "Answer", "Errors", "Seconds")
    integrators(1, (51, 101, 201))
    integrators(2, (15, 21, 29))
    dubins((31, 41, 61, 101))
