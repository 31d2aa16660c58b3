"""hj_reachability's pursuit example, Air3d, beside its own solution on a fine grid."""

import hj_reachability as hj
import jax.numpy as jnp
import numpy as np
from common import row, shown, timed
from grid_solver import on_a_grid
from peers import yardstick

import invariant as inv


def relative(x, u, w):
    """The pursuer's place and heading as the evader sees them. They turn at w and u."""
    east, north, heading, u, w = x[..., 0], x[..., 1], x[..., 2], u[..., 0], w[..., 0]
    rates = [5 * np.cos(heading) - 5 + u * north, 5 * np.sin(heading) - u * east, w - u]
    return np.stack(rates, axis=-1)


sky = inv.Box([-np.inf, -np.inf, 0], [np.inf, np.inf, 2 * np.pi], periodic=[2])
X, turns = sky.without(inv.Ball([0, 0], 5), axes=[0, 1]), inv.Box([-1], [1])
window = inv.Box([-6, -10, 0], [20, 10, 2 * np.pi], periodic=[2])

if __name__ == "__main__":
    unit, step, x = yardstick(), inv.discretize(relative, 0.05), window.sample(20_000)
    result, guessing = timed(
        lambda: inv.estimate(step, X, inputs=turns, disturbances=turns, window=window)
    )
    inner, fitting = timed(lambda: result.inner)
    truth, theirs = on_a_grid(
        hj.systems.Air3d(), window, 81, lambda x: jnp.linalg.norm(x[..., :2], axis=-1) - 5, 3.5, x
    )
    row("Best guess", "Inner", "Best guess, units", "With inner, units", "Grid, units")
    times = (f"{seconds / unit:.1f}" for seconds in (guessing, guessing + fitting, theirs))
    row(shown(result.contains(x), truth), shown(inner.contains(x), truth), *times)
