"""Slow maps on joblib's own processes and on a Dask cluster."""

import os
import time

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster

import invariant as inv

SQUARE = inv.Box([-1, -1], [1, 1])
PAIRS = 120  # over a second of work, which is worth sharing


def slow_map(in_worker=lambda: None):
    """Halves the first state, and gives the process that did so as the second."""
    parent = os.getpid()

    def step(x):
        half = float(x[0]) / 2
        time.sleep(0.01)
        if os.getpid() != parent:
            in_worker()
        return [half, os.getpid()]

    return step


def processes_used(data):
    np.testing.assert_array_equal(data.x, inv.sample(np.sin, SQUARE, PAIRS).x)
    np.testing.assert_array_equal(data.x_next[:, 0], data.x[:, 0] / 2)
    return set(data.x_next[:, 1]) - {os.getpid()}


def test_workers_give_the_pairs_that_one_process_gives():
    assert processes_used(inv.sample(slow_map(), SQUARE, PAIRS, workers=2))


def test_the_same_call_runs_on_a_dask_cluster():
    with (
        LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        used = processes_used(inv.sample(slow_map(), SQUARE, PAIRS, workers=2))
        assert used
        assert used <= set(client.run(os.getpid).values())


@pytest.mark.parametrize(
    ("fault", "message"),
    [(lambda: 1 / 0, r"ZeroDivisionError.* at x = \["), (lambda: os._exit(1), "worker died")],
    ids=["raises", "dies"],
)
def test_a_failed_worker_is_reported_and_the_run_goes_on(tmp_path, fault, message):
    path = tmp_path / "pairs.npz"
    with pytest.raises(inv.MapError, match=message):
        inv.sample(slow_map(fault), SQUARE, PAIRS, workers=2, checkpoint=path)
    assert 0 < len(inv.read(path)) < PAIRS
    assert not processes_used(inv.sample(slow_map(), SQUARE, PAIRS, checkpoint=path))
