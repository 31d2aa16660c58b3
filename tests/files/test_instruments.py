"""One log with a break in it, as instruments and programs save it."""

import struct

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

import invariant as inv

TICKS = np.r_[:12, 40:52]
X = np.c_[np.cos(TICKS / 9), np.sin(TICKS / 9)].round(6)
PLAIN = pd.DataFrame(X, columns=["p", "v"])
LOG = PLAIN.assign(time=TICKS / 10)[["time", "p", "v"]]
ROWS = LOG.to_csv(index=False, header=False, lineterminator="\n")
HALVES = ["".join(rows) for rows in np.split(np.array(ROWS.splitlines(True)), 2)]
SECONDS = pd.to_timedelta(TICKS, unit="s")
STAMPS = pd.Timestamp("2030-03-17 12:59:55") + SECONDS
CHANNELS = (
    "Channels,2,,\nSamples,24,24,\nDate,2030/03/17,2030/03/17,\nTime,12:00:00.5,12:00:00.5,\n"
    "Y_Unit_Label,Volts,Volts,\nX0,0.0E+0,0.0E+0,\nDelta_X,0.1,0.1,\n***End_of_Header***,,,\n"
    "X_Value,p,v,Comment\n"
)
LABVIEW = "LabVIEW Measurement,\nWriter_Version,2\nTime,12:00:00.5\n***End_of_Header***,\n,\n"


def assert_whole(data):
    np.testing.assert_allclose(data.x, np.delete(X, [11, 23], axis=0))
    np.testing.assert_allclose(data.x_next, np.delete(X, [0, 12], axis=0))


def csv(frame, index=False):
    return frame.to_csv(index=index, lineterminator="\n")


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **roles):
        (path := tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return inv.read(path, **roles)

    return read


TEXTS = {
    "LabVIEW": (LABVIEW + CHANNELS + ROWS).replace(",", "\t"),
    "LabVIEW, decimal commas": (LABVIEW + CHANNELS + ROWS).replace(",", "\t").replace(".", ","),
    "LabVIEW, two segments": LABVIEW + CHANNELS + HALVES[0] + "\n" + CHANNELS + HALVES[1],
    "long preamble": "".join(f"Setting {k},{k}.5\n" for k in range(200)) + csv(LOG),
    "numbers in the title": "17/03/2030,Rig 2,\n100,Hz,\n" + csv(LOG),
    "settings below the names": "time,p,v\nRange,10,10\nUnit,m,m/s\n" + ROWS,
    "groups above the names": ",rig,rig\ntime,p,v\n" + ROWS,
    "units": "time,p,v\n[s],[m],[m/s]\n" + ROWS,
    "settings beside the units": "time,p,v,Start,Increment\ns,V,V,0,0.1\n" + ROWS,
    "a column of setting names": "Trace,time,p,v\nBlockSize,24,24,24\n,"
    + ROWS.replace("\n", "\n,"),
    "no unit": "time,p,v\ns,-,1\n" + ROWS,
    "units in the names": "Time (s),p [m],v (m/s)\n" + ROWS,
    "line breaks in the names": '"time\n(s)","p\n(m)","v\n(m/s)"\n' + ROWS,
    "Excel's hint": "sep=;\n" + csv(LOG).replace(",", ";"),
    "comma and tab": csv(LOG).replace(",", ",\t"),
    "footer": csv(LOG) + "\nMean,0.1,0.2\nMax,1,1\nEnd of data\n",
    "cut off": csv(LOG) + "5.2,0.8",
    "joined files": "time,p,v\ns,m,m/s\n" + HALVES[0] + "time,p,v\ns,m,m/s\n" + HALVES[1],
    "each row twice": csv(LOG.loc[LOG.index.repeat(2)]),
    "note of two lines": csv(LOG.assign(note=["gusty, cold\nday"] + [""] * 23)),
    "notes with semicolons": csv(LOG.assign(note="a; b c")),
    "dates as the index": csv(PLAIN.set_index(STAMPS), True),
    "durations as the index": csv(PLAIN.set_index(SECONDS), True),
    "rows filtered out": csv(PLAIN.set_index(TICKS), True),
    "frames joined": csv(PLAIN.set_index(np.r_[:12, :12]), True),
    "frames joined with keys": csv(pd.concat([PLAIN[:12], PLAIN[12:]], keys=["a", "b"]), True),
    "saved twice": csv(PLAIN.set_index(TICKS).rename_axis("Unnamed: 0").reset_index(), True),
    "dates under any name": csv(PLAIN.assign(day="17.03.2030", Zeit=STAMPS)),
    "no-break spaces": csv(PLAIN.assign(run=["a\xa0b"] + ["a b"] * 11 + ["c"] * 12)),
    "labels once a run": csv(PLAIN.assign(run=np.where(TICKS % 40, "", TICKS))),
}


@pytest.mark.parametrize("roles", [{}, {"states": ["p", "v"]}], ids=["unnamed", "named"])
@pytest.mark.parametrize("form", TEXTS)
def test_text(read, form, roles):
    assert_whole(read(TEXTS[form], **roles))


def test_an_oscilloscope_numbers_its_channels(read):
    assert_whole(data := read("x-axis,1,2\nsecond,Volt,Volt\n" + ROWS))
    assert data.names == ("1", "2")


def test_units_are_not_taken_for_names(read):
    assert read("a,b\nm,m/s\n1,2\n3,4\n").names == ("a", "b")


def test_a_windows_code_page_keeps_labels_apart(read):
    frame = PLAIN.add_suffix(" (°)").assign(run=np.repeat(["é", "è"], 12))
    assert_whole(read(csv(frame), "cp1252", states=["p", "v"]))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.lists(
        st.sampled_from(["1", "01", "1.0", "1.1", "1.10", "1e0", "None", "NA", "nan", "a,b", "θ"]),
        min_size=2,
        max_size=2,
        unique=True,
    )
)
def test_labels_are_text(tmp_path_factory, labels):
    path = tmp_path_factory.mktemp("labels") / "log.csv"
    PLAIN.assign(run=np.repeat(labels, 12))[["run", "p", "v"]].to_csv(path, index=False)
    assert_whole(inv.read(path))


@pytest.mark.parametrize(
    "form",
    [
        "%d.%m.%Y %H:%M:%S",
        "%d.%m.%y %H:%M:%S,%f",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y %I:%M:%S%p",
        "%Y/%m/%d %H:%M:%S",
        "%d-%b-%Y %H:%M:%S.%f",
        "%B %d, %Y %H:%M:%S",
        "%a %b %d %H:%M:%S %Y",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d_%H:%M:%S+01:00",
        "%Y%m%dT%H%M%S",
    ],
)
@pytest.mark.parametrize("start", ["2030-03-17 12:59:55", "2030-03-12 23:59:55", "2030-01-02"])
def test_dates_as_people_write_them(read, form, start):
    data = read(csv(LOG.assign(time=(pd.Timestamp(start) + SECONDS).strftime(form))))
    assert_whole(data)
    assert "The time step is 1; no pair spans 1 gap." in data.notes


@pytest.mark.parametrize("form", ["%H:%M:%S", "%I:%M:%S %p", "%M:%S.0"])
def test_times_without_dates(read, form):
    data = read(csv(LOG.assign(time=(STAMPS - pd.Timedelta("10min")).strftime(form))))
    assert "The time step is 1; no pair spans 1 gap." in data.notes


def test_a_change_to_summer_time_is_no_gap(read):
    stamps = (pd.Timestamp("2030-03-31 00:59:55Z") + SECONDS).tz_convert("Europe/Berlin")
    assert_whole(read(csv(LOG.assign(time=stamps))))


def test_dates_that_can_be_read_two_ways_are_refused(read):
    stamps = pd.Timestamp("2030-01-02 23:59:55") + SECONDS
    with pytest.raises(ValueError, match=r"'02/01/2030 23:59:55'.*either number may be the day"):
        read(csv(LOG.assign(time=stamps.strftime("%d/%m/%Y %H:%M:%S"))))
    assert_whole(read(csv(LOG.assign(time=stamps))))


def test_an_open_quotation_mark_does_not_swallow_rows(read):
    with pytest.raises(ValueError, match="Line 4 leaves a quotation mark open"):
        read(csv(LOG.assign(note=["", "", "@", "", "@"] + [""] * 19)).replace("@", '"'))


def test_every_column_is_mentioned(read):
    data = read(csv(LOG.assign(**{"": ["x"] + [""] * 23, "note": "a", "spare": np.nan})))
    assert "States: p, v; time: time; unused: column 3, note, spare." in data.notes


@pytest.mark.parametrize(
    "frame",
    [LOG, LOG.assign(time=STAMPS), LOG.astype(str), PLAIN.assign(run=np.repeat(["a", "b"], 12))],
    ids=["numbers", "dates", "text", "labels"],
)
def test_a_workbook_with_a_title_and_other_sheets(tmp_path, frame):
    with pd.ExcelWriter(path := tmp_path / "log.xlsx") as book:
        pd.DataFrame({"setting": ["mass"], "value": [2]}).to_excel(book, sheet_name="Rig")
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        frame.to_excel(book, sheet_name="Log", index=False, startrow=3, startcol=1)
        book.sheets["Log"]["B2"] = "Monday"
    assert_whole(data := inv.read(path, states=["p", "v"]))
    assert "Sheets: Log; unused: Rig, Empty." in data.notes


def test_each_sheet_is_a_run_and_errors_name_its_row(tmp_path):
    def saved(second):
        with pd.ExcelWriter(path := tmp_path / "log.xlsx") as book:
            PLAIN[:12].to_excel(book, sheet_name="A", index=False)
            second.to_excel(book, sheet_name="B", index=False, startrow=2)
        return path

    assert_whole(inv.read(saved(PLAIN[12:][["v", "p"]])))
    with pytest.raises(ValueError, match="sheet B: Line 5 has 'high'"):
        inv.read(saved(PLAIN[12:].astype(object).replace(X[13, 0], "high")))


@pytest.mark.parametrize(
    "frame",
    [
        PLAIN.set_index(STAMPS.tz_localize("Asia/Tokyo")),
        PLAIN.set_index(SECONDS),
        pd.concat([LOG[:12], LOG[12:]], keys=[0, 1], names=["run"]),
        PLAIN.assign(run=pd.Categorical(np.repeat(["1.1", "1.10"], 12))).convert_dtypes(),
        PLAIN.assign(run=2**60 + TICKS // 40),
        PLAIN.set_index(TICKS),
    ],
)
def test_parquet(tmp_path, frame):
    frame.to_parquet(tmp_path / "log.parquet")
    assert_whole(inv.read(tmp_path / "log.parquet"))


@pytest.mark.parametrize(
    "others",
    [
        {"time": STAMPS.to_numpy()},
        {"t": SECONDS.to_numpy()},
        {"time": STAMPS.to_numpy().astype(str)},
        {"recorded": STAMPS.to_numpy()},
        {"run": np.repeat(["a", "b"], 12)},
        {"run": np.repeat([b"a", b"b"], 12)},
    ],
)
def test_numpy_times_and_labels_of_any_type(tmp_path, others):
    np.savez(tmp_path / "log.npz", x=X, gain=2, z=X * 1j, **others)
    assert_whole(data := inv.read(tmp_path / "log.npz"))
    assert "unused: gain, z." in data.notes[1]


def test_matlab_objects_are_named(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    savemat(path := tmp_path / "log.mat", {"x": X, "tout": TICKS, "y": np.uint32(1)})
    saved = path.read_bytes()
    savemat(path, {"y": np.uint32(1)})
    reference = path.read_bytes()[128:]
    for name in (b"time", b"settings"):  # class 17: a name, the type system, a class and its data
        texts = b"".join(element(1, text) for text in (name, b"MCOS", b"datetime"))
        saved += element(14, element(6, struct.pack("<II", 17, 0)) + texts + reference)
    path.write_bytes(saved)
    with pytest.raises(ValueError, match=r"time is .* an object"):
        inv.read(path)
    assert_whole(data := inv.read(path, time="tout"))
    assert "unused: y, time, settings." in data.notes[1]
