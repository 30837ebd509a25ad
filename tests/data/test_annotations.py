import pytest

from otolith.errors import OtolithError
from otolith_training.data.annotations import Annotation, read_annotations
from otolith_training.data.sheet import NotATableError

RAVEN = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tPeak Power (dB re 1 µPa)\tSpecies\tNotes\n"
    "1\tWaveform 1\t1\t1.5\t2.25\t\tdauphin à bec\n"
    "1\tSpectrogram 1\t1\t1.5\t2.25\t91.5\tdauphin à bec\t\n"
    "2\tSpectrogram 1\t2\t1200.125\t1201\t80.25\tboat\tfaint\n"
)
EXPECTED = [Annotation(1.5, 2.25, "dauphin à bec"), Annotation(1200.125, 1201, "boat", channel=2)]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_annotations(path, **options)

    return read


SAVED = {
    "clean": RAVEN,
    "utf-8 with a mark": RAVEN.encode("utf-8-sig"),
    "utf-16": RAVEN.encode("utf-16"),
    "windows": RAVEN.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": RAVEN.replace("\n", "\r"),
    "commas": RAVEN.replace("\t", ","),
    "decimal commas": RAVEN.replace(".", ","),
    "european spreadsheet": RAVEN.replace("\t", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands separators": RAVEN.replace("1200", "1,200").replace("1201", "1,201"),
    "lines in quotes": "".join(f'"{line}"\n' for line in RAVEN.replace("\t", ",").splitlines()),
    "title and empty rows": "Survey 2019\n\n" + RAVEN + "# checked\n\t\t\t\n\n",
    "pasted twice": RAVEN + RAVEN,
    "note of two lines": RAVEN.replace("faint", '"faint\nand far"'),
    "pandas index": "".join(f"{i or ''}\t{line}\n" for i, line in enumerate(RAVEN.splitlines())),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_raven_table_reads_the_same_however_it_was_saved(read, form):
    assert read(SAVED[form]) == EXPECTED


def test_file_offsets_locate_selections_in_a_table_of_several_files(read):
    table = "Begin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tTag\n61.5\t63\tb.wav\t1.5\tx\n"
    assert read(table) == [Annotation(1.5, 3, "x", recording="b.wav")]


def test_audacity_labels_skip_frequency_lines_and_keep_points_and_quotes(read):
    labels = '0.5\t1.25\tcall\n\\\t100.0\t900.0\n2\t2\t5" pipe\n3\t4\t\n'
    assert read(labels) == [Annotation(0.5, 1.25, "call"), Annotation(2, 2, '5" pipe'), Annotation(3, 4, "")]


def test_a_csv_counts_times_from_each_of_its_files(read):
    found = read("file,start_s,end_s,label\na.wav,1,2,9.0\nb.wav,1,2,9\n")
    assert found == [Annotation(1, 2, "9", recording="a.wav"), Annotation(1, 2, "9", recording="b.wav")]


def test_a_list_of_events_with_groups_is_not_taken_for_a_segment_table(read):
    assert read("file,start_s,end_s,group,sound\na.wav,1,2,g,x\n") == [
        Annotation(1, 2, "x", recording="a.wav")
    ]


def test_the_label_column_can_have_any_name(read):
    assert read(RAVEN.replace("Species", "Espèce")) == EXPECTED
    assert [each.label for each in read(RAVEN, label_column="notes")] == ["", "faint"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (RAVEN.replace("Notes", "Call Type"), "'Species', 'Call Type'.*--label-column"),
        (RAVEN.replace("1201", "3"), "line 4: the annotation ends before it starts"),
        (RAVEN.replace("1200.125", "-4"), "line 4: the annotation starts before"),
        (RAVEN.replace("1201", "0:20:01"), r"line 4: End Time \(s\) is '0:20:01'"),
        (RAVEN.replace("\t2\t", "\t0\t"), "line 4: Channel must be a whole number"),
        (RAVEN.replace("bec\n", 'bec\t"\n'), "line 2: a quotation mark is not closed"),
        ("start,end,label\n1,5,2,5,x\n", "line 2: 5 cells, but the header names 3"),
        ("start\tend\tlabel\n1,250\t2,500\tx\n", "may be 1250 or 1.25"),
        ("start;end;label\n1.250;2.500;x\n", "may be 1.25 or 1250"),
        (
            "Begin Time (s)\tEnd Time (s)\tBegin File\n1\t2\ta.wav\n61\t62\tb.wav\n",
            "add the measurement File Offset",
        ),
        ("Begin Time (s)\tEnd Time (s)\tFile Offset (s)\n61\t62\t1\n", "add the measurement Begin File"),
        ("Selection\tFile Offset (s)\n1\t5\n", "add the measurement Delta Time"),
        ("0.5\t1\tcall\noops\t2\tcall\n", "line 2: the start is 'oops'"),
    ],
)
def test_a_faulty_or_ambiguous_table_names_the_cause(read, content, cause):
    with pytest.raises(OtolithError, match=cause):
        read(content)


@pytest.mark.parametrize(
    "content",
    ['A licence, with an "open\n"quote\n', b"PK\3\4\0\0\0", "file,start_s,end_s,group,x\na.wav,0,3,g,1\n"],
)
def test_other_files_are_told_from_faulty_tables(read, content):
    with pytest.raises(NotATableError):
        read(content)


# The start of the name: (label column, annotations, and the first one's start, end and label).
REAL = {
    "405_marron1": (None, 61, (0, 0.7698181682, "SIL")),
    "Bermuda003": ("call variant", 38, (4.5013, 8.994, "2")),
    "DSG_151": ("call variant", 3, (3.9138, 5.3747, "9")),
    "MSD-0003": (None, 10, (1.897648, 4.110571, "WOTH")),
    "Madison": ("call variant", 1, (1.3349, 1.42, "33")),
    "USF_Glider": (None, 0, None),
    "decimal_comma": (None, 9, (0.2718, 299.8725, "m")),
    "spinetail": (None, 18, (0.101385, 0.36752, "SP")),
    "utf16": (None, 9, (0.2718, 299.8725, "m")),
}


@pytest.mark.parametrize("name", REAL)
def test_tables_as_analysts_saved_them(shared_data, name):
    [path] = (shared_data / "annotations").glob(f"{name}*")
    column, count, first = REAL[name]
    found = read_annotations(path, label_column=column)
    assert len(found) == count
    if first:
        assert (found[0].start_s, found[0].end_s, found[0].label) == pytest.approx(first, abs=1e-4)
    if column:
        with pytest.raises(OtolithError, match=r"'call variant'.*--label-column"):
            read_annotations(path)
