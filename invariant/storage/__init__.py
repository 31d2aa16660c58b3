"""Saved files. docs/format.md describes them."""

from invariant.storage.archive import PathLike, read, write

__all__ = ["PathLike", "read", "write"]
