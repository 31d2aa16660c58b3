"""Opening saved sets."""

from __future__ import annotations

from invariant import storage
from invariant.data import Map
from invariant.methods.estimate import Estimate
from invariant.sets import Formula


def load(path: storage.PathLike, step: Map | None = None) -> Estimate | Formula:
    """Open a set that `save` wrote. No code in the file is ever run.

    Args:
        path: The file.
        step: For an estimate that looks ahead through your map, that same map. Without it the
            summary, `inner` and `outer` work, but not `contains`, `plot` or `safe_input`.
    """
    found = storage.read(path)
    if not isinstance(found, Estimate | Formula):
        raise ValueError(f"{path} does not hold a set. Open recorded transitions with read.")
    if step is not None and isinstance(found, Estimate):
        return found._through(step)
    return found
