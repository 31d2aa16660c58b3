"""What SOURCE and its options load."""

import json
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner

import invariant as inv
from invariant.cli import main
from invariant.cli.source import with_source
from invariant.domains import input_domain

BOUNDS = "--lower=-1,-1 --upper=1,1"
MODELS = """
import control
import invariant as inv

def field(x):
    return [x[1], -x[0]]

plant = control.ss([[0, 1], [0, 0]], [[0], [1]], [[1, 0]], 0)
system = inv.System(lambda x, u: x * u, inv.Ball([0, 0], 2), inputs=[-1, 1])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # so that what loading adds is undone
    Path("models.py").write_text(MODELS)
    k = np.arange(100)
    angle = (0.2 * k + np.pi) % (2 * np.pi) - np.pi
    table = np.c_[k + 5 * (k >= 50), k / 100, angle, k % 3 - 0.5]
    np.savetxt("log.csv", table, delimiter=",", header='stamp,"v (m/s, raw)",angle,force')


def load(arguments):
    @click.command()
    @with_source
    def command(problem):
        loaded.append(problem())

    loaded = []
    CliRunner().invoke(command, arguments, catch_exceptions=False)
    return loaded[0]


LOG = "log.csv --states '\"v (m/s, raw)\",Angle' --time stamp --lower=0,-3.1416 --upper=1,3.1416"


@pytest.mark.parametrize("axis", ["angle", "1"])
def test_columns_and_a_periodic_axis(axis):
    problem = load(f"{LOG} --periodic {axis}")
    assert len(problem.source) == 98
    assert problem.source.names == ("v (m/s, raw)", "angle")
    assert problem.X.periodic == (1,)
    assert problem.inputs is None


def test_wraps_outside_the_bounds_are_dropped():
    data = load("log.csv --states angle --lower=-1 --upper=1").source
    assert len(data) == 99 - 3
    np.testing.assert_allclose(data.x_next - data.x, 0.2)


def test_a_rate_is_a_further_state_with_bounds_of_its_own():
    line = "log.csv --states angle --rates angle --time stamp --dt 0.5 --periodic angle"
    data = load(f"{line} --lower=-3.1416,-1 --upper=3.1416,1").source
    assert (len(data), data.names) == (2 * 98, ("angle", "angle rate"))
    np.testing.assert_allclose(data.x[:, 1], 0.2)


def test_inputs_and_their_bounds():
    problem = load(f"{LOG} --periodic 1 --inputs force --input-lower=0 --input-upper=1")
    assert (problem.inputs.lower, problem.inputs.upper) == (0, 1)
    assert problem.source.u[:4, 0].tolist() == [-0.5, 0.5, 1.5, -0.5]


def test_a_vector_field_gets_a_time_step():
    step = load(f"models.py:field {BOUNDS} --dt 1 --substeps 50").source
    np.testing.assert_allclose(step([1, 0]), [np.cos(1), -np.sin(1)], atol=1e-8)


def test_a_python_control_system_gets_a_time_step():
    step = load(f"models.py:plant {BOUNDS} --dt 2 --input-lower=-1 --input-upper=1").source
    np.testing.assert_allclose(step([0, 0], [1]), [2, 2])


def test_a_system_and_its_samples_bring_their_domains():
    problem = load("models.py:system")
    inv.sample(problem.source, problem.X, 30, inputs=problem.inputs, checkpoint="pairs.npz")
    for loaded in (problem, load("pairs.npz")):
        assert loaded.X.volume() == pytest.approx(4 * np.pi)
        assert input_domain(loaded.inputs).points.tolist() == [[-1], [1]]
    assert load(f"pairs.npz {BOUNDS}").X.volume() == 4


def test_from_two_files_to_a_set_and_a_picture():
    """Under (x, y) → (x/2, y + x/2), y tends to x + y: the set is |x + y| ≤ 1, of area 3."""
    for seed in (0, 1):
        x = inv.Box([-1, -1], [1, 1]).sample(1500, seed)
        table = np.c_[x, x @ [[0.5, 0.5], [0, 1]]]
        np.savetxt(f"{seed}.csv", table, delimiter=";", header=r"$\a$;b;c;d", comments="")
    result = CliRunner().invoke(
        main,
        f"estimate 0.csv 1.csv --states 0,1 --next-states c,d {BOUNDS} --method lp --functions 100 "
        "--save set.npz --plot set.png --json",
    )
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["pairs"] == 3000
    assert inv.load("set.npz").contains([[0.5, -0.5], [0.9, 0.9]]).tolist() == [True, False]
    assert Path("set.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (LOG, "angle jumps by 2π"),
        (f"{LOG} --periodic heading", "Choose from v (m/s, raw), angle"),
        (f"{LOG} --substeps 2", "--substeps is only for vector fields"),
        (f"models.py:field {BOUNDS} --rates 0", "--rates is only for data files"),
        (f"{LOG} --periodic 1 --save ./log.csv", "would be lost"),
        (f"models.py:field {BOUNDS} --save models.py", "would be lost"),
        ("log.csv --states angle", "--lower="),
        ("log.csv --states angle --lower=0", "both --lower and --upper"),
        (f"log.csv {BOUNDS}", "--states"),
        ("absent.csv", "absent.csv is not a data file"),
        ("models.py", "file.py:name"),
        ("models.py:absent", "has no absent"),
        ("absent:step", "ModuleNotFoundError"),
        ("models.py:system log.csv", "one map or system"),
        ("models.py:system --states a", "--states is only for data files"),
        ("models.py:system --dt 1", "only for vector fields"),
        ("models.py:system --periodic 0", "needs a box"),
        (f"models.py:plant {BOUNDS}", "--dt"),
    ],
)
def test_errors_name_their_cause(arguments, cause):
    result = CliRunner().invoke(main, f"estimate {arguments} --method lp", catch_exceptions=False)
    assert result.exit_code == 1
    assert cause in result.stderr
