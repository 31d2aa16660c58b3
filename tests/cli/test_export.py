import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.io import loadmat

import invariant as inv
from invariant.cli import main

SHIFT = "import numpy as np\ndef step(x): return x @ np.array([[0, 0], [2, 0.5]])\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The set is |x₁| ≤ 1 and |x₂| ≤ 0.5."""
    monkeypatch.chdir(tmp_path)
    Path("shift.py").write_text(SHIFT)
    result = inv.estimate(runpy.run_path("shift.py")["step"], inv.Box([-1, -1], [1, 1]))
    result.save("set.npz")
    result.inner.save("inner.npz")
    return lambda line: CliRunner().invoke(main, ["export", *line.split()])


def test_the_ending_chooses_the_format(run):
    assert "a model of your map" in run("set.npz --to p.json").stderr
    faces = json.loads(Path("p.json").read_text())
    rows = np.abs(faces["A"]) / np.c_[faces["b"]]
    assert sorted(rows.round(6).tolist()) == [[0, 2], [0, 2], [1, 0], [1, 0]]
    assert not run("set.npz --to e.mat --part ellipsoid --map shift.py:step").stderr
    reach = np.diag(np.linalg.inv(loadmat("e.mat")["P"])) ** 0.5
    assert reach == pytest.approx([0.95, 0.475], abs=0.025, rel=0.05)
    assert run("set.npz --to safe.c").stdout == "Wrote safe.c and safe.h.\n"
    assert "safe_contains" in Path("safe.h").read_text()
    run("inner.npz --to safe.py")
    assert runpy.run_path("safe.py")["contains"]([[0, 0.4], [0, 0.6]]).tolist() == [True, False]
    run("set.npz --to p.npz --part polytope")
    run("p.npz --to p.mat")
    assert loadmat("p.mat")["A"].tolist() == faces["A"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("set.npz --to safe.txt", "must end in"),
        ("set.npz --to set.npz", "overwrite"),
        ("set.npz --to safe.json --part inner", "Only a polytope or an ellipsoid"),
        ("set.npz --to safe.py --rate 0.2", "--rate is for"),
        ("inner.npz --to safe.c --part outer", "Leave --part out"),
    ],
)
def test_refusals(run, line, message):
    ran = run(line)
    assert ran.exit_code
    assert message in ran.stderr
    assert not list(Path().glob("safe.*"))
