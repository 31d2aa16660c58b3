"""Using several cores: threads share blocks of rows, and BLAS keeps to one thread in each.

The products in a look-ahead are too small for BLAS's own threads, which then only wait for each
other, and for many times longer if another program takes a core.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from invariant.arrays import blocks

T = TypeVar("T")

_THREADS = min(os.cpu_count() or 1, 4)  # more would only queue for the interpreter's lock
_LEAST_WORK = 1e6  # nanoseconds a block and step: shorter array operations hardly let go of it

_libraries = cache(ThreadpoolController)  # finding them takes milliseconds
_in_a_thread = ContextVar("in_a_thread", default=False)
_lock, _limit, _users = threading.Lock(), ExitStack(), set[object]()

# glibc keeps freed memory for reuse only up to the largest block that it has seen freed, at most
# 32 MB. Until then each step of a look-ahead waits for fresh pages, and can take twice as long.
np.empty(30 * 2**20, np.uint8)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so it is lifted only when its last user has finished."""
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users.add(user := object())
    try:
        yield
    finally:
        with _lock:
            _users.remove(user)
            if not _users:
                _limit.close()


def over_blocks(work: Callable[[slice], T], count: int, size: int, cost: float) -> Iterator[T]:
    """work(rows) for each block of up to `size` rows, in order. The cores do not change the blocks.

    `cost` is the nanoseconds for a row in one step of the work, or 0 if it calls the user's code,
    which need not be safe for threads.
    """
    if count * cost < 2 * _LEAST_WORK or _in_a_thread.get():
        yield from map(work, blocks(count, size))
        return
    pairs, context = -(-count // (2 * size)), copy_context()  # it holds NumPy's error state
    parts = blocks(count, -(-count // (2 * pairs)))
    context.run(_in_a_thread.set, True)
    with one_blas_thread():
        yield from _threads(os.getpid()).map(lambda rows: context.copy().run(work, rows), parts)


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """A pool for each process, as a forked one inherits no threads."""
    return ThreadPoolExecutor(_THREADS, "invariant")
