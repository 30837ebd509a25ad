import hashlib
import pickle
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soundfile
import soxr
from scipy.special import expit

from agile.sounds import PERCH_SAMPLES, noise, perch_levelled, with_sweep, write_onnx_stand_in, write_spec
from otolith import Classifier
from otolith.audio import read_windows
from otolith.errors import OtolithError
from otolith_training.agile.bands import Band
from otolith_training.agile.detector import write_detector
from otolith_training.agile.embedders import load_embedder, specs
from otolith_training.agile.embedders.pretrained import fitted_waveform
from otolith_training.agile.embedders.sources import fetch
from otolith_training.agile.heads import Head

LOW = Band(low_hz=31.25, high_hz=1000, window_s=3)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def builtin():
    return load_embedder("builtin", LOW)


def test_the_built_in_embedding_ignores_gain_and_offset(builtin, rng):
    call = with_sweep(noise(rng, 2000), 2000, at_s=1, from_hz=100, to_hz=200)
    usual, *others = builtin.embed_windows((samples, 1000) for samples in (call, call / 1000, call + 0.3))
    np.testing.assert_allclose(others, [usual, usual], atol=2e-3)


@pytest.mark.parametrize(("high_hz", "window_s"), [(125, 12), (1000, 3), (16_000, 3), (48_000, 0.5)])
def test_the_built_in_embedder_tells_sweeps_apart_at_any_scale(high_hz, window_s, rng):
    embedder, rate = load_embedder("builtin", Band(high_hz=high_hz, window_s=window_s)), 2 * high_hz

    def embed(at, start, end):
        sweep = {"at_s": at * window_s, "from_hz": start * rate, "to_hz": end * rate, "seconds": window_s / 4}
        return embedder.embed_windows([(with_sweep(noise(rng, rate, window_s), rate, **sweep), high_hz)])[0]

    up, later, down = embed(0.1, 0.1, 0.2), embed(0.6, 0.1, 0.2), embed(0.1, 0.2, 0.1)
    assert np.linalg.norm(up - later) < 0.8 * np.linalg.norm(up - down)


@pytest.mark.parametrize("length", [1, 100, 5999])
def test_short_clips_and_silence_have_embeddings_that_fit_float16(builtin, length, rng, tmp_path):
    write_onnx_stand_in(tmp_path / "model.onnx")
    for embedder in (builtin, load_embedder(write_spec(tmp_path, peak=0.25), LOW)):
        clips = noise(rng, 2000)[:length], np.zeros(length, np.float32)
        assert np.isfinite(embedder.embed_windows((clip, 1000) for clip in clips).astype(np.float16)).all()
        with pytest.raises(OtolithError, match="NaN"):
            embedder.embed_windows([(np.full(length, np.nan, np.float32), 1000)])


def test_a_long_example_is_embedded_where_its_sound_is(builtin, rng):
    clip = with_sweep(noise(rng, 2000, 20), 2000, at_s=14, from_hz=100, to_hz=200)
    start, sound = builtin.embed_windows((clip[first:][:6000], 1000) for first in (0, 26_000))
    found = builtin.embed_example(clip, 1000)
    assert np.linalg.norm(found - sound) < 0.5 * np.linalg.norm(found - start)


def test_the_key_follows_the_band_and_survives_pickling(builtin):
    copy = pickle.loads(pickle.dumps(builtin))
    assert (copy.key, copy.dimension) == (load_embedder("builtin", LOW).key, builtin.dimension)
    assert load_embedder("builtin", Band(high_hz=2000)).key != builtin.key


@pytest.mark.parametrize(("batch", "opset"), [("batch", 18), (1, 9), (1, 21)])
def test_an_onnx_model_gives_its_own_embedding_of_levelled_audio(batch, opset, rng, tmp_path):
    reference = write_onnx_stand_in(tmp_path / "model.onnx", batch=batch, opset=opset)
    embedder = load_embedder(write_spec(tmp_path, peak=0.25), Band())
    clips = [noise(rng, 32_000, 5) + offset for offset in (0, 0.2, -0.1)]
    features = np.array([embedder.frontend.features(clip, bandwidth_hz=16_000) for clip in clips])
    np.testing.assert_allclose(
        embedder.embed(features), [reference(perch_levelled(clip)) for clip in clips], atol=1e-4
    )
    assert len(embedder.graph) < (tmp_path / "model.onnx").stat().st_size / 4  # the classifier is gone


def test_a_long_window_is_the_mean_of_its_frames(rng, tmp_path):
    reference = write_onnx_stand_in(tmp_path / "model.onnx")
    clip = noise(rng, 32_000, 8) * np.linspace(0, 9, 256_000, dtype=np.float32)
    (found,) = load_embedder(write_spec(tmp_path), Band(window_s=8)).embed_windows([(clip, 16_000)])
    np.testing.assert_allclose(
        found, (reference(clip[:PERCH_SAMPLES]) + reference(clip[-PERCH_SAMPLES:])) / 2, atol=1e-4
    )


@pytest.mark.parametrize(
    ("tone_hz", "high_hz", "heard_hz"),
    [(100, 500, 600), (400, 2000, 1200), (3000, 8000, 3000), (40_000, 64_000, 10_000)],
)
def test_band_fitting_moves_a_tone_to_where_birdnet_hears(tone_hz, high_hz, heard_hz):
    frontend = fitted_waveform(
        specs.PUBLISHED["birdnet"], Band(low_hz=high_hz / 32, high_hz=high_hz, window_s=3)
    )
    tone = np.sin(2 * np.pi * tone_hz * np.arange(frontend.window_samples) / frontend.sample_rate)
    spectra = np.abs(np.fft.rfft(frontend.features(tone, bandwidth_hz=high_hz)))
    np.testing.assert_allclose(spectra.argmax(axis=1) / 3, heard_hz)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sha256": "0" * 64}, "its SHA-256 is"),
        ({"source": "lost.onnx"}, "is not at"),
        ({"source": "."}, "without a saved_model.pb"),
        ({"source": "spec.json"}, "must be an .onnx file"),
        ({"source": "broken.onnx"}, "Cannot use .*broken.onnx"),
        ({"output": "pooled"}, "no tensor named 'pooled'. Its outputs are label, embedding"),
        ({"window_s": 3}, "Check the spec's sample_rate and window_s"),
        ({"rate": 3}, "not an embedder's spec: rate"),
    ],
)
def test_a_bad_spec_is_refused_with_its_cause(changes, message, tmp_path):
    write_onnx_stand_in(tmp_path / "model.onnx")
    (tmp_path / "broken.onnx").write_text("<html>Please log in</html>")
    with pytest.raises(OtolithError, match=message):
        load_embedder(write_spec(tmp_path, **changes), Band(), cache=tmp_path)


def test_unknown_names_and_impossible_bands_are_refused():
    with pytest.raises(OtolithError, match="Choose builtin, birdnet, perch, surfperch, perch2"):
        load_embedder("birdnett", Band())
    with pytest.raises(OtolithError, match="needs a window of at least"):
        load_embedder("builtin", Band(high_hz=50, window_s=1))


def test_a_model_in_a_zip_is_downloaded_once(tmp_path):
    write_onnx_stand_in(tmp_path / "model.onnx")
    checksum = hashlib.sha256((tmp_path / "model.onnx").read_bytes()).hexdigest()
    with zipfile.ZipFile(tmp_path / "models.zip", "w") as archive:
        archive.write(tmp_path / "model.onnx", "audio.onnx")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        with pytest.raises(OtolithError, match=r"Cannot download mine from .*404"):
            load_embedder(
                write_spec(tmp_path, source=f"{address}/lost.zip#audio.onnx"), Band(), cache=tmp_path
            )
        spec = write_spec(tmp_path, source=f"{address}/models.zip#audio.onnx", sha256=checksum)
        first = load_embedder(spec, Band(), cache=tmp_path)
        server.shutdown()
    assert load_embedder(spec, Band(), cache=tmp_path).key == first.key


def test_perch_2_comes_from_its_pinned_revision_and_must_match_its_checksum(monkeypatch, tmp_path):
    write_onnx_stand_in(tmp_path / "perch_v2.onnx")

    def download(repo_id, filename, *, revision):
        assert (repo_id, len(revision)) == ("justinchuby/Perch-onnx", 40)
        return str(tmp_path / filename)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(OtolithError, match="is not perch2 as it was published"):
        load_embedder("perch2", Band(), cache=tmp_path)
    monkeypatch.setitem(
        specs.PUBLISHED, "perch2", specs.PUBLISHED["perch2"].model_copy(update={"sha256": None})
    )
    embedder = load_embedder("perch2", Band(), cache=tmp_path)
    assert (embedder.dimension, embedder.window_s) == (1536, 5)
    assert "Apache-2.0" in str(embedder)


@pytest.mark.parametrize(("name", "version"), [("perch", 8), ("surfperch", 1)])
def test_kaggle_is_asked_for_a_pinned_version(name, version, monkeypatch, tmp_path):
    from kagglehub.handle import parse_model_handle

    (tmp_path / str(version)).mkdir()
    (tmp_path / str(version) / "saved_model.pb").touch()
    monkeypatch.setattr(
        "kagglehub.model_download", lambda handle: tmp_path / str(parse_model_handle(handle).version)
    )
    assert fetch(specs.PUBLISHED[name], tmp_path) == tmp_path / str(version)


@pytest.mark.parametrize("kind", ["builtin", "onnx"])
def test_a_served_detector_scores_as_its_heads_do(kind, rng, tmp_path):
    write_onnx_stand_in(tmp_path / "model.onnx")
    embedder = load_embedder(kind if kind == "builtin" else write_spec(tmp_path, peak=0.25), LOW)
    recording = tmp_path / "sea.wav"
    soundfile.write(
        recording,
        with_sweep(noise(rng, 44_100, 9), 44_100, at_s=4, from_hz=100, to_hz=200, level=0.1),
        44_100,
    )
    windows = read_windows(recording, [(0, 3), (3, 6), (6, 9)], sample_rate=embedder.frontend.sample_rate)
    embeddings = embedder.embed_windows((samples, 22_050) for samples in windows)
    weights = rng.normal(size=(2, embedder.dimension)).astype(np.float32)
    weights /= (weights @ embeddings.T).std(axis=1, keepdims=True)
    heads = {
        name: Head(w, -float(w @ embeddings[0])) for name, w in zip(("up", "other"), weights, strict=True)
    }
    bundle = write_detector(tmp_path / "detector", embedder, heads, {"other": 0.9, "up": 0.2})

    classifier = Classifier(bundle.path)
    served = [segment.scores for segment in classifier.classify(recording).segments]
    np.testing.assert_allclose(served, expit((embeddings - embeddings[0]) @ weights.T), atol=2e-3)
    assert (bundle.card.thresholds, bundle.card.embedder.high_hz) == ([0.2, 0.9], 1000)
    assert str(tmp_path) not in bundle.card.model_dump_json()
    assert bundle.card.min_bandwidth_hz == [500, 500]
    with pytest.raises(OtolithError, match="another embedder"):
        write_detector(tmp_path / "wrong", embedder, {"up": Head(np.ones(3), 0)}, {"up": 0.5})


def test_serving_a_detector_needs_no_extra(builtin, rng, tmp_path):
    write_detector(tmp_path / "detector", builtin, {"up": Head(np.zeros(builtin.dimension), 0)}, {"up": 0.5})
    soundfile.write(tmp_path / "sea.wav", soxr.resample(noise(rng, 2000), 2000, 8000), 8000)
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['onnx', 'torch', 'sklearn', 'otolith_training']));"
        "import otolith; print(otolith.Classifier('./detector').classify('sea.wav').segments[0].scores)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[0.5]\n"
