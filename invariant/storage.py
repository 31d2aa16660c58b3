"""Saved files: a NumPy archive of arrays with one JSON header, and no pickle."""

from __future__ import annotations

import dataclasses
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from invariant.arrays import Array
from invariant.writing import atomic

FORMAT = "invariant-sets"
VERSION = 1

PathLike = str | os.PathLike[str]
_Class = TypeVar("_Class", bound=type)
_CLASSES: dict[str, type] = {}


def storable(cls: _Class) -> _Class:
    """Allow a dataclass in saved files. Its name and fields become part of the format."""
    _CLASSES[cls.__name__] = cls
    return cls


def write(path: PathLike, content: object) -> None:
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "content": _encode(content, arrays)}
    with atomic(path) as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read(path: PathLike) -> Any:
    if not Path(path).is_file():
        raise ValueError(f"There is no file {path}. Check the path.")
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format"] != FORMAT:
                raise KeyError("format")
            if header["version"] <= VERSION:
                return _decode(header["content"], archive)
    except (
        ValueError,
        KeyError,
        TypeError,
        EOFError,
        OSError,
        RuntimeError,  # how zipfile meets flags that it does not know
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ValueError(
            f"{path} is damaged, or was not saved by invariant. Copy it again, or save it anew."
        ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, and this release reads up "
        f"to {VERSION}. Upgrade invariant-sets."
    )


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        key = f"array{len(arrays)}"
        arrays[key] = value
        return {"array": key}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, Mapping):
        return {"mapping": {key: _encode(item, arrays) for key, item in value.items()}}
    name = type(value).__name__
    if _CLASSES.get(name) is not type(value) or not dataclasses.is_dataclass(value):
        raise ValueError(
            f"Cannot save this: its {name} is your own code, and saved files hold no code. "
            "Use the built-in bases and domains, or store the set's `coefficients` yourself."
        )
    return {
        "class": name,
        "fields": {
            field.name: _encode(getattr(value, field.name), arrays)
            for field in dataclasses.fields(value)
        },
    }


def _decode(value: Any, archive: Mapping[str, Array]) -> Any:
    match value:
        case {"array": key}:
            return archive[key]
        case {"mapping": items}:
            return {key: _decode(item, archive) for key, item in items.items()}
        case {"class": name, "fields": fields}:
            return _CLASSES[name](**{key: _decode(item, archive) for key, item in fields.items()})
        case list():
            return tuple(_decode(item, archive) for item in value)
    return value
