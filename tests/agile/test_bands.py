import librosa
import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import butter, sosfilt

from agile.sounds import noise, with_sweep
from otolith.errors import OtolithError
from otolith.frontends import MagnitudePcen, Zoom, ZoomStack
from otolith.frontends.waveform import Emphasis
from otolith_training.agile.bands import Band, find_sound, fit_band
from otolith_training.agile.clips import Clip
from otolith_training.agile.examples import view_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rumble(rng, rate, seconds=3.0):
    """Noise that is far louder at the bottom of the spectrum than any call."""
    return (
        noise(rng, rate, seconds)
        + sosfilt(butter(2, 30, fs=rate, output="sos"), noise(rng, rate, seconds)) * rate**0.5
    )


@pytest.mark.parametrize(
    ("rate", "call_hz"), [(2000, 120), (48_000, 120), (48_000, 900), (48_000, 9000), (192_000, 40_000)]
)
def test_the_band_holds_the_call_in_its_upper_octaves(rate, call_hz, rng):
    example = with_sweep(rumble(rng, rate), rate, at_s=1, from_hz=call_hz, to_hz=1.4 * call_hz)
    band = fit_band(example, rate)
    assert band.high_hz / 10 < call_hz < band.high_hz / 1.4
    assert band.window_s == 3


def test_examples_of_one_sound_share_a_band_whatever_their_sample_rate(rng):
    calls = (8000, 220), (44_100, 240), (96_000, 260)
    bands = {fit_band(with_sweep(noise(rng, r), r, at_s=1, from_hz=hz, to_hz=hz + 40), r) for r, hz in calls}
    assert bands == {Band(low_hz=31.25, high_hz=1000, window_s=3)}


def test_snaps_that_the_background_has_as_many_of_do_not_pull_the_band_off_a_fish(rng):
    example, *background = clips = [noise(rng, 48_000) for _ in range(4)]
    for clip in clips:
        clip[rng.integers(10_000, 20_000) :: 50_000] += 5
    example = with_sweep(example, 48_000, at_s=1, from_hz=270, to_hz=230, seconds=0.3)
    assert fit_band(example, 48_000).low_hz > 270
    band = fit_band(example, 48_000, background=background)
    assert band.low_hz < 230 < band.high_hz <= 2000


def test_a_short_very_low_sound_opens_the_band_downwards(rng):
    example = with_sweep(noise(rng, 2000), 2000, at_s=1, from_hz=24, to_hz=18, level=0.1)
    assert fit_band(example, 2000) == Band(low_hz=0, high_hz=1000, window_s=3)


def test_an_example_with_two_sounds_far_apart_gets_a_warning(rng, capsys):
    example = with_sweep(noise(rng, 48_000), 48_000, at_s=0.2, from_hz=200, to_hz=260)
    fit_band(example, 48_000)
    assert not capsys.readouterr().err
    fit_band(with_sweep(example, 48_000, at_s=2, from_hz=9000, to_hz=12_000), 48_000)
    assert "also holds one near" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rate", "call_hz", "tops_khz"),
    [
        (4000, 200, [1]),
        (8000, 200, [1, 4]),
        (48_000, 200, [1, 16]),
        (48_000, 1800, [1, 8, 32]),
        (48_000, 9000, [2, 32]),
        (384_000, 200, [1, 16, 256]),
    ],
)
def test_bands_beside_the_fitted_one_cover_the_rest_of_the_recording(rate, call_hz, tops_khz, rng):
    example = with_sweep(noise(rng, rate), rate, at_s=1, from_hz=call_hz, to_hz=1.3 * call_hz)
    band = fit_band(example, rate, several=True)
    assert band.all_hz == [(1000 * top / 32, 1000 * top) for top in tops_khz]
    assert band.high_hz == fit_band(example, rate).high_hz
    assert not fit_band(example, rate, limits_hz=(50, 500), several=True).beside_hz


def test_a_stack_shows_each_band_as_its_own_zoom_would(rng):
    low, high = (Zoom(sample_rate=rate, low_hz=rate / 64, window_s=3) for rate in (2000, 32_000))
    samples = with_sweep(noise(rng, 32_000), 32_000, at_s=1, from_hz=200, to_hz=3000)
    stack = ZoomStack(zooms=(low, high))
    found = stack.features(samples + 0.5, bandwidth_hz=16_000)
    alone = (
        zoom.features(soxr.resample(samples, 32_000, zoom.sample_rate), bandwidth_hz=16_000)
        for zoom in (low, high)
    )
    assert np.abs(found - np.concatenate(list(alone))).mean() < 0.002
    for scrap, bandwidth_hz in (samples[:1], 16_000), (samples, 250), (np.zeros(96_000), 16_000):
        assert np.isfinite(stack.features(scrap, bandwidth_hz=bandwidth_hz)).all()


@pytest.mark.parametrize(("call_hz", "top_hz"), [(2000, 6000), (300, 16_000)])
def test_the_page_zooms_only_to_a_sound_that_the_band_was_fitted_to(call_hz, top_hz, rng, tmp_path):
    example = with_sweep(noise(rng, 48_000), 48_000, at_s=1, from_hz=call_hz, to_hz=call_hz)
    soundfile.write(path := tmp_path / "example.wav", example, 48_000)
    assert view_of(Clip("", str(path), 1, 0, 3), 500, 16_000) == pytest.approx((500, top_hz), rel=0.15)


def test_a_long_low_call_gets_a_long_window(rng):
    example = with_sweep(noise(rng, 1000, 30), 1000, at_s=8, from_hz=48, to_hz=42, seconds=10)
    sound, band = find_sound(example, 1000), fit_band(example, 1000)
    assert (sound.start_s, sound.end_s) == pytest.approx((8, 18), abs=1.5)
    assert band.window_s == 12 and band.high_hz <= 250


def test_steady_sound_is_found_by_its_energy_or_against_the_background(rng):
    def chorus(low_hz, gain):
        return gain * sosfilt(
            butter(4, (low_hz, 1.5 * low_hz), "band", fs=48_000, output="sos"), noise(rng, 48_000)
        )

    assert fit_band(noise(rng, 48_000) / 100 + chorus(400, 10), 48_000).high_hz == 2000
    example, *background = (noise(rng, 48_000) / 100 + chorus(100, 100) for _ in range(4))
    assert fit_band(example + chorus(3000, 0.1), 48_000, background=background).high_hz == 16_000


def test_the_user_overrides_or_turns_off_the_fit(rng):
    example = with_sweep(noise(rng, 8000), 8000, at_s=1, from_hz=200, to_hz=300)
    assert fit_band(example, 8000, limits_hz=(700, 2300)) == Band(low_hz=700, high_hz=2300, window_s=3)
    assert fit_band(example, 8000, window_s=2).window_s == 2
    assert fit_band(example, 8000, shift=False) == Band()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits_hz": (500, 100)}, "low_hz must be below high_hz"),
        ({"limits_hz": (5000, 9000)}, "the example ends at 4000 Hz"),
        ({"limits_hz": (50, 500), "shift": False}, "turned off"),
        ({"window_s": -1}, "window_s"),
        ({}, "silent"),
    ],
)
def test_bad_requests_name_their_cause(options, message):
    with pytest.raises(OtolithError, match=message):
        fit_band(np.zeros(8000), 8000, **options)


def test_zoom_shows_a_pulse_train_at_its_rate_and_time(rng):
    def rhythm(pulses_per_s):
        samples = noise(rng, 2000)
        samples[np.arange(3000, 5000, 2000 / pulses_per_s).astype(int)] += 0.2
        return Zoom(sample_rate=2000, low_hz=30, window_s=3).features(samples, bandwidth_hz=1000)[3, -16:]

    for pulses_per_s in (15, 40):
        centres_hz = 2 * (np.geomspace(6, 70, 18)[1:-1] - 6)  # 256 steps a second, and 128 to an FFT
        picture = rhythm(pulses_per_s)
        assert centres_hz[picture[:, 58:70].mean(axis=1).argmax()] == pytest.approx(pulses_per_s, rel=0.15)
        assert picture[:, 58:70].max() > picture[:, :36].max() + 1


def test_emphasis_lifts_a_call_and_fades_what_is_outside_the_band(rng):
    samples = noise(rng, 8000)
    neutral = Emphasis(low_hz=0, high_hz=4000, n_fft=1024, least_gain=1, greatest_gain=1)
    np.testing.assert_allclose(neutral.apply(samples, 8000), samples - samples.mean(), atol=1e-6)
    for hz in (200, 2000):
        samples = with_sweep(samples, 8000, at_s=1, from_hz=hz, to_hz=hz)
    result = Emphasis(low_hz=50, high_hz=500, n_fft=1024).apply(samples, 8000)
    gains = np.abs(np.fft.rfft(result) / np.fft.rfft(samples))
    assert (gains[600], gains[6000]) == pytest.approx((3, 3 / 8), rel=0.15)
    assert np.median(gains[900:1500]) < 1


def test_the_papers_pcen_matches_librosa(rng):
    samples = with_sweep(noise(rng, 32_000, 5), 32_000, at_s=2, from_hz=200, to_hz=4000)
    mel = librosa.feature.melspectrogram(
        y=samples,
        sr=32_000,
        n_fft=1024,
        win_length=640,
        hop_length=320,
        n_mels=128,
        fmin=60,
        power=1,
        center=False,
    )
    expected = librosa.pcen(
        mel, sr=32_000, hop_length=320, gain=0.8, bias=10, power=0.25, time_constant=0.06, eps=1e-6
    )
    (found,) = MagnitudePcen().features(samples, bandwidth_hz=16_000)
    np.testing.assert_allclose(
        found[:, 100:], expected[:, 100:], rtol=2e-3
    )  # librosa starts its smoother at 1
