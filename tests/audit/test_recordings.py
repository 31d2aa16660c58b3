"""Audits from held-out recordings alone."""

import json

import numpy as np
import pytest
from scipy.signal import lfilter

import invariant as inv


def test_independent_pairs_are_a_trial_each(ball):
    data = inv.sample(lambda x: 1.25 * x, ball(1).domain, 8000)
    report = inv.validate(ball(1), data)
    assert report.trials == (np.hypot(*data.x.T) <= 1).sum()
    assert report.leaving == pytest.approx(100 * (1 - 0.8**2), abs=2)
    assert (np.hypot(*report.failures.T) > 0.8).all()
    facts = json.loads(json.dumps(report.summary(), allow_nan=False))
    assert facts["excess"] is facts["missed_bound"] is facts["horizon"] is None
    assert "excess" not in str(report)


def test_runs_are_counted_and_not_rows(ball):
    calm, lost = np.full(500, 0.1), np.linspace(0.1, 0.9, 500)
    runs = [calm + k / 1000 for k in range(27)] + [lost] * 3
    report = inv.validate(ball(0.5, 1), inv.Transitions.from_trajectories(runs))
    assert (report.trials, report.leaving) == (30, pytest.approx(10))
    assert report.leaving.bound == pytest.approx(23.86, abs=0.01)  # from a table for 3 of 30


def test_one_long_run_is_cut_into_blocks_longer_than_its_memory(ball):
    def audit(pole, **settings):
        run = lfilter([0.01], [1, -pole], np.random.default_rng(0).normal(size=10_001))
        return inv.validate(ball(1, 1), inv.Transitions.from_trajectories([run]), **settings)

    assert audit(0.5).trials == 100
    assert audit(0.99).trials <= 10_000 / (4 * 100)
    assert audit(0.99, block=2500).trials == 4
    assert "only roughly" in str(audit(0.5))


def test_recordings_that_miss_the_set_show_nothing(ball):
    report = inv.validate(ball(0.1, 1), inv.Transitions([0.5, 0.6], [0.1, 0.2]))
    assert (report.trials, report.leaving.bound) == (0, 100)
    assert "nothing was audited" in str(report)


def test_settings_for_a_map_are_refused(ball):
    with pytest.raises(ValueError, match="horizon is only for an audit from a map"):
        inv.validate(ball(1, 1), inv.Transitions([0.5], [0.1]), horizon=10)
