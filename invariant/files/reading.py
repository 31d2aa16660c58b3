"""`read`: from files to transitions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from invariant import storage
from invariant.arrays import whole_number
from invariant.data import Transitions
from invariant.data.checkpoint import saved_samples
from invariant.data.recording import Recording, in_turn, paired, side_by_side
from invariant.data.runs import counted, time_step
from invariant.files.assembly import assemble
from invariant.files.contents import Contents, listing
from invariant.files.roles import Roles, complete_roles
from invariant.files.variables import open_matlab, open_numpy, open_parquet
from invariant.names import Key, plain, positions

Keys = Key | Sequence[Key] | None
_OPENERS = {".mat": open_matlab, ".npz": open_numpy, ".npy": open_numpy}
_OPENERS |= {".parquet": open_parquet, ".pq": open_parquet}


def read(
    paths: storage.PathLike | Iterable[storage.PathLike],
    *,
    states: Keys = None,
    inputs: Keys = None,
    time: Keys = None,
    run: Keys = None,
    next_states: Keys = None,
    rates: Keys = None,
    dt: float | None = None,
    dim: int | None = None,
) -> Transitions:
    """Transitions from text tables, workbooks, Parquet, MATLAB, NumPy, or what `sample` wrote.

    Give columns by name or by number from 0, and variables by name; `Y[1]` is a column of Y.
    The result's `notes` say what was read and dropped.

    Args:
        paths: One file or many. No pair spans two.
        states: By default, all the numbers that have no other role. Matrices that each hold all
            the states are further runs.
        inputs: Those in a row act from that row to the next.
        time: Gaps and restarts in it split the runs. By default t, time or dates; [] for none.
        run: Labels that tell runs apart. By default run, episode or trial; [] for none.
        next_states: The successors, if each row is a ready pair. By default, as in `angle_next`.
        rates: States whose rates of change to append as further states.
        dt: Resample to this step, and join files of different signals by their time.
        dim: The number of states, with the rates. It can settle what a matrix's shape leaves open.
    """
    files = [Path(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not files or len({file.resolve() for file in files}) < len(files):
        raise ValueError("Give at least one file, and each file once.")
    given = Roles(*map(_keys, (states, inputs, next_states, time, run)))
    derived = [str(key) for key in _keys(rates) or ()]
    dim = None if dim is None else whole_number(dim, "dim", len(derived) + 1) - len(derived)
    dt = None if dt is None else time_step(dt)
    sources = dict(source for file in files for source in _opened(file, given))
    tables = {place: source for place, source in sources.items() if isinstance(source, Contents)}
    notes: list[str] = []
    signals = [*given.states, *(given.inputs or ())] if given.states and len(tables) > 1 else []
    if any(len({not table.locate(key) for table in tables.values()}) > 1 for key in signals):
        recording = _joined(tables, given, dt, notes)
    else:
        recording = in_turn({at: _recorded(at, s, given, dim, notes) for at, s in sources.items()})
    if len(given.states or ()) == len(recording.names):  # a rate may name a state as `states` does
        names = dict(zip(map(str, given.states or ()), recording.names, strict=True))
        derived = [names.get(key, key) for key in derived]
    axes = positions(derived, recording.names, "rates", numbered=False)
    opening = f"Read {counted(len(recording.x), 'row')} from {counted(len(files), 'file')}"
    return paired(recording, dt, axes, opening, list(dict.fromkeys(notes)))


def _keys(keys: Keys) -> list[Key] | None:
    if isinstance(keys, Key):
        return [] if keys == "" else [keys]
    return None if keys is None else list(keys)


@contextmanager
def _at(place: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error


def _opened(path: Path, given: Roles) -> list[tuple[str, Contents | Transitions]]:
    if not path.is_file():
        raise ValueError(f"There is no file {path}. Check the path.")
    suffix, wanted = path.suffix.lower(), [str(key) for key in given.all_keys()]
    if saved := saved_samples(path):
        if wanted:
            raise ValueError(f"{path} was written by sample, so it has no columns to name.")
        return [(str(path), saved.transitions(path))]
    with _at(path):
        if suffix in _OPENERS:
            return [(str(path), _OPENERS[suffix](path))]
        from invariant.files.tables import open_text, open_workbook  # pandas is slow to import

        if suffix not in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            return [(str(path), open_text(path, wanted))]
        return [(f"{path}, sheet {n}", table) for n, table in open_workbook(path, wanted).items()]


def _recorded(
    place: str, source: Contents | Transitions, given: Roles, dim: int | None, notes: list[str]
) -> Recording:
    if isinstance(source, Transitions):
        notes += source.notes
        return Recording((), source.x, source.u, source.x_next, None, np.zeros(len(source)))
    with _at(place):
        roles = complete_roles(given, source, dim)
        notes += _described(roles, source)
        return assemble(source, roles, dim)


def _joined(
    tables: dict[str, Contents], given: Roles, dt: float | None, notes: list[str]
) -> Recording:
    """Files that each hold some of the states and inputs."""
    parts: dict[Key, Recording] = {}
    roles = [given.states or (), given.inputs or ()]
    for key in (*roles[0], *roles[1]):
        places = [place for place, table in tables.items() if table.locate(key)]
        if len(places) != 1 or not dt:
            raise ValueError(
                f"The files hold different signals, and {key} is in {listing(places) or 'none'}. "
                "Check the names. To join files by time, keep each signal in one, and give --dt."
            )
    for place, table in tables.items():
        own = Roles(*(ks and ([*filter(table.locate, ks)] or None) for ks in vars(given).values()))
        signals = [*(own.states or ()), *(own.inputs or ())]
        with _at(place):
            alone = replace(own, states=signals or roles[0], inputs=None, next_states=[])
            alone = complete_roles(alone, table, None)
            parts |= {key: assemble(table, replace(alone, states=[key]), None) for key in signals}
        notes += _described(replace(alone, states=own.states, inputs=own.inputs), table)
    return side_by_side(*([parts[key] for key in keys] for keys in roles))


def _described(roles: Roles, contents: Contents) -> list[str]:
    def named(key: Key) -> str:
        index, part = contents.find(key)
        return contents.names[index] + ("" if part is None else f"[{part}]")

    used = {contents.find(key)[0] for key in roles.all_keys()}
    parts = {role: [named(key) for key in keys or ()] for role, keys in vars(roles).items()}
    parts["unused"] = [name for k, name in enumerate(contents.names) if name and k not in used]
    text = "; ".join(f"{plain(role)}: {listing(names)}" for role, names in parts.items() if names)
    return [f"{text[0].upper()}{text[1:]}.", *contents.notes]
