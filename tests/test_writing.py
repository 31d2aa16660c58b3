"""Writing files where other programs hold locks, as they do on Windows."""

import errno
from pathlib import Path

import numpy as np
import pytest

import invariant as inv
from invariant import writing


@pytest.fixture
def lock(monkeypatch):
    """Make the attempts to replace a file fail if their numbers, from 0, are among those given."""
    replace, attempts = Path.replace, []
    monkeypatch.setattr(writing.time, "sleep", lambda _: None)

    def during(locked):
        def guarded(draft, target):
            attempts.append(draft)
            if len(attempts) - 1 in locked:
                raise PermissionError(errno.EACCES, "Access is denied")
            return replace(draft, target)

        monkeypatch.setattr(Path, "replace", guarded)
        return attempts

    return during


def test_a_brief_lock_is_waited_out_by_a_sibling_file(tmp_path, lock):
    drafts = lock(range(3))
    with writing.atomic(tmp_path / "a") as file:
        file.write(b"new")
    assert (tmp_path / "a").read_bytes() == b"new"
    assert {draft.parent for draft in drafts} == {tmp_path.resolve()}


def test_a_lasting_lock_is_explained_and_leaves_the_old_file(tmp_path, lock):
    lock(range(100))
    (path := tmp_path / "a").write_bytes(b"old")
    with pytest.raises(ValueError, match="Close any program"), writing.atomic(path) as file:
        file.write(b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_sampling_goes_on_past_a_save_that_fails(tmp_path, lock):
    attempts = lock(range(1, len(writing._PAUSES) + 2))
    X = inv.Box(0, 1)
    inv.sample(lambda x: x / 2, X, 50, checkpoint=tmp_path / "pairs.npz")
    np.testing.assert_array_equal(inv.read(tmp_path / "pairs.npz").x_next, X.sample(50) / 2)
    assert len(attempts) > len(writing._PAUSES) + 2


def test_the_trial_of_a_path_leaves_no_trace(tmp_path):
    (tmp_path / "old").write_bytes(b"old")
    writing.require_writable(tmp_path / "old")
    writing.require_writable(tmp_path / "new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_name_that_the_system_refuses_fails_the_trial(tmp_path):
    with pytest.raises(ValueError, match="Cannot write"):
        writing.require_writable(tmp_path / ("a" * 300))
