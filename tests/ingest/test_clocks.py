import io
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest.kit import harp_file, with_chunk
from otolith import Classifier, OtolithError
from otolith.audio import clocks
from otolith.audio.clocks import read_clock
from otolith.audio.name_times import compile_pattern, parse_zone, time_in_name
from runtime.kit import chunk, encode, scene

WAV = encode(scene("."))
at = datetime.fromisoformat


def clock(name, content=WAV, **options):
    return read_clock(name, io.BytesIO(content), **options)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("7817.230831000000.wav", "2023-08-31T00:00:00"),
        ("SanctSound_CI01_01_671379494_181031220002.flac", "2018-10-31T22:00:02"),
        ("AMAR173.4.20190920T163858Z.wav", "2019-09-20T16:38:58Z"),
        ("Kauai_A_01_20130515_234500.d100.x.wav", "2013-05-15T23:45:00"),
        ("SOCAL31M_130515_234500.x.wav", "2013-05-15T23:45:00"),
        ("channelA_2021-10-11_13-11-09.wav", "2021-10-11T13:11:09"),
        ("SBW1228_20210207_223219.wav", "2021-02-07T22:32:19Z"),
        ("20250503_031300.WAV", "2025-05-03T03:13:00"),
        ("ICLISTENHF1266_20230313T024000.084Z.wav", "2023-03-13T02:40:00.084Z"),
        ("NOPP6_EST_20090328_000000.wav", "2009-03-28T00:00:00-05:00"),
        ("WEST_20090328_000000.wav", "2009-03-28T00:00:00"),
        ("A_CST_20090328_000000.wav", "2009-03-28T00:00:00"),
        ("A_20090328_000000_UTC.wav", "2009-03-28T00:00:00Z"),
        ("A_20090328_000000_UTC+2.wav", "2009-03-28T00:00:00+02:00"),
        ("A_20090328T000000-0330.wav", "2009-03-28T00:00:00-03:30"),
        ("Swift_20200101_120000(-0500).wav", "2020-01-01T12:00:00-05:00"),
        ("A_20090328_000000-0100.wav", "2009-03-28T00:00:00"),
        ("A_20090328_000000Zone2.wav", "2009-03-28T00:00:00"),
        ("20190101_20190102_030000.wav", "2019-01-02T03:00:00"),
        ("A_20231341_000000.wav", None),
        ("A_201105120030.wav", None),
        ("take 12.wav", None),
    ],
)
def test_a_name_gives_a_zone_only_if_it_marks_one(name, expected):
    time = time_in_name(name)
    assert (time and time.isoformat()) == (expected and at(expected).isoformat())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("67416073.210610033655.flac", "2021-06-10T03:36:54Z"),
        ("201351190.170417222002.wav", "2017-04-18T02:20:04Z"),
        ("242A2604603691DD_20250503_031300.WAV", "2025-05-03T03:13:00Z"),
        ("metadata.wav", "2020-04-04T10:25:00Z"),
        ("SanctSound_CI02_03_wind_20191026T155434Z.wav", "2019-10-26T15:54:33.5Z"),
        ("xwav_headers_only.x.wav", "2010-02-28T02:21:15Z"),
        ("STClip.180320152506.wav", "2018-03-20T15:25:06+09:00"),
        ("channelA_2021-10-11_13-11-09.wav", "2021-10-11T13:11:09+09:00"),
        ("multichannel_220925_223450.wav", "2022-09-25T22:34:50+09:00"),
        ("A101_1.WAV", "2018-12-31T12:40:00+09:00"),
    ],
)
def test_real_recorders_start_when_the_manifest_says(shared_data, name, expected):
    path = shared_data / "recorders" / name
    content, log = (it.read_bytes() if it.exists() else None for it in (path, path.with_suffix(".log.xml")))
    assert clock(name, content or WAV, log=log, zone=parse_zone("+09:00")).time_at(0) == at(expected)
    assert bool(clock(name, content or WAV, log=log).pieces) == expected.endswith("Z")


def test_real_harp_tables_give_their_gaps_also_inside_flac(shared_data):
    def pieces(name):
        return clock(name, (shared_data / "recorders" / name).read_bytes()).pieces

    assert pieces("xwav_headers_only.x.wav") == ((0, at("2010-02-28T02:21:15Z")),)  # 75 s, and no gap
    assert pieces("fixture_two_chunk_xwav.x.flac") == (
        (0, at("2021-07-15T00:27:00Z")),
        (0.1, at("2021-07-15T00:28:00Z")),
    )


def test_the_classifier_follows_a_harp_file_across_its_gap(bundle):
    start = at("2013-05-15T23:45:00.250Z")
    content = harp_file("....", [(start, 2), (start + timedelta(minutes=20), 2)])
    classifier = Classifier(bundle.path, threads=1)
    for given_start in (None, at("2020-01-01T00:00Z")):
        rows = classifier.classify(content, start_time=given_start).segments
        assert [(row.time - (given_start or start)).total_seconds() for row in rows] == [0, 1, 1200, 1201]


def test_a_clip_that_kept_its_harp_header_is_doubted():
    content = harp_file("..", [(at("2013-05-15T23:45:00Z"), 2)])
    notes = [clock(f"A_130515_{time}.x.wav", content).note for time in ("234500", "235200")]
    assert notes == ["", clocks.DISAGREES]


def test_a_damaged_harp_table_gives_no_time_rather_than_the_name():
    assert clock("20130515T234500Z.x.wav", with_chunk(WAV, b"harp", b"\xff" * 90)) == clocks.Clock(
        note=clocks.BAD_HARP
    )


@pytest.mark.parametrize("zone", ["+2", "-3:30", "-0:30", "+5:45"])
def test_an_audiomoth_header_gives_the_zone_of_its_name(zone):
    comment = f"Recorded at 03:13:00 03/05/2025 (UTC{zone}) by AudioMoth".encode()
    content = with_chunk(WAV, b"LIST", b"INFO" + chunk(b"ICMT", comment))
    hours, _, minutes = zone[1:].partition(":")
    expected = at(f"2025-05-03T03:13{zone[0]}{hours:0>2}:{minutes:0>2}")
    assert clock("20250503_031300.WAV", content, zone=UTC) == clocks.Clock.starting(expected)
    assert clock("20250503_031800.WAV", content).note == clocks.DISAGREES


@pytest.mark.parametrize("written", ["4/5/2017 2:20:04 AM", "5/04/2017 2:20:04 AM", "05/04/2017 02:20:04"])
def test_the_name_settles_day_against_month_in_a_soundtrap_log(written):
    log = f'<WavFileHandler SamplingStartTimeUTC="{written}"/>'.encode()
    assert clock("1.170404222002.wav", log=log).time_at(0) == at("2017-04-05T02:20:04Z")


def test_a_local_time_that_happens_twice_or_never_is_not_guessed():
    lisbon = parse_zone("Europe/Lisbon")
    assert clock("20240701_120000.wav", zone=lisbon).time_at(0) == at("2024-07-01T11:00Z")
    for name in ("20241027_013000.wav", "20240331_013000.wav"):
        assert clock(name, zone=lisbon) == clocks.Clock(note=clocks.AMBIGUOUS)


@given(
    st.datetimes(datetime(2001, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(["%d%m%y-%H%M%S", "%Y/%j/rec(%H.%M.%S)", "%d%b%Y_%Hh%Mm%Ss", "%Y/%m/%d/*_%H%M%S"]),
)
def test_a_pattern_reads_what_strftime_writes(time, pattern):
    path = f"/data/2019/unit7_{time.strftime(pattern.replace('*', 'ch1'))}_9.wav"
    assert clock(path, zone=UTC, name_pattern=pattern).time_at(0) == time.replace(microsecond=0, tzinfo=UTC)


@pytest.mark.parametrize("pattern", ["%H%M%S", "%Y%m%d", "%Y%m%d%H%Q", "%Y%m%d%H%m", "%Y%m%d%H%"])
def test_a_pattern_that_cannot_give_a_time_is_refused(pattern):
    with pytest.raises(OtolithError, match="name pattern"):
        compile_pattern(pattern)


@given(st.sampled_from([b"harp", b"bext", b"guan", b"LIST"]), st.binary(max_size=400), st.integers(0, 500))
def test_noise_in_a_header_gives_no_time_and_keeps_the_position(name, content, length):
    file = io.BytesIO(with_chunk(WAV, name, content)[:length])
    assert not read_clock("a.wav", file, log=content, zone=UTC).pieces
    assert file.tell() == 0
