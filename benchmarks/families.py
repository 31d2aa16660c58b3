"""Seeded random systems without inputs, in plain NumPy, for the sweep.

A family takes a random generator and gives a `Plant`. Maps take states of shape (K, n).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm, solve_discrete_are
from scipy.stats import ortho_group


@dataclass(frozen=True)
class Plant:
    step: Callable
    lower: np.ndarray
    upper: np.ndarray
    horizon: int  # steps of simulation, after which a state counts as staying
    label: str = ""

    def allowed(self, x):
        return ((x >= self.lower) & (x <= self.upper)).all(axis=1)


def rk4(field, dt):
    def step(x, *held):
        a = field(x, *held)
        b = field(x + dt / 2 * a, *held)
        c = field(x + dt / 2 * b, *held)
        return x + dt / 6 * (a + 2 * b + 2 * c + field(x + dt * c, *held))

    return step


def flow(field, dt, lower, upper, seconds, label=""):
    return Plant(rk4(field, dt), lower, upper, round(seconds / dt), f"{label} dt={dt:g}".strip())


def bounds(rng, half_widths):
    """A box that is a little off centre."""
    half_widths = np.asarray(half_widths, float)
    return (sign * half_widths * rng.uniform(0.8, 1.2, len(half_widths)) for sign in (-1, 1))


def rotation(rng, n):
    return ortho_group.rvs(n, random_state=rng) if n > 1 else np.ones((1, 1))


def with_radius(A, radius):
    return A * radius / np.abs(np.linalg.eigvals(A)).max()


def polynomial(rng):
    n, degree = rng.choice([1, 2, 2, 3, 4, 6, 8, 12]), rng.choice([2, 3])
    A = with_radius(
        rotation(rng, n) + 0.3 * rng.normal(size=(n, n)) / n**0.5, rng.uniform(0.5, 0.9)
    )
    factors = rng.integers(n, size=(degree, 2 * n))
    weights = rng.normal(size=(2 * n, n)) * rng.uniform(0.4, 1.2) / n

    def step(x):
        return x @ A.T + np.prod([x[:, axes] for axes in factors], axis=0) @ weights

    return Plant(step, *bounds(rng, np.ones(n)), 400, f"degree {degree}")


def mechanical(rng):
    """A chain of damped pendulums under steady torques, as in a power grid."""
    m = rng.choice([1, 1, 1, 2, 2, 3, 6])
    stiffness, coupling = rng.uniform(2, 9, m), rng.uniform(0.3, 1.5)
    damping, torque = rng.uniform(0.4, 1.2, m) * m**0.5, rng.uniform(-0.4, 0.4, m)

    def field(x):
        angle, rate = x[:, :m], x[:, m:]
        pull = np.pad(coupling * np.sin(np.diff(angle, axis=1)), ((0, 0), (1, 1)))
        return np.c_[rate, stiffness * (torque - np.sin(angle)) - damping * rate + np.diff(pull)]

    reach = rng.uniform(1, 3 if m < 3 else 1.3)
    box = bounds(rng, np.r_[np.full(m, reach), 1.8 * reach**0.5 * stiffness**0.5 / 1.5])
    return flow(field, rng.choice([0.001, 0.005, 0.02, 0.05, 0.1]), *box, 25)


def switched(rng):
    """Linear maps that a plane, or the larger of two planes, switches between."""
    n = rng.choice([2, 2, 3, 4])
    first = with_radius(rotation(rng, n) + 0.3 * rng.normal(size=(n, n)), rng.uniform(0.6, 0.9))
    second = first + 0.35 * rng.normal(size=(n, n))
    planes, offset = rng.normal(size=(n, rng.choice([1, 2]))), rng.uniform(0.1, 0.8)
    planes /= np.linalg.norm(planes, axis=0)

    def step(x):
        return np.where((x @ planes).max(axis=1, keepdims=True) > offset, x @ second.T, x @ first.T)

    return Plant(step, *bounds(rng, np.ones(n)), 500)


def saturated(rng):
    """An unstable linear plant under an LQR that saturates."""
    n, dt = rng.choice([2, 2, 3, 4, 6, 8]), rng.choice([0.002, 0.02, 0.1])
    m = 1 + n // 3
    A, B = rng.normal(size=(n, n)) / n**0.5, rng.normal(size=(n, m))
    A += (rng.uniform(0.2, 0.8) - np.linalg.eigvals(A).real.max()) * np.eye(n)
    both = expm(dt * np.block([[A, B], [np.zeros((m, n + m))]]))
    A, B = both[:n, :n], both[:n, n:]
    P = solve_discrete_are(A, B, np.eye(n), 0.3 * np.eye(m))
    K, limit = np.linalg.solve(0.3 * np.eye(m) + B.T @ P @ B, B.T @ P @ A), rng.uniform(0.3, 1)

    def step(x):
        return x @ A.T - np.clip(x @ K.T, -limit, limit) @ B.T

    return Plant(step, *bounds(rng, np.ones(n)), round(50 / dt), f"dt={dt:g}")


def lossless(rng):
    kind, dt = rng.integers(4), rng.choice([0.01, 0.05, 0.1])
    if kind == 0:
        k = rng.uniform(1, 4)
        box = bounds(rng, rng.uniform(0.8, 3.5) * np.array([1, k**0.5]))
        return flow(lambda x: np.c_[x[:, 1], -k * np.sin(x[:, 0])], dt, *box, 150, "pendulum")
    if kind == 1:
        k = rng.uniform(-0.8, 0.8)

        def spring(x):
            return np.c_[x[:, 1], -x[:, 0] - k * x[:, 0] ** 2]

        return flow(spring, dt, *bounds(rng, [1.5, 1.2]), 150, "spring")
    if kind == 2:
        Q = rotation(rng, 2)
        K = Q * rng.uniform(1, 5, 2) @ Q.T
        A = expm(0.1 * np.block([[np.zeros((2, 2)), np.eye(2)], [-K, np.zeros((2, 2))]]))
        return Plant(lambda x: x @ A.T, *bounds(rng, [1, 1, 1.7, 1.7]), 6000, "two masses")
    turn = rng.uniform(0.6, 1.4)

    def henon(x):
        a, b = x[:, 0], x[:, 1] - x[:, 0] ** 2
        return np.c_[np.cos(turn) * a - np.sin(turn) * b, np.sin(turn) * a + np.cos(turn) * b]

    return Plant(henon, *bounds(rng, [1, 1]), 20_000, "area-preserving")


def cycles(rng):
    """Van der Pol's cycle, which may drive further states; or the inside of the reversed cycle."""
    n, mu, sign = rng.choice([2, 2, 3, 5]), rng.uniform(0.3, 1.5), rng.choice([1, 1, -1])
    drive, decay = 0.5 * rng.normal(size=(2, n - 2)), rng.uniform(0.5, 3, n - 2)

    def field(x):
        a, b = x[:, 0], x[:, 1]
        return np.c_[
            sign * b, sign * (mu * (1 - a * a) * b - a), x[:, :2] @ drive - decay * x[:, 2:]
        ]

    reach = np.r_[2.9, 3 + 1.2 * mu, 0.5 + 3 * np.abs(drive).sum(axis=0) / decay]
    dt = rng.choice([0.002, 0.02, 0.1])
    return flow(field, dt, *bounds(rng, reach), 50, "stable" if sign > 0 else "reversed")


def chaos(rng):
    kind = rng.integers(4)
    if kind == 0:
        r = rng.uniform(3.6, 3.9)
        box = (np.array([end]) for end in (-rng.uniform(0.1, 0.5), rng.uniform(1.05, 1.5)))
        return Plant(lambda x: r * x * (1 - x), *box, 500, "logistic")
    if kind < 3:
        a, bend = rng.uniform(1.15, 1.38), np.square if kind == 1 else np.abs

        def step(x):
            return np.c_[1 - a * bend(x[:, 0]) + x[:, 1], 0.3 * x[:, 0]]

        return Plant(step, *bounds(rng, [1.8, 0.8]), 1000, "Hénon" if kind == 1 else "Lozi")
    rho = rng.uniform(25, 30)

    def lorenz(x):
        a, b, c = x.T
        return np.c_[10 * (b - a), a * (rho - c) - b, a * b - 8 / 3 * c]

    box = np.array([-25, -33, -rng.uniform(1, 5)]), np.array([25, 33, rng.uniform(56, 62)])
    return flow(lorenz, rng.choice([0.002, 0.01, 0.03]), *box, 20, "Lorenz")


def false_rest(rng):
    """Orbits on one side of a basin's edge creep through a narrow pass, and then leave."""
    n, creep = rng.choice([1, 2, 3]), 10 ** rng.uniform(-3.3, -2)
    Q = rotation(rng, n)

    def step(x):
        y = x @ Q
        a = y[:, :1]
        speed = 0.6 * (a + 0.6) * (a + 0.1) * ((a - 0.5) ** 2 + creep / 0.4)
        return np.c_[a + speed.clip(-0.3, 0.3), 0.7 * y[:, 1:]] @ Q.T

    return Plant(step, *bounds(rng, np.ones(n)), 3000, f"creep {creep:.1g}")


def hidden_switch(rng):
    """A stable linear map that gets a kick in a few percent of X."""
    n = rng.choice([3, 4])
    A = with_radius(rotation(rng, n) + 0.2 * rng.normal(size=(n, n)), 0.8)
    normal, kick = rng.normal(size=(2, n))
    level = np.quantile(rng.uniform(-1, 1, (5000, n)) @ normal, rng.uniform(0.9, 0.97))
    kick *= rng.uniform(0.3, 0.8) / np.linalg.norm(kick)

    def step(x):
        return x @ A.T + (x @ normal > level)[:, None] * kick

    return Plant(step, -np.ones(n), np.ones(n), 300)


FAMILIES = (
    *(polynomial, mechanical, switched, saturated, lossless, cycles, chaos),
    *(polynomial, mechanical, false_rest, hidden_switch),
)
