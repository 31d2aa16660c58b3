import pytest

import invariant as inv

LINE = inv.Box([-2], [2])


def cube(x):
    return x * x * x


def test_every_method_is_measured_against_the_known_set():
    table = inv.compare(cube, LINE, pairs=1000)
    (ax,) = table.plot().axes
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == [*(row.method for row in table.rows), "simulated"]
    assert len(table.rows) == 6
    for row in table.rows:  # the set is [−1, 1]
        assert row.volume == pytest.approx(2 * (1 + (row.excess - row.missed) / 100), rel=0.01)
        assert row.excess + row.missed < 5
        assert row.method in str(table)


def test_a_method_that_fails_gets_a_row_with_its_reason():
    reasons = {row.method: row.reason for row in inv.compare(abs, LINE, pairs=1000).rows}
    assert "not a polynomial" in reasons["SOS"]
    assert not reasons["inner"]


def test_recordings_are_compared_with_the_best_guess():
    table = inv.compare(inv.sample(cube, LINE, 1000), LINE)
    assert "against the best guess" in str(table)
    assert (table.rows[0].excess, table.rows[-1].reason) == (0, "It needs a map.")
