"""Slow maps on joblib's own processes and on a Dask cluster."""

import os
import threading
import time

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib.externals.loky import get_reusable_executor

import invariant as inv
from systems import julia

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


def test_estimates_and_audits_do_not_depend_on_the_workers(monkeypatch):
    for threshold in ("_SECONDS_TO_START", "_SECONDS_TO_SEND"):
        monkeypatch.setattr(f"invariant.data.simulator.{threshold}", 0)
    monkeypatch.setattr("invariant.data.simulator._SECONDS_TO_SHARE", 1e-4)
    threads, outcomes, x = set(), [], julia.domain.sample(2000)

    def step(x):
        threads.add(threading.get_ident())
        return julia(x)

    with joblib.parallel_config(backend="threading"):
        for workers in (1, 2):
            result = inv.estimate(step, julia.domain, workers=workers)
            outcomes.append([result.horizon, result.contains(x).tolist()])
            assert (len(threads) > 1) == (workers > 1)
            threads.clear()
            disc = inv.bellman_lp(julia, julia.domain, basis=inv.Polynomial(4), pairs=1000)
            report = inv.validate(disc, step, workers=workers, horizon=20)
            outcomes[-1] += [report.excess, report.missed]
            assert (len(threads) > 1) == (workers > 1)
            threads.clear()
    assert outcomes[0] == outcomes[1]


def test_workers_start_without_a_standard_error(monkeypatch):
    get_reusable_executor().shutdown()
    monkeypatch.setattr("sys.stderr", None)
    assert processes_used(inv.sample(slow_map(), SQUARE, PAIRS, workers=2))
