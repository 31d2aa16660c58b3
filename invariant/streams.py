"""Standard output and error, as redirects, consoles and the user's own code leave them."""

from __future__ import annotations

import io
import os
import sys
from contextlib import AbstractContextManager, redirect_stdout


def supply_missing_streams() -> None:
    """Stand in for streams that are None, as under pythonw or in a service."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            sink = os.open(os.devnull, os.O_WRONLY)
            os.set_inheritable(sink, True)  # it takes the closed descriptor, which workers need too
            setattr(sys, name, os.fdopen(sink, "w", encoding="utf-8"))


def prepare_streams() -> None:
    """Make any text printable, by escaping what an encoding cannot hold."""
    supply_missing_streams()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def output_to_stderr() -> AbstractContextManager[object]:
    """Divert whatever is printed: by Python, by compiled code, or by child processes."""
    stream = sys.__stdout__
    if stream and stream is sys.stdout:  # otherwise a caller has put its own in place
        # C and Fortran hold back output until the process ends, so the descriptor stays diverted,
        # and sys.stdout moves to a copy of it.
        stream.flush()
        copy = os.dup(stream.fileno())
        sys.stdout = os.fdopen(copy, "w", encoding=stream.encoding, errors=stream.errors)
        os.dup2((sys.__stderr__ or sys.stderr).fileno(), stream.fileno())
    return redirect_stdout(sys.stderr)
