"""Time and peak memory as the data grow. Each job runs in a process of its own."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from common import row, timed

import invariant as inv
from invariant.cli import main
from systems import flower, julia

FOLDER = tempfile.TemporaryDirectory()


def bellman_lp(pairs):
    data = inv.sample(julia, julia.domain, pairs)
    return lambda: inv.bellman_lp(data, julia.domain, basis=inv.ThinPlate(400))


def contains(states):
    found, x = bellman_lp(5000)(), julia.domain.sample(states)
    return lambda: found.contains(x)


def estimate_from_csv(rows):
    """The whole command, with all three answers, on runs of ten rows."""
    states = [flower.domain.sample(rows // 10)]
    for _ in range(9):
        states.append(flower(states[-1]))
    table = pd.DataFrame(np.stack(states, axis=1).reshape(-1, 2), columns=["a", "b"])
    path = Path(FOLDER.name, "log.csv")
    table.assign(run=np.arange(rows) // 10).to_csv(path, index=False)
    command = ["estimate", str(path), "--lower=-1,-1", "--upper=1,1"]
    return lambda: CliRunner().invoke(main, command, catch_exceptions=False, standalone_mode=False)


JOBS = {
    bellman_lp: (30_000, 300_000, 3_000_000),
    contains: (1_000_000,),
    estimate_from_csv: (100_000, 1_000_000),
}

if __name__ == "__main__":
    if sys.argv[1:]:
        name, size = sys.argv[1], int(sys.argv[2])
        seconds = timed(globals()[name](size))[1]
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # kB on Linux
        row(name, f"{size:,}", f"{seconds:.1f}", f"{megabytes:,.0f}")
    else:
        row("Job", "Size", "Seconds", "Peak MB of the process")
        for job, sizes in JOBS.items():
            for size in sizes:
                subprocess.run([sys.executable, __file__, job.__name__, str(size)], check=True)
