"""Audits from a map, on systems whose invariant sets are known exactly."""

import json
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest

import invariant as inv
import systems
from invariant.bases import Splines

LINE = inv.Box(-1, 1)


def repelled(radius):
    """A map whose invariant set is the ball of this radius."""
    return lambda x: x * np.square(x).sum(axis=-1, keepdims=True) / radius**2


def bad_corner(x):
    """Fails where x₁ and x₂ are above 0.8, and in 2% of the states scattered all over."""
    fails = (x[..., :2] > 0.8).all(axis=-1) | (1e4 * x[..., 0] % 1 > 0.98)
    return np.where(fails[..., None], 1.2, 0 * x)


def test_each_bound_holds_in_94_of_100_repeats():
    """The set is x ≤ 0.4, and the states x < −0.7 land uniformly up to 0.3 beyond X."""
    found = inv.ClosedForm(LINE, Splines(np.empty((0, 1))), [-0.4, 1])
    p = 0.3 / 1.4
    truth = {
        "excess": 100 * 0.3 / 1.7,
        "missed": 100 * 0.6 / 1.7,
        "escaping": 100 * p,
        "leaving": 100 * 0.5 / 1.4,
        "under_shift": 100 * (p + np.sqrt(p * (1 - p))),
    }
    held = []
    for seed in range(1000):
        report = inv.validate(
            found,
            lambda x: np.where(x < -0.7, x - 0.3, np.where(x < -0.5, 0.5, 0)),
            samples=200,
            horizon=1,
            seed=seed,
        )
        facts, losses, regions = report.summary(), report.overshoot, report.regions
        low, high = regions.worst.lower[0], min(regions.worst.upper[0], 0.4)
        held.append(
            [
                *(facts[f"{name}_bound"] >= value for name, value in truth.items()),
                regions.worst.failing.bound >= 100 * np.clip((-0.7 - low) / (high - low), 0, 1),
                losses.mean.bound >= 0.15 * p
                and losses.quantile(0.85).bound >= 0.3 - 0.15 * 1.4
                and losses.cvar(0.85).bound >= 0.3 - 0.15 * 1.4 / 2,
            ]
        )
    shares = np.mean(held, axis=0)
    assert (shares >= 0.94).all()
    assert (shares[:5] < 0.995).all()  # and they are not so wide as to say nothing


@pytest.mark.parametrize(("radius", "excess", "missed"), [(0.6, 44, 0), (0.4, 0, 36), (0.5, 0, 0)])
def test_errors_are_percentages_of_the_true_volume(ball, radius, excess, missed):
    report = inv.validate(ball(radius), repelled(0.5))
    assert (report.excess, report.missed) == pytest.approx((excess, missed), rel=0.04)
    assert excess <= report.excess.bound < 1.06 * excess + 0.02
    assert missed <= report.missed.bound < 1.06 * missed + 0.02
    assert ("No trial failed" in str(report)) == (not excess)


def test_a_small_set_in_ten_dimensions_is_sampled_inside(ball):
    found = ball(1, dim=10)  # 0.25% of X
    report = inv.validate(found, repelled(0.97), samples=1000, horizon=30)
    assert report.trials == 1000
    assert report.escaping == pytest.approx(100 - 100 * 0.97**10, abs=4)


@pytest.mark.parametrize("dim", [2, 6])
def test_a_bad_corner_is_named(ball, dim):
    report = inv.validate(ball(9, dim), bad_corner, horizon=2)
    worst = report.regions.worst
    assert worst.lower == pytest.approx([0.8, 0.8] + [-1] * (dim - 2), abs=0.02)
    assert (worst.upper == 1).all()
    assert worst.failing > 90
    assert worst.share == pytest.approx(0.01, abs=0.003)
    assert report.regions.failure_variance == pytest.approx(0.01 * 0.99 * 0.98**2, rel=0.3)
    assert f"Worst region: x1 from {worst.lower[0]:.3g} to 1, x2 from" in str(report)


def test_scattered_failures_name_no_false_corner(ball):
    found = [inv.validate(ball(0.9), bad_corner, horizon=2, seed=k).regions for k in range(5)]
    assert np.median([regions.worst.failing for regions in found]) < 10
    assert np.median([regions.failure_variance for regions in found]) < 1e-4


def test_the_whole_box_fails_for_julia_and_failures_replay(ball):
    report = inv.validate(ball(9), systems.julia, samples=5000)
    assert report.excess > 150
    x = report.failures
    assert len(x) == round(report.escaping * 50)
    for _ in range(report.horizon):
        x = systems.julia(x)
        x = x[np.abs(x).max(axis=1, initial=0) <= 1]
    assert not len(x)


def test_a_slow_drift_is_not_taken_for_safety(ball):
    report = inv.validate(ball(9, 1), lambda x: 1.001 * x, samples=200)
    assert report.escaping == 100
    assert report.leaving < 2
    assert report.excess.bound == np.inf


def test_an_empty_set_is_not_passed(ball):
    report = inv.validate(replace(ball(1), level=-1), repelled(0.5), samples=100, horizon=20)
    assert (report.trials, report.excess, report.missed) == (0, 0, 100)
    assert report.excess.bound == np.inf
    assert "0 were in the set" in str(report)
    assert json.loads(json.dumps(report.summary(), allow_nan=False))["escaping"] is None
    plt.close(report.plot())


def test_periodic_axes_and_obstacles():
    """Orbits go round and round, so those at the height of the obstacle all meet it."""
    X = inv.Box([0, -1], [6, 1], periodic=[0]).without(inv.Box([2, 0], [3, 2]))
    everything = inv.ClosedForm(X, Splines(np.empty((0, 2))), [-1, 0, 0])
    report = inv.validate(everything, lambda x: x + np.array([0.5, 0]), samples=5000)
    assert report.excess == pytest.approx(100 * 5 / 6, rel=0.1)


class TestActions:
    """x⁺ = 2x + u + w with |u| ≤ 0.5 is held on |x| ≤ 0.5 − max |w|."""

    U, W = inv.Box(-0.5, 0.5), inv.Box(-0.2, 0.2)

    @staticmethod
    def step(x, *actions):
        return 2 * x + sum(actions)

    def test_without_a_policy_inputs_are_searched_for(self, ball):
        report = inv.validate(ball(0.6, 1), inv.System(self.step, LINE, self.U))
        assert (report.excess, report.missed) == pytest.approx((20, 0), abs=2)
        assert report.leaving == pytest.approx(100 / 12, abs=1.5)  # where 2|x| − 0.5 > 0.6

    def test_a_weak_policy_escapes_from_a_true_set(self, ball):
        report = inv.validate(
            ball(0.5, 1), self.step, inputs=self.U, policy=lambda x: np.clip(-2 * x, -0.25, 0.25)
        )
        assert report.excess < 0.5
        assert (report.escaping, report.leaving) == pytest.approx((50, 25), abs=3)

    def test_disturbances_are_the_worst(self, ball):
        report = inv.validate(
            ball(0.4, 1),
            inv.System(self.step, LINE, self.U, self.W),
            policy=lambda x: np.clip(-2 * x, -0.5, 0.5),
        )
        assert (report.excess, report.escaping) == pytest.approx((100 / 3, 25), abs=3.5)
        assert report.leaving == pytest.approx(12.5, abs=2)

    def test_disturbances_without_inputs(self, ball):
        """x⁺ = 2x² + w stays below the upper root of 2x² + 0.08 = x, which is 0.4."""
        report = inv.validate(ball(0.5, 1), lambda x, w: 2 * x**2 + w, disturbances=[0, 0.08])
        assert report.excess == pytest.approx(25, abs=3)

    def test_a_policy_may_not_exceed_its_bounds(self, ball):
        with pytest.raises(ValueError, match="Clip"):
            inv.validate(ball(0.9, 1), self.step, inputs=self.U, policy=lambda x: -2 * x, horizon=5)


def test_the_seed_fixes_the_report_and_the_states_are_fresh(ball):
    a, b, c = (inv.validate(ball(9), bad_corner, samples=500, seed=seed) for seed in (0, 0, 1))
    assert a.summary() == b.summary() != c.summary()
    assert not np.isin(a.sample.x, a.domain.sample(100_000, 0)).any()
    with pytest.raises(AttributeError):
        a.excess.bound = 0


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_picture_shows_the_failures(ball, dim):
    report = inv.validate(ball(0.9, dim), repelled(0.8), samples=500, horizon=20)
    figure, axes = plt.subplots(1, 2)
    assert report.plot(axes) is figure
    [failed] = (line for line in axes[0].lines if line.get_label() == "failed")
    assert len(failed.get_xdata()) == len(report.failures)
    assert axes[1].lines[0].get_ydata()[0] == pytest.approx(report.escaping)
    plt.close(figure)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"confidence": 95}, "Try 0.95"),
        ({"samples": 0}, "whole number"),
        ({"samples": 10**13}, "Ask for fewer"),
        ({"horizon": 0}, "whole number"),
        ({"shift": -1}, "at least 0"),
        ({"part": "inner"}, "has no inner"),
        ({"part": "middle"}, "inner.*or.*outer"),
        ({"block": 5}, "only for an audit from recordings"),
        ({"policy": np.sin}, "inputs=U"),
        ({"found": "set.npz"}, "must be a set"),
        ({"source": systems.henon}, "2 states and the system has 3"),
    ],
)
def test_bad_input_is_refused(ball, settings, message):
    with pytest.raises(ValueError, match=message):
        inv.validate(**{"found": ball(0.5), "source": repelled(0.5), "horizon": 3, **settings})
