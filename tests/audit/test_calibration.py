"""The true set is the disc with r² = 1/2, and v's level is the claimed r²."""

import numpy as np
import pytest

import invariant as inv


def step(x):
    return np.where(np.square(x).sum(axis=-1, keepdims=True) <= 0.5, 0 * x, 2)


@pytest.mark.parametrize(("target", "sign"), [("excess", 1), ("missed", -1)])
def test_the_stated_error_holds_at_the_stated_confidence(ball, target, sign):
    levels = [
        inv.calibrate(ball(0.3), step, samples=1000, horizon=1, seed=seed, **{target: 10}).level
        for seed in range(1000)
    ]
    errors = 100 * sign * (np.array(levels) / 0.5 - 1)
    assert 0.94 <= np.mean(errors <= 10) < 0.99


def test_the_calibrated_set_passes_a_fresh_audit_and_is_saved(ball, tmp_path):
    inv.calibrate(ball(1), step, excess=2).save(tmp_path / "set.npz")
    found = inv.load(tmp_path / "set.npz")
    assert 1.3 < inv.validate(found, step).excess < 2.3
    assert "excess at most 2% with 95% confidence" in str(found)
    assert "missed about 0%" in str(found)


def test_a_set_that_cannot_be_wrong_grows_to_fill_the_domain(ball):
    assert inv.calibrate(ball(0.1), lambda x: x / 2, excess=1).volume().share > 0.999


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "either excess or missed"),
        ({"excess": 1, "missed": 1}, "either excess or missed"),
        ({"missed": 0}, "positive percentage"),
        ({"missed": 0.01}, "needs about 31,0.*Raise samples"),
        ({"excess": 1, "source": lambda x: x + 3}, "0 of the 1,000 samples"),
        ({"excess": 1, "source": inv.Transitions([0], [0])}, "Pass a map"),
        ({"excess": 1, "found": inv.Box(0, 1)}, "inner or outer"),
    ],
)
def test_bad_input_is_refused(ball, settings, message):
    with pytest.raises(ValueError, match=message):
        inv.calibrate(**{"found": ball(1), "source": step, "samples": 1000, **settings})
