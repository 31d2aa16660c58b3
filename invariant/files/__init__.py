"""Recorded transitions from CSV, Parquet, MATLAB and NumPy files."""

from invariant.files.reading import read

__all__ = ["read"]
