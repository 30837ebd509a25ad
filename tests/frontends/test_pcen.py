import librosa
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from otolith.frontends import FrontEnd, LevelFreePcen, PaperPcen
from otolith.frontends.mel import MelSpectrogram, filter_bank

RATE = 96_000


@pytest.fixture(scope="module")
def samples():
    """Red noise, a loud sweep and a click."""
    rng = np.random.default_rng(0)
    noise = 1e-3 * rng.normal(size=3 * RATE) + 1e-5 * np.cumsum(rng.normal(size=3 * RATE))
    noise[RATE : 2 * RATE] += 0.05 * librosa.chirp(fmin=5000, fmax=20_000, sr=RATE, length=RATE)
    noise[250_000] += 0.3
    return noise.astype(np.float32)


def librosa_pcen(energy, *, start, smoothing, **options):
    # lfilter's state is the part of the first output that comes from the past.
    return librosa.pcen(energy, b=1 - smoothing, zi=smoothing * start, **options)


def test_the_papers_front_end_matches_librosa(samples):
    energy = librosa.feature.melspectrogram(
        y=samples.astype(float) * 32768, sr=RATE, n_fft=2048, hop_length=512, n_mels=64, center=False
    )
    expected = librosa_pcen(
        energy, start=energy[:, :1], smoothing=0.967, gain=0.98, bias=0.05, power=0.5, eps=1.4
    )
    features = PaperPcen().features(samples, bandwidth_hz=48_000)
    assert features.shape == (1, 64, 559)
    assert features.dtype == np.float32
    np.testing.assert_allclose(features[0], expected, rtol=1e-3, atol=1e-4)


def test_the_level_free_front_end_matches_librosa(samples):
    # With its break at 700 Hz, the log scale is HTK's.
    frontend = LevelFreePcen(mel=MelSpectrogram(mel_scale="log", break_hz=700), usable_bandwidth=1)
    power = librosa.feature.melspectrogram(
        y=samples.astype(float), sr=RATE, n_fft=2048, hop_length=512, n_mels=64, center=False, htk=True
    )
    medians = np.median(power, axis=1, keepdims=True)
    shared = librosa.mel_frequencies(66, fmax=48_000, htk=True)[1:-1] < 12_000
    reference = np.quantile(medians[shared], 0.5, method="lower")
    energy, steady = power / reference, medians / reference
    pcen = librosa_pcen(
        energy,
        start=steady,
        smoothing=0.98,
        ref=np.minimum(energy, 5 * steady),
        gain=1,
        power=0,
        bias=1,
        eps=1e-4,
    )
    features = frontend.features(samples, bandwidth_hz=48_000)
    np.testing.assert_allclose(features, [pcen, np.log10(1e-4 + energy)], rtol=1e-3, atol=1e-3)


def test_every_level_free_band_holds_an_fft_bin():
    assert filter_bank(LevelFreePcen().mel).any(axis=1).all()


@settings(derandomize=True, max_examples=20, deadline=None)
@given(
    gain_db=st.floats(-120, 60), seconds=st.floats(0.001, 3), rate=st.sampled_from([2000, 32_000, 384_000])
)
def test_level_free_features_ignore_gain(samples, gain_db, seconds, rate):
    clip, frontend = samples[: round(seconds * RATE)], LevelFreePcen()
    features = frontend.features(clip, bandwidth_hz=rate / 2)
    assert features.shape == frontend.shape
    scaled = frontend.features(clip * np.float32(10 ** (gain_db / 20)), bandwidth_hz=rate / 2)
    np.testing.assert_allclose(scaled, features, atol=2e-3)


@pytest.mark.parametrize("seconds", [3, 1.2, 0.005])
def test_level_free_features_ignore_a_dc_offset(samples, seconds):
    clip, frontend = samples[: round(seconds * RATE)], LevelFreePcen()
    shifted = frontend.features(clip + 0.2, bandwidth_hz=48_000)
    np.testing.assert_allclose(shifted, frontend.features(clip, bandwidth_hz=48_000), atol=0.02)


@pytest.mark.parametrize("frontend", [PaperPcen(), LevelFreePcen()])
def test_a_short_clip_gains_no_edge_and_no_repeats(frontend):
    clip = np.random.default_rng(1).normal(0, 1e-3, RATE // 2).astype(np.float32)
    clip[10_000] = 0.5
    loudness = frontend.features(clip, bandwidth_hz=48_000)[0, 32:].mean(axis=0)
    hop = frontend.mel.hop_length
    assert abs(loudness.argmax() * hop + 1024 - 10_000) <= hop
    assert loudness[RATE // 2 // hop - 4 :].max() < 0.4 * loudness.max()


@pytest.mark.parametrize("frontend", [PaperPcen(), LevelFreePcen()])
@pytest.mark.parametrize("value", [0.0, 0.3, -1.0])
def test_a_dead_channel_gives_finite_features(frontend, value):
    assert np.isfinite(frontend.features(np.full(3 * RATE, value, np.float32), bandwidth_hz=48_000)).all()


@pytest.mark.parametrize("frontend", [PaperPcen(), LevelFreePcen()])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_sample_that_is_not_a_number_never_passes_for_silence(frontend, samples, value):
    with np.errstate(invalid="ignore"):
        assert np.isnan(frontend.features(np.r_[value, samples[1:]], bandwidth_hz=48_000)).any()


def test_bands_that_the_recorder_cannot_carry_do_not_count(samples):
    frontend = LevelFreePcen()
    ultrasound = 0.01 * np.sin(2 * np.pi * 30_000 * np.arange(3 * RATE) / RATE).astype(np.float32)
    with_tone, without = (frontend.features(x, bandwidth_hz=24_000) for x in (samples + ultrasound, samples))
    np.testing.assert_allclose(with_tone, without, atol=1e-3)


@pytest.mark.parametrize("frontend", [PaperPcen(alpha=0.9), LevelFreePcen(smoothing=0.9)])
def test_json_describes_a_front_end_wholly(frontend, samples):
    restored = TypeAdapter(FrontEnd).validate_json(frontend.model_dump_json())
    features = restored.features(samples, bandwidth_hz=48_000)
    np.testing.assert_array_equal(features, frontend.features(samples, bandwidth_hz=48_000))
    assert not np.allclose(features, type(frontend)().features(samples, bandwidth_hz=48_000))


def test_bands_above_nyquist_are_refused():
    with pytest.raises(ValidationError, match="half the sample rate"):
        MelSpectrogram(sample_rate=48_000)


@pytest.mark.parametrize("offset", [0.01, -0.4])
def test_frames_stuck_at_an_offset_hold_no_rounding_noise(offset):
    mel = LevelFreePcen().mel
    samples = np.full(mel.window_samples, offset, np.float32)
    samples[:3000] += np.random.default_rng(0).normal(0, 0.1, 3000)
    power = mel.power(samples)
    assert power[2:, :2].min() > 0
    assert not power[2:, 3:].any()
