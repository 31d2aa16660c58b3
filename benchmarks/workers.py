"""Time 10,000 calls of a map that sleeps 10 ms: one worker against eight, start-up included."""

import sys
import time

import numpy as np

import invariant as inv
from invariant.arrays import Array

CALLS = 10_000
WORKERS = 8
GOAL = 6


def step(x: Array) -> list[float]:
    a, b = map(float, x)  # one state at a time, as a simulator takes
    time.sleep(0.01)
    return [a * a - b * b - 0.7, 2 * a * b + 0.2]


def timed(workers: int) -> tuple[float, Array]:
    start = time.perf_counter()
    data = inv.sample(step, inv.Ball([0, 0], 1), CALLS, workers=workers)
    seconds = time.perf_counter() - start
    print(f"workers={workers}: {seconds:.1f} s")
    return seconds, data.x_next


if __name__ == "__main__":
    (alone, expected), (shared, found) = timed(1), timed(WORKERS)
    same = np.array_equal(found, expected)
    print(f"{alone / shared:.1f} times as fast (goal: {GOAL}); the same pairs: {same}")
    sys.exit(not same or alone < GOAL * shared)
