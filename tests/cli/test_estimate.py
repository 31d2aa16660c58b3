import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

import invariant as inv
from invariant.cli import main
from invariant.data import Simulator
from invariant.methods.registry import METHODS

LINE = ["--lower=-2", "--upper=2"]


@pytest.fixture(autouse=True)
def _maps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "cube = lambda x: x * x * x\npushed = lambda x, u, w: 2 * x + u + w\n"
    (tmp_path / "maps.py").write_text(source)


def run(*arguments):
    return CliRunner().invoke(main, arguments)


@pytest.mark.parametrize("method", ["lookahead", "lp", "two-function-lp", "sos"])
def test_each_method_prints_json_saves_and_draws(method, tmp_path):
    files = ["--save", "set.npz", "--plot", "set.png"]
    few = ["--pairs", "2000"] * method.endswith("lp")
    ran = run("estimate", "maps.py:cube", *LINE, "--method", method, "--json", *files, *few)
    facts = json.loads(ran.stdout)
    assert facts["volume"] == pytest.approx(2, rel=0.05)
    assert facts["pairs"] >= 0
    assert inv.load("set.npz").volume() == facts["volume"]
    assert (tmp_path / "set.png").read_bytes().startswith(b"\x89PNG")


def test_input_and_disturbance_bounds():
    bounds = "--input-lower=-1 --input-upper=1 --disturbance-lower=-.25 --disturbance-upper=.25"
    ran = run("estimate", "maps.py:pushed", *LINE, *bounds.split(), "--json")
    assert json.loads(ran.stdout)["volume"] == pytest.approx(2 * 0.75, rel=0.02)


def test_compare_prints_one_row_a_method():
    ran = run("compare", "maps.py:cube", *LINE, "--pairs", "500", "--json", "--plot", "all.png")
    assert [row["excess"] < 5 for row in json.loads(ran.stdout)["rows"]] == [True] * 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["systems:julia", "--degree", "4"], "--method lp"),
        (["maps.py:cube"], "--lower"),
        (["systems:double_integrator", "--method", "sos"], "takes no inputs"),
        (["systems:julia", "--plot", "nowhere/set.png"], "does not exist"),
    ],
)
def test_errors_are_sentences_on_standard_error(arguments, message):
    ran = run("estimate", *arguments)
    assert (ran.exit_code > 0, ran.stdout) == (True, "")
    assert message in ran.stderr


def test_systems_lists_sources_that_load():
    assert "systems:julia " in run("systems").stdout


def test_help_does_not_wait_for_numpy():
    check = "import sys, invariant.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_its_map_to_the_workers(method, monkeypatch):
    def stop(self, step, workers=1, **_):
        raise ValueError(f"Asked for {workers} workers.")

    monkeypatch.setattr(Simulator, "__init__", stop)
    ran = run("estimate", "maps.py:cube", *LINE, "--method", method, "--workers", "3")
    assert "Asked for 3 workers" in ran.stderr


def test_a_path_that_cannot_be_written_is_refused_before_the_source_loads():
    ran = run("estimate", "absent.py:step", *LINE, "--save", "a" * 300)
    assert "Cannot write" in ran.stderr
