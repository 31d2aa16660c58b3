"""Run scripts, and the `python` and `sh` blocks of pages, each in an empty folder of its own."""

import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ENVIRONMENT = {**os.environ, "MPLBACKEND": "agg", "OPENBLAS_NUM_THREADS": "1"}
# The examples that take minutes are run with shorter simulations.
SHORTER = {
    "safety_filter.py": ("STARTS, STEPS = 1000, 1000", "STARTS, STEPS = 200, 400"),
    "cart_pole_agent.py": ("EPISODES, STEPS = 50, 500", "EPISODES, STEPS = 20, 150"),
}


def script(path):
    """One Python program for a page, so that its blocks share their names."""
    text = path.read_text(encoding="utf-8")
    if path.name in SHORTER:
        before, after = text.split(SHORTER[path.name][0])
        return before + SHORTER[path.name][1] + after
    if path.suffix == ".py":
        return text
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    shell = "__import__('subprocess').run(['bash', '-ec', {!r}], check=True)"
    return "\n".join(code if kind == "python" else shell.format(code) for kind, code in blocks)


def passes(name):
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", script(Path(name))]
        ran = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    outcome = ran.stdout + ran.stderr if ran.returncode else "ok"
    print(f"{name}, {time.perf_counter() - start:.0f} s: {outcome}", flush=True)
    return not ran.returncode


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(passes, dict.fromkeys(sys.argv[1:])))
    sys.exit(not outcomes or not all(outcomes))
