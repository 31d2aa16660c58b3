"""Text tables as people and programs write them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariant as inv

ROWS = [f"{k / 10},{k + 0.5},{-k - 0.25},{k % 2}" for k in range(8)]
HEADER = "time,angle,rate,torque"
CLEAN = "\n".join([HEADER, *ROWS, ""])
STATES = np.c_[np.arange(8) + 0.5, -np.arange(8) - 0.25]
ROLES = {"states": ["angle", "rate"], "inputs": "torque"}


@pytest.fixture
def read(tmp_path):
    def read(text, **roles):
        (path := tmp_path / "log.csv").write_bytes(text.encode())
        return inv.read(path, **roles)

    return read


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "double spaced": CLEAN.replace("\n", "\r\r\n"),
    "blank row": CLEAN.replace("\n0.3", "\n\n0.3"),
    "empty cells": CLEAN.replace("\n0.3", "\n,,,\n0.3"),
    "title": "Rig 2, Monday\n\n" + CLEAN,
    "comment": "# step: 0.1 s\n" + CLEAN,
    "header as comment": "# " + CLEAN,
    "units": CLEAN.replace("torque\n", "torque\ns,rad,rad/s,Nm\n"),
    "capitals": CLEAN.upper(),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "minus sign": CLEAN.replace("-", "−"),
    "index": "\n".join(["," + HEADER, *(f"{k},{row}" for k, row in enumerate(ROWS))]),
    "dates": CLEAN.replace("\n0.", "\n2030-01-31 12:00:00."),
    "clock": CLEAN.replace("\n0.", "\n12:00:00."),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_pairs(read, spelling):
    data = read(SPELLINGS[spelling], **ROLES)
    np.testing.assert_array_equal(data.x, STATES[:-1])
    np.testing.assert_array_equal(data.x_next, STATES[1:])
    assert data.u.ravel().tolist() == [0, 1, 0, 1, 0, 1, 0]
    assert "The time step is 0.1." in data.notes


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    rows=st.lists(st.tuples(*[st.floats(-1e30, 1e30)] * 2), min_size=2, max_size=12),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", " .", "|."]),
)
def test_any_numbers_come_back(tmp_path_factory, rows, marks):
    path = tmp_path_factory.mktemp("text") / "log.txt"
    text = "\n".join(["a b", *(f"{a!r} {b!r}" for a, b in rows)])
    path.write_text(text.translate(str.maketrans(" .", marks)))
    data = inv.read(path)
    np.testing.assert_allclose(np.r_[data.x, data.x_next[-1:]], rows, 1e-12, 1e-300)


@pytest.mark.parametrize("row", ["0.3,,-3.25,1", "0.3,n/a,-3.25,1", "0.3,-3.25,1", HEADER])
def test_no_pair_spans_a_broken_row(read, row):
    data = read(CLEAN.replace(ROWS[3], row), **ROLES)
    np.testing.assert_array_equal(data.x, STATES[[0, 1, 4, 5, 6]])
    assert data.notes[0] == "Read 8 rows from 1 file and dropped 1 row with a missing value."


@pytest.mark.parametrize("row", ["#DIV/0!,1", "#N/A,1", "# 3,1"])
def test_a_row_that_looks_like_a_comment_still_takes_a_step(read, row):
    data = read(f"x,run\n1,1\n2,1\n{row}\n4,1\n# a remark\n5,1\n")
    assert np.c_[data.x, data.x_next].tolist() == [[1, 2], [4, 5]]


def test_a_total_is_no_sample(read):
    data = read(CLEAN + "Total,32,-30,4", **ROLES, time=[])
    np.testing.assert_array_equal(data.x_next, STATES[1:])
    assert "Skipped 1 line below the rows." in data.notes


def test_columns_by_number_and_without_a_header(read):
    data = read("\n".join(ROWS), states=[2, 1], time=0)
    np.testing.assert_array_equal(data.x, STATES[:-1, ::-1])


def test_the_states_are_what_has_no_other_role(read):
    data = read(CLEAN, inputs="torque")
    assert data.names == ("angle", "rate")
    assert "States: angle, rate; inputs: torque; time: time." in data.notes


def test_long_rows_without_a_header_are_states(read):
    data = read("\n".join(",".join(str(sign * k) for k in range(100)) for sign in (2, -1)))
    np.testing.assert_array_equal(data.x_next, np.arange(1, 100)[:, None] * [2, -1])


def test_ready_pairs_are_not_chained(read):
    data = read("a,b,u,b_next,a_next\n1,2,3,4,5\n6,7,8,9,10\n1,,1,1,1\n")
    assert np.c_[data.x, data.u, data.x_next].tolist() == [[1, 2, 3, 5, 4], [6, 7, 8, 10, 9]]


@pytest.mark.parametrize(
    ("text", "roles", "cause"),
    [
        ("", {}, "no column of plain numbers"),
        (CLEAN, {"states": "speed"}, "no column 'speed'. Choose from time, angle"),
        ("a,b\n1,\n2,\n", {"states": "b"}, "b holds no values"),
        ("x\n1,5\n2,5\n", {}, "Line 2 has 2 values for 1 columns"),
        (CLEAN, {"dim": 2}, "which are the 2 states"),
        (CLEAN, {"states": "angle", "dim": 2}, "X has 2 axes"),
        (CLEAN, {"states": "angle", "inputs": "Angle"}, "named twice"),
        (CLEAN.replace("torque", "rate"), {"states": "rate"}, r"any of numbers \[2, 3\]"),
        (CLEAN.replace("torque", "t"), {}, "Both time and t"),
        (CLEAN.replace("torque", "rate_next"), {"states": [1, 2]}, "suggests ready pairs"),
        (CLEAN.replace("3.5", "3,5"), ROLES, "Line 5 has 5 values for 4 columns"),
        (CLEAN.replace("3.5", "3.5 rad"), ROLES, "Line 5 has '3.5 rad' in column 'angle'"),
        (CLEAN.replace("3.5", '"3,500"'), ROLES, "Line 5 has '3,500'"),
        (SPELLINGS["decimal commas"].replace("3,5", "3.500"), ROLES, "Line 5 has '3.500'"),
        (SPELLINGS["spaces"].replace("time", "time (s)"), ROLES, "names 5 columns"),
        (SPELLINGS["blank row"], ROLES | {"time": []}, "Line 5 is blank"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_doubt_is_refused_with_its_cause(read, text, roles, cause):
    with pytest.raises(ValueError, match=rf"log\.csv: .*{cause}"):
        read(text, **roles)


def test_utf_16_is_refused(tmp_path):
    (path := tmp_path / "log.csv").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        inv.read(path)


def test_a_remark_among_the_first_rows_is_no_header(read):
    data = read("# a,a_next\n1,2\n# later, faster\n3,4\n5,6\n7,8\n")
    assert data.x.ravel().tolist() == [1, 3, 5, 7]


def test_numbers_as_names(read):
    data = read("t,0.5,1.5\n0,5,6\n1,7,8\n5,1,2\n6,3,4\n")
    assert (data.names, data.x.tolist()) == (("0.5", "1.5"), [[5, 6], [1, 2]])


def test_three_digits_after_a_comma_are_decimals_only_between_semicolons(read):
    assert read("a;b\n1,500;2\n2,250;3\n").x.tolist() == [[1.5, 2]]
    with pytest.raises(ValueError, match="Line 2 has '1,500'"):
        read("a\tb\n1,500\t2\n2,250\t3\n")
