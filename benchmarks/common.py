"""What the benchmarks share: a stopwatch, and errors against plain simulation."""

import time

import numpy as np

from invariant.comparison import errors


def timed(work, repeats=1):
    """The result, and the median seconds."""
    seconds = []
    for _ in range(repeats):
        time.sleep(0.2)  # lets the last solver's threads stop spinning
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return result, float(np.median(seconds))


def survives(step, allowed, x, horizon=1000):
    """Which states stay allowed, by a simulation that shares no code with look-ahead."""
    rows, y = np.arange(len(x)), np.asfortranarray(x)
    for _ in range(horizon):
        if len(rows) and not (inside := allowed(y := step(y))).all():
            rows, y = rows[inside], y[inside]
    return np.isin(np.arange(len(x)), rows)


def shown(claimed, truth):
    return "{:.2f} / {:.3f}".format(*errors(claimed, truth))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
