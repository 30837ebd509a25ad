import io
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import islice, pairwise, repeat

import numpy as np
import onnxruntime
import pytest
import scipy.fft
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from otolith import Classifier, OtolithError
from otolith.audio import read_windows
from otolith.inference.workers import single_threaded_blas
from runtime.kit import FRONTEND, RATE, encode, scene, with_data_size

WAV = encode(scene("l.hb.", 44_100, 4.5), 44_100)


def labels(result):
    return [row.labels for row in result.segments]


@pytest.mark.parametrize("rate", [16_000, 22_050, 96_000, 768_000])
def test_tones_are_labelled_in_their_own_segments_at_any_rate(classifier, rate):
    result = classifier.classify(encode(scene("l.hb", rate), rate))
    assert labels(result) == [[1, 0], [0, 0], [0, 1], [1, 1]]
    assert (result.audio.sample_rate, result.audio.duration_s, result.warnings) == (rate, 4, [])


def test_scores_are_the_graph_run_on_the_front_end(classifier, bundle):
    samples = scene("h")
    features = FRONTEND.features(samples, bandwidth_hz=8000)[None]
    (expected,) = onnxruntime.InferenceSession(bundle.path / "model.onnx").run(None, {"features": features})
    (row,) = classifier.classify(samples, sample_rate=RATE).segments
    assert row.scores == pytest.approx(expected[0], abs=1e-6)


def test_every_kind_of_source_gives_the_same_rows(classifier, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(WAV)
    integers, rate = soundfile.read(path, dtype="int16")
    expected = classifier.classify(path).segments
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as pipe:
        for source in [str(path), WAV, io.BytesIO(WAV), pipe.stdout, encode(integers, rate, format="FLAC")]:
            assert classifier.classify(source).segments == expected
    for source in [integers, integers / 2**15, integers[:, None], np.array_split(integers, 50)]:
        assert classifier.classify(source, sample_rate=rate).segments == expected


@given(cuts=st.lists(st.integers(0, len(WAV)), max_size=20))
@settings(max_examples=25)
def test_chunk_boundaries_change_no_score(classifier, cuts):
    pieces = [WAV[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    assert classifier.classify(pieces, hop_s=0.7).segments == classifier.classify(WAV, hop_s=0.7).segments


def test_batch_size_and_threads_change_no_bit_of_the_shipped_models_scores():
    windows = [
        (scene(script, 96_000, seed=seed), 48_000) for seed, script in enumerate(["l.h", "...", "bh."] * 3)
    ]
    expected = Classifier(device="cpu", threads=1, batch_size=1).score_windows(windows)
    assert len(np.unique(expected, axis=0)) > 3
    for threads, batch_size in [(1, 2), (3, 4), (2, 9)]:
        scores = Classifier(device="cpu", threads=threads, batch_size=batch_size).score_windows(windows)
        np.testing.assert_array_equal(scores, expected)


def test_threads_can_share_a_classifier(classifier):
    recordings = [encode(scene("l.hb.hl.b", seed=seed)) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        shared = [result.segments for result in pool.map(classifier.classify, recordings)]
    assert shared == [classifier.classify(recording).segments for recording in recordings]


def test_evaluation_scores_the_windows_that_serving_scores(classifier, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(WAV)
    rows = classifier.classify(path, hop_s=0.35).segments[::-1]
    spans = [(row.end_s - 1, row.end_s) for row in rows]
    scores = classifier.score_windows(
        (samples, 22_050) for samples in read_windows(path, spans, sample_rate=RATE)
    )
    assert [[round(score, 6) for score in row] for row in scores.tolist()] == [row.scores for row in rows]
    assert classifier.score_windows([]).shape == (0, 2)


@given(
    frames=st.integers(1, 4 * RATE) | st.sampled_from([RATE, 2 * RATE, RATE + 1]),
    hop=st.sampled_from([1600, 11_000, RATE, 25_000]),
)
@settings(max_examples=60)
def test_segments_start_at_multiples_of_the_hop_and_the_rest_gets_one_row(classifier, frames, hop):
    expected = [(start, start + RATE, False) for start in range(0, frames - RATE + 1, hop)]
    if (not expected or expected[-1][1] < frames) and len(expected) * hop < frames:
        expected.append((len(expected) * hop, frames, True))
    rows = classifier.classify(scene("....")[:frames], sample_rate=RATE, hop_s=hop / RATE).segments
    assert [(row.start_s, row.end_s, "partial" in row.flags) for row in rows] == [
        (start / RATE, end / RATE, partial) for start, end, partial in expected
    ]


def test_the_rest_is_scored_on_the_last_full_window(classifier):
    samples = scene(".h", seconds=1.7)
    tail = classifier.classify(samples, sample_rate=RATE).segments[-1]
    assert tail.scores == classifier.classify(samples[-RATE:], sample_rate=RATE).segments[0].scores


def test_channels_get_their_own_rows_and_flags(classifier):
    audio = encode(np.column_stack([scene("lh", 48_000), np.zeros(96_000), 9 * scene("ll", 48_000)]), 48_000)
    rows = classifier.classify(audio).segments
    assert [(row.channel, row.flags) for row in rows] == 2 * [(1, []), (2, ["silent"]), (3, ["clipped"])]
    assert [row.labels for row in rows[::3]] == [[1, 0], [0, 1]]
    assert classifier.classify(audio, channel=3).segments == rows[2::3]


def test_a_class_that_the_bandwidth_cannot_carry_is_null(classifier):
    result = classifier.classify(encode(scene("l", 2000), 2000))
    assert (result.segments[0].scores[1], result.segments[0].labels[1]) == (None, None)
    assert result.segments[0].scores[0] is not None
    assert result.warnings[0].endswith("no scores for high")
    scores = classifier.score_windows([(scene("l"), 6000), (scene("l"), 5999), (scene("l"), 500)])
    assert np.isnan(scores).tolist() == [[False, False], [False, True], [True, True]]


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [
        (0, [1, 1]),
        ("1", [0, 0]),
        ([1, 0], [0, 1]),
        ("1,0", [0, 1]),
        ({"high": 0}, [1, 1]),
        ("low=1, high=0", [0, 1]),
    ],
)
def test_thresholds_can_be_set_for_all_classes_or_some(classifier, threshold, expected):
    assert labels(classifier.classify(scene("l"), sample_rate=RATE, threshold=threshold)) == [expected]


def test_times_are_utc_and_a_zone_is_never_guessed(classifier):
    zoned = classifier.classify(WAV, start_time="2024-01-01T00:59:59+01:00")
    assert zoned.segments[2].time == datetime(2024, 1, 1, 0, 0, 1, tzinfo=UTC)
    assert '"2023-12-31T23:59:59Z"' in zoned.audio.model_dump_json()
    naive = classifier.classify(WAV, start_time=datetime(2024, 1, 1))
    assert naive.audio.start_time is naive.segments[0].time is None
    assert "no zone" in naive.warnings[0]


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("missing.wav", {}, "missing.wav: No such file"),
        (np.zeros(9), {}, "sample_rate"),
        (np.zeros(0), {"sample_rate": RATE}, "no audio"),
        (np.zeros((2, RATE)), {"sample_rate": RATE}, "transpose"),
        (np.zeros(9, np.int64), {"sample_rate": RATE}, "int64"),
        (np.full(9, np.nan), {"sample_rate": RATE}, "NaN"),
        (io.StringIO("text"), {}, "binary mode"),
        (b"", {"sample_rate": RATE}, "only for arrays"),
        (b"", {"threshold": "whale=0.5"}, "'whale' is not one of"),
        (b"", {"threshold": [0.1, 0.2, 0.3]}, "3 values"),
        (b"", {"threshold": float("nan")}, "0 to 1"),
        (b"", {"hop_s": 0}, "hop_s"),
        (b"", {"channel": 0}, "channel"),
        (b"", {"hop": 1}, "hop"),
    ],
)
def test_bad_calls_are_explained(classifier, source, options, words):
    with pytest.raises(OtolithError, match=words):
        classifier.classify(source, **options)


def test_a_stream_gives_each_row_before_asking_for_more_audio(classifier):
    asked = []
    stream = classifier.stream((asked.append(1) or second for second in repeat(scene("h"))), sample_rate=RATE)
    assert [len(asked) for _ in islice(stream, 3)] == [1, 2, 3]
    assert (stream.header.audio.sample_rate, stream.header.audio.duration_s) == (RATE, None)


@pytest.mark.parametrize("rate", [RATE, 48_000])
def test_memory_does_not_grow_with_a_recordings_length(classifier, tmp_path, rate):
    def peak_bytes(seconds):
        (path := tmp_path / "a.wav").write_bytes(
            with_data_size(encode(scene("l", rate), rate), 0) + bytes(2 * rate * seconds)
        )
        tracemalloc.start()
        try:
            assert sum(1 for _ in classifier.stream(path, hop_s=5)) == seconds // 5 + 1
            assert len(list(read_windows(path, [(seconds, seconds + 1)], sample_rate=RATE))) == 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(900) < peak_bytes(150) + 8e6


def test_blas_gets_its_threads_back_whichever_thread_finishes_last():
    def blas_threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    def as_a_thread_that_then_ends(function):
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(function).result()

    host = as_a_thread_that_then_ends(lambda: threadpool_limits(3, user_api="blas"))
    with ThreadPoolExecutor(1) as first:
        first.submit(single_threaded_blas.__enter__).result()
        with single_threaded_blas:
            first.submit(single_threaded_blas.__exit__).result()
            during = blas_threads()
        after = blas_threads()
    as_a_thread_that_then_ends(host.restore_original_limits)
    assert (1 in during, after) == (True, {3})


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_cpu_affinity(bundle):
    pin = f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    code = f"{pin}; import otolith; print(otolith.Classifier({str(bundle.path)!r}).threads)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"1\n"


@pytest.mark.skipif(onnxruntime.get_device() == "GPU", reason="needs a CPU build of onnxruntime")
@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("listed", [[], ["CUDAExecutionProvider"]])
def test_asking_for_cuda_without_getting_it_is_an_error(bundle, monkeypatch, listed):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [*listed, "CPUExecutionProvider"])
    assert Classifier(bundle, device="auto").device == "cpu"
    with pytest.raises(OtolithError, match="could not start CUDA" if listed else "onnxruntime-gpu"):
        Classifier(bundle, device="cuda")


@pytest.mark.parametrize(("hop_s", "share"), [(0.512, 0.25), (0.1, 0.5), (1, 1)])
@pytest.mark.parametrize("offset", [0.002, 0.3])
def test_overlapping_windows_share_frames_and_no_score_changes(monkeypatch, hop_s, share, offset):
    transformed, rfft = [], scipy.fft.rfft
    shipped, rate = Classifier(threads=1), 96_000
    audio = (
        np.column_stack([scene("l.hb.lh.l", rate, 8.3), scene(".h..b..l.", rate, 8.3, seed=1)]) / 9 + offset
    )
    monkeypatch.setattr(
        scipy.fft, "rfft", lambda x, **options: transformed.append(len(x)) or rfft(x, **options)
    )
    rows = shipped.classify(audio, sample_rate=rate, hop_s=hop_s).segments
    monkeypatch.undo()
    starts = [min(round(row.start_s * rate), len(audio) - 3 * rate) for row in rows]
    windows = [
        (audio[at : at + 3 * rate, row.channel - 1], rate / 2) for at, row in zip(starts, rows, strict=True)
    ]
    np.testing.assert_allclose([row.scores for row in rows], shipped.score_windows(windows), atol=6e-7)
    assert sum(transformed) <= 288 * (share * (len(rows) - 4) + 4)
    assert Classifier(threads=2).classify(audio, sample_rate=rate, hop_s=hop_s).segments == rows
