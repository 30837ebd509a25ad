"""The page's server over real HTTP, and the pictures and sounds that it makes."""

import io

import httpx
import numpy as np
import pytest
import soundfile
from PIL import Image

from agile.workflow_kit import Site, api, otolith, page_process, page_server
from otolith.errors import OtolithError
from otolith_training.agile.page import media

VIEW = {"low_hz": 50, "high_hz": 1000}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"), windows=8)
    site.start()
    with page_server(site.workspace()) as url, api(url) as client:
        yield site, url, client


def tone(hz, rate, from_s=1.0, to_s=1.5):
    t = np.arange(3 * rate) / rate
    noise = np.random.default_rng(0).normal(0, 1e-3, len(t))
    return np.float32(0.3 + noise + 0.05 * np.sin(2 * np.pi * hz * t) * ((from_s < t) & (t < to_s)))


@pytest.mark.parametrize(
    ("hz", "rate", "band"), [(200, 4000, (50, 1000)), (21, 96_000, (10, 40)), (30_000, 96_000, (0, 48_000))]
)
def test_a_tone_is_drawn_at_its_time_and_frequency(hz, rate, band):
    rows, columns = np.nonzero(media.spectrogram(tone(hz, rate), rate, band, flatten=False) > 0.9)
    assert 1 - rows.mean() / media.HEIGHT == pytest.approx((hz - band[0]) / (band[1] - band[0]), abs=0.02)
    assert 3 * columns.mean() / media.WIDTH == pytest.approx(1.25, abs=0.05)


def test_nothing_is_drawn_above_the_recordings_bandwidth_and_a_hum_can_be_hidden():
    hum = tone(500, 4000, 0, 3)
    plain, flat = (media.spectrogram(hum, 4000, (0, 4000), flatten=flatten) for flatten in (False, True))
    assert not plain[: media.HEIGHT // 2].any()
    assert plain[209].mean() > 0.8 > 0.2 > flat[209].mean()


@pytest.mark.parametrize(
    ("hz", "rate", "band", "playback", "heard_hz", "lasts_s"),
    [
        (80, 4000, (50, 400), "shifted", 530, 3),
        (80, 4000, (50, 400), "scaled", 640, 3 / 8),
        (80, 4000, (50, 400), "recorded", 80, 3),
        (31_000, 96_000, (30_000, 40_000), "shifted", 2000, 3),
        (32_000, 96_000, (0, 48_000), "scaled", 8000, 12),
    ],
)
def test_playback_moves_a_sound_to_where_it_can_be_heard(hz, rate, band, playback, heard_hz, lasts_s):
    played = media.audible(tone(hz, rate), rate, band, playback)
    assert len(played) == lasts_s * media.PLAYBACK_RATE
    assert np.abs(np.fft.rfft(played)).argmax() / lasts_s == pytest.approx(heard_hz, rel=0.01)
    assert np.average(np.linspace(0, 3, len(played)), weights=played**2) == pytest.approx(1.25, abs=0.05)
    assert 0.5 < np.abs(played).max() < 1


@pytest.mark.parametrize("length", [1, 5, 4000])
@pytest.mark.parametrize("band", [(0, 1), (50, 1000), (3000, 9000)])
def test_silence_and_scraps_give_finite_media(length, band):
    assert np.isfinite(media.spectrogram(np.zeros(length, np.float32), 4000, band, flatten=True)).all()
    assert not media.audible(np.zeros(length, np.float32), 4000, band, "shifted").any()


def test_a_window_is_served_as_a_picture_and_as_its_own_audio(served):
    site, _, client = served
    assert Image.open(io.BytesIO(client.get("windows/9/picture", params=VIEW).content)).size == (480, 240)
    played, rate = soundfile.read(
        io.BytesIO(client.get("windows/9/sound", params=VIEW | {"playback": "recorded"}).content)
    )
    recorded = soundfile.read(site.audio / "b.flac")[0][12_000:24_000]
    assert np.corrcoef(played[:: rate // 4000], recorded)[0, 1] > 0.99


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example"},
        {"host": "localhost.example:3001", "origin": "http://localhost.example:3001"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_another_site_can_neither_read_nor_label(served, headers):
    site, url, client = served
    assert client.get(f"{url}api/session", headers=headers).status_code == 403
    assert client.get("windows/0/sound", params=VIEW, headers=headers).status_code == 403
    assert (
        client.post("labels", json={"windows": [0], "answer": "target"}, headers=headers).status_code == 403
    )
    assert not site.desk().marks


def test_the_page_works_through_a_tunnel_and_cannot_be_framed(served):
    _, url, client = served
    response = client.get(url, headers={"host": "localhost:9000", "origin": "http://localhost:9000"})
    assert response.status_code == 200
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("path", "body", "status", "detail"),
    [
        ("labels", {"windows": [0, 24], "answer": "target"}, 400, "there is no window 24"),
        ("labels", {"windows": [-1], "answer": "target"}, 400, "there is no window -1"),
        ("labels", {"windows": [0], "answer": "maybe"}, 422, "answer"),
        ("batch", {"source": "logit"}, 400, "no batch"),
        ("batch", {"source": "days"}, 400, "no batch"),
        ("batch", {"source": "similar", "window": 99}, 400, "no window 99"),
        ("batch", {"source": "default", "count": 0}, 422, "count"),
        ("../7/undo", {}, 400, "no sound 7"),
        ("../../earlier/0/labels", {"windows": [0], "answer": "target"}, 409, "reload"),
        ("windows/a.wav/sound?low_hz=0&high_hz=99", None, 422, "window"),
        ("windows/0/picture?low_hz=99&high_hz=9", None, 422, "must end"),
        ("windows/0/picture?low_hz=0&high_hz=nan", None, 422, "high_hz"),
        ("../../../%2e%2e/server.py", None, 404, "Not Found"),
    ],
)
def test_a_bad_request_is_explained_and_changes_nothing(served, path, body, status, detail):
    site, _, client = served
    response = client.get(path) if body is None else client.post(path, json=body)
    assert (response.status_code, detail in response.json()["detail"]) == (status, True)
    assert not site.desk().marks


def test_a_port_that_is_taken_is_named(served):
    site, url, _ = served
    with pytest.raises(OtolithError, match="choose another --port"):
        otolith("agile", "label", site.project, "--port", httpx.URL(url).port, "--no-browser")


def test_the_map_is_umap_and_acknowledged_labels_outlast_sigkill(tmp_path, monkeypatch):
    site = Site(tmp_path, ["a.wav"], windows=24, faintest=0.04)
    site.start()
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # a map this small is done before UMAP would have compiled
    with page_process("agile", "label", site.project) as (_, url), api(url) as client:
        assert httpx.URL(url).host == "127.0.0.1"
        points = client.post("map", json={}).json()
        for windows, answer in ([1, 2], "other"), ([2], "target"), ([3], "unsure"):
            client.post("labels", json={"windows": windows, "answer": answer}).raise_for_status()

    desk = site.desk()
    assert {row: mark.answer for row, mark in desk.marks.items()} == {1: "other", 2: "target", 3: "unsure"}
    undone = [[(tile.window, tile.answer) for tile in desk.undo()] for _ in range(4)]
    assert undone == [[(3, None)], [(2, "other")], [(1, None), (2, None)], []]

    places = np.array([[point["x"], point["y"]] for point in points])
    is_plain = np.array([not site.truth["a.wav"][point["window"]] for point in points])
    apart = np.linalg.norm(places[is_plain, None] - places, axis=2)
    assert apart[:, is_plain].mean() < 0.75 * apart[:, ~is_plain].mean()
