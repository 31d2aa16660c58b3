"""`invariant sample`, also when it is stopped part of the way."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import invariant as inv
from invariant.cli import main

COMMAND = "sample rig.py:step --lower=-1,-1 --upper=1,1 --pairs 80 --out pairs.npz"
RIG = """
import itertools, os, signal, time
count = itertools.count()

def step(x):
    a, b = map(float, x)
    print("the rig is chatty")
    if next(count) == 60:
        {stop}
    time.sleep({pause})
    return [b, a / 2]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # so that what loading adds is undone


def finish():
    """Run the command on a sound rig, check the file, and count the calls."""
    Path("rig.py").write_text(RIG.format(stop="pass", pause=0))
    result = CliRunner().invoke(main, f"{COMMAND} --json")
    assert json.loads(result.stdout) == {"pairs": 80, "file": "pairs.npz"}
    data = inv.read("pairs.npz")
    np.testing.assert_array_equal(data.x, inv.Box([-1, -1], [1, 1]).sample(80))
    np.testing.assert_array_equal(data.x_next, data.x[:, ::-1] / [1, 2])
    return result.stderr.count("chatty")


def test_a_finished_file_is_not_sampled_again():
    assert finish() == 80
    assert finish() == 2


@pytest.mark.parametrize(
    ("stop", "message"),
    [
        ("raise RuntimeError('no licence')", "no licence"),
        ("raise KeyboardInterrupt", "Interrupted"),
    ],
)
def test_a_stopped_run_says_what_is_kept_and_goes_on(stop, message):
    Path("rig.py").write_text(RIG.format(stop=stop, pause=0))
    result = CliRunner().invoke(main, COMMAND)
    assert result.exit_code == 1
    assert message in result.stderr
    assert "kept in pairs.npz" in result.stderr
    assert finish() == 20 + 2


def test_a_killed_run_goes_on_from_its_last_save():
    Path("rig.py").write_text(RIG.format(stop="os.kill(os.getpid(), signal.SIGTERM)", pause=0.005))
    run = subprocess.run([sys.executable, "-m", "invariant", *COMMAND.split()], capture_output=True)
    assert run.returncode
    kept = len(inv.read("pairs.npz"))
    assert 0 < kept <= 60
    assert finish() == 80 - kept + min(kept, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("log.csv --lower=0 --upper=9", "needs a map"),
        ("systems:julia --disturbance-lower=0 --disturbance-upper=1", "no disturbances"),
    ],
)
def test_what_cannot_be_sampled_is_refused(arguments, cause):
    Path("log.csv").write_text("x\n1\n2\n")
    result = CliRunner().invoke(main, f"sample {arguments} --out pairs.npz")
    assert result.exit_code == 1
    assert cause in result.stderr
    assert not Path("pairs.npz").exists()


def test_help_imports_no_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "invariant", "sample", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--out" in run.stdout
    assert "click" in run.stderr
    assert "numpy" not in run.stderr
