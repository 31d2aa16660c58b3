"""Files of named arrays: MATLAB and NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from invariant.arrays import Array
from invariant.files.contents import Contents

_MATLAB_NUMBERS = (b"double", b"single", b"logical", b"int", b"uint")


def open_matlab(path: Path) -> Contents:
    import h5py
    from scipy.io import loadmat

    try:
        if h5py.is_hdf5(path):  # version 7.3
            with h5py.File(path, "r") as file:
                return _contents(list(_from_hdf5("", file)))
        stored = loadmat(path)
    except Exception as error:  # SciPy's reader fails in many ways on a damaged file
        raise ValueError("It is damaged, or is not a MATLAB file. Save it anew.") from error
    return _contents(
        [
            leaf
            for name, value in stored.items()
            if not name.startswith("__")
            for leaf in _leaves(name, value)
        ]
    )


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
    return _contents([leaf for name, value in arrays.items() for leaf in _leaves(name, value)])


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """The arrays of numbers in a variable. Cells repeat its name, and fields extend it."""
    if type(value) is not np.ndarray:  # SciPy's subclasses stand for MATLAB's own objects
        return
    if value.dtype.names:
        for field in value.dtype.names:
            yield from _leaves(f"{name}.{field}", value[field])
    elif value.dtype.kind == "O":
        for cell in value.ravel(order="F"):
            yield from _leaves(name, cell)
    elif value.dtype.kind in "biuf":
        yield name, value


def _from_hdf5(name: str, node: Any) -> Iterator[tuple[str, Array]]:
    """As `_leaves`. MATLAB stores each array transposed, and each cell as a reference."""
    if hasattr(node, "keys"):
        for field in node:
            if not field.startswith("#") and "MATLAB_sparse" not in node.attrs:
                yield from _from_hdf5(f"{name}.{field}".lstrip("."), node[field])
    elif "MATLAB_empty" in node.attrs:  # what is stored is the shape
        yield name, np.empty(0)
    elif node.dtype.kind == "O":
        for reference in node[()].ravel():
            yield from _from_hdf5(name, node.file[reference])
    elif np.bytes_(node.attrs.get("MATLAB_class", "double")).startswith(_MATLAB_NUMBERS):
        yield from _leaves(name, np.asarray(node).T)


def _contents(leaves: list[tuple[str, Array]]) -> Contents:
    variables: dict[str, list[Array]] = {}
    for name, array in leaves:
        if array.size:
            variables.setdefault(name, []).append(array)
    # Single numbers are settings, not recordings.
    names = [name for name, arrays in variables.items() if max(a.size for a in arrays) > 1]

    def pieces(index: int, role: str) -> list[Array]:
        arrays = variables[names[index]]
        if deep := [array.shape for array in arrays if array.ndim > 2]:
            raise ValueError(
                f"{names[index]} has shape {deep[0]}, which does not show which axis is time. "
                "Save each run as a matrix of its own, or use Transitions.from_trajectories."
            )
        return [array.astype(float) for array in arrays]

    return Contents(names, pieces)
