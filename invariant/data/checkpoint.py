"""Sampled transitions in a file that is kept up to date, so that a stopped run can go on."""

from __future__ import annotations

import hashlib
import time
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from invariant import storage
from invariant.arrays import Array, finite_rows
from invariant.data.calls import take
from invariant.data.simulator import Simulator
from invariant.data.transitions import Transitions
from invariant.domains import Domain
from invariant.writing import WriteError

_WORK_A_SAVE = 10  # the map runs this many times as long as a save takes


@dataclass(frozen=True, eq=False)
class Samples:
    """The finished calls of one draw. `done` marks them among all that were asked for."""

    domain: Domain
    inputs: Domain | None
    draw: str
    done: Array
    x: Array
    x_next: Array
    u: Array | None = None

    def transitions(self, path: storage.PathLike) -> Transitions:
        count, asked = len(self.x), len(self.done)
        if not count:
            raise ValueError(f"{path} holds no finished call yet. Run the sampling again.")
        note = f"{path} is unfinished: it holds {count:,} of {asked:,} pairs."
        return Transitions(self.x, self.x_next, self.u, notes=[note] if count < asked else [])


def saved_samples(path: Path) -> Samples | None:
    """What `sample` wrote in this file, if invariant wrote it."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        if not {"header.npy", "array0.npy"} <= set(archive.namelist()):
            return None
    if not isinstance(saved := storage.read(path), Samples):
        raise ValueError(f"{path} holds a set, not transitions. Open it with load.")
    return saved


def run_with_checkpoint(
    simulator: Simulator,
    arguments: Sequence[Array],
    X: Domain,
    U: Domain | None,
    path: storage.PathLike,
) -> Array:
    """The map's values at `arguments`: those that `path` holds, and the rest as they are saved."""
    draw = hashlib.sha256(np.hstack(arguments).tobytes()).hexdigest()
    x_next, done = np.empty(arguments[0].shape), np.zeros(len(arguments[0]), bool)
    if Path(path).exists() and len((saved := _opened(path)).x):
        if saved.draw != draw or saved.domain.periodic != X.periodic:
            raise ValueError(
                f"{path} was sampled with other settings ({len(saved.done):,} pairs in "
                f"{saved.domain!r}). Repeat its bounds, pairs, seed and sobol, or use another file."
            )
        _require_same_map(simulator, saved, path)
        done = saved.done.copy()
        x_next[done] = saved.x_next

    def save() -> None:
        x, *u = take(arguments, done)
        storage.write(path, Samples(X, U, draw, done, x, x_next[done], *u))

    if (left := np.flatnonzero(~done)).size:
        save()  # a path that cannot be written fails before any work is done
        due = 0.0
        try:
            for rows, values in simulator.stream(*take(arguments, left), eager=True):
                x_next[left[rows]] = values
                done[left[rows]] = True
                if (start := time.monotonic()) >= due:
                    with suppress(WriteError):  # a lock may be gone by the next save
                        save()
                    due = start + (1 + _WORK_A_SAVE) * (time.monotonic() - start)
        finally:
            save()
    return x_next


def _opened(path: storage.PathLike) -> Samples:
    refusal = ValueError(
        f"{path} exists, and holds no samples that this release can go on from. "
        "Use another file, or delete it."
    )
    try:
        saved = storage.read(path)
    except ValueError as error:
        raise refusal from error
    if not isinstance(saved, Samples):
        raise refusal
    return saved


def _require_same_map(simulator: Simulator, saved: Samples, path: storage.PathLike) -> None:
    """Repeat two calls. A map's name or code would not do: mending a crash changes the code."""
    rows = np.argsort(~finite_rows(saved.x_next), kind="stable")[:2]
    arguments = take([saved.x] if saved.u is None else [saved.x, saved.u], rows)

    def same(a: Array, b: Array) -> bool:
        return np.allclose(a, b, rtol=1e-9, atol=1e-9 * saved.domain.scale)

    now = simulator(*arguments)
    # A noisy map does not even repeat itself, so a difference says nothing about it.
    if not same(now, saved.x_next[rows]) and same(now, simulator(*arguments)):
        raise ValueError(
            f"{path} was sampled from another map or time step: this one gives other values at "
            "the same states. Use another file, or delete it."
        )
