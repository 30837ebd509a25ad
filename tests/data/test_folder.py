import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from otolith.cli import app
from otolith.errors import OtolithError
from otolith_training.data.class_map import ClassMap
from otolith_training.data.folder import segment_folder
from otolith_training.data.overlap import OverlapRule
from otolith_training.data.table import read_table

HEADER = "Selection\tChannel\tBegin Time (s)\tEnd Time (s)\tAnnotation\n"
SEVERAL = "Begin Time (s)\tEnd Time (s)\tBegin Path\tEnd File\tFile Offset (s)\tAnnotation\n"
CALL = "1\t2\tcall\n"


@pytest.fixture
def folder(tmp_path):
    def folder(recordings, tables, channels=1):
        for name in [*recordings, *tables]:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        for name in recordings:
            soundfile.write(tmp_path / name, np.zeros((6000, channels)), 1000)
        for name, text in tables.items():
            (tmp_path / name).write_text(text)
        return tmp_path

    return folder


def labels_by_group(table):
    return {group: table.labels[table.groups == group, 0].tolist() for group in table.groups}


@pytest.mark.parametrize(
    "name", ["a.1.txt", "A.1.wav.csv", "a.1_labels.txt", "a.1.Table.1.selections.txt", "tables/a.1.txt"]
)
def test_a_table_belongs_to_the_recording_that_it_is_named_after(folder, name):
    table = read_table(folder(["a.wav", "a.1.wav", "a.10.wav"], {name: CALL}))
    assert labels_by_group(table) == {"a.1.wav": [1, 0]}


def test_a_deleted_table_is_not_read(folder):
    table = read_table(folder(["a.wav"], {"a.txt": CALL, "$RECYCLE.BIN/a.txt": "4\t5\told\n"}))
    assert list(table.classes) == ["call"]


def test_audio_with_no_table_is_left_out_aloud_unless_declared_absent(folder, capsys):
    path = folder(["a.wav", "b.wav", "c.wav"], {"a.txt": CALL, "b.txt": HEADER, "README.txt": "Hello"})
    assert labels_by_group(read_table(path)) == {"a.wav": [1, 0], "b.wav": [0, 0]}
    assert "no table covers: c.wav." in capsys.readouterr().err
    declared = segment_folder(path, OverlapRule(), unannotated_absent=True)
    assert labels_by_group(declared)["c.wav"] == [0, 0]


@pytest.mark.parametrize(
    ("tables", "warning"),
    [
        ({"b.txt": ""}, "b.txt is empty"),
        ({"b.txt": "battery 3.7 V"}, "Skipped a file"),
        ({"gone.txt": CALL}, "not in the folder: gone.txt"),
        ({"b.txt": CALL + "60\t61\tcall\n"}, "1 of the 2 annotations of b.wav start after its end at 6 s"),
        ({"b.txt": "1\t2\t\n"}, "with no label: 1"),
    ],
)
def test_whatever_is_doubtful_gets_a_warning(folder, capsys, tables, warning):
    read_table(folder(["a.wav", "b.wav"], {"a.txt": CALL} | tables))
    assert warning in capsys.readouterr().err


def test_one_table_covers_the_files_that_it_names_even_from_another_computer(folder):
    rows = "5\t7\tD:\\x\\a.wav\tb.wav\t5\tcall\n16\t17\tD:\\y\\a.wav\ta.wav\t4\tcall\n"
    path = folder(["x/a.flac", "x/b.flac", "y/a.flac", "y/c.flac"], {"all.txt": SEVERAL + rows})
    assert labels_by_group(read_table(path)) == {"x/a.flac": [0, 1], "x/b.flac": [1, 0], "y/a.flac": [0, 1]}


def test_equal_names_in_two_folders_keep_their_own_tables(folder):
    path = folder(["x/a.wav", "y/a.wav"], {"x/a.txt": CALL, "y/a.txt": "4\t5\tcall\n"})
    assert labels_by_group(segment_folder(path, OverlapRule(), group_by="folder")) == {
        "x": [1, 0],
        "y": [0, 1],
    }


def test_tables_are_found_in_linked_folders_beside_sud_files_and_under_mac_spellings(folder):
    path = folder(["disk/e\u0301te\u0301.wav"], {"disk/été.txt": CALL, "disk/e\u0301te\u0301.sud": ""})
    (path / "site").mkdir()
    (path / "site" / "audio").symlink_to(path / "disk")
    assert read_table(path / "site").labels.ravel().tolist() == [1, 0]


def test_only_annotated_channels_get_rows(folder, capsys):
    table = read_table(folder(["a.wav"], {"a.txt": HEADER + "1\t1\t1\t2\tx\n2\t3\t4\t5\tx\n"}, channels=3))
    assert table.channels.tolist() == [1, 1, 3, 3]
    assert table.labels.ravel().tolist() == [1, 0, 0, 1]
    assert "channels that no annotation names" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("recordings", "tables", "cause"),
    [
        (["a.wav"], {"a.Table.1.selections.txt": "Low Freq (Hz)\n100\n"}, "not a Raven table"),
        (["a.wav"], {}, "No recording .* has annotations"),
        (["a.wav"], {"a.txt": "60\t61\tcall\n"}, "start after its end"),
        (["a.wav"], {"a.txt": HEADER + "1\t2\t1\t2\tx\n"}, "channel 2, but its last is 1"),
        (["x/a.wav", "y/a.wav"], {"a.txt": CALL}, "could be about"),
    ],
)
def test_a_folder_that_makes_no_sense_names_the_cause(folder, recordings, tables, cause):
    with pytest.raises(OtolithError, match=cause):
        read_table(folder(recordings, tables))


def test_the_command_maps_groups_and_can_run_again_in_place(folder):
    path = folder(["north_1.wav", "south_1.wav"], {"north_1.txt": CALL, "south_1.txt": "4\t5\tboat\n"})
    options = ["--map", "call=tonal", "--ignore", "boat", "--group-by", "^(.*)_", "--window", "4"]
    for _ in range(2):
        result = CliRunner().invoke(app, ["segments", str(path), "--out", str(path / "out.csv"), *options])
        assert result.exit_code == 0, result.exception
    assert (path / "out.csv").read_text().splitlines() == [
        "file,start_s,end_s,group,tonal",
        "north_1.wav,0,4,north,1",
        "north_1.wav,4,6,north,0",
        "south_1.wav,0,4,south,0",
        "south_1.wav,4,6,south,0",
    ]


def test_the_command_does_not_write_over_annotations(folder):
    text = "file,start_s,end_s,label\na.wav,1,2,call\n"
    path = folder(["a.wav"], {"events.csv": text})
    result = CliRunner().invoke(app, ["segments", str(path), "--out", str(path / "events.csv")])
    assert "is not a segment table" in str(result.exception)
    assert (path / "events.csv").read_text() == text


@pytest.mark.parametrize(
    ("name", "pairs"), [("fish", ["lt=toadfish", "m=meagre", "w=weakfish"]), ("upcalls", [])]
)
def test_real_raven_tables_give_the_published_rule_s_windows(shared_data, name, pairs):
    reference = read_table(shared_data / name / "segments.csv")
    table = segment_folder(shared_data / name, OverlapRule(edges_absent=True), ClassMap.parse(pairs))

    def rows(table):
        whole = table.subset(table.duration_s == 3)
        return dict(zip(zip(whole.files, whole.start_s, strict=True), whole.labels.tolist(), strict=True))

    assert table.classes == reference.classes
    assert rows(table) == rows(reference)
