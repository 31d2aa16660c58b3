import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariant as inv
from invariant import storage
from invariant.bases import Splines
from invariant.policy.laws import Greedy, Steady
from invariant.storage import schema

X = inv.Box([-1, -1], [1, 1])
HALF = inv.ClosedForm(X, Splines(np.zeros((1, 2))), [0, 1, 0, 0])


@pytest.fixture
def saved(tmp_path):
    HALF.save(tmp_path / "set.npz")
    return tmp_path / "set.npz"


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = change(arrays["header"].tobytes().decode())
    np.savez(path, **{**arrays, "header": np.frombuffer(header.encode(), np.uint8)})


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda parts: (
            st.lists(parts).map(tuple)
            | st.dictionaries(st.sampled_from(["array", "class", "mapping", "é"]), parts)
        ),
        max_leaves=8,
    )
)
def test_plain_values_come_back(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "value.npz"
    storage.write(path, value)
    assert storage.read(path) == value


def test_the_file_has_the_name_given_and_no_pickle(tmp_path):
    HALF.save(tmp_path / "mine.set")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.set"]
    with np.load(tmp_path / "mine.set", allow_pickle=False) as archive:
        assert json.loads(dict(archive)["header"].tobytes())["version"] == 2


def test_a_file_of_the_first_format_still_opens():
    """It holds v = z₂ + s·log s − 0.25, with one centre, on a cylinder with an obstacle."""
    found = inv.load(Path(__file__).with_name("format-1.npz"))
    assert found.value([[3, 0], [9, 4]]) == pytest.approx([-0.25, 2 + 4 * np.log(4) - 0.25])
    assert found.contains([[3, 0], [3, -1], [3, 1.9]]).tolist() == [True, False, False]
    assert found.names == ("heading", "height")


def test_only_the_optional_fields_may_be_left_out():
    entries, arrays = schema.encode(Greedy(Steady(np.ones(2)), np.eye(2), 3.0))
    del entries["objects"][-1]["reach"]
    assert schema.decode(entries, arrays).reach == 1
    del entries["objects"][-1]["options"]
    with pytest.raises(KeyError):
        schema.decode(entries, arrays)


def test_the_schema_is_the_documented_one():
    page = (Path(__file__).parents[1] / "docs" / "format.md").read_text(encoding="utf-8")
    rows = [line.replace("`", "").split(" | ") for line in page.split("| Kind |")[1].splitlines()]
    documented = {row[0][2:]: row[2][:-2].split(", ") for row in rows[2:]}
    assert documented == {kind: list(schema.fields(kind)) for kind in schema.KINDS}


def test_a_truncated_file_is_refused(saved):
    whole = saved.read_bytes()
    for length in range(0, len(whole), 37):
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged"):
            inv.load(saved)


def test_a_flipped_byte_never_gives_another_set(saved):
    whole, x, outcomes = saved.read_bytes(), X.sample(5), set()
    for at in range(0, len(whole), 3):
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            outcomes.add(np.array_equal(inv.load(saved).value(x), x[:, 0]))
        except ValueError as error:
            outcomes.add("damaged" in str(error))
    assert outcomes == {True}


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"t,x\n0,1\n"),
        lambda file: np.save(file, np.zeros(3)),
        lambda file: np.savez(file, x=np.zeros(3)),
        lambda file: np.savez(file, header=np.array([{}], object)),
        lambda file: np.savez(file, header=np.frombuffer(b'{"format": "other"}', np.uint8)),
        lambda file: pickle.dump(HALF, file),
    ],
)
def test_a_foreign_file_is_refused(saved, write):
    with saved.open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match="not saved by invariant"):
        inv.load(saved)


def test_an_unknown_class_is_refused(saved):
    rewrite(saved, lambda header: header.replace('"splines"', '"other"'))
    with pytest.raises(ValueError, match="not saved by invariant"):
        inv.load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved):
    rewrite(saved, lambda header: json.dumps({**json.loads(header), "version": 3}))
    with pytest.raises(ValueError, match=r"version 3.*Upgrade"):
        inv.load(saved)


def test_a_failed_write_leaves_the_old_file(saved, monkeypatch):
    def interrupted(file, **arrays):
        file.write(b"half of a file")
        raise KeyboardInterrupt

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        HALF.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_bad_paths_are_explained(tmp_path):
    with pytest.raises(ValueError, match="no file"):
        inv.load(tmp_path / "none.npz")
    with pytest.raises(ValueError, match="folder does not exist"):
        HALF.save(tmp_path / "none" / "set.npz")
    with pytest.raises(ValueError, match="is a folder"):
        HALF.save(tmp_path)


def test_the_users_code_is_not_saved(tmp_path):
    features = inv.Custom(np.sin).bind(X, np.random.default_rng(0))
    with pytest.raises(ValueError, match="your own code"):
        inv.ClosedForm(X, features, [1, 1]).save(tmp_path / "set.npz")
    assert not list(tmp_path.iterdir())
