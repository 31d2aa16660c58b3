"""Seeded random systems with inputs, and random logs, in plain NumPy, for the sweep."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from families import bounds, rk4

import invariant as inv


@dataclass(frozen=True)
class Vehicle:
    """`step` takes x and u, and w if `settings` has disturbances."""

    step: Callable
    X: object
    settings: dict
    label: str


def linear_plant(rng):
    n, dt = rng.choice([2, 3, 4, 6, 8]), rng.choice([0.02, 0.1])
    m = 1 + n // 3
    A, B = rng.normal(size=(n, n)) / n**0.5, rng.normal(size=(n, m)) * rng.uniform(0.4, 1)
    A += (rng.uniform(0, 0.6) - np.linalg.eigvals(A).real.max()) * np.eye(n)
    U = inv.Ball(np.zeros(m), 1) if rng.random() < 0.3 else inv.Box(*bounds(rng, np.ones(m)))
    step = rk4(lambda x, u: x @ A.T + u @ B.T, dt)
    return Vehicle(step, inv.Box(*bounds(rng, np.ones(n))), {"inputs": U}, f"linear dt={dt}")


def pendulums(rng):
    """Upright, coupled, and each with too little torque."""
    m, dt = rng.choice([1, 1, 2, 3]), rng.choice([0.005, 0.05])
    gravity, torque = rng.uniform(2, 9, m), rng.uniform(0.4, 0.8, m)

    def slope(x, u):
        angle = x[:, :m]
        return np.c_[
            x[:, m:], gravity * (np.sin(angle) + torque * u) + np.roll(angle, 1, 1) - angle
        ]

    X = inv.Box(*bounds(rng, np.r_[np.full(m, 0.8), 0.8 * gravity**0.5]))
    return Vehicle(
        rk4(slope, dt), X, {"inputs": inv.Box(-np.ones(m), np.ones(m))}, f"pendulums dt={dt}"
    )


def gusty(rng):
    """A mass on a spring, which may resonate, in a wind of unknown heading."""
    spring, wind = rng.choice([0, 1, 4]), rng.uniform(0.1, 0.4)

    def slope(x, u, w):
        gust = wind * w[:, 0] * np.cos(w[:, 1] - 1)
        return np.c_[x[:, 1], u[:, 0] - spring * x[:, 0] + gust]

    settings = {"inputs": inv.Box([-1], [1]), "disturbances": inv.Box([0, -np.pi], [1, np.pi])}
    return Vehicle(rk4(slope, 0.05), inv.Box(*bounds(rng, [1, 2])), settings, "gusts")


def obstacle(rng):
    pillar, turn = inv.Ball(rng.uniform(-0.6, 0.6, 2), rng.uniform(0.3, 0.6)), rng.uniform(1.5, 3)
    if rng.random() < 0.5:
        X = inv.Box([-2, -2, -np.pi], [2, 2, np.pi], periodic=[2]).without(pillar, axes=[0, 1])
        step = rk4(lambda x, u: np.c_[np.cos(x[:, 2]), np.sin(x[:, 2]), turn * u], 0.05)
        return Vehicle(step, X, {"inputs": inv.Box([-1], [1])}, "car")
    X = inv.Box([-2] * 4, [2] * 4).without(pillar, axes=[0, 1])
    step = rk4(lambda x, u: np.c_[x[:, 2:], turn * u], 0.05)
    return Vehicle(step, X, {"inputs": inv.Box([-1, -1], [1, 1])}, "point mass")


def modes(rng):
    """An integrator chain whose input has a few values only."""
    n, values = rng.choice([2, 2, 3]), [[-1.0, 1.0], [-1.0, 0.0, 0.6]][rng.integers(2)]
    step = rk4(lambda x, u: np.c_[x[:, 1:], u], rng.choice([0.05, 0.1]))
    return Vehicle(step, inv.Box(*bounds(rng, np.ones(n))), {"inputs": values}, "finite inputs")


VEHICLES = (linear_plant, pendulums, gusty, obstacle, modes)


@dataclass
class Rig:
    """A mass-spring chain that softens. Its runs may have any of a rig's flaws.

    Beside the logged positions and speeds, its state holds a load, an actuator's force, and the
    input that is still to act.
    """

    rng: np.random.Generator
    flaw: str
    steered: bool = False
    masses: int = 1
    X: object = field(init=False)

    def __post_init__(self):
        rng, m = self.rng, self.masses
        self.stiffness, self.damping = rng.uniform(1, 9, m), rng.uniform(0.3, 0.8, m)
        self.softening, self.dt = rng.uniform(0, 0.5), rng.choice([0.01, 0.02, 0.05])
        self.X = inv.Box(*bounds(rng, np.r_[np.ones(m), self.stiffness**0.5]))
        self.sensor = 10 ** rng.uniform(-3.2, -2.1) * self.X.scale
        self.gusts = rng.uniform(0.03, 0.12) * self.dt**0.5 * (self.flaw == "process noise")

    def start(self, x, rng):
        load = rng.uniform(0.7, 1.3, (len(x), 1)) if self.flaw == "loads" else np.ones((len(x), 1))
        return np.c_[x, load, rng.uniform(-0.5, 0.5, (len(x), 1)) * (self.flaw == "lag"), 0 * load]

    def step(self, y, u, rng):
        m = self.masses

        def slope(y, u):
            x, speed, load, force = y[:, :m], y[:, m : 2 * m], y[:, [-3]], y[:, [-2]]
            pull = -self.stiffness * (x - self.softening * x**3 - u) - self.damping * speed
            pull = (pull + 0.5 * (np.roll(x, 1, 1) - x)) / load + force
            settling = -(force + 0.3 * speed[:, :1]) / 0.4 * (self.flaw == "lag")
            return np.c_[speed, pull, 0 * load, settling, 0 * load]

        y = rk4(slope, self.dt)(y, y[:, [-1]] if self.flaw == "delay" else u).clip(-30, 30)
        y[:, m : 2 * m] += self.gusts * self.X.scale[m:] * rng.normal(size=(len(y), m))
        y[:, [-1]] = u
        return y

    def read(self, y, rng):
        return y[:, : self.X.dim] + self.sensor * rng.normal(size=(len(y), self.X.dim))

    def record(self, starts, rng, seconds=6):
        """The readings and the inputs of a run from each start."""
        y, readings, inputs = self.start(starts, rng), [], []
        for k in range(round(seconds / self.dt)):
            if k % 5 == 0:
                u = rng.uniform(-0.4, 0.4, (len(y), 1)) * self.steered
            readings.append(self.read(y, rng))
            inputs.append(u)
            y = self.step(y, u, rng)
        return [*np.stack(readings, axis=1)], [*np.stack(inputs, axis=1)]

    def transitions(self, readings, inputs):
        if self.flaw == "cut off":
            ends = [np.argmin(np.r_[self.X.contains(run), False]) for run in readings]
            readings, inputs = (
                [run[:end] for run, end in zip(runs, ends, strict=True)]
                for runs in (readings, inputs)
            )
        if self.flaw == "positions only":
            readings = [np.round(run[:, : self.masses], 3) for run in readings]
            return inv.Transitions.from_trajectories(readings, dt=self.dt, rates=range(self.masses))
        return inv.Transitions.from_trajectories(readings, inputs if self.steered else None)


# Each flaw, and whether the rig has an input.
FLAWS = [
    *((flaw, False) for flaw in ("sensor noise", "sensor noise", "cut off", "positions only")),
    *((flaw, False) for flaw in ("process noise", "loads", "lag")),
    *((flaw, True) for flaw in ("sensor noise", "process noise", "delay")),
]
