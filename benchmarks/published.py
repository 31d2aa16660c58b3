"""Korda's (2020) table for the Julia map beside our figures, as excess / missed in percent."""

from common import row, shown, survives

import invariant as inv
from systems import julia

PUBLISHED = [
    (inv.Polynomial(10), 30_000, "20.31 / 0"),
    (inv.Polynomial(14), 30_000, "14.98 / 0.086"),
    (inv.Polynomial(18), 30_000, "13.24 / 0.157"),
    (inv.ThinPlate(400), 30_000, "10.78 / 0.041"),
    (inv.ThinPlate(1000), 30_000, "7.35 / 0.014"),
    (inv.ThinPlate(200), 15_000, "15.1 / 0.09"),
    (inv.ThinPlate(200), 10_000, "14.5 / 0.19"),
    (inv.ThinPlate(200), 5000, "13.5 / 0.296"),
    (inv.ThinPlate(200), 3000, "12.65 / 0.59"),
    (inv.ThinPlate(200), 1000, "10.41 / 6.84"),
]
PUBLISHED_SOS = {10: "28.7", 14: "21.9", 18: "numerical failure"}

if __name__ == "__main__":
    X = julia.domain
    x = X.sample(300_000, seed=99)
    truth = survives(julia, X.contains, x)
    row("Method", "Pairs", "Published", "Ours")
    for basis, pairs, published in PUBLISHED:
        found = inv.bellman_lp(inv.sample(julia, X, pairs, seed=1), X, basis=basis)
        row(f"LP, `{basis!r}`", f"{pairs:,}", published, shown(found.contains(x), truth))
    for degree, published in PUBLISHED_SOS.items():
        found = inv.sos(julia, X, degree=degree)
        row(f"SOS, degree {degree}", "", published, shown(found.contains(x), truth))
