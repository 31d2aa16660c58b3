import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import invariant as inv
from invariant import cores
from invariant.cores import one_blas_thread, over_blocks

DEAR = 1e6


def blas_threads():
    known = {each.filepath for each in cores._libraries().lib_controllers}
    pools = (each for each in threadpool_info() if each["filepath"] in known)
    return {each["num_threads"] for each in pools if each["user_api"] == "blas"}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 300), st.integers(1, 80), st.sampled_from([0, 1e4, DEAR]))
def test_blocks_cover_each_row_once_and_in_order(count, size, cost):
    parts = list(over_blocks(lambda rows: range(count)[rows], count, size, cost))
    assert [row for part in parts for row in part] == list(range(count))
    assert all(len(part) <= size for part in parts)


def test_work_may_share_out_work_of_its_own():
    def total(rows):
        return sum(over_blocks(lambda own: sum(range(99)[rows][own]), 99, 3, DEAR))

    assert sum(over_blocks(total, 99, 10, DEAR)) == 99 * 98 // 2


def test_threads_keep_the_callers_error_state_and_pass_errors_on():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        list(over_blocks(lambda rows: 1 / np.zeros(9)[rows], 9, 2, DEAR))


def test_the_limit_on_blas_lasts_until_its_last_user_has_finished():
    with threadpool_limits(2):
        before, first, second = blas_threads(), one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


def test_the_users_code_runs_in_the_callers_thread_only(monkeypatch):
    monkeypatch.setattr(cores, "_LEAST_WORK", 1e3)
    X, seen = inv.Box([-1, -1], [1, 1]), set()

    def step(x):
        seen.add(threading.get_ident())
        return x @ np.array([[0.5, -0.8], [0.8, 0.5]])

    def limit(x):
        seen.add(threading.get_ident())
        return x[..., 0] - 0.9

    for source in step, inv.sample(step, X, 500):
        assert inv.estimate(source, X, constraints=limit).inner.contains([0, 0])
    assert seen == {threading.get_ident()}
