import json
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from click.testing import CliRunner

import invariant as inv
import systems
from invariant.cli import main

JULIA = systems.julia


@pytest.fixture(scope="module")
def found():
    return inv.bellman_lp(JULIA, JULIA.domain, basis=inv.ThinPlate(100), pairs=5000)


@pytest.fixture
def run(found, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found.save("set.npz")
    replace(found, level=100).save("all.npz")
    runs = [(k, *x) for k, x in enumerate(JULIA.domain.sample(200))]
    rows = [row for k, *x in runs for row in ([k, *x], [k, *JULIA(np.array(x))])]
    np.savetxt("log.csv", rows, delimiter=",", header="run,a,b", comments="")
    return lambda line: CliRunner().invoke(main, ["validate", *line.split()])


def test_json_holds_the_librarys_figures(run, found):
    result = run("set.npz systems:julia --samples 2000 --confidence 0.99 --seed 3 --json")
    report = inv.validate(found, JULIA, samples=2000, confidence=0.99, seed=3)
    assert (result.exit_code, result.stderr) == (0, "")
    assert json.loads(result.stdout) == report.summary()


def test_the_table_and_the_picture(run):
    result = run("set.npz systems:julia --samples 2000 --horizon 77 --plot audit.png")
    assert "horizon 77 steps" in result.stdout
    assert plt.imread("audit.png").std() > 0


def test_max_excess_fails_a_wrong_set_and_still_reports(run):
    assert run("set.npz systems:julia --samples 2000 --max-excess 40").exit_code == 0
    result = run("all.npz systems:julia --samples 2000 --max-excess 40 --json")
    assert result.exit_code == 3
    assert json.loads(result.stdout)["excess"] > 100
    assert "is above 40%" in result.stderr


def test_max_excess_judges_the_bound_and_not_the_measurement(run):
    line = "set.npz systems:julia --samples 500"
    facts = json.loads(run(f"{line} --json").stdout)
    result = run(f"{line} --max-excess {(facts['excess'] + facts['excess_bound']) / 2}")
    assert result.exit_code == 3
    assert "more --samples" in result.stderr


def test_recordings_need_no_bounds(run):
    facts = json.loads(run("all.npz log.csv --run run --json").stdout)
    assert (facts["trials"], facts["excess"]) == (200, None)
    assert facts["leaving"] > 20


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("none.npz systems:julia", "no file none.npz"),
        ("set.npz systems:henon", "2 states and the source has 3"),
        ("set.npz systems:julia --part inner", "has no inner"),
        ("set.npz log.csv --run run --max-excess 5", "cannot show excess"),
    ],
)
def test_errors_are_one_line(run, line, message):
    result = run(line)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_a_recording_is_matched_to_the_set_by_name(run, found):
    replace(found, names=("b", "a")).save("named.npz")
    swapped, named, unnamed = (
        json.loads(run(f"{line} --json").stdout)["leaving"]
        for line in ("named.npz log.csv", "named.npz log.csv --states b,a", "set.npz log.csv")
    )
    assert swapped == named
    assert swapped != unnamed
