"""A hole in the data that safe states surround is harmless: orbits can only come out into them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from invariant.arrays import Array
from invariant.dynamics import Modelled
from invariant.identify.coverage import Gaps
from invariant.rollout import Lookahead, exit_times

_ON_A_RIM = 100  # states that are tried round each ball of a hole


def without_harmless_holes(gaps: Gaps, guess: Lookahead, rng: np.random.Generator) -> Gaps | None:
    if len(gaps.radii) and not guess.loops[0].X.periodic:
        gaps = _with_balls(gaps, _harmful(gaps, guess, rng))
    return gaps if gaps.cost else None


def _harmful(gaps: Gaps, guess: Lookahead, rng: np.random.Generator) -> Array:
    """For each ball, whether its hole has an unsafe state on its rim. A hole's balls overlap."""
    loop, radii = guess.loops[0], gaps.radii
    assert isinstance(loop.dynamics, Modelled)
    hole = connected_components(cdist(gaps.centers, gaps.centers) < radii[:, None] + radii)[1]
    ball = np.arange(len(hole)).repeat(_ON_A_RIM)
    away = rng.normal(size=(len(ball), gaps.centers.shape[1]))
    away /= np.linalg.norm(away, axis=1, keepdims=True)
    z = (gaps.centers[ball] + 1.01 * radii[ball, None] * away)[:, : loop.X.dim]
    leaps_the_rim = loop.pace > radii[ball]
    harmful = np.isin(hole, hole[ball[(loop.X.margin(z) > 0) | leaps_the_rim]])
    for _ in range(2):  # orbits from a rim must also keep out of the holes that are harmful
        known = _with_balls(gaps, harmful)
        dynamics = replace(loop.dynamics, limits=(known,) if known.cost else ())
        limited, rows = replace(loop, dynamics=dynamics).coarse, np.flatnonzero(~harmful[ball])
        lost = exit_times(limited, z[rows], 2 * guess.late_exit + 100) < np.inf
        harmful |= np.isin(hole, hole[ball[rows[lost]]])
    return harmful


def _with_balls(gaps: Gaps, kept: Array) -> Gaps:
    return replace(gaps, centers=gaps.centers[kept], radii=gaps.radii[kept])
