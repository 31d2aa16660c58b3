"""MATLAB, NumPy and Parquet files."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import invariant as inv

RUN = np.arange(100.0).reshape(50, 2)


def save_v5(path, variables):
    def stored(value):
        if isinstance(value, dict):
            return {field: stored(part) for field, part in value.items()}
        if isinstance(value, tuple):  # a struct array
            rows = [tuple(element.values()) for element in value]
            return np.array(rows, [(field, object) for field in value[0]])
        if not isinstance(value, list):
            return value
        cells = np.empty(len(value), object)
        cells[:] = value
        return cells

    savemat(path, {name: stored(value) for name, value in variables.items()})


def save_v73(path, variables):
    """As MATLAB does: HDF5 after a header, arrays transposed, and cells as references."""

    def put(file, name, value):
        if isinstance(value, dict):
            node, kind = file.create_group(name), "struct"
            for field, part in value.items():
                put(file, f"{name}/{field}", part)
        elif isinstance(value, tuple):
            return put(file, name, {field: [part[field] for part in value] for field in value[0]})
        elif isinstance(value, str) and not value:
            node, kind = file.create_dataset(name, data=[0, 0]), "char"
            node.attrs["MATLAB_empty"] = 1
        elif isinstance(value, list):
            cells = [[put(file, f"#refs#/{name}{k}", part).ref] for k, part in enumerate(value)]
            node, kind = file.create_dataset(name, data=cells, dtype=h5py.ref_dtype), "cell"
        elif isinstance(value, str):
            node, kind = file.create_dataset(name, data=[[ord(c)] for c in value]), "char"
        else:
            node, kind = file.create_dataset(name, data=np.atleast_2d(value).T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.fixture(params=[save_v5, save_v73])
def matlab(request, tmp_path):
    def saved(**variables):
        request.param(tmp_path / "log.mat", variables)
        return tmp_path / "log.mat"

    return saved


@pytest.fixture
def npz(tmp_path):
    def saved(**arrays):
        np.savez(tmp_path / "log.npz", **arrays)
        return tmp_path / "log.npz"

    return saved


def assert_starts(data, rows):
    np.testing.assert_array_equal(data.x, RUN[rows])
    np.testing.assert_array_equal(data.x_next, RUN[rows] + 2)


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_cells_are_runs_whichever_way_round(matlab, turn):
    path = matlab(Y=[turn(RUN[:10]), turn(RUN[10:])], dt=0.1, author="A. N. Other")
    assert_starts(inv.read(path), np.r_[:9, 10:49])


def test_several_variables_of_runs_with_their_times_and_inputs(matlab):
    t = np.r_[:30, 33:53] / 10
    path = matlab(A=RUN[:10].T, B=RUN[10:].T, tA=t[:10], tB=t[10:], uA=RUN[:9, 0], uB=RUN[10:, 0])
    data = inv.read(path, states=["A", "B"], time=["tA", "tB"], inputs=["uA", "uB"], dim=2)
    assert_starts(data, np.r_[:9, 10:29, 30:49])
    np.testing.assert_array_equal(data.u, data.x[:, :1])


def test_fields_of_a_struct(matlab):
    path = matlab(log={"angle": RUN[:, 0], "rate": RUN[:, 1]})
    assert_starts(inv.read(path, states=["log.angle", "log.rate"]), np.r_[:49])


GAP = np.r_[:20, 25:55] / 10


@pytest.mark.parametrize(
    ("labels", "names"),
    [(["p", "<v>"], ("yout.p", "yout.v")), (["", ""], ("yout.signal1", "yout.signal2"))],
)
def test_simulink_ports_are_states_and_not_runs(matlab, labels, names):
    signals = tuple(
        {"values": RUN[:, [k]], "dimensions": 1, "label": label, "blockName": f"rig/Out{k}"}
        for k, label in enumerate(labels)
    )
    path = matlab(yout={"time": GAP, "signals": signals}, tout=GAP[:9])
    assert_starts(data := inv.read(path), np.r_[:19, 20:49])
    assert data.names == names
    assert inv.read(path, states=names[1].removeprefix("yout.")).names == names[1:]


def test_a_simulink_signal_of_column_vectors(matlab):
    signal = {"values": RUN.T[:, None], "dimensions": np.array([2, 1]), "label": ""}
    assert_starts(inv.read(matlab(yout={"signals": signal}, tout=GAP)), np.r_[:19, 20:49])


def test_a_struct_has_its_own_time(matlab):
    assert_starts(inv.read(matlab(log={"t": GAP, "x": RUN})), np.r_[:19, 20:49])


def test_labels_in_a_cell_array(matlab):
    assert_starts(inv.read(matlab(x=RUN, run=["a"] * 20 + ["bb"] * 30)), np.r_[:19, 20:49])


def test_ready_pairs_with_states_in_rows(matlab):
    data = inv.read(matlab(X=RUN.T, X_next=RUN.T + 2, U=RUN[:, 1]))
    assert_starts(data, np.r_[:50])
    np.testing.assert_array_equal(data.u, RUN[:, 1:])


def test_ready_pairs_under_any_names(npz):
    assert_starts(inv.read(npz(X=RUN, Y=RUN + 2), states="X", next_states="Y"), np.r_[:50])


def test_columns_of_one_matrix(npz):
    path = npz(log=np.c_[np.r_[:20, 25:55], RUN])
    assert_starts(inv.read(path, states=["log[1]", "log[2]"], time="log[0]"), np.r_[:19, 20:49])


def test_a_short_wide_matrix_needs_the_dimension(npz):
    with pytest.raises(ValueError, match="rows or its columns"):
        inv.read(path := npz(x=RUN[:6].T))
    assert_starts(inv.read(path, dim=2), np.r_[:5])


@pytest.mark.parametrize(
    ("arrays", "roles", "cause"),
    [
        ({"x": RUN[:2]}, {"dim": 2}, "rows or its columns"),
        ({"x": np.zeros((5, 9, 2))}, {}, "which axis is time"),
        ({"a": RUN, "b": RUN}, {}, "It holds a, b"),
        ({"x": RUN, "u": RUN[:40, 0]}, {"inputs": "u"}, "recorded together"),
        ({"x": RUN}, {"states": "x[2]"}, "no column 2"),
        ({"x": np.array([RUN, None], object)}, {}, "pickled"),
    ],
)
def test_doubt_is_refused_with_its_cause(npz, arrays, roles, cause):
    with pytest.raises(ValueError, match=cause):
        inv.read(npz(**arrays), **roles)


def test_parquet_with_times_as_its_index(tmp_path):
    index = pd.to_datetime(np.r_[:20, 25:55], unit="ms")
    pd.DataFrame(RUN, index, ["angle", "rate"]).to_parquet(path := tmp_path / "log.parquet")
    data = inv.read(path)
    assert_starts(data, np.r_[:19, 20:49])
    assert data.names == ("angle", "rate")


def test_a_truncated_file_is_called_damaged(tmp_path, matlab, npz):
    pd.DataFrame({"x": RUN[:, 0]}).to_parquet(parquet := tmp_path / "log.parquet")
    pd.DataFrame(RUN).to_excel(workbook := tmp_path / "log.xlsx")
    for path in (matlab(x=RUN), npz(x=RUN), parquet, workbook):
        path.write_bytes(path.read_bytes()[:-100])
        with pytest.raises(ValueError, match="damaged"):
            inv.read(path)
