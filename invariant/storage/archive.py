"""Saved files: a NumPy archive of arrays with one JSON header, and no pickle."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from invariant.storage import schema
from invariant.writing import atomic

FORMAT = "invariant-sets"
VERSION = 2

PathLike = str | os.PathLike[str]


def write(path: PathLike, content: object) -> None:
    described, arrays = schema.encode(content)
    header = {"format": FORMAT, "version": VERSION, **described}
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
            if header["version"] == VERSION:
                return schema.decode(header, archive)
            if header["version"] < VERSION:
                from invariant.storage.format1 import migrate  # it imports all that a file may hold

                return migrate(header["content"], archive)
    except (
        ValueError,
        LookupError,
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
