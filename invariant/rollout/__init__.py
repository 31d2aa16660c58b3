"""Deciding whether a state stays in X by following its orbit."""

from invariant.rollout.lookahead import Lookahead, look_ahead
from invariant.rollout.loop import Feedback, Loop
from invariant.rollout.orbits import exit_times, follow
from invariant.rollout.terminal import TerminalSet
from invariant.rollout.value import Rollout

__all__ = [
    "Feedback",
    "Lookahead",
    "Loop",
    "Rollout",
    "TerminalSet",
    "exit_times",
    "follow",
    "look_ahead",
]
