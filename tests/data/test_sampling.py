"""Drawing pairs from a map, and going on from a checkpoint."""

from functools import partial

import numpy as np
import pytest

import invariant as inv

SQUARE = inv.Box([-1, -1], [1, 1])


class Halving:
    """A map of one state that counts its calls, and can fail from some call on."""

    def __init__(self, works_for=np.inf, fault=RuntimeError):
        self.calls, self.works_for, self.fault = 0, works_for, fault

    def __call__(self, x, *u):
        a, b = float(x[0]), float(x[1])
        if self.calls >= self.works_for:
            raise self.fault
        self.calls += 1
        return [a / 2, b / 2]


def test_states_and_inputs_are_uniform_and_independent():
    data = inv.sample(lambda x, u: x * u, inv.Ball([3, 0], 2), 8000, inputs=[-1, 2])
    radius = np.linalg.norm(data.x - [3, 0], axis=1)
    assert radius.max() <= 2
    assert set(data.u.ravel()) == {-1, 2}
    assert np.mean((radius < 1) & (data.u[:, 0] == 2)) == pytest.approx(1 / 8, abs=0.015)
    np.testing.assert_array_equal(data.x_next, data.x * data.u)


def test_sobol_puts_one_state_in_each_cell():
    x = inv.sample(np.sin, SQUARE, 256, sobol=True).x
    assert (np.histogram2d(*x.T, bins=16, range=[[-1, 1]] * 2)[0] == 1).all()


@pytest.mark.parametrize("sobol", [False, True])
def test_the_seed_fixes_the_draw(sobol):
    a, b, c = (inv.sample(np.sin, SQUARE, 30, seed=seed, sobol=sobol).x for seed in (1, 1, 2))
    assert (a == b).all()
    assert (a != c).all()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"pairs": 0}, "whole number"),
        ({"pairs": 10**9}, "limit"),
        ({"workers": 0}, "workers"),
        ({"X": [(-1, 1)]}, "Box"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        inv.sample(np.sin, **{"X": SQUARE, "pairs": 5} | settings)


@pytest.mark.parametrize("fault", [RuntimeError, KeyboardInterrupt])
def test_a_stopped_run_keeps_every_finished_call_and_goes_on(tmp_path, fault):
    settings = {"inputs": [0, 1], "checkpoint": tmp_path / "pairs.npz"}
    with pytest.raises((inv.MapError, KeyboardInterrupt)):
        inv.sample(Halving(120, fault), SQUARE, 200, **settings)
    kept = inv.read(settings["checkpoint"])
    assert "unfinished: it holds 120 of 200" in " ".join(kept.notes)

    data = inv.sample(step := Halving(), SQUARE, 200, **settings)
    assert step.calls == 80 + 2  # two calls show that the map is the same
    whole = inv.sample(Halving(), SQUARE, 200, inputs=[0, 1])
    for found in (data, inv.read(settings["checkpoint"])):
        np.testing.assert_array_equal(np.c_[found.x, found.u], np.c_[whole.x, whole.u])
        np.testing.assert_array_equal(found.x_next, whole.x / 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "other settings"),
        ({"pairs": 21}, "other settings"),
        ({"X": inv.Box([-1, -1], [1, 2])}, "other settings"),
        ({"step": np.sin}, "another map"),
    ],
)
def test_a_checkpoint_of_other_work_is_left_alone(tmp_path, change, cause):
    path = tmp_path / "pairs.npz"
    settings = {"step": Halving(), "X": SQUARE, "pairs": 20, "checkpoint": path}
    inv.sample(**settings)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=cause):
        inv.sample(**settings | change)
    assert path.read_bytes() == before


def test_a_foreign_file_is_not_overwritten(tmp_path):
    np.savez(path := tmp_path / "mine.npz", x=[1, 2])
    with pytest.raises(ValueError, match="Use another file"):
        inv.sample(np.sin, SQUARE, 5, checkpoint=path)
    with np.load(path) as mine:
        assert mine["x"].tolist() == [1, 2]


def test_an_unwritable_checkpoint_fails_before_the_work(tmp_path):
    with pytest.raises(ValueError, match="folder"):
        inv.sample(step := Halving(), SQUARE, 5, checkpoint=tmp_path / "absent" / "pairs.npz")
    assert step.calls == 0


def test_a_system_brings_its_own_inputs():
    X = inv.Box([-2], [2])
    system = inv.System(lambda x, u: 2 * x + u, X, inputs=inv.Box([-1], [1]))
    data = inv.sample(system, X, 200)
    assert data.x_next == pytest.approx(2 * data.x + data.u)
    assert 0.9 < np.abs(data.u).max() <= 1
    assert not inv.sample(system, X, 200, inputs=[0]).u.any()
    found = inv.bellman_lp(system, X, basis=inv.ThinPlate(30))
    assert found.contains(np.linspace(-0.9, 0.9)).all()  # the input holds |x| ≤ 1
    assert not found.contains([[-1.6], [1.6]]).any()


@pytest.mark.parametrize("work", [partial(inv.sample, pairs=10), inv.bellman_lp, inv.compare])
def test_a_systems_disturbances_are_never_dropped(work):
    X = inv.Box([-1], [1])
    with pytest.raises(ValueError, match="Only estimate takes disturbances"):
        work(inv.System(lambda x, w=0: x / 2 + w, X, disturbances=X), X)
