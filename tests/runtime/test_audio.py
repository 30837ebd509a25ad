import csv
import io
import re
import struct
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from otolith import OtolithError
from otolith.audio import find_recordings, probe, read_windows
from otolith.audio.decoder import Decoder
from otolith.audio.flags import level_flags
from otolith.audio.resample import Resampler
from runtime.kit import RATE, chunk, encode, with_data_size

INFO = chunk(b"LIST", b"INFO" + chunk(b"ICMT", b"recorded at sea " * 20))
SUBTYPES = ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"]


def noise(frames, channels=1):
    return np.random.default_rng(frames).uniform(-0.9, 0.9, (frames, channels))


def reference(data):
    return soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0]


def decode(data, cuts=()):
    with Decoder() as decoder:
        edges = [0, *sorted(cuts), None]
        blocks = [block for start, end in pairwise(edges) for block in decoder.feed(data[start:end])]
        blocks += decoder.finish()
    return np.hstack([block.samples for block in blocks]).T if blocks else [], decoder.warnings


@pytest.mark.parametrize(
    ("format", "subtype"),
    [
        *((format, subtype) for format in ["WAV", "WAVEX", "RF64"] for subtype in SUBTYPES),
        *(("WAV", codec) for codec in ["ULAW", "ALAW", "IMA_ADPCM", "MS_ADPCM"]),
        *((format, "PCM_24") for format in ["FLAC", "AIFF", "W64", "CAF", "AU"]),
        ("OGG", "VORBIS"),
    ],
)
def test_formats_decode_as_in_soundfile(tmp_path, format, subtype):
    data = encode(noise(5001, 2), subtype=subtype, format=format)
    samples, warnings = decode(data, [1, 33, 45, 1001])
    np.testing.assert_array_equal(samples, reference(data))
    assert warnings == []
    (tmp_path / "a").write_bytes(data)
    info = probe(tmp_path / "a")
    assert (info.sample_rate, info.channels, info.frames) == (RATE, 2, len(samples))


def test_a_long_mp3_has_no_seams_between_blocks():
    data = encode(0.5 * np.sin(np.arange(1_100_000) / 10), 44_100, None, "MP3")
    samples, warnings = decode(data)
    np.testing.assert_allclose(samples, reference(data), atol=1e-6)
    assert warnings == []


@given(
    subtype=st.sampled_from(SUBTYPES),
    channels=st.integers(1, 3),
    frames=st.integers(1, 100).map(lambda count: 2 * count),
    size=st.sampled_from([None, 0, 0xFFFFFFFF, 0x7FFFF000, 100_000]),
    trailer=st.sampled_from([b"", INFO, chunk(b"guan", b"GUANO|Version: 1.0") + INFO]),
    cuts=st.lists(st.integers(0, 600), max_size=60),
)
@settings(max_examples=400)
def test_chunks_after_the_audio_are_never_decoded(subtype, channels, frames, size, trailer, cuts):
    wav = encode(noise(frames, channels), subtype=subtype)
    samples, warnings = decode((wav if size is None else with_data_size(wav, size)) + trailer, cuts)
    np.testing.assert_array_equal(samples, reference(wav))
    assert len(warnings) == (size in (0, 100_000))


@pytest.mark.parametrize("ending", [b"LI", b"LIST", b"LISTab\1\1"])
def test_samples_that_only_resemble_a_chunk_are_audio(ending):
    wav = with_data_size(encode(noise(10)), 0xFFFFFFFF) + ending
    assert len(decode(wav, range(len(wav)))[0]) == 10 + len(ending) // 2


@pytest.mark.parametrize(
    "extra", [chunk(b"bext", b"odd"), chunk(b"bext", b"odd")[:-1], chunk(b"JUNK", bytes(99_999))], ids=len
)
def test_chunks_before_the_audio_are_passed_over(tmp_path, extra):
    wav = encode(noise(100))
    (tmp_path / "a.wav").write_bytes(data := wav[:36] + extra + wav[36:])
    np.testing.assert_array_equal(decode(data, range(60))[0], reference(wav))
    assert probe(tmp_path / "a.wav").frames == 100


def test_a_wav_of_unknown_length_runs_past_4_gb():
    piece, frames = bytes(1 << 22), 0
    with Decoder() as decoder:
        assert not list(decoder.feed(with_data_size(encode(np.zeros(0), subtype="DOUBLE"), 0xFFFFFFFF)))
        for _ in range(1025):
            frames += sum(block.samples.size for block in decoder.feed(piece))
    assert 8 * frames == 2**32 + len(piece)


def test_audio_beyond_the_declared_size_is_not_dropped_in_silence():
    samples, (warning,) = decode(with_data_size(encode(noise(9000)), 2000))
    assert len(samples) == 1000
    assert "16000 bytes follow" in warning


@pytest.mark.parametrize(
    ("format", "subtype"),
    [
        ("WAV", "PCM_24"),
        ("RF64", "PCM_16"),
        ("WAV", "ULAW"),
        ("AIFF", "PCM_16"),
        ("FLAC", "PCM_16"),
        ("MP3", None),
    ],
)
def test_a_truncated_file_gives_what_it_holds_and_a_warning(tmp_path, format, subtype):
    whole = encode(noise(200_000), subtype=subtype, format=format)
    (tmp_path / "cut").write_bytes(cut := whole[: len(whole) // 2 + 1])
    samples, (warning,) = decode(cut)
    assert 95_000 < len(samples) == probe(tmp_path / "cut").frames < 101_000
    np.testing.assert_allclose(samples, reference(whole)[: len(samples)], atol=1e-6)
    assert "cut off" in warning


def test_a_mu_law_wav_whose_data_size_is_zero_is_decoded():
    wav = encode(noise(1000), subtype="ULAW")
    samples, warnings = decode(with_data_size(wav, 0))
    np.testing.assert_array_equal(samples, reference(wav))
    assert len(warnings) == 1


def test_a_flac_of_unknown_length_is_read_in_full(tmp_path):
    flac = encode(noise(9000), format="FLAC")
    (tmp_path / "a.flac").write_bytes(piped := flac[:22] + bytes(4) + flac[26:])
    samples, warnings = decode(piped)
    np.testing.assert_array_equal(samples, reference(flac))
    assert (warnings, probe(tmp_path / "a.flac").frames) == ([], 9000)


WAV = encode(noise(100))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (WAV[:30], "ends within its header"),
        (WAV[:12] + WAV[36:], "no complete format chunk"),
        (WAV[:12] + bytes(9000), "no data chunk"),
        (WAV[:12] + b"bext" + struct.pack("<I", 2**31) + WAV[12:], "claims 2147483648 bytes"),
        (WAV[:22] + bytes(2) + WAV[24:], "channel count of 0"),
        (WAV[:32] + bytes(2) + WAV[34:], "frames of 0 bytes"),
        (WAV[:20] + b"\x77\x77" + WAV[22:], "codec"),
        (encode(noise(9), 999), "999 Hz"),
        (encode(noise(9), 768_001), "768001 Hz"),
        (encode(np.array([0, np.inf]), subtype="FLOAT"), "infinite"),
        (b"fLaC" + bytes(99), "header is damaged"),
        (b"\1" * 30 + b"\x52\xa9", "SoundTrap"),
    ],
    ids=lambda value: "data" if isinstance(value, bytes) else None,
)
def test_unusable_files_name_their_fault(data, words):
    with pytest.raises(OtolithError, match=words):
        decode(data)


@given(
    format=st.sampled_from(["WAV", "WAVEX", "RF64", "AIFF", "FLAC"]),
    edits=st.dictionaries(
        st.integers(0, 110), st.sampled_from([0, 1, 3, 64, 127, 255]), min_size=1, max_size=4
    ),
)
@settings(max_examples=400)
@pytest.mark.filterwarnings("error")
def test_a_mutated_header_gives_rows_or_a_clear_error(classifier, format, edits):
    data = bytearray(encode(noise(600), format=format))
    for position, value in edits.items():
        data[position] = value
    try:
        assert classifier.classify(data).segments
    except OtolithError as error:
        assert error.cause != "invalid_request"


@pytest.mark.filterwarnings("error")
def test_a_header_that_asks_for_an_impossible_seek_gives_only_the_clear_error():
    data = encode(noise(600), format="AIFF").replace(b"SSND", b"\0SND")
    with pytest.raises(OtolithError, match="header is damaged"):
        decode(data)


def test_every_real_recorder_gives_its_duration_or_its_fault(shared_data, classifier):
    faults = {
        "fixture_two_chunk_xwav.x.flac": "100 Hz",
        "id_2min_0_l_[0].wav": "no audio",
        "all_nul_128KiB.wav": "NUL",
    }
    with (shared_data / "recorders" / "manifest.csv").open() as file:
        rows = {row["file"]: row for row in csv.DictReader(file) if row["frames"]}
    paths = find_recordings(shared_data / "recorders")
    assert {path.name for path in paths} == set(rows)
    for path in paths:
        if path.name in faults:
            for read in (probe, classifier.classify):
                with pytest.raises(OtolithError, match=faults[path.name]):
                    read(path)
            continue
        rate, channels, frames = (int(rows[path.name][key]) for key in ["sample_rate", "channels", "frames"])
        result = classifier.classify(path)
        assert (result.audio.channels, result.audio.duration_s) == (channels, frames / rate), path
        assert result.segments[-1].end_s == pytest.approx(frames / rate, abs=1 / RATE), path
        assert probe(path).frames == frames, path
        damage = [warning for warning in result.warnings if not re.search("no scores|no zone", warning)]
        assert len(damage) == path.name.startswith(("cutoff", "rf64")), path


def resample(samples, from_rate, to_rate, cuts=()):
    resampler = Resampler(from_rate, to_rate)
    parts = [resampler.feed(part) for part in np.split(samples, sorted(cuts)) if len(part)]
    return np.concatenate([*parts, resampler.finish()])


RATES = [1000, 22_050, 44_100, 48_000, 250_000, 384_000, 768_000]


@given(rate=st.sampled_from(RATES), cuts=st.lists(st.integers(0, 6000), max_size=12))
@settings(max_examples=40)
def test_resampling_has_no_seams_and_matches_one_shot_soxr(rate, cuts):
    samples = noise(6001)[:, 0].astype(np.float32)
    whole, expected = resample(samples, rate, 96_000), soxr.resample(samples, rate, 96_000)
    np.testing.assert_array_equal(resample(samples, rate, 96_000, cuts), whole)
    assert len(whole) == len(expected)
    edge = 128 * max(1, 96_000 // rate)
    np.testing.assert_allclose(whole[edge:-edge], expected[edge:-edge], atol=1e-5)


@pytest.mark.parametrize("frames", [1, 7, 5000])
@pytest.mark.parametrize("rate", RATES)
def test_resampling_keeps_a_dc_offset_flat_to_both_ends(rate, frames):
    resampled = resample(np.full(frames, 0.25, np.float32), rate, 96_000)
    assert len(resampled) == max(1, round(frames * 96_000 / rate))
    np.testing.assert_allclose(resampled, 0.25, atol=2e-6)


def test_flags_tell_a_dead_or_overloaded_recorder_from_a_quiet_or_loud_sea():
    rng = np.random.default_rng(0)
    sound = rng.standard_normal(48_000).astype(np.float32)
    quiet = np.round(3 * sound) / 2**15
    assert level_flags(0 * sound) == ["silent"]
    assert level_flags((rng.integers(-2, 3, 48_000) - 275) / 2**15) == ["silent"]
    assert level_flags(quiet) == level_flags(quiet * 10 ** (-30 / 20)) == []
    assert level_flags(np.concatenate([0 * sound, sound / 2**20])) == []
    assert level_flags(np.sign(sound) / 2) == []
    assert level_flags(np.clip(sound / 3, -1, 32767 / 32768)) == ["clipped"]
    assert level_flags(sound * 1000) == level_flags(sound / np.abs(sound).max()) == []


def test_folders_give_recordings_of_any_case_and_no_hidden_files(tmp_path):
    wanted = ["a.WAV", "b.sud", "deep/er/c[0].x.flac"]
    system = ["lost+found/e.wav", "$RECYCLE.BIN/S-1/$R1.wav"]
    for name in [*wanted, *system, "._a.WAV", ".Trashes/d.wav", "a.log.xml", "folder.wav/notes.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    assert find_recordings(tmp_path) == [tmp_path / name for name in wanted]
    with pytest.raises(OtolithError, match="missing"):
        find_recordings(tmp_path / "missing")


def test_spans_are_read_in_the_order_given(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(wav := encode(noise(70 * RATE, 2)))
    spans = [(60, 63), (0.5, 1), (69, 75), (0.5, 1), (15, 40), (16, 17)]
    windows = read_windows(path, spans, sample_rate=RATE, channel=2)
    for (start_s, end_s), samples in zip(spans, windows, strict=True):
        np.testing.assert_array_equal(samples, reference(wav)[int(start_s * RATE) : end_s * RATE, 1])
    for span, channel, words in [
        ((70, 71), 1, "ends at 70 s"),
        ((2, 1), 1, "not a span"),
        ((0, 1), 3, "channel 3"),
    ]:
        with pytest.raises(OtolithError, match=f"a.wav: .*{words}"):
            list(read_windows(path, [span], sample_rate=RATE, channel=channel))
