"""From dynamics with inputs or disturbances to closed loops: a backup policy, and adversaries."""

from invariant.policy.adjoint import Planner
from invariant.policy.backup import close_loop
from invariant.policy.trajectories import TrajectorySearch

__all__ = ["Planner", "TrajectorySearch", "close_loop"]
