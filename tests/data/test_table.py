import csv

import numpy as np
import pytest
import soundfile

from otolith.errors import OtolithError
from otolith_training.data.segments import SegmentTable
from otolith_training.data.table import read_table, table_windows
from otolith_training.data.table_writer import write_table

CLEAN = "file,start_s,end_s,group,clicks,tonal\naudio/a.wav,0,3,north,1,\nb.wav,1.5,4.5,007,0,1\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "table.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".5", ",5"),
        CLEAN.replace(",", ", ").replace("/", "\\"),
        CLEAN.replace("file,start_s", "File,Start (s)"),
        CLEAN.replace("1,\n", "TRUE,NA\n").replace("0,1\n", "FALSE,1.0\n"),
        CLEAN.replace("tonal\n", "tonal,Comments\n").replace("0,1\n", '0,1,"faint, far"\n'),
    ],
)
def test_a_table_reads_the_same_however_it_was_typed(read, tmp_path, text):
    table = read(text)
    assert table.files.tolist() == [tmp_path / "audio" / "a.wav", tmp_path / "b.wav"]
    assert (table.start_s.tolist(), table.end_s.tolist()) == ([0, 1.5], [3, 4.5])
    assert (table.groups.tolist(), table.channels.tolist()) == (["north", "007"], [1, 1])
    assert table.classes == ["clicks", "tonal"]
    np.testing.assert_array_equal(table.labels, np.float32([[1, np.nan], [0, 1]]), strict=True)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0,1\n", "0,0.7\n", "line 3: class 'tonal' is '0.7'"),
        ("4.5", "1.5", "line 3: end_s must be later"),
        ("1.5", "-1.5", "line 3: start_s is negative"),
        ("007", "", "line 3: group is blank"),
        ("b.wav", "", "line 3: file is blank"),
        ("tonal", "clicks", "two columns named 'clicks'"),
        ("end_s", "stop", "needs the columns"),
        ("clicks,tonal", "notes,remarks", "no class columns"),
    ],
)
def test_a_faulty_table_names_the_line_and_the_cause(read, old, new, cause):
    with pytest.raises(OtolithError, match=cause):
        read(CLEAN.replace(old, new))


def test_without_groups_each_recording_is_one_and_that_is_said(read, capsys):
    assert read("file,start_s,end_s,x\na.wav,0,3,1\nb.wav,0,3,0\n").groups.tolist() == ["a.wav", "b.wav"]
    assert "no group column" in capsys.readouterr().err


def test_awkward_names_round_trip_and_never_become_formulas(tmp_path):
    names = ["=1+1", "'=x", "'tis", "-5 m", "@sea", "+", 'a "b", c', "鯨;|", "007", "1,234", "# 2", "NA"]
    rng = np.random.default_rng(0)
    start_s = np.append(rng.uniform(0, 5000, len(names) - 1), 1.234)
    table = SegmentTable(
        files=np.array([tmp_path / f"{name}.wav" for name in names], dtype=object),
        start_s=start_s,
        end_s=start_s + 3,
        channels=rng.integers(1, 4, len(names)),
        groups=np.array(names),
        labels=rng.choice(np.float32([0, 1, np.nan]), (len(names), len(names))),
        classes=names,
    )
    for path in (tmp_path / "table.csv", tmp_path / "elsewhere" / "table.csv"):
        write_table(table, path)
        np.testing.assert_equal(vars(read_table(path)), vars(table))
        cells = [cell for row in csv.reader(path.read_text(encoding="utf-8").splitlines()) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@", "/"))]


def test_rows_and_classes_can_be_picked(read):
    table = read(CLEAN)
    assert (
        table.subset([1]).groups.tolist() == table.subset(np.array([False, True])).groups.tolist() == ["007"]
    )
    assert len(table.subset([])) == 0
    np.testing.assert_array_equal(table.with_classes(["new", "clicks"]).labels, [[np.nan, 1], [np.nan, 0]])


def test_each_row_gets_its_own_samples_whatever_the_order(read, tmp_path):
    audio = np.random.default_rng(0).uniform(-1, 1, (8000, 2)).astype(np.float32)
    soundfile.write(tmp_path / "a.wav", audio, 2000, subtype="FLOAT")
    soundfile.write(tmp_path / "b.wav", np.zeros(8000), 8000)
    rows = "a.wav,2,3,g,1,0\nb.wav,0,1,g,1,0\na.wav,0,1.001,g,2,0\na.wav,0.5,1,g,1,0\n"
    table = read("file,start_s,end_s,group,channel,x\n" + rows)
    windows = {row: rest for row, *rest in table_windows(table, sample_rate=2000, window_s=1)}
    expected = {0: [audio[4000:6000, 0], 1000], 1: [np.zeros(2000), 4000], 2: [audio[:2000, 1], 1000]}
    np.testing.assert_equal(windows, expected | {3: [audio[1000:2000, 0], 1000]})
    with pytest.raises(OtolithError, match=r"3 of the table's rows are longer than the model's 0.5 s"):
        next(table_windows(table, sample_rate=2000, window_s=0.5))


def test_missing_recordings_are_found_before_any_is_read(read):
    with pytest.raises(OtolithError, match="2 of the table's recordings cannot be found"):
        next(table_windows(read(CLEAN), sample_rate=2000))


def test_a_name_that_is_not_utf8_is_refused_and_the_old_table_kept(read, tmp_path):
    table = read(CLEAN)
    table.files[1] = tmp_path / "r\udce9cif.wav"
    with pytest.raises(OtolithError, match=r"r\\xe9cif.wav is not UTF-8"):
        write_table(table, tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text() == CLEAN
