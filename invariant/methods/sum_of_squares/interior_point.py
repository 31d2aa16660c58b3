"""A primal-dual interior-point method for identities imposed at nodes.

Each equation sees a Gram matrix through one vector p, so the normal matrix is a sum of entrywise
squares. With N nodes and a block of side s that costs N²s, where a general solver spends N²s².
The steps are Mehrotra's, in the Nesterov-Todd scaling.
"""

from __future__ import annotations

from collections import deque
from contextlib import suppress

import numpy as np

from invariant.arrays import Array
from invariant.methods.sum_of_squares.program import (
    TRACE_PRICE,
    Answer,
    Identity,
    Program,
    moments,
    squares,
)
from invariant.progress import progress
from invariant.solvers import invert_lower

_MOST_STEPS = 80
_KEPT = 10  # iterates
_FEASIBLE = 1e-10
_NEARLY = 1e3  # within this factor of both tolerances, rounding may end progress
_TO_BOUNDARY = 0.95


def solve_interior_point(program: Program, gap: float = 1e-5) -> list[Answer]:
    """The last iterates on the way to a relative `gap`, newest first, for the caller to check.

    Rounding grows as the gap closes, so an earlier one may make the better certificate.
    """
    parts = [_Part(identity.at_nodes()) for identity in program.identities]
    y = np.zeros(len(program.cost))
    answers: deque[Answer] = deque(maxlen=_KEPT)
    least, stalled = np.inf, 0
    with (
        progress("Solving the SDP", unit="steps") as bar,
        suppress(np.linalg.LinAlgError, FloatingPointError),
        np.errstate(over="raise", invalid="raise", divide="raise"),
    ):
        for _ in range(_MOST_STEPS):
            imbalance = program.cost + sum(part.dual @ part.identity.linear for part in parts)
            excess = sum(part.gap() for part in parts) + abs(imbalance @ y)
            off = max(np.abs(part.identity.residual(y, part.Q)).max() for part in parts)
            excess /= 1 + abs(program.cost @ y)
            error = float(max(excess / gap, off / _FEASIBLE))
            answers.appendleft(Answer(y, [part.Q for part in parts], bool(excess < _NEARLY * gap)))
            stalled += least < _NEARLY
            if error < least:
                least, stalled = error, 0
            if error <= 1 or stalled > 3:
                break
            y = _step(parts, y, imbalance)
            bar.update()
    return list(answers)


def _step(parts: list[_Part], y: Array, imbalance: Array) -> Array:
    for part in parts:
        part.linearise(y)
    whitened = np.vstack([part.linear for part in parts])
    inverse = invert_lower(np.asarray(np.linalg.qr(whitened, mode="r")).T)

    def direction(targets: list[list[Array]], rounds: int) -> tuple[Array, float, float]:
        """Newton's step, refined against rounding, and how far each side can follow it."""
        dy = np.zeros(len(y))
        for part, target in zip(parts, targets, strict=True):
            part.aim(target)
        for _ in range(rounds):
            wanted = [part.shortfall(dy) for part in parts]
            force = imbalance + sum(part.d_dual @ part.identity.linear for part in parts)
            change = -inverse.T @ (inverse @ (force + np.concatenate(wanted) @ whitened))
            dy += change
            for part, rows in zip(parts, wanted, strict=True):
                part.correct(part.whitening.T @ (rows + part.linear @ change))
        primal, dual = np.min([part.reach() for part in parts], axis=0)
        return dy, primal, dual

    gap = sum(part.gap() for part in parts)
    _, primal, dual = direction([[-np.diag(d) for d in part.spectra] for part in parts], 1)
    centring = max(1 - min(primal, dual), 0.03) ** 2
    mean = centring * gap / sum(len(Q) for part in parts for Q in part.Q)
    rounds = 1 if gap > 0.1 else 3  # rounding matters only near the optimum
    dy, primal, dual = direction([part.corrector(mean) for part in parts], rounds)
    primal, dual = min(_TO_BOUNDARY * primal, 1), min(_TO_BOUNDARY * dual, 1)
    for part in parts:
        part.advance(primal, dual)
    return y + primal * dy


class _Part:
    """One identity's Gram matrices Q, duals and slacks S, and the step being found for them.

    dQ and dS are in scaled coordinates, in which Q and S are both diag(spectrum).
    """

    def __init__(self, identity: Identity) -> None:
        self.identity = identity
        self.dual = np.zeros(identity.count)
        self.Q = [np.eye(p.shape[1]) / 10 for _, p in identity.blocks]
        self.S = [10 * np.eye(len(Q)) for Q in self.Q]  # slacks that start too small jam

    def gap(self) -> float:
        return float(sum(np.vdot(Q, S) for Q, S in zip(self.Q, self.S, strict=True)))

    def linearise(self, y: Array) -> None:
        self.residual = self.identity.residual(y, self.Q)
        self.scalings, self.spectra, self.scaled = [], [], []
        normal = np.zeros((len(self.dual), len(self.dual)))
        for (g, p), Q, S in zip(self.identity.blocks, self.Q, self.S, strict=True):
            root = np.linalg.cholesky(Q)
            _, spectrum, turn = np.linalg.svd(np.linalg.cholesky(S).T @ root)
            self.scalings.append(root @ turn.T / np.sqrt(spectrum))
            self.spectra.append(spectrum)
            self.scaled.append((g, scaled := p @ self.scalings[-1]))
            products = scaled @ scaled.T
            products *= products
            products *= g
            products *= g[:, None]
            normal += products
        normal[np.diag_indices_from(normal)] *= 1 + 1e-14  # keeps it definite despite rounding
        self.whitening = invert_lower(np.linalg.cholesky(normal))
        self.linear = self.whitening @ self.identity.linear

    def _slack_change(self, dual: Array) -> list[Array]:
        return [
            TRACE_PRICE * np.eye(len(S)) - moments(block, dual) - S
            for block, S in zip(self.identity.blocks, self.S, strict=True)
        ]

    def aim(self, targets: list[Array]) -> None:
        """Start a step for which dQ + dS = target."""
        self.d_dual = np.zeros(len(self.dual))
        changes = zip(self.scalings, self._slack_change(self.dual), strict=True)
        self.dS = [R.T @ change @ R for R, change in changes]
        self.dQ = [target - dS for target, dS in zip(targets, self.dS, strict=True)]

    def shortfall(self, dy: Array) -> Array:
        left = self.residual + self.identity.linear @ dy - squares(self.scaled, self.dQ)
        return self.whitening @ left

    def correct(self, change: Array) -> None:
        self.d_dual += change
        for block, dQ, dS in zip(self.scaled, self.dQ, self.dS, strict=True):
            dQ += (shift := moments(block, change))
            dS -= shift

    def reach(self) -> list[float]:
        """The longest steps that keep Q and S semidefinite."""
        sizes = [np.sqrt(np.outer(d, d)) for d in self.spectra]
        lowest = [
            min(np.linalg.eigvalsh(step / size)[0] for step, size in zip(steps, sizes, strict=True))
            for steps in (self.dQ, self.dS)
        ]
        return [1 / max(-value, 0.5) for value in lowest]

    def corrector(self, mean: float) -> list[Array]:
        return [
            np.diag(mean / d - d) - (dQ @ dS + dS @ dQ) / np.add.outer(d, d)
            for d, dQ, dS in zip(self.spectra, self.dQ, self.dS, strict=True)
        ]

    def advance(self, primal: float, dual: float) -> None:
        moves = [R @ dQ @ R.T for R, dQ in zip(self.scalings, self.dQ, strict=True)]
        self.Q = [Q + primal * (move + move.T) / 2 for Q, move in zip(self.Q, moves, strict=True)]
        changes = self._slack_change(self.dual + self.d_dual)
        self.S = [S + dual * change for S, change in zip(self.S, changes, strict=True)]
        self.dual = self.dual + dual * self.d_dual
