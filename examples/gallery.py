"""Redraw everything in figures/, or only the figures named: python examples/gallery.py [NAME …]"""

import runpy
import sys
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt

import invariant as inv
import systems
from invariant.comparison import errors
from invariant.sets.plotting import side_by_side

EXAMPLES = Path(__file__).resolve().parent
FIGURES = EXAMPLES.parent / "figures"


def pairs(system, count):
    return inv.sample(system, system.domain, count, seed=0)


def lp(system, data, basis):
    return inv.bellman_lp(data, system.domain, basis=basis)


def beside_estimate(system, data, sets):
    result = inv.estimate(data, system.domain)
    return side_by_side({**sets, f"estimate, {len(data):,} pairs": result}, truth=system)


def julia():
    return inv.estimate(systems.julia, systems.julia.domain).plot().figure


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
    figure, axes = plt.subplots(2, 4, figsize=(15.6, 8.7), layout="constrained")
    for row, count in zip(axes, (200, 1000), strict=True):
        data = pairs(system, count)
        for ax, size in zip(row, (10, 20, 30), strict=False):
            ax.set_title(f"LP, {size} thin-plate, {count:,} pairs", pad=22)
            try:
                lp(system, data, inv.ThinPlate(size)).plot(ax, data=data, truth=system)
            except ValueError as refusal:
                ax.text(
                    0.5, 0.5, textwrap.fill(f"Refused. {refusal}", 36), ha="center", va="center"
                )
                ax.set(xticks=[], yticks=[], box_aspect=1)
        inv.estimate(data, system.domain).plot(row[-1], truth=system)
        row[-1].set_title(f"estimate, {count:,} pairs", pad=22)
    return figure


def henon():
    system, data = systems.henon, pairs(systems.henon, 30_000)
    bases = {"LP, degree 10": inv.Polynomial(10), "LP, 286 thin-plate": inv.ThinPlate(286)}
    return beside_estimate(system, data, {name: lp(system, data, b) for name, b in bases.items()})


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
        "| States | LP, 1,600 thin-plate | estimate: best guess | estimate: outer |",
        "|---|---|---|---|",
    ]
    for dim in (4, 6, 8, 10):
        system = systems.julia_product(dim)
        data, x = pairs(system, 30_000), system.domain.sample(300_000, seed=1)
        truth = inv.estimate(system, system.domain).contains(x)
        result = inv.estimate(data, system.domain)
        cells = []
        for found in (lp(system, data, inv.ThinPlate(1600)), result, result.outer):
            cells.append("{:,.2f} / {:,.2f}".format(*errors(found.contains(x), truth)))
        lines.append(f"| {dim} | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def safety_filter():
    return runpy.run_path(str(EXAMPLES / "safety_filter.py"))["figure"]


def predictive_control():
    return runpy.run_path(str(EXAMPLES / "predictive_control.py"))["figure"]


GALLERY = [
    *(julia, julia_polynomials, julia_thin_plate, julia_few_pairs, henon, flowers),
    *(julia_products, safety_filter, predictive_control),
]

if __name__ == "__main__":
    known = {draw.__name__.replace("_", "-"): draw for draw in GALLERY}
    if unknown := set(sys.argv[1:]) - known.keys():
        sys.exit(f"There is no figure {unknown.pop()}. Choose from {', '.join(known)}.")
    for name in sys.argv[1:] or known:
        print(f"Drawing {name}", flush=True)
        if isinstance(drawn := known[name](), str):
            (FIGURES / f"{name}.md").write_text(drawn, encoding="utf-8")
        else:
            drawn.savefig(FIGURES / f"{name}.png", dpi=130, bbox_inches="tight")
            plt.close(drawn)
