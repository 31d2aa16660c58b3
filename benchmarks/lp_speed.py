"""Whole calls of bellman_lp beside PIQP, and with --highs beside one direct call of HiGHS."""

import sys

from common import row, timed
from peers import assemble, with_highs, with_piqp

import invariant as inv
import systems

PROBLEMS = [
    ("julia", 30_000, inv.ThinPlate(200)),
    ("julia", 30_000, inv.ThinPlate(400)),
    ("julia", 30_000, inv.ThinPlate(1000)),
    ("julia", 30_000, inv.Polynomial(18)),
    ("julia", 1000, inv.ThinPlate(200)),
    ("henon", 30_000, inv.ThinPlate(286)),
    ("julia_10d", 30_000, inv.ThinPlate(400)),
]


def race(name, pairs, basis, peer):
    system = getattr(systems, name)
    data = inv.sample(system, system.domain, pairs, seed=1)
    found, ours = timed(lambda: inv.bellman_lp(data, system.domain, basis=basis), 3)
    objective, theirs = timed(lambda: peer(assemble(data, system.domain, basis)))
    gap = abs(objective - found.facts["objective"]) / (1 + abs(objective))
    cells = f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}", f"{gap:.0e}"
    row(name, f"{pairs:,}", f"`{basis!r}`", *cells)


if __name__ == "__main__":
    row("System", "Pairs", "Basis", "Ours, s", "Peer, s", "Ratio", "Gap in the objective")
    if "--highs" in sys.argv:
        race(*PROBLEMS[1], with_highs)
    else:
        for problem in PROBLEMS:
            race(*problem, with_piqp)
