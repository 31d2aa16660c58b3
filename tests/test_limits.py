"""The memory guard inside containers and cluster jobs."""

from types import SimpleNamespace

import pytest

from invariant import limits

MACHINE = 10**6


@pytest.mark.parametrize(
    ("own", "files", "free"),
    [
        (None, {}, MACHINE),
        ("0::/", {"memory.max": "max", "memory.current": 5}, MACHINE),
        ("0::/", {"memory.max": 900, "memory.current": 200}, 700),
        ("0::/", {"memory.max": 900, "memory.current": 901}, 0),
        (
            "0::/job/step",
            {
                "job/step/memory.max": "max",
                "job/memory.max": 900,
                "job/memory.current": 800,
                "job/memory.stat": "anon 500\nactive_file 100\ninactive_file 200",
            },
            400,
        ),
        (
            "5:cpu:/other\n4:memory:/docker/hidden",
            {"memory/memory.limit_in_bytes": 900, "memory/memory.usage_in_bytes": 300},
            600,
        ),
    ],
)
def test_the_tightest_limit_counts(tmp_path, monkeypatch, own, files, free):
    for name, content in (files | ({"own": own} if own else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: SimpleNamespace(available=MACHINE))
    assert limits.free_memory() == free
