"""What the shipped model promises. Its accuracy is measured by cross-validation, not here."""

import io

import numpy as np
import pytest
import soundfile
import soxr

from otolith import Classifier
from otolith_training.data.simulation.scenes import simulate_scene
from otolith_training.data.table import read_table, table_windows

RATE = 96_000


@pytest.fixture(scope="module")
def model():
    return Classifier()


@pytest.fixture(scope="module")
def scenes():
    samples, labels = zip(*(simulate_scene(1, number) for number in range(40)), strict=True)
    return np.stack(samples), np.stack(labels)


@pytest.fixture(scope="module")
def real(shared_data):
    """Every third real segment: (samples at 96 kHz, bandwidth), and the labels."""
    table = read_table(shared_data / "soundscapes" / "segments.csv").subset(slice(None, None, 3))
    rows, *windows = zip(*table_windows(table, sample_rate=RATE, window_s=3), strict=True)
    return list(zip(*windows, strict=True)), table.labels[list(rows)]


def labels_of(model, samples, rate=RATE):
    return np.array([row.labels for row in model.classify(samples, sample_rate=rate).segments], float)


def detections(model, windows):
    return model.score_windows(windows) >= model.card.thresholds


def test_the_bundle_is_small_and_can_be_fine_tuned(model):
    assert sum(file.stat().st_size for file in model.bundle.path.iterdir()) < 5_000_000
    assert model.card.classes == ["clicks", "tonal", "burst_pulses", "vessel", "sonar"]
    assert model.card.network.system == "compact"


def test_it_labels_simulated_scenes(model, scenes):
    samples, labels = scenes
    found = labels_of(model, samples.ravel())
    assert found[labels == 1].mean() > 0.7
    assert found[labels == 0].mean() < 0.05


def test_the_served_model_still_knows_the_real_segments_that_it_learnt(model, real):
    windows, labels = real
    found = detections(model, windows)
    assert found[labels == 1].mean() > 0.9
    assert found[labels == 0].mean() < 0.02


@pytest.mark.parametrize(("gain_db", "offset"), [(-30, 0), (20, 0), (0, 0.25)])
def test_gain_and_a_dc_offset_change_no_label(model, real, gain_db, offset):
    windows, _ = real
    changed = [(samples * np.float32(10 ** (gain_db / 20)) + offset, hz) for samples, hz in windows]
    assert (detections(model, changed) == detections(model, windows)).all(axis=1).mean() >= 0.99


@pytest.mark.parametrize("rate", [32_000, 44_100, 192_000, 384_000])
def test_real_audio_keeps_its_labels_at_other_sample_rates(model, real, rate):
    windows = [window for window in real[0] if window[1] > 20_000][::3]
    found = np.vstack(
        [labels_of(model, soxr.resample(samples, RATE, rate), rate)[0] for samples, _ in windows]
    )
    assert (found == detections(model, windows)).mean() > 0.96


@pytest.mark.parametrize("rate", [32_000, 48_000, 96_000, 384_000])
@pytest.mark.parametrize("seconds", [0.002, 0.02, 0.4, 1.5, 3.004])
def test_hiss_with_a_dc_offset_is_nothing_however_short(model, rate, seconds):
    file = io.BytesIO()
    samples = 0.2 + np.random.default_rng(0).normal(0, 5e-4, round(seconds * rate))
    soundfile.write(file, samples, rate, "PCM_16", format="WAV")
    assert {tuple(row.labels) for row in model.classify(file.getvalue()).segments} == {(0, 0, 0, 0, 0)}


@pytest.mark.parametrize("rate", [32_000, 44_100, 96_000, 200_000])
@pytest.mark.parametrize("level", [0, 0.01, -0.37])
def test_a_dead_channel_is_flagged_and_detects_nothing(model, level, rate):
    rows = model.classify(np.full(4 * rate, level, np.float32), sample_rate=rate).segments
    assert [(row.labels, "silent" in row.flags) for row in rows] == [([0] * 5, True)] * 2


def test_a_whistle_is_found_in_a_clip_of_half_a_second(model):
    time_s = np.arange(RATE // 2) / RATE
    hz = 9000 + 4000 * np.sin(2 * np.pi * 1.2 * time_s)
    whistle = np.hanning(len(time_s)) * np.sin(2 * np.pi * np.cumsum(hz) / RATE)
    clip = 0.02 * whistle + np.random.default_rng(0).normal(0, 0.005, len(time_s))
    assert labels_of(model, clip).tolist() == [[0, 1, 0, 0, 0]]


def test_scores_do_not_depend_on_batch_size_or_chunks(model, scenes):
    samples = soxr.resample(scenes[0][:7].ravel(), RATE, 44_100)
    expected = model.classify(samples, sample_rate=44_100).segments
    for batch_size, chunks in [(1, 1), (3, 101), (16, 13)]:
        rows = Classifier(batch_size=batch_size).stream(np.array_split(samples, chunks), sample_rate=44_100)
        assert list(rows) == expected
