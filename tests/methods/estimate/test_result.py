import json
import time
import warnings
from pathlib import Path

import numpy as np
import pytest

import invariant as inv
from systems import flower

SQUARE = inv.Box([-1, -1], [1, 1])
STATES = SQUARE.sample(5000, seed=7)


def shear(x):
    return x @ np.array([[0.5, 0], [0.9, 0.5]])


def answers(result):
    return [result.contains(STATES), result.outer.value(STATES), result.inner.value(STATES)]


def test_a_seed_fixes_every_answer_in_whatever_order_they_are_asked():
    data = inv.sample(shear, SQUARE, 500)
    first, second, other = (inv.estimate(data, SQUARE, seed=seed) for seed in (3, 3, 4))
    assert second.inner.volume() > 0
    assert np.array_equal(answers(first), answers(second))
    assert not np.array_equal(answers(first)[1], other.outer.value(STATES))


def test_a_saved_result_keeps_its_model(tmp_path):
    result = inv.estimate(inv.sample(flower, SQUARE, 2000), SQUARE)
    result.save(tmp_path / "set.npz")
    again = inv.load(tmp_path / "set.npz")
    assert np.array_equal(answers(again), answers(result))
    assert str(again) == str(result)


def test_a_map_is_not_saved_but_can_be_given_again(tmp_path):
    result = inv.estimate(shear, SQUARE)
    result.save(tmp_path / "set.npz")
    bare = inv.load(tmp_path / "set.npz")
    assert str(bare) == str(result)
    assert np.array_equal(bare.inner.value(STATES), result.inner.value(STATES))
    with pytest.raises(ValueError, match=r"load\(path, step\)"):
        bare.contains(STATES)
    assert np.array_equal(answers(inv.load(tmp_path / "set.npz", shear)), answers(result))


def test_an_estimate_of_the_first_format_still_opens():
    """It is from noisy data of x⁺ = 2x + u with |u| ≤ 1/2, whose set is |x| ≤ 1/2."""
    result = inv.load(Path(__file__).with_name("format-1.npz"))
    for found in (result, result.inner, result.outer):
        assert found.contains([-0.55, -0.45, 0.45, 0.55]).tolist() == [False, True, True, False]
    assert 2 * 0.4 + result.safe_input([0.4], [0.5], rate=1)[0] == pytest.approx(0.49, abs=0.015)


def test_the_summary_names_the_model_and_the_three_volumes():
    result = inv.estimate(inv.sample(shear, SQUARE, 500), SQUARE)
    facts = json.loads(json.dumps(result.summary()))
    assert (facts["pairs"], facts["model"]) == (500, "polynomial of degree 1")
    assert facts["held_out_error"] < 1e-12
    assert facts["horizon"] >= 1
    # Only the first step can leave, from two triangles with sides 0.8 and 4/9.
    assert facts["volume"] == pytest.approx(4 - 0.8 * 4 / 9, abs=4 * facts["volume_error"])
    assert facts["inner_volume"] <= facts["volume"] <= facts["outer_volume"]
    assert facts["undecided_share_of_X"] == 0


def test_a_slow_map_gets_a_time_estimate_at_once():
    calls = []

    def slow(x):
        calls.append(float(x[0]))  # one state at a time
        time.sleep(0.1)
        return x / 2

    with (
        warnings.catch_warnings(action="error"),
        pytest.raises(UserWarning, match=r"hours.*budget"),
    ):
        inv.estimate(slow, SQUARE)
    assert len(calls) < 20


def test_the_model_is_in_the_users_units():
    X = inv.Box([10, -3], [12, 3])
    result = inv.estimate(inv.sample(shear, X, 200), X)
    np.testing.assert_allclose(result.model([11, 2]), shear(np.array([11, 2])))


def test_the_model_gives_inf_for_steps_that_land_too_far_away_to_be_fitted():
    X = inv.Box([10, -300], [12, 300])
    assert np.isinf(inv.estimate(inv.sample(shear, X, 200), X).model([11, 200])).all()


def test_the_stages_are_logged(caplog):
    with caplog.at_level("INFO", "invariant"):
        str(inv.estimate(inv.sample(shear, SQUARE, 200), SQUARE))
    assert {"Model", "Horizon", "inner", "outer"} <= {
        line.split(":")[0] for line in caplog.messages
    }


def test_calibrating_drops_the_share_that_left_at_the_old_level():
    inner = inv.estimate(shear, SQUARE).inner
    assert "share_that_leaves" in inner.facts
    assert "share_that_leaves" not in inv.calibrate(inner, shear, excess=1, samples=2000).facts
