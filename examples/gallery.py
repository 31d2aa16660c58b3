"""Redraw figures/ and docs/img/, or only the figures named: python examples/gallery.py [NAME …]"""

import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

import invariant as inv
import systems
from invariant.comparison import errors
from invariant.sets.plotting import side_by_side

EXAMPLES = Path(__file__).resolve().parent
FIGURES, DOCS = EXAMPLES.parent / "figures", EXAMPLES.parent / "docs"


def pairs(system, count):
    return inv.sample(system, system.domain, count, seed=0)


def lp(system, data, basis):
    return inv.bellman_lp(data, system.domain, basis=basis)


def beside_estimate(system, data, sets):
    result = inv.estimate(data, system.domain)
    return side_by_side({**sets, f"estimate, {len(data):,} pairs": result}, truth=system)


def julia():
    system = systems.julia
    ax = inv.estimate(pairs(system, 30_000), system.domain).plot(resolution=801)
    certified = inv.sos(system, system.domain, degree=14)
    return certified.plot(ax, color="#d55e00", label="SOS, degree 14").figure


def julia_polynomials():
    system, data = systems.julia, pairs(systems.julia, 30_000)
    sets = {f"LP, degree {d}": lp(system, data, inv.Polynomial(d)) for d in (10, 14, 18)}
    sets |= {f"SOS, degree {d}": inv.sos(system, system.domain, degree=d) for d in (10, 14, 18)}
    return beside_estimate(system, data, sets)


def julia_thin_plate():
    system, data = systems.julia, pairs(systems.julia, 30_000)
    sets = {f"LP, {n:,} thin-plate": lp(system, data, inv.ThinPlate(n)) for n in (400, 1000)}
    return beside_estimate(system, data, sets)


def julia_few_pairs():
    system = systems.julia
    figure, axes = plt.subplots(2, 3, figsize=(11.7, 8.7), layout="constrained")
    for row, count, sizes in zip(axes, (200, 1000), ((20, 30), (30, 100)), strict=True):
        data = pairs(system, count)
        for ax, size in zip(row, sizes, strict=False):
            lp(system, data, inv.ThinPlate(size)).plot(ax, data=data, truth=system)
            ax.set_title(f"LP, {size} thin-plate, {count:,} pairs", pad=22)
        inv.estimate(data, system.domain).plot(row[-1], truth=system)
        row[-1].set_title(f"estimate, {count:,} pairs", pad=22)
    return figure


def henon():
    system, data = systems.henon, pairs(systems.henon, 30_000)
    return inv.estimate(data, system.domain).plot_pairs()


def flowers():
    sets = {}
    for name, system in [("Flower", systems.flower), ("Flower with sin(x³)", systems.flower_sin)]:
        data = pairs(system, 10_000)
        sets[f"{name}: LP, 400 thin-plate"] = lp(system, data, inv.ThinPlate(400)), system
        sets[f"{name}: estimate"] = inv.estimate(data, system.domain), system
    figure, axes = plt.subplots(2, 2, figsize=(7.8, 8.4), layout="constrained")
    for ax, (title, (found, system)) in zip(axes.flat, sets.items(), strict=True):
        found.plot(ax, truth=system).set_title(title, pad=22)
    return figure


def julia_products():
    lines = [
        "Rotated Julia products from 30,000 pairs: excess / missed, in percent.\n",
        "| States | LP, 1,600 thin-plate | estimate: best guess | outer | inner |",
        "|---|---|---|---|---|",
    ]
    for dim in (4, 6, 8, 10):
        system = systems.julia_product(dim)
        data, x = pairs(system, 30_000), system.domain.sample(300_000, seed=1)
        truth = inv.estimate(system, system.domain).contains(x)
        result = inv.estimate(data, system.domain)
        cells = []
        for found in (lp(system, data, inv.ThinPlate(1600)), result, result.outer, result.inner):
            cells.append("{:,.2f} / {:,.2f}".format(*errors(found.contains(x), truth)))
        lines.append(f"| {dim} | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def safety_filter():
    return runpy.run_path(str(EXAMPLES / "safety_filter.py"))["figure"]


def predictive_control():
    return runpy.run_path(str(EXAMPLES / "predictive_control.py"))["figure"]


def linear_mpc():
    return runpy.run_path(str(EXAMPLES / "linear_mpc.py"))["figure"]


def quadrotor():
    return runpy.run_path(str(EXAMPLES / "quadrotor.py"))["figure"]


def manual():
    """The pictures in the docs, by the code that stands beside them."""
    script = runpy.run_path(str(EXAMPLES.parent / ".ci" / "run_docs.py"))["script"]
    for page in sorted(DOCS.glob("*.md")):
        if pictures := re.findall(r"\]\(img/(.+?)\)", page.read_text(encoding="utf-8")):
            with tempfile.TemporaryDirectory() as folder:
                subprocess.run([sys.executable, "-c", script(page)], cwd=folder, check=True)
                for name in pictures:
                    shutil.copy(Path(folder, name), DOCS / "img")


GALLERY = [
    *(julia, julia_polynomials, julia_thin_plate, julia_few_pairs, henon, flowers),
    *(julia_products, safety_filter, predictive_control, linear_mpc, quadrotor, manual),
]

if __name__ == "__main__":
    known = {draw.__name__.replace("_", "-"): draw for draw in GALLERY}
    if unknown := set(sys.argv[1:]) - known.keys():
        sys.exit(f"There is no figure {unknown.pop()}. Choose from {', '.join(known)}.")
    for name in sys.argv[1:] or known:
        print(f"Drawing {name}", flush=True)
        if isinstance(drawn := known[name](), str):
            (FIGURES / f"{name}.md").write_text(drawn, encoding="utf-8")
        elif drawn:
            drawn.savefig(FIGURES / f"{name}.png", dpi=130, bbox_inches="tight")
            plt.close(drawn)
