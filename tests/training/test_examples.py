import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from otolith.frontends import LevelFreePcen, PaperPcen
from otolith_training.crnn import augment, examples
from otolith_training.crnn.examples import MixedExamples, PlainExamples, either
from otolith_training.data import cache
from otolith_training.data.cache import SegmentCache, SoundBank
from otolith_training.data.simulation.sources import CLASSES, SOURCES
from otolith_training.data.table import table_windows

FRONTEND = LevelFreePcen()
MEL = FRONTEND.mel
NAN = np.nan


def mixed(table, cache_dir, *, simulated=True, real_share=0.6):
    bank = SoundBank(MEL, cache_dir, scenes=10) if simulated else None
    return MixedExamples(FRONTEND, table, SegmentCache(table, MEL, cache_dir), bank, real_share, seed=0)


@pytest.mark.parametrize("frontend", [PaperPcen(), FRONTEND])
def test_cached_features_are_those_that_are_served(beeps, cache_dir, frontend):
    table = beeps.subset([19, 3, 1, 17])
    table = replace(table, end_s=table.end_s - [0, 1.7, 0, 2.99])
    segments = SegmentCache(table, frontend.mel, cache_dir)
    for row, samples, bandwidth_hz in table_windows(table, sample_rate=96_000):
        served = frontend.features(samples, bandwidth_hz=bandwidth_hz)
        np.testing.assert_allclose(segments.features(row, frontend), served, rtol=3e-3, atol=3e-3)


def test_the_cache_is_reused_until_a_recording_changes(beeps, tmp_path, monkeypatch):
    file = shutil.copy(beeps.files[0], tmp_path / "copy.wav")
    table = replace(beeps.subset([0]), files=np.array([file]))
    before, _ = SegmentCache(table, MEL, tmp_path).load(0)
    with monkeypatch.context() as patch:
        patch.delattr(cache, "table_windows")
        np.testing.assert_array_equal(SegmentCache(table, MEL, tmp_path).load(0)[0], before)
    samples, rate = soundfile.read(file)
    soundfile.write(file, 2 * samples, rate)
    os.utime(file, (1, 1))
    after, _ = SegmentCache(table, MEL, tmp_path).load(0)
    assert np.median(after / before) == pytest.approx(4, rel=0.01)


def test_plain_examples_visit_each_row_once_an_epoch(beeps, cache_dir):
    table = replace(beeps, labels=np.arange(2.0 * len(beeps)).reshape(-1, 2))
    plain = PlainExamples(FRONTEND, table, SegmentCache(table, MEL, cache_dir), seed=0)
    first, second = np.array([plain[number][1][0] for number in range(2 * len(table))]).reshape(2, -1)
    assert sorted(first) == sorted(second) == table.labels[:, 0].tolist()
    assert first.tolist() != second.tolist()


def test_present_beats_unknown_and_unknown_beats_absent():
    first, second = np.array([[1, 1, 0, 0, NAN, 0.3, 0.8], [0, NAN, 0, NAN, NAN, 0.1, NAN]])
    np.testing.assert_array_equal(either(first, second), [1, 1, 0, NAN, NAN, 0.3, 0.8])
    np.testing.assert_array_equal(either(second, first), either(first, second))


def test_adding_powers_imitates_adding_sounds():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=MEL.window_samples)
    tone = 0.5 * np.sin(2 * np.pi * 10_000 * np.arange(MEL.window_samples) / 96_000)
    true = MEL.power(noise + tone)
    band = true.mean(axis=1).argmax()
    imitated = augment.superpose(rng, MEL, MEL.power(noise), MEL.power(tone))
    assert imitated[band].mean() == pytest.approx(true[band].mean(), rel=0.05)
    assert imitated[band].std() == pytest.approx(true[band].std(), rel=0.4)


def test_augmentation_keeps_the_labels_of_a_users_own_classes_true(beeps, cache_dir):
    drawn = mixed(beeps, cache_dir, simulated=False)
    low, high = (slice(MEL.bands_below(0.8 * hz), MEL.bands_below(1.25 * hz)) for hz in (900, 9000))
    for number in range(150):
        features, labels = drawn[number]
        # A beep lasts for a third of the segment and stands 30 dB over its background.
        level = np.sort(features[1], axis=1)
        heard = [(level[bands, -20] - level[bands, 160]).max() > 1.5 for bands in (low, high)]
        assert heard == labels.astype(bool).tolist()


def test_simulated_sounds_say_nothing_of_a_users_own_classes(beeps, cache_dir):
    drawn = mixed(beeps.with_classes(["low", "tonal"]), cache_dir, real_share=0)
    labels = np.array([drawn[number][1] for number in range(60)])
    assert np.isnan(labels[:, 0]).all()
    assert {0, 1} <= set(labels[:, 1])


def test_a_sound_above_the_recorders_band_gets_no_label(beeps, cache_dir, monkeypatch):
    echosounder = next(source for source in SOURCES if source.name == "echosounder")
    ping = np.full((MEL.n_mels, MEL.n_frames), 1e-12, np.float32)
    ping[MEL.bands_below(37_000) : MEL.bands_below(40_000), 100:110] = 1
    draw = SoundBank.draw
    monkeypatch.setattr(SoundBank, "draw", lambda *args: ping if args[1] is echosounder else draw(*args))
    monkeypatch.setattr(examples, "draw_sources", lambda rng, confuser_share: [echosounder])
    drawn = mixed(beeps.with_classes(CLASSES), cache_dir, real_share=0)
    sonar = {True: [], False: []}
    for number in range(80):
        features, labels = drawn[number]
        sonar[bool(features[0, MEL.bands_below(36_000)].any())].append(labels[-1] == 1)
    assert not any(sonar[False])
    assert np.mean(sonar[True]) > 0.5


def test_an_example_is_finite_and_depends_only_on_its_number(beeps, cache_dir, tmp_path):
    table = replace(beeps, classes=["vessel", "sonar"])
    forwards = [mixed(table, cache_dir)[number] for number in range(100)]
    afresh = mixed(table, tmp_path)
    for number in (99, 40, 3):
        np.testing.assert_array_equal(afresh[number][0], forwards[number][0])
    for features, labels in forwards:
        assert (features.shape, features.dtype, labels.dtype) == (FRONTEND.shape, np.float32, np.float32)
        assert np.isfinite(features).all()
