"""From rows of samples, with their times and runs, to transitions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from invariant.arrays import Array, finite_rows
from invariant.data.rates import with_rates
from invariant.data.repeats import without_repeats
from invariant.data.resampling import resampled
from invariant.data.runs import complete_pairs, counted, stretches
from invariant.data.timing import regular_steps
from invariant.data.transitions import Transitions
from invariant.names import is_placeholder, permutation


@dataclass(frozen=True)
class Recording:
    """Samples, in order. `run` numbers their runs, and is NaN where that is missing.

    `counts_rows` marks a time that is only an index: it shows gaps, but not how long a step takes.
    """

    names: tuple[str, ...]
    x: Array
    u: Array | None
    x_next: Array | None
    time: Array | None
    run: Array
    counts_rows: bool = False

    def __getitem__(self, rows: Array) -> Recording:
        u, x_next, time = (p if p is None else p[rows] for p in (self.u, self.x_next, self.time))
        return replace(self, x=self.x[rows], u=u, x_next=x_next, time=time, run=self.run[rows])

    def table(self) -> Array:
        return np.column_stack([p for p in (self.x, self.u, self.time, self.run) if p is not None])


def in_turn(sources: Mapping[str, Recording]) -> Recording:
    """Recordings of the same signals, by where they are from, one after another."""
    recordings, (origin, first) = [], next(iter(sources.items()))
    for place, other in sources.items():
        if order := permutation(other.names, first.names):
            x_next = None if other.x_next is None else other.x_next[:, order]
            other = replace(other, names=first.names, x=other.x[:, order], x_next=x_next)
        if _form(other) != _form(first):
            raise ValueError(
                f"{origin} holds {_form(first)}, but {place} holds {_form(other)}. "
                "Give files of one kind, and name their states (--states)."
            )
        recordings.append(other)

    def stacked(field: str) -> Array | None:
        parts = [getattr(recording, field) for recording in recordings]
        return None if parts[0] is None else np.concatenate(parts)

    firsts = np.cumsum([0, *(np.nanmax(each.run, initial=0) + 1 for each in recordings[:-1])])
    run = np.concatenate([each.run + shift for each, shift in zip(recordings, firsts, strict=True)])
    x = np.concatenate([each.x for each in recordings])
    return replace(
        first, x=x, u=stacked("u"), x_next=stacked("x_next"), time=stacked("time"), run=run
    )


def _form(log: Recording) -> str:
    """What recordings must have in common to follow each other."""
    kind = "runs" if log.x_next is None else "ready pairs"
    is_named = not all(map(is_placeholder, log.names))
    states = ", ".join(log.names) if is_named else counted(log.x.shape[1], "state")
    inputs = counted(0 if log.u is None else log.u.shape[1], "input")
    clock = "" if log.time is None else " and an index" if log.counts_rows else " and a time"
    return f"{kind} of {states} with {inputs}{clock}"


def side_by_side(states: Sequence[Recording], inputs: Sequence[Recording]) -> Recording:
    """Recordings of different signals on one clock, with NaN where a signal has no sample.

    The runs are those of the first.
    """
    parts, times = [], []
    for part in (*states, *inputs):
        if (
            part.time is None
            or part.counts_rows
            or (np.diff(time := part.time[np.isfinite(part.time)]) < 0).any()
        ):
            raise ValueError(
                f"{part.names[0]} needs a time that rises throughout, to be joined with signals "
                "from other files. Name it (--time), and read runs that restart it one at a time."
            )
        parts.append(part[np.isfinite(part.time)])
        times.append(time)
    clock = np.unique(np.concatenate(times))
    tables = [np.full((len(clock), part.x.shape[1]), np.nan) for part in parts]
    for table, part, time in zip(tables, parts, times, strict=True):
        last = np.append(np.diff(time) > 0, True)
        table[np.searchsorted(clock, time[last])] = part.x[last]
    run = parts[0].run[(np.searchsorted(times[0], clock, "right") - 1).clip(0)]
    x, u = np.hstack(tables[: len(states)]), np.hstack(tables[len(states) :]) if inputs else None
    return Recording(tuple(name for part in states for name in part.names), x, u, None, clock, run)


def paired(
    recording: Recording, dt: float | None, rates: Sequence[int], opening: str, notes: Sequence[str]
) -> Transitions:
    """The pairs, in time order. Their notes go on from `opening` to say what was dropped."""
    log, notes, dropped = recording, list(notes), {}
    if log.x_next is not None:
        if dt or rates:
            raise ValueError("Ready pairs have no time to resample or take rates by. Omit both.")
        log = log[kept := complete_pairs(log.x, log.x_next, log.u)]
        dropped["with a missing value"] = int((~kept).sum())
    else:
        log, linked, step = _linked(log, dt, dropped, notes)
        x, names = log.x, log.names
        if rates:
            if step is None:
                raise ValueError("rates needs the time step. Give a time column, or dt (--dt).")
            x, names, remarks = with_rates(log.x, linked, rates, step, log.names)
            notes += remarks
        linked &= complete_pairs(x[:-1], x[1:], None if log.u is None else log.u[:-1])
        unused = ~(np.append(linked, False) | np.append(False, linked))[: len(x)]
        missing = int((unused & ~finite_rows(log.table())).sum())
        dropped["with a missing value"] = dropped.get("with a missing value", 0) + missing
        dropped["with no neighbour to pair with"] = int(unused.sum()) - missing
        start = np.flatnonzero(linked)
        log = replace(log[start], names=names, x=x[start], x_next=x[start + 1])
    reasons = " and ".join(f"{counted(n, 'row')} {why}" for why, n in dropped.items() if n)
    summary = f"{opening} and dropped {reasons or 'none'}."
    if not len(log.x) or log.x_next is None:
        raise ValueError(f"{summary} That leaves no pair: check the states, time and run columns.")
    return Transitions(log.x, log.x_next, log.u, names=log.names, notes=[summary, *notes])


def _linked(
    log: Recording, dt: float | None, dropped: dict[str, int], notes: list[str]
) -> tuple[Recording, Array, float | None]:
    """The rows run by run, which neighbours are one step apart, and that step if it is known."""
    if log.time is None:
        notes.append("No time was given, so the rows of a run count as one step apart.")
        return _without_repeats(log, linked := np.diff(log.run) == 0, notes), linked, dt
    order = np.argsort(log.run, kind="stable")  # with a clock to go by, runs may take turns
    order = order[np.isfinite(log.time + log.run)[order]]
    table = log.table()[order]
    same = (table[1:] == table[:-1]) | (np.isnan(table[1:]) & np.isnan(table[:-1]))
    dropped["with a missing value"] = len(log.x) - len(order)
    order = np.delete(order, repeats := np.flatnonzero(same.all(axis=1)))
    dropped["that the next one repeats"] = len(repeats)
    time, log = log.time[order], log[order]
    if not (linked := np.diff(log.run) == 0).any():
        return log, linked, dt
    if dt and not log.counts_rows:
        log = _without_repeats(log, linked := linked & (np.diff(time) >= 0), notes)
        return *_resampled(log, time, linked, dt, notes), dt
    linked, step, note = regular_steps(time, linked)
    notes.append(note)
    return _without_repeats(log, linked, notes), linked, dt if log.counts_rows else step


def _without_repeats(log: Recording, linked: Array, notes: list[str]) -> Recording:
    x, remarks = without_repeats(log.x, linked, log.names)
    notes += remarks
    return replace(log, x=x)


def _resampled(
    log: Recording, time: Array, linked: Array, dt: float, notes: list[str]
) -> tuple[Recording, Array]:
    u = log.x[:, :0] if log.u is None else log.u
    runs = [slice(*ends) for ends in zip(*stretches(linked), strict=True)]
    tables = [table for run in runs for table in resampled(time[run], log.x[run], u[run], dt)]
    if not tables:
        raise ValueError(
            f"No span of {dt:g} has values of all the states and inputs. Check that the times "
            "rise, that the files share a clock, and that dt is in the unit of the time column."
        )
    x, held = np.hsplit(np.concatenate(tables), [log.x.shape[1]])
    run = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    timed = np.isfinite(log.x).sum(axis=1) > 0
    recorded = sum(np.ptp(time[rows][timed[rows]]) for rows in runs if timed[rows].any())
    notes.append(
        f"Resampled every {dt:g} to {counted(len(x), 'row')} in {counted(len(tables), 'run')}, "
        f"which cover {(len(x) - len(tables)) * dt / recorded:.0%} of the recorded time."
    )
    even = Recording(log.names, x, None if log.u is None else held, None, None, run)
    return even, np.diff(run) == 0
