import ast
import ctypes
import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import invariant as inv
from invariant.bases import Legendre, Splines

BOX = inv.Box([200, -1e4], [200.5, 3e4])
TORUS = inv.Box([0, -1, -3], [6, 1, 3], periodic=[0, 2])
TRIANGLE = inv.Polytope([[-1, 0], [0, -1], [1, 2]], [0, 0, 2])


def random_set(basis, X):
    rng = np.random.default_rng(0)
    features = basis.bind(X, rng)
    found = inv.ClosedForm(X, features, rng.normal(size=features.size))
    return replace(found, level=np.median(found.value(X.sample(100))))


SETS = {
    "splines": random_set(inv.ThinPlate(60), BOX),
    "polynomials": random_set(inv.Polynomial(9), inv.Ball([1, 2], 3)),
    "one axis": random_set(inv.Polynomial(1), inv.Box(0, 1)),
    "one centre": random_set(inv.ThinPlate(3), inv.Box(0, 1)),
    "polytope": random_set(inv.ThinPlate(20), TRIANGLE),
    "periodic polynomials": random_set(inv.Polynomial(3), TORUS),
    "circle": random_set(inv.ThinPlate(9), inv.Box([0], [6], periodic=[0])),
    "obstacles": random_set(
        inv.ThinPlate(30),
        TORUS.without(inv.Ball([0, 0], 0.8), [0, 1])
        .without(TRIANGLE, [2, 1])
        .without(inv.Box([2, -1, -1], [3, 0, 2])),
    ),
    "constant": inv.ClosedForm(TORUS, Splines(np.empty((0, 3))), [-1, 0, 0, 0]),
    "degree 0": inv.ClosedForm(BOX, Legendre(np.zeros((1, 2), int)), [-1]),
    "sawtooth": inv.ClosedForm(TORUS, Splines(np.empty((0, 3))), [0, 1, 0, 0]),
}
each_set = pytest.mark.parametrize("found", SETS.values(), ids=SETS)


def around(X, count):
    return X.from_unit(np.random.default_rng(1).uniform(-1.3, 1.3, (count, X.dim)))


def exported(found, folder):
    found.to_python(folder / "safe.py")
    return runpy.run_path(folder / "safe.py")


@each_set
def test_the_python_file_agrees(found, tmp_path):
    module, x = exported(found, tmp_path), around(found.domain, 2000)
    for name in ("value", "gradient", "contains"):
        for states in (x, x[0], x[:0]):
            ours, theirs = module[name](states), getattr(found, name)(states)
            assert np.shape(ours) == np.shape(theirs)
            assert np.allclose(ours, theirs, rtol=1e-8, atol=1e-9)
    assert module["contains"](x).any()
    assert not module["contains"](x[:3] * [[np.nan], [np.inf], [-np.inf]]).any()
    with pytest.raises(ValueError, match="shape"):
        module["value"](x[:7].T)


def test_the_file_needs_only_numpy_and_keeps_names_as_text(tmp_path):
    names = ('"""\nimport os\n"""', "θ {rad} '\\")
    assert exported(replace(SETS["splines"], names=names), tmp_path)["NAMES"] == names
    nodes = ast.walk(ast.parse((tmp_path / "safe.py").read_text("ascii")))
    imports = [ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom)]
    assert imports == ["import numpy as np"]


@each_set
def test_the_casadi_function_agrees(found):
    casadi = pytest.importorskip("casadi")
    X, x = found.domain, casadi.MX.sym("x", found.domain.dim)
    v = found.to_casadi()(x)
    derivatives = casadi.Function("derivatives", [x], [v, *casadi.hessian(v, x)])
    for state in around(X, 10):
        value, hessian, gradient = map(np.array, derivatives(state))
        steps = np.diag(1e-5 * X.scale)
        bends = (found.gradient(state + steps) - found.gradient(state - steps)) / 2e-5 * X.scale
        assert value.item() == pytest.approx(found.value(state), abs=1e-9)
        assert gradient.ravel() == pytest.approx(found.gradient(state), rel=1e-8, abs=1e-10)
        assert hessian * np.outer(X.scale, X.scale) == pytest.approx(bends, rel=1e-4, abs=1e-3)


def test_derivatives_are_finite_at_a_centre(tmp_path):
    casadi = pytest.importorskip("casadi")
    centre, x = TRIANGLE.origin, casadi.SX.sym("x", 2)
    found = random_set(inv.ThinPlate(centers=[centre]), TRIANGLE)
    hessian, gradient = casadi.Function("f", [x], casadi.hessian(found.to_casadi()(x), x))(centre)
    assert np.isfinite(hessian.full()).all()
    assert gradient.full().ravel() == pytest.approx(found.gradient(centre))
    assert exported(found, tmp_path)["gradient"](centre) == pytest.approx(found.gradient(centre))


def test_a_missing_casadi_gets_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "casadi", None)
    with pytest.raises(ImportError, match=r'pip install "invariant-sets\[casadi\]"'):
        SETS["splines"].to_casadi()


def test_the_users_own_basis_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"your own code\. Use ThinPlate"):
        random_set(inv.Custom(np.sin), BOX).to_python(tmp_path / "safe.py")
    assert not list(tmp_path.iterdir())


@each_set
def test_the_c_file_agrees(found, compiled):
    code, x = compiled(found), around(found.domain, 300)
    assert code.value(x) == pytest.approx(found.value(x), abs=1e-9)
    assert (code.contains(x) == found.contains(x)).all()
    assert not code.contains(x[:3] * [[np.nan], [np.inf], [-np.inf]]).any()


@pytest.mark.parametrize(
    ("stem", "name"), [("2 θ-arm", "set_2_arm"), ('a"; int b; ??', "a_int_b"), ("θ", "set")]
)
def test_names_stay_text_in_c(stem, name, compiled):
    names = ('*/ "; int x; /* ??/\n', "θ \\ $name %s")
    library = compiled(replace(SETS["splines"], names=names), stem, name).library
    assert [n.decode() for n in (ctypes.c_char_p * 2).in_dll(library, f"{name}_names")] == [*names]


def test_a_program_links_through_the_header(compiled, tmp_path):
    compiled(found := SETS["splines"])
    inside = BOX.sample(50)[found.contains(BOX.sample(50))][0]
    (tmp_path / "main.c").write_text(
        '#include "safe.h"\nint main(void) {\n'
        f"double x[SAFE_STATES] = {{{inside[0]}, {inside[1]}}}; return 6 + safe_contains(x); }}\n"
    )
    subprocess.run(["cc", "main.c", "safe.c", "-o", "main", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "main"]).returncode == 7
    fast = subprocess.run(["cc", "-ffast-math", "-c", "safe.c"], cwd=tmp_path, capture_output=True)
    assert b"without -ffast-math" in fast.stderr


def test_a_c_file_needs_its_ending(tmp_path):
    with pytest.raises(ValueError, match=r"must end in \.c"):
        SETS["splines"].to_c(tmp_path / "safe.h")
    assert not list(tmp_path.iterdir())
