import numpy as np
import pytest
import scipy.signal
import soundfile

from otolith.errors import OtolithError
from otolith_training.commands.simulate import simulate
from otolith_training.data.simulation import scenes, sources, synthesis
from otolith_training.data.table import read_table

BY_NAME = {source.name: source for source in sources.SOURCES}


def median_frequency_hz(sound):
    hz, density = scipy.signal.periodogram(sound, synthesis.RATE)
    return hz[np.searchsorted(np.cumsum(density), density.sum() / 2)]


@pytest.mark.parametrize(
    ("name", "low_hz", "high_hz"),
    [
        ("whistles", 2200, 30_000),
        ("clicks", 6000, 48_000),
        ("burst_pulses", 3000, 48_000),
        ("vessel", 5, 4000),
        ("echosounder", 6000, 44_000),
        ("pinger", 3500, 45_000),
        ("naval_sonar", 1300, 12_000),
        ("snapping_shrimp", 2000, 35_000),
        ("fish", 40, 3000),
        ("baleen_whale", 10, 4000),
        ("sperm_whale", 1200, 16_000),
    ],
)
def test_each_sound_lies_in_its_band(name, low_hz, high_hz):
    for seed in range(6):
        assert low_hz < median_frequency_hz(BY_NAME[name].render(np.random.default_rng(seed))) < high_hz


@pytest.mark.parametrize("source", [sources.AMBIENT, *sources.SOURCES], ids=lambda source: source.name)
def test_each_sound_falls_inside_the_scene(source):
    """A sound that lay wholly in the lead-in would leave a label on nothing but rounding error."""
    for seed in range(8):
        sound = source.synthesise(np.random.default_rng(seed))
        assert sound.shape == (synthesis.LENGTH,)
        assert np.square(sound[synthesis.RATE :]).sum() > 0.005 * np.square(sound).sum()


def test_a_tone_has_its_frequency_and_no_aliased_harmonics():
    sound = synthesis.tone(np.full(synthesis.RATE, 20_000.0), np.zeros(4))
    hz, density = scipy.signal.periodogram(sound, synthesis.RATE)
    assert hz[density > 1e-6 * density.max()].tolist() == [20_000, 40_000]


def test_pulses_follow_their_rate():
    times_s = synthesis.pulse_times_s(np.full(synthesis.RATE, 24.5))
    np.testing.assert_allclose(times_s, np.arange(25) / 24.5, atol=2 / synthesis.RATE)


def test_reverberation_decays_in_the_stated_time():
    click = synthesis.impulses(np.array([0.0]), 1.0)
    echo = synthesis.propagate(np.random.default_rng(0), click, decay_s=(1, 1), diffuse_db=(0, 0))
    early, late = (echo[start : start + 9600].std() for start in (24_000, 72_000))
    assert 20 * np.log10(early / late) == pytest.approx(30, abs=1)


@pytest.mark.parametrize("name", ["whistles", "vessel", "fish"])
def test_a_scene_is_labelled_with_exactly_what_was_mixed_in(name, monkeypatch):
    monkeypatch.setattr(scenes, "draw_sources", lambda rng: [BY_NAME[name]])
    _, labels = scenes.simulate_scene(0, 0)
    assert labels.tolist() == {"whistles": [0, 1, 0, 0, 0], "vessel": [0, 0, 0, 1, 0], "fish": [0] * 5}[name]


def test_a_seed_gives_the_same_files_however_many_are_asked_for(tmp_path):
    simulate(tmp_path / "two", segments=2, seed=7)
    simulate(tmp_path / "three", segments=3, seed=7)
    simulate(tmp_path / "other", segments=2, seed=8)
    two, three, other = (read_table(tmp_path / name / "segments.csv") for name in ("two", "three", "other"))
    assert two.files[1].read_bytes() == three.files[1].read_bytes() != other.files[1].read_bytes()
    assert two.classes == ["clicks", "tonal", "burst_pulses", "vessel", "sonar"]
    samples, rate = soundfile.read(two.files[1])
    expected, labels = scenes.simulate_scene(7, 1)
    assert (rate, len(samples)) == (96_000, 288_000)
    np.testing.assert_allclose(samples, expected, atol=2**-22)
    np.testing.assert_array_equal(two.labels[1], labels)


def test_simulating_never_overwrites_a_users_table(tmp_path):
    (tmp_path / "segments.csv").write_text("mine")
    with pytest.raises(OtolithError, match="would be lost"):
        simulate(tmp_path, segments=1, seed=0)
    assert (tmp_path / "segments.csv").read_text() == "mine"
