"""Seeded random plants under saturated controllers, and a few runs of each, for the sweep.

No polynomial follows these loops, so what lies between their runs is in real doubt.
"""

import numpy as np
from families import Plant, bounds, rk4

import invariant as inv

_ROWS = 80
_STOPPED = 1.3  # half-widths, at which a run is cut off


def closed(field, controller, dt, half_widths, rng):
    """The controller's output is held for each time step."""
    step = rk4(field, dt)
    return Plant(lambda x: step(x, controller(x)), *bounds(rng, half_widths), 400)


def cart_pole(rng):
    gain, limit = np.array([2, 3.5, 40, 9]) * rng.uniform(0.85, 1.15, 4), rng.uniform(6, 10)

    def field(x, force):
        sin, cos = np.sin(x[:, 2]), np.cos(x[:, 2])
        push = (force + 0.05 * x[:, 3] ** 2 * sin) / 1.1
        turn = (9.8 * sin - cos * push) / (2 / 3 - cos**2 / 22)
        return np.c_[x[:, 1], push - turn * cos / 22, x[:, 3], turn]

    return closed(field, lambda x: (x @ gain).clip(-limit, limit), 0.04, [2, 2, 0.5, 2], rng)


def arm(rng):
    """Two links under PD control, with limits on both torques."""
    limit = np.array([4, 1.5]) * rng.uniform(0.8, 1.3, 2)

    def field(x, torque):
        (shoulder, elbow, first, second), tip = x.T, np.sin(x[:, 0] + x[:, 1])
        inertia, coupling = 3 + 2 * np.cos(elbow), 1 + np.cos(elbow)
        a = (
            torque[:, 0]
            + np.sin(elbow) * second * (2 * first + second)
            - 3 * np.sin(shoulder)
            - tip
        )
        b = torque[:, 1] - np.sin(elbow) * first**2 - tip
        turns = np.c_[a - coupling * b, inertia * b - coupling * a]
        return np.c_[x[:, 2:], turns / (inertia - coupling**2)[:, None]]

    def controller(x):
        return (-x[:, :2] * [10, 5] - x[:, 2:] * [6, 2.5]).clip(-limit, limit)

    return closed(field, controller, 0.05, [1.5, 1.5, 2, 2], rng)


def lane_keeping(rng):
    """A single-track car whose tyres saturate."""
    speed, grip = rng.uniform(12, 18), rng.uniform(3.5, 5)

    def field(x, steer):
        _, heading, sideways, yaw = x.T
        front = grip * np.tanh(12 * (steer - (sideways + 1.2 * yaw) / speed))
        rear = 0.9 * grip * np.tanh(15 * (1.4 * yaw - sideways) / speed)
        drift = speed * np.sin(heading) + sideways * np.cos(heading)
        return np.c_[drift, yaw, front + rear - speed * yaw, (1.2 * front - 1.4 * rear) / 1.7]

    def controller(x):
        heading = (-0.08 * x[:, 0]).clip(-0.12, 0.12)
        return (1.2 * (heading - x[:, 1]) - 0.12 * x[:, 3]).clip(-0.12, 0.12)

    return closed(field, controller, 0.04, [2, 0.3, 1.5, 0.6], rng)


def neural(rng):
    """An upright pendulum under PD control and a small ReLU network."""
    weights, (biases, outputs) = rng.normal(size=(2, 10)), 0.5 * rng.normal(size=(2, 10))

    def controller(x):
        learned = ((x @ weights + biases).clip(0) - biases.clip(0)) @ outputs
        return (learned - x @ [16, 5]).clip(-5, 5)

    return closed(
        lambda x, u: np.c_[x[:, 1], 9.8 * np.sin(x[:, 0]) + u], controller, 0.03, [1, 3], rng
    )


def servo(rng):
    """Nested loops for position, speed and force, each with a limit."""
    drag, pull = rng.uniform(0.1, 0.4), rng.uniform(0.2, 0.7)

    def field(x, u):
        return np.c_[x[:, 1], x[:, 2] - drag * x[:, 1] * abs(x[:, 1]) + pull * np.sin(x[:, 0]), u]

    def controller(x):
        force = (3 * ((-1.2 * x[:, 0]).clip(-1, 1) - x[:, 1])).clip(-2, 2)
        return (6 * (force - x[:, 2])).clip(-8, 8)

    return closed(field, controller, 0.05, [2, 1.6, 2.5], rng)


def pid(rng):
    """An unstable plant under PID control with back-calculation against windup."""
    gravity, limit = rng.uniform(2, 4), rng.uniform(1.5, 3)

    def field(x, asked):
        u = asked.clip(-limit, limit)
        return np.c_[x[:, 1], gravity * np.sin(x[:, 0]) + u, x[:, 0] + 0.5 * (asked - u)]

    return closed(field, lambda x: -x @ [8, 3, 2], 0.04, [1, 2, 2], rng)


LOOPS = (cart_pole, arm, lane_keeping, neural, servo, pid)


def record(plant, runs, noise, rng):
    """Runs from uniform starts, with sensor noise of so many half-widths."""
    X = inv.Box(plant.lower, plant.upper)
    rows = [X.sample(runs, rng)]
    for _ in range(_ROWS - 1):
        rows.append(X.from_unit(X.to_unit(plant.step(rows[-1])).clip(-2, 2)))
    logs = []
    for run in np.stack(rows, axis=1):
        run = run[np.logical_and.accumulate(np.abs(X.to_unit(run)).max(axis=1) < _STOPPED)]
        logs.append(run + noise * X.scale * rng.normal(size=run.shape))
    return inv.Transitions.from_trajectories([run for run in logs if len(run) > 1])
