"""Files of named arrays: MATLAB, NumPy and Parquet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from invariant.arrays import Array
from invariant.files.contents import Contents, Kind, Role

Leaves = Iterator[tuple[str, Array]]
_UNREADABLE = np.full(2, None)  # stands for what only MATLAB can decode


def open_matlab(path: Path) -> Contents:
    import h5py
    from scipy.io import matlab

    try:
        if h5py.is_hdf5(path):  # version 7.3
            with h5py.File(path, "r") as file:
                return _contents(_from_hdf5("", file))
        with path.open("rb") as file:  # SciPy calls every object "None", so load them one by one
            is_old = not matlab.matfile_version(file)[0]
            parts = [("", file)] if is_old else matlab.varmats_from_mat(file)
            stored = [item for _, part in parts for item in matlab.loadmat(part).items()]
    except Exception as error:  # SciPy's reader fails in many ways on a damaged file
        raise ValueError("It is damaged, or is not a MATLAB file. Save it anew.") from error
    stored = [(v.item(0)[0].decode() if n == "None" else n, v) for n, v in stored if n[0] != "_"]
    return _contents(leaf for name, value in stored for leaf in _leaves(name, value))


def open_numpy(path: Path) -> Contents:
    try:
        with path.open("rb") as file:
            stored = np.load(file, allow_pickle=False)
            arrays = {path.stem: stored} if isinstance(stored, np.ndarray) else dict(stored)
    except Exception as error:  # as do zipfile and zlib
        raise ValueError(
            "It is damaged, or holds pickled objects, which are never loaded. "
            "Save it anew, with each run as an array of its own."
        ) from error
    return _contents(leaf for name, value in arrays.items() for leaf in _leaves(name, value))


def open_parquet(path: Path) -> Contents:
    import pandas as pd

    try:
        frame = pd.read_parquet(path)
    except (ValueError, OSError) as error:
        raise ValueError("It is damaged, or is not a Parquet file. Save it anew.") from error
    levels = [name or f"Unnamed: {k}" for k, name in enumerate(frame.index.names)]
    index, columns = frame.index.to_frame().set_axis(levels, axis=1), {**frame}
    if any(frame.index.names) or frame.index.dtype.kind in "mM":
        columns = {**index, **columns}
    elif type(frame.index) is not pd.RangeIndex:  # last, so that the columns keep their numbers
        columns |= {**index}

    def array(column: pd.Series) -> Array:
        if (kind := column.dtype.kind) in "biufmM":
            number = float if column.hasnans else None
            return column.to_numpy(f"{kind}8[ns]" if kind in "mM" else number)
        return column.astype("string").fillna("").to_numpy(object).astype(str)

    return replace(_contents((str(n), array(c)) for n, c in columns.items()), is_table=True)


def _leaves(name: str, value: Any) -> Leaves:
    """The arrays in a variable. Cells repeat its name, and fields extend it."""
    if type(value) is not np.ndarray or value.dtype.kind == "c":  # SciPy has subclasses for objects
        yield name, _UNREADABLE
    elif value.dtype.names:
        for field in value.dtype.names:
            yield from _leaves(f"{name}.{field}", value[field])
    elif value.dtype.kind == "O":
        for cell in value.ravel(order="F"):
            yield from _leaves(name, cell)
    else:  # Simulink saves a column signal as n × 1 × samples
        yield name, value.squeeze() if value.ndim > 2 else value


def _from_hdf5(name: str, node: Any) -> Leaves:
    """As `_leaves`. MATLAB stores each array transposed, and each cell as a reference."""
    if {"MATLAB_sparse", "MATLAB_object_decode"} & set(node.attrs):
        yield name, _UNREADABLE
    elif hasattr(node, "keys"):
        for field in (field for field in node if not field.startswith("#")):
            yield from _from_hdf5(f"{name}.{field}".lstrip("."), node[field])
    elif "MATLAB_empty" in node.attrs:  # what is stored is the shape
        yield name, np.empty(0)
    elif node.dtype.kind == "O":
        for reference in node[()].ravel():
            yield from _from_hdf5(name, node.file[reference])
    elif np.bytes_(node.attrs.get("MATLAB_class", "")) == b"char":
        yield name, np.array(["".join(map(chr, row)) for row in node[()].T])
    else:
        yield from _leaves(name, np.asarray(node).T)


def _contents(leaves: Iterable[tuple[str, Array]]) -> Contents:
    variables: dict[str, list[Array]] = {}
    for name, array in leaves:
        variables.setdefault(name, []).append(array)
    # Simulink's structures hold a signal in each element, where others hold a run.
    for name in [name for name in variables if name.endswith(".signals.values")]:
        struct, signals = name.removesuffix(".signals.values"), variables.pop(name)
        count = max(len(signals) // len(variables.get(f"{struct}.time", [0])), 1)
        labels = ["".join(label.ravel()) for label in variables.pop(f"{struct}.signals.label", [])]
        for k, label in enumerate((labels or [""] * count)[:count]):
            if not label or labels[:count].count(label) > 1:
                label = f"signal{k + 1}" if count > 1 else "signals.values"
            variables[f"{struct}.{label.strip('<>')}"] = signals[k::count]
    stored = [[array for array in arrays if array.size] for arrays in variables.values()]
    for arrays in stored:  # a cell array of texts has one for each sample
        if arrays and all(array.dtype.kind == "U" and array.size == 1 for array in arrays):
            arrays[:] = [np.concatenate(arrays, axis=None)]
    names, kinds = list(variables), list(map(_kind, stored, variables))

    def pieces(index: int, role: Role) -> list[Array]:
        from invariant.files.values import floats  # pandas is slow to import

        name, arrays = names[index], stored[index]
        if kinds[index] == "unreadable":
            raise ValueError(
                f"{name} is complex, sparse, or an object such as a table or datetime. Save it as "
                "real numbers, or with writetable; for no time or run, give '' (--time, --run)."
            )
        if deep := [array.shape for array in arrays if array.ndim > 2]:
            raise ValueError(
                f"{name} has shape {deep[0]}, which does not show which axis is time. "
                "Save each run as a matrix of its own, or use Transitions.from_trajectories."
            )
        return [floats(a, role, name, lambda k: f"Row {k + 1}").reshape(a.shape) for a in arrays]

    return Contents(names, kinds, pieces)


def _kind(arrays: list[Array], name: str) -> Kind:
    if max((array.size for array in arrays), default=0) <= 1 or name.endswith(".dimensions"):
        return "scalar"  # a setting, and no recording
    others: dict[str, Kind] = {"O": "unreadable", "U": "text", "S": "text", "M": "dates"}
    is_vector = all(array.size == max(array.shape, default=1) for array in arrays)
    return others.get(arrays[0].dtype.kind, "vector" if is_vector else "matrix")
