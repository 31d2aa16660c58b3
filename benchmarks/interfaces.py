"""Seconds for each public function and subcommand, on a small and a large problem."""

import os
import subprocess
import sys
import tempfile

import matplotlib.pyplot as plt
import pandas as pd
from common import row, timed

import invariant as inv

MAPS = """
import numpy as np, invariant as inv
def ring(x, u=0):
    return 0.8 * x + 0.5 * np.roll(x, 1, axis=-1) ** 2 + 0.2 * u
def system(dim):
    return inv.System(ring, inv.Box([-1] * dim, [1] * dim))
small, large = system(2), system(4)
"""


def command(line):
    arguments = [sys.executable, "-m", "invariant", *line.split()]
    return lambda: subprocess.run(arguments, check=True, capture_output=True)


def jobs(name, pairs, queries):
    """Pairs of a label and a piece of work, which is sent the result of the one before."""
    system = getattr(__import__("maps"), name)
    X, U = system.domain, inv.Box([-1], [1])
    x = X.sample(queries)
    data = yield "sample", lambda: inv.sample(system, X, pairs)
    names = [f"x{k}" for k in range(X.dim)]
    table = pd.DataFrame(data.x, columns=names)
    table[[f"{state}_next" for state in names]] = data.x_next
    table.to_csv("pairs.csv", index=False)
    yield "read", lambda: inv.read("pairs.csv")
    result = yield "estimate", lambda: inv.estimate(data, X)
    yield "contains", lambda: result.contains(x)
    yield "outer", lambda: result.outer
    inner = yield "inner", lambda: result.inner
    yield "inner.value and gradient", lambda: (inner.value(x), inner.gradient(x))
    yield "plot", lambda: result.plot().figure.savefig("set.png")
    yield "save and load", lambda: (result.save("set.npz"), inv.load("set.npz"))
    yield "to_python and to_casadi", lambda: (inner.to_python("safe.py"), inner.to_casadi())
    yield "to_c", lambda: result.to_c("safe.c")
    yield "to_ellipsoid", result.to_ellipsoid
    yield "suggest", result.suggest
    yield "validate", lambda: inv.validate(inner, system)
    yield "calibrate", lambda: inv.calibrate(inner, system, excess=0.1)
    yield "bellman_lp", lambda: inv.bellman_lp(data, X)
    yield "two_function_lp", lambda: inv.two_function_lp(data, X)
    yield "sos", lambda: inv.sos(system, X)
    steered = yield "estimate with an input", lambda: inv.estimate(system, X, inputs=U)
    yield "its inner", lambda: steered.inner
    yield "safe_input, 1,000 single calls", lambda: [steered.safe_input(s, [1]) for s in x[:1000]]
    bounds = f"--lower={','.join(['-1'] * X.dim)} --upper={','.join(['1'] * X.dim)}"
    yield "`invariant --help`", command("--help")
    yield "`invariant sample`", command(f"sample maps:{name} --pairs {pairs} --out {name}.npz")
    yield "`invariant estimate`", command(f"estimate pairs.csv {bounds} --plot set.png")
    yield "`invariant validate`", command(f"validate set.npz maps:{name}")
    yield "`invariant export`", command("export set.npz --to safe.c")
    yield "`invariant compare`", command(f"compare maps:{name} --pairs {pairs}")


def seconds_for(*problem):
    seconds, result, work = {}, None, jobs(*problem)
    while True:
        try:
            label, job = work.send(result)
        except StopIteration:
            return seconds
        result, seconds[label] = timed(job)


if __name__ == "__main__":
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.path.append(folder)
        with open("maps.py", "w") as file:
            file.write(MAPS)
        small, large = seconds_for("small", 2000, 1000), seconds_for("large", 200_000, 1_000_000)
    row("Job", "Small", "Large")
    for label in small:
        row(label, f"{small[label]:.2f}", f"{large[label]:.2f}")
