"""Audits of what `estimate` returns. x⁺ = 2x + u with |u| ≤ 1/2 is held exactly on |x| ≤ 1/2."""

import json

import pytest
from click.testing import CliRunner

import invariant as inv
from invariant.cli import main


def step(x, u):
    return 2 * x + u


def weaker(x, u):
    return 2 * x + u / 2


@pytest.fixture(scope="module")
def result():
    return inv.estimate(step, inv.Box(-1, 1), inputs=inv.Box(-0.5, 0.5))


def test_the_best_guess_is_audited_with_its_own_inputs(result):
    report = inv.validate(result, step, samples=1000, horizon=30)
    assert report.excess + report.missed < 1
    assert report.escaping < 1


def test_inner_is_audited_under_its_policy(result):
    report = inv.validate(result, step, part="inner", samples=1000, horizon=30)
    assert report.excess == report.escaping == report.leaving == 0
    assert "under policy" in str(report)
    assert result.inner.contains(report.sample.x).all()


def test_the_command_shows_that_the_real_actuator_is_weaker(result, tmp_path):
    result.save(tmp_path / "set.npz")
    arguments = [str(tmp_path / "set.npz"), f"{__file__}:weaker", "--part", "inner", "--json"]
    run = CliRunner().invoke(main, ["validate", *arguments, "--samples", "1000", "--horizon", "30"])
    facts, half_width = json.loads(run.stdout), result.inner.volume() / 2
    assert facts["excess"] == pytest.approx(100 * (half_width / 0.25 - 1), abs=15)
    assert facts["escaping"] > 40
    assert "look ahead through SOURCE" in run.stderr


def test_a_steady_push_on_a_slow_state_fails_the_audit():
    square = inv.Box([-1, -1], [1, 1])
    everything = inv.estimate(lambda x: x / 2, square).inner

    def step(x, w):
        return x * [1, 0.5] + w * [0.002, 0.1]

    report = inv.validate(everything, step, disturbances=inv.Box([-1], [1]), samples=20)
    assert report.escaping == 100
