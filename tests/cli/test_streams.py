"""The command's output in real processes, with redirects and noisy maps."""

import json
import os
import subprocess
import sys

import pytest

import invariant as inv
import systems
from invariant.progress import progress

SAMPLE = "sample rig.py:step --lower=-1 --upper=1 --pairs 120 --json --out pairs.npz"
RIG = """
import ctypes, os, time

def step(x):
    half = float(x[0]) / 2
    time.sleep(0.01)
    print("Python in", os.getpid(), flush=True)
    (ctypes.cdll.msvcrt if os.name == "nt" else ctypes.CDLL(None)).puts(b"from C")
    return [half]
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "rig.py").write_text(RIG)

    def run(line, before="", **environment):
        command = [sys.executable, "-c", f"{before}\nfrom invariant.cli import main; main()"]
        environment = os.environ | {"PYTHONUNBUFFERED": ""} | environment
        return subprocess.run(
            command + line.split(), cwd=tmp_path, env=environment, capture_output=True, check=True
        )

    return run


def test_json_is_clean_beside_prints_from_c_and_from_workers(run):
    ran = run(f"{SAMPLE} --workers 2")
    assert json.loads(ran.stdout) == {"pairs": 120, "file": "pairs.npz"}
    assert b"from C" in ran.stderr
    assert len({line for line in ran.stderr.splitlines() if b"Python in" in line}) > 1


def test_the_command_needs_no_standard_error(run):
    ran = run(
        f"{SAMPLE} --workers 2", "import os, sys; os.close(2); sys.stderr = sys.__stderr__ = None"
    )
    assert json.loads(ran.stdout)["pairs"] == 120


def test_the_library_needs_no_standard_error(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert progress("Working", 10).disable
    assert len(inv.sample(systems.julia, systems.julia.domain, 100)) == 100


def test_a_name_outside_the_code_page_is_escaped(run):
    line = "sample systems:julia --pairs 5 --out θ.npz"
    assert run(line, PYTHONIOENCODING="cp1252").stdout.startswith(rb"\u03b8.npz holds all 5")


def test_a_report_can_be_printed_in_the_code_page():
    found = inv.sos(systems.julia, systems.julia.domain, degree=4)
    report = inv.validate(found, systems.julia, samples=500)
    assert b"at worst" in f"{found}{report}".encode("cp1252")
