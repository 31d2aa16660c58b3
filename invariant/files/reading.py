"""`read`: from files to transitions."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from invariant import storage
from invariant.arrays import Array, finite_rows, whole_number
from invariant.data import Transitions
from invariant.data.checkpoint import Samples
from invariant.data.runs import complete_pairs, counted
from invariant.files.contents import Contents, Key, plain
from invariant.files.recording import Recording, assemble
from invariant.files.roles import Roles, complete_roles
from invariant.files.timing import regular_steps
from invariant.files.variables import open_matlab, open_numpy

Keys = Key | Sequence[Key] | None


def read(
    paths: storage.PathLike | Iterable[storage.PathLike],
    *,
    states: Keys = None,
    inputs: Keys = None,
    time: Keys = None,
    run: Keys = None,
    next_states: Keys = None,
    dim: int | None = None,
) -> Transitions:
    """Transitions from text tables, Parquet, MATLAB or NumPy files, or files that `sample` wrote.

    Give columns by name or by number from 0, and variables by name; `Y[1]` is a column of Y.
    The result's `notes` say what was read and dropped.

    Args:
        paths: One file or many. No pair spans two.
        states: By default, all that has no other role. Matrices that each hold all the states
            are further runs.
        inputs: Those in a row act from that row to the next.
        time: Gaps and restarts in it split the runs. By default a column called t or time;
            [] for none.
        run: Labels that tell runs apart. By default a column called run, episode, trajectory or
            trial; [] for none.
        next_states: The successors, if each row is a ready pair. By default, those named as the
            states are, with `_next`.
        dim: The number of states, which can settle what a matrix's shape leaves open.
    """
    files = [Path(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not files or len({file.resolve() for file in files}) < len(files):
        raise ValueError("Give at least one file, and each file once.")
    roles = Roles(*map(_keys, (states, inputs, next_states, time, run)))
    dim = None if dim is None else whole_number(dim, "dim")
    recordings, notes = zip(*(_recording(file, roles, dim) for file in files), strict=True)
    for file, other in zip(files, recordings, strict=True):
        if (mine := _form(other)) != (first := _form(recordings[0])):
            raise ValueError(
                f"{files[0]} holds {first}, but {file} holds {mine}. "
                "Give files of one kind, and name their states (--states)."
            )
    return _paired(recordings, list(dict.fromkeys(note for own in notes for note in own)))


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


def _keys(keys: Keys) -> list[Key] | None:
    if keys is None:
        return None
    return [keys] if isinstance(keys, str | int) else list(keys)


def _recording(path: Path, given: Roles, dim: int | None) -> tuple[Recording, Sequence[str]]:
    if not path.is_file():
        raise ValueError(f"There is no file {path}. Check the path.")
    if saved := saved_samples(path):
        if given.all_keys():
            raise ValueError(f"{path} was written by sample, so it has no columns to name.")
        data = saved.transitions(path)
        return Recording((), data.x, data.u, data.x_next, None, np.zeros(len(data))), data.notes
    try:
        contents = _opened(path, [str(key) for key in given.all_keys()])
        roles = complete_roles(given, contents, dim)
        if contents.blank_line and not (roles.time or roles.run or roles.next_states):
            raise ValueError(
                f"Line {contents.blank_line} is blank or a comment, and may or may not end a run. "
                "Remove such lines, or name a time or run column (--time, --run)."
            )
        return assemble(contents, roles, dim), [_described(roles, contents), *contents.notes]
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _opened(path: Path, wanted: list[str]) -> Contents:
    suffix = path.suffix.lower()
    if suffix == ".mat":
        return open_matlab(path)
    if suffix in (".npz", ".npy"):
        return open_numpy(path)
    from invariant.files.tables import open_parquet, open_text  # pandas is slow to import

    return open_parquet(path) if suffix in (".parquet", ".pq") else open_text(path, wanted)


def _described(roles: Roles, contents: Contents) -> str:
    def named(key: Key) -> str:
        index, part = contents.find(key)
        return contents.names[index] + ("" if part is None else f"[{part}]")

    used = {contents.find(key)[0] for key in roles.all_keys()}
    parts = {role: [named(key) for key in keys or ()] for role, keys in vars(roles).items()}
    parts["unused"] = [name for k, name in enumerate(contents.names) if name and k not in used]
    text = "; ".join(
        f"{plain(role)}: {', '.join(names[:12])}{', …' * (len(names) > 12)}"
        for role, names in parts.items()
        if names
    )
    return f"{text[0].upper()}{text[1:]}."


def _form(recording: Recording) -> str:
    """What files must have in common to be read together."""
    kind = "runs" if recording.x_next is None else "ready pairs"
    states = ", ".join(map(plain, recording.names)) or f"{recording.x.shape[1]} states"
    inputs = counted(0 if recording.u is None else recording.u.shape[1], "input")
    return f"{kind} of {states} with {inputs}{'' if recording.time is None else ' and a time'}"


def _paired(recordings: Sequence[Recording], notes: list[str]) -> Transitions:
    def joined(field: str) -> Array | None:
        parts = [getattr(recording, field) for recording in recordings]
        return None if parts[0] is None else np.concatenate(parts)

    x, run = (np.concatenate([getattr(r, field) for r in recordings]) for field in ("x", "run"))
    u, x_next, time = joined("u"), joined("x_next"), joined("time")
    rows, start = len(x), np.arange(len(x))
    if x_next is None:
        file = np.repeat(np.arange(len(recordings)), [len(r.x) for r in recordings])
        order = start
        if time is not None:  # with a clock to go by, runs may take turns and rows may be empty
            order = np.lexsort((run, file))
            order = order[np.isfinite(time[order])]
        linked = (np.diff(run[order]) == 0) & (np.diff(file[order]) == 0)
        if time is not None and linked.any():
            linked, note = regular_steps(time[order], linked)
            notes.append(note)
        elif time is None:
            notes.append("No time was given, so the rows of a run count as one step apart.")
        start, x_next = order[:-1][linked], x[order[1:][linked]]
        used = np.zeros(rows, bool)
        kept = complete_pairs(x[start], x_next, None if u is None else u[start])
        used[start[kept]] = used[order[1:][linked][kept]] = True
    else:
        used = kept = complete_pairs(x, x_next, u)
    columns = np.column_stack([part for part in (x, u, time, run) if part is not None])
    missing = ~used & ~finite_rows(columns) if used is not kept else ~used
    reasons = {"with a missing value": missing, "with no neighbour to pair with": ~used & ~missing}
    dropped = " and ".join(
        f"{counted(int(rows.sum()), 'row')} {why}" for why, rows in reasons.items() if rows.any()
    )
    summary = f"Read {counted(rows, 'row')} from {counted(len(recordings), 'file')}"
    summary += f" and dropped {dropped or 'none'}."
    if not kept.any():
        raise ValueError(f"{summary} That leaves no pair: check the states, time and run columns.")
    start = start[kept]
    return Transitions(
        x[start],
        x_next[kept],
        None if u is None else u[start],
        names=recordings[0].names,
        notes=[summary, *notes],
    )
