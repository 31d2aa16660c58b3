"""The Bellman LP, scored against plain simulation of the Julia map."""

import importlib

import numpy as np
import pytest

import invariant as inv
import systems

JULIA, DISC = systems.julia, systems.julia.domain
LINE = inv.Box(-1, 1)
POINTS = DISC.sample(60_000, 99, sobol=True)
SMALL = inv.ThinPlate(60)


def survives(step, X, x, steps=300):
    alive = np.arange(len(x))
    inside = np.zeros(len(x), bool)
    for _ in range(steps):
        kept = X.contains(x := step(x))
        alive, x = alive[kept], x[kept]
    inside[alive] = True
    return inside


TRUTH = survives(JULIA, DISC, POINTS)


def score(claimed, truth=TRUTH):
    """Excess and missed."""
    return 100 * np.array([(claimed & ~truth).sum(), (truth & ~claimed).sum()]) / truth.sum()


@pytest.fixture(scope="module")
def data():
    return inv.sample(JULIA, DISC, 4000)


@pytest.mark.parametrize(
    ("basis", "pairs", "most"),
    [
        (inv.Polynomial(10), 30_000, (22, 0.1)),
        (inv.Polynomial(18), 30_000, (14.5, 0.4)),
        (inv.ThinPlate(400), 30_000, (13.5, 0.2)),
        (inv.ThinPlate(200), 5000, (17.5, 0.8)),
    ],
    ids=str,
)
def test_the_published_figures(basis, pairs, most):
    found = inv.bellman_lp(JULIA, DISC, basis=basis, pairs=pairs)
    assert (score(found.contains(POINTS)) <= most).all()
    assert found.facts["solver"] == "interior-point"


def test_the_inequality_holds_at_every_pair(data):
    v = inv.bellman_lp(data, DISC, basis=SMALL).value
    slack = DISC.distance(data.x_next).clip(max=1) + 0.6 * v(DISC.project(data.x_next)) - v(data.x)
    assert slack.min() == pytest.approx(0, abs=2e-6)


def test_both_back_ends_reach_the_same_objective(data):
    ours, highs = (
        inv.bellman_lp(data, DISC, basis=SMALL, solver=name).facts for name in ("auto", "highs")
    )
    assert (ours["solver"], highs["solver"]) == ("interior-point", "highs")
    assert ours["objective"] == pytest.approx(highs["objective"], abs=1e-6)


@pytest.mark.parametrize("outliers", [0, 0.02])
def test_pairs_that_do_not_fit_in_memory_give_the_same_objective(outliers, monkeypatch):
    def objective():
        found = inv.bellman_lp(JULIA, DISC, basis=SMALL, pairs=20_000, outliers=outliers)
        return found.facts["objective"]

    whole = objective()
    monkeypatch.setattr(
        importlib.import_module("invariant.solvers.solve"), "_HELD_ENTRIES", 200_000
    )
    assert objective() == pytest.approx(whole, abs=1e-6)


def test_units_do_not_matter():
    scale, box = np.array([1e-3, 1e4]), inv.Box([-1, -1], [1, 1])
    plain = inv.bellman_lp(JULIA, box, basis=SMALL, pairs=4000)
    scaled = inv.bellman_lp(
        lambda x: 200 + scale * JULIA((x - 200) / scale),
        inv.Box(200 - scale, 200 + scale),
        basis=SMALL,
        pairs=4000,
    )
    assert score(scaled.contains(200 + scale * POINTS), plain.contains(POINTS)).sum() < 0.05


def test_the_seed_fixes_the_result(data):
    a, b, c = (inv.bellman_lp(data, DISC, basis=SMALL, seed=s).coefficients for s in (1, 1, 2))
    assert np.array_equal(a, b)
    assert not np.allclose(a, c)


def test_the_conservative_set_misses_far_less():
    def mean_score(conservative):
        settings = {"basis": inv.ThinPlate(100), "pairs": 1000, "conservative": conservative}
        sets = [inv.bellman_lp(JULIA, DISC, seed=seed, **settings) for seed in range(4)]
        return np.mean([score(found.contains(POINTS)) for found in sets], axis=0)

    plain, wide = mean_score(False), mean_score(True)
    assert wide[1] < plain[1] / 4
    assert wide[0] < 40


def test_a_discount_near_one_gives_a_looser_set_or_an_error(data):
    found = inv.bellman_lp(data, DISC, basis=SMALL, discount=0.99)
    assert (score(found.contains(POINTS)) < (90, 0.1)).all()  # all of X has 122% excess
    with pytest.raises(ValueError, match=r"says nothing\. Lower the discount"):
        inv.bellman_lp(data, DISC, basis=inv.Polynomial(2), discount=0.99)


def test_rows_over_several_steps_tighten_a_flow():
    system = systems.flower
    x = system.domain.sample(5000, 9)
    truth = survives(system, system.domain, x, 100)
    one, eight = (
        score(
            inv.bellman_lp(
                system, system.domain, basis=inv.ThinPlate(150), pairs=8000, steps=steps
            ).contains(x),
            truth,
        )
        for steps in (1, 8)
    )
    assert eight[0] < one[0] / 1.5
    assert eight[1] < 1


@pytest.mark.parametrize("inputs", [inv.Box(-0.5, 0.5), [-0.5, 0, 0.5]], ids=["box", "list"])
def test_inputs(inputs):
    """x⁺ = 2x + u can be held exactly where |x| ≤ 1/2."""
    found = inv.bellman_lp(lambda x, u: 2 * x + u, LINE, inputs=inputs, basis=SMALL, pairs=8000)
    assert found.contains(np.linspace(-0.47, 0.47, 50)).all()
    assert not found.contains([-0.9, -0.6, 0.6, 0.9]).any()


def test_recorded_inputs_out_of_bounds_are_left_out():
    data = inv.sample(lambda x, u: 2 * x + u, LINE, 12_000, inputs=LINE)
    found = inv.bellman_lp(data, LINE, inputs=inv.Box(-0.5, 0.5), basis=SMALL)
    assert found.contains([0.45, 0.65]).tolist() == [True, False]
    assert "left out" in str(found)


@pytest.mark.parametrize(
    "X",
    [
        inv.Polytope([[1, 1], [1, -1], [-1, 1], [-1, -1]], [1.3] * 4),
        inv.Box([-1, -1], [1, 1]).without(inv.Ball([0.3, 0], 0.2)),
    ],
    ids=["polytope", "obstacle"],
)
def test_other_domains(X):
    x = X.sample(10_000, 9)
    found = inv.bellman_lp(JULIA, X, basis=inv.ThinPlate(150), pairs=10_000)
    assert (score(found.contains(x), survives(JULIA, X, x)) < (100, 1)).all()


def test_a_periodic_axis_wraps_instead_of_ending():
    """The heading turns for ever, and r⁺ = 2r³ stays where |r| ≤ 1/√2."""
    X = inv.Box([0, -1], [2 * np.pi, 1], periodic=[0])
    found = inv.bellman_lp(
        lambda x: np.c_[x[:, 0] + 1, 2 * x[:, 1] ** 3], X, basis=inv.Polynomial(6), pairs=4000
    )
    x = X.sample(5000, 9)
    assert (score(found.contains(x), np.abs(x[:, 1]) <= 0.5**0.5) < (15, 0.5)).all()


def test_the_users_own_basis_and_centres():
    for basis in (
        inv.Custom(lambda x: np.c_[np.ones(len(x)), np.abs(x - np.linspace(-3, 3, 61))]),
        inv.ThinPlate(centers=np.linspace(-3, 3, 60)),
    ):
        found = inv.bellman_lp(lambda x: x**3, inv.Box(-3, 3), basis=basis, pairs=3000)
        assert found.contains([-1.5, -0.9, 0.9, 1.5]).tolist() == [False, True, True, False]


def test_a_map_that_overflows_has_left():
    found = inv.bellman_lp(lambda x: np.where(x > 0.5, np.inf, x / 2), LINE, pairs=2000)
    assert found.contains([0.7, 0.9]).tolist() == [False, False]


def test_a_domain_that_is_invariant_is_kept_whole():
    assert inv.bellman_lp(lambda x: x / 2, DISC, basis=SMALL, pairs=2000).contains(POINTS).all()


def test_soft_rows_withstand_outliers():
    clean = inv.sample(JULIA, DISC, 30_000)
    x_next = np.r_[DISC.sample(300, 5), clean.x_next[300:]]
    data, basis = inv.Transitions(clean.x, x_next), inv.ThinPlate(200)
    assert score(inv.bellman_lp(data, DISC, basis=basis).contains(POINTS))[0] > 60
    found = inv.bellman_lp(data, DISC, basis=basis, outliers=0.02)
    assert (score(found.contains(POINTS)) <= (22, 1)).all()
    v = found.value
    broken = v(data.x) - 0.6 * v(DISC.project(x_next)) - DISC.distance(x_next).clip(max=1) > 1e-5
    assert 0.005 < broken.mean() <= 0.02


def test_the_sample_size_bound():
    # r = 0.1·0.4/2 = 0.02, and (log 20 + 2·log 50) / −log(1 − 0.0004) = 27,044.03.
    assert inv.sample_size(0.1, 0.95, dim=2, lipschitz=2) == 27_045
    with pytest.raises(ValueError, match="confidence"):
        inv.sample_size(0.1, 95, dim=2, lipschitz=2)


def pairs_in(X, count):
    return inv.sample(JULIA, X, count)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda d: {"source": pairs_in(DISC, 10), "basis": inv.ThinPlate(200)},
            "10 pairs in X cannot settle 200.*fewer functions",
        ),
        (lambda d: {"source": pairs_in(inv.Box([0, 0], [0.6, 0.6]), 4000)}, "unseen.*shrink X"),
        (lambda d: {"discount": 1}, "between 0 and 1"),
        (lambda d: {"source": inv.Transitions(d.x, d.x_next * [1, np.nan])}, "NaN.*Remove"),
        (lambda d: {"source": inv.Transitions(d.x.T, d.x_next.T)}, r"pass x\.T"),
        (lambda d: {"X": inv.Box([0, 0], [1, 0])}, "empty.*Widen"),
        (lambda d: {"steps": 3}, "need a map"),
        (lambda d: {"outliers": 2}, "share"),
        (lambda d: {"basis": 400}, r"ThinPlate\(count\)"),
    ],
)
def test_what_cannot_work_gets_its_cause_and_remedy(data, change, message):
    with pytest.raises(ValueError, match=message):
        inv.bellman_lp(**{"source": data, "X": DISC, "basis": SMALL, **change(data)})
