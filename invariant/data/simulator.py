"""Running the user's map over many states: in blocks, and on workers if it is slow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from invariant.arrays import Array, blocks, whole_number
from invariant.data.caller import SPOT_CHECKS, Caller
from invariant.data.calls import Map, MapError, take
from invariant.data.python_control import as_map
from invariant.progress import progress
from invariant.streams import supply_missing_streams

__all__ = ["Map", "MapError", "Simulator"]

_SECONDS_A_BLOCK = 0.25  # of a slow map: often enough for a progress bar or a checkpoint
_SECONDS_TO_START = 1.0  # about what starting the workers costs
_SECONDS_TO_SHARE = 0.05  # less work than this is done before running workers would answer
_SECONDS_TO_SEND = 2e-6  # a state: a faster map gains nothing from workers
_WORTH_A_TRIAL = 100  # states: enough to repay the calls that trying a batch may waste


class Simulator:
    """The user's map, as a function of rows (K, n) and further rows such as inputs.

    The map may take one state or many: see `Caller`. Rows that overflow come back as inf.

    Args:
        step: The map, or a discrete python-control system.
        workers: How many joblib workers share a slow map.
        frugal: Spend no calls on finding a faster way to call the map.
    """

    def __init__(self, step: Map, workers: int = 1, *, frugal: bool = False) -> None:
        self.step = as_map(step)
        self.workers = whole_number(workers, "workers")
        self._caller = Caller(self.step, frugal)
        self._pace = np.inf  # seconds a state in the latest block
        self._quickest = np.inf  # seconds of any block, which bounds the map's fixed cost

    @property
    def calls(self) -> int:
        """How many states the map has been called on, checks included."""
        return self._caller.calls

    @property
    def seconds(self) -> float:
        """The time spent in the map, summed over the workers."""
        return self._caller.seconds

    @property
    def seconds_a_state(self) -> float:
        return self._caller.seconds / (self._caller.calls or 1)

    def __call__(self, x: Array, *others: Array) -> Array:
        count, caller = len(x), self._caller
        if count <= 8 * caller.calls and count * caller.seconds <= _SECONDS_TO_SHARE * caller.calls:
            return caller((x, *others))
        result = np.empty(x.shape)
        for rows, values in self.stream(x, *others):
            result[rows] = values
        return result

    def stream(self, *arguments: Array, eager: bool = False) -> Iterator[tuple[slice, Array]]:
        """Rows and the map's values there, as they finish. `eager` holds back no finished call."""
        count, done = len(arguments[0]), 0
        with progress("Calling the map", count) as bar:
            while done < count and not self._is_worth_sharing(count - done):
                size = 1 if eager and self._caller.one_by_one else self._block(count - done)
                rows = slice(done, done := min(done + size, count))
                before = self.seconds
                values = self._caller(take(arguments, rows))
                self._pace = (self.seconds - before) / len(values)
                self._quickest = min(self._quickest, self.seconds - before)
                bar.update(len(values))
                yield rows, values
            if done < count:
                for rows, values in self._share(arguments, done):
                    bar.update(len(values))
                    yield rows, values

    def _block(self, left: int) -> int:
        """As many states as take a moment, but not far more than have been timed."""
        if not self.calls:
            return 1
        moment, least = _SECONDS_A_BLOCK, 1
        if self._wants_trial(left):
            least = SPOT_CHECKS + 1 + self.calls % 2  # two sizes, as a square batch proves nothing
        elif self._caller.settled and not self._caller.one_by_one and self._quickest < np.inf:
            moment = max(moment, 4 * self._quickest)  # spread a fixed cost over many states
        pace = max(min(self._pace, self.seconds_a_state), 1e-9)
        return max(least, int(min(moment / pace, 8 * self.calls)))

    def _wants_trial(self, left: int) -> bool:
        return not self._caller.settled and left >= _WORTH_A_TRIAL

    def _is_worth_sharing(self, left: int) -> bool:
        if self.workers == 1 or left == 1 or self._wants_trial(left):
            return False
        pace = min(self._pace, self.seconds_a_state)
        return (
            pace > _SECONDS_TO_SEND
            and min(self.seconds, left * pace) > _SECONDS_TO_SHARE
            and self.seconds + left * pace > _SECONDS_TO_START
        )

    def _share(self, arguments: Sequence[Array], start: int) -> Iterator[tuple[slice, Array]]:
        from joblib import Parallel, delayed

        supply_missing_streams()  # joblib flushes them
        left = len(arguments[0]) - start
        rounds = -(-left // (self.workers * self._block(left)))  # whole rounds leave no one idle
        parts = (
            slice(start + part.start, start + part.stop)
            for part in blocks(left, -(-left // (self.workers * rounds)))
        )
        caller = self._caller.fork()
        jobs = (delayed(_work)(caller, rows, take(arguments, rows)) for rows in parts)
        pool = Parallel(
            self.workers, return_as="generator_unordered", batch_size=1, max_nbytes=None
        )
        try:
            for rows, values, calls, seconds in pool(jobs):
                self._caller.calls += calls
                self._caller.seconds += seconds
                yield rows, values
        except MapError:
            raise
        except Exception as error:  # each back end has its own errors
            raise MapError(
                f"A worker died, or the map could not be sent to it ({type(error).__name__}). "
                "Run again, or use one worker to see whether the map itself crashes."
            ) from error


def _work(
    caller: Caller, rows: slice, arguments: Sequence[Array]
) -> tuple[slice, Array, int, float]:
    """A worker makes the same checks as the main process, so it comes to the same values."""
    own = caller.fork()  # threads share the one that was sent
    return rows, own(arguments), own.calls, own.seconds
