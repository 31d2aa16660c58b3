"""Writing files so that a failure loses neither the old file nor the work."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

# Seconds between attempts. On Windows, virus scanners and indexers lock a new file for a moment.
_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0, 2.0)


class WriteError(ValueError, OSError):
    """A file could not be written."""


def require_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that `atomic` would fail on, before any work is done for it."""
    with _draft(path) as (draft, target):
        # Only a trial tells: os.access knows nothing of Windows' locks and access lists.
        draft.touch()
        if target.exists():
            _patiently(lambda: target.open("r+b").close())


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that replaces `path` only once it is complete."""
    with _draft(path) as (draft, target):
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _patiently(lambda: draft.replace(target))


@contextmanager
def _draft(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """A name to write under, and the file that it is to replace.

    It is a sibling: on Windows, a file from a temporary folder keeps that folder's private rights.
    """
    try:
        target = Path(path).resolve()
        if not target.parent.is_dir():
            raise ValueError(f"Cannot write {path}: its folder does not exist. Create it first.")
        if target.exists() and not target.is_file():
            kind = "folder" if target.is_dir() else "device"
            raise ValueError(f"Cannot write {path}: it is a {kind}. Give a file name.")
        draft = target.with_name(f".{os.urandom(4).hex()}-{target.name}")
        try:
            yield draft, target
        finally:
            _patiently(lambda: draft.unlink(missing_ok=True))
    except OSError as error:
        raise WriteError(
            f"Cannot write {path}: {error.strerror or error}. Close any program that has it open, "
            "or choose another name or folder."
        ) from error


def _patiently(action: Callable[[], object]) -> None:
    for pause in _PAUSES:
        try:
            action()
        except PermissionError:
            time.sleep(pause)
        else:
            return
    action()
