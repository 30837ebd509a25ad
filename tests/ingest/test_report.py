import base64
import io

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread

from ingest.kit import calls, fill, otolith, record
from otolith.ingest.clips import read_clip
from otolith.ingest.detections import Detections
from otolith.ingest.presence import PresenceRule, summarise_all
from otolith.ingest.report.cooccurrence import DOLPHINS, Pair, cooccurrence
from otolith.ingest.report.examples import Examples
from otolith.ingest.report.figures import presence_figure
from runtime.kit import encode, scene, tone_bundle

MARKUP = "<img src=x onerror=alert(1)>$^$"


def test_the_page_stands_alone_and_shows_users_text_as_text(browser, ingest, source, out, tmp_path):
    model = tone_bundle(tmp_path / "m", classes=[MARKUP, "high"]).path
    record(source / f"{MARKUP} 20240501T000000Z.wav", "ll.h")
    gone = record(source / "20240503T000000Z.wav", "l")
    record(source / "untimed.wav", "..")
    (source / f"{MARKUP}.wav").write_bytes(b"<script>" * 9)
    ingest("--name", MARKUP, "--site", MARKUP, model=model)
    gone.unlink()
    path = tmp_path / "report.html"
    assert otolith("report", out, "--out", path).status == 0
    with browser.new_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        text, cells = page.inner_text("body"), page.locator("table").first.locator("td").all_inner_texts()
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert len(widths) >= 4
    assert min(widths) > 0
    assert cells[:6] == [MARKUP, "0.5", "0.00", "1 of 1", "1 of 1", "too little effort"]
    assert f"{source}/{MARKUP}.wav\tnot a WAV" in text
    assert f"Site {MARKUP}" in text
    assert "The audio cannot be shown: No such file" in text
    assert "1 file(s) have no start time" in text


def test_a_store_without_times_or_rows_still_gets_a_report(ingest, source, out, tmp_path):
    record(source / "a.wav").write_bytes(b"")
    for expected in ("the recording is empty", "Strongest detections"):
        ingest()
        assert otolith("report", out, "--out", tmp_path / "r.html").status == 0
        assert expected in (tmp_path / "r.html").read_text()
        record(source / "a.wav")


def test_the_map_shows_detections_absence_and_missing_effort_in_their_hours(store, bundle):
    fill(store, bundle, "2024-05-01T06:00Z", calls(60, 1, 2))
    fill(store, bundle, "2024-05-02T18:00Z", calls(60))
    (presence,) = summarise_all(Detections.of(store, store.model()), PresenceRule())
    png = base64.b64decode(presence_figure(presence, 0, PresenceRule()).partition(",")[2])
    pixels = imread(io.BytesIO(png))[..., 0]

    def red(day, hour):  # the map spans 25.5% to 63.7% of the height, from the bottom
        return pixels[
            int(len(pixels) * (0.745 - 0.381 * (hour + 0.5) / 24)), pixels.shape[1] * (1 + day) // 3
        ]

    assert [red(0, 6), red(1, 18), red(0, 18), red(1, 6)] == pytest.approx([0.03, 1, 0.85, 0.85], abs=0.02)


def test_one_present_day_in_ten_years_can_be_seen(store, bundle):
    for start in ("2014-01-01", "2024-01-01"):
        fill(store, bundle, f"{start}T06:00Z", calls(180))
    fill(store, bundle, "2019-05-02T06:00Z", calls(180, 0, 1, 60, 61, 120, 121))
    (presence,) = summarise_all(Detections.of(store, store.model()), PresenceRule())
    png = base64.b64decode(presence_figure(presence, 0, PresenceRule()).partition(",")[2])
    pixels = imread(io.BytesIO(png))[:, 400:1000]
    is_blue = pixels[..., 2] - pixels[..., 0] > 0.25
    assert (is_blue[100:170].any(), is_blue[260:490].any()) == (True, True)  # the days, and the map


def test_cooccurrence_counts_only_minutes_in_which_both_could_be_heard(store, tmp_path):
    per_class = {"thresholds": [0.5] * 3, "min_bandwidth_hz": [0] * 3}
    bundle = tone_bundle(tmp_path / "m", classes=["clicks", "tonal", "vessel"], **per_class)
    minutes = [[1, 0, 1], [0, 1, 1], [0, 0, 1], [1, 1, 0], [0, 0, 0]]
    fill(store, bundle, "2024-05-01T00:00Z", np.repeat(minutes, 60, axis=0))
    fill(store, bundle, "2024-05-02T00:00Z", [[np.nan, np.nan, 1]] * 60)
    (presence,) = summarise_all(Detections.of(store, store.model()), PresenceRule())
    assert cooccurrence(presence, bundle.card.classes)[:2] == [
        Pair(DOLPHINS, "vessel", 2, 3, 1, 2),
        Pair("clicks", "vessel", 1, 3, 1, 2),
    ]


def test_examples_are_the_highest_and_lowest_positive_scores(store, bundle):
    scores = np.random.default_rng(0).random((9, 5, 2)).round(6)
    for day, each in enumerate(scores, 1):
        fill(store, bundle, f"2024-05-0{day}T00:00Z", each)
    examples = Examples(2, 3)
    for rows, positive in Detections.of(store, store.model()):
        examples.add(rows, positive)
    positives = [each[each >= 0.5] for each in scores[:, :, 1] if each.max() >= 0.5]
    assert [it.score for it in examples.strongest(1)] == sorted(map(max, positives))[:-4:-1]
    assert [it.score for it in examples.borderline(1, 0.5)] == sorted(map(min, positives))[:3]
    assert examples.borderline(1, 0) == []  # none is nearer to 0 than to 1


@pytest.mark.parametrize(("kind", "subtype"), [("WAV", "PCM_24"), ("WAV", "ULAW"), ("FLAC", "PCM_16")])
def test_a_clip_is_what_libsndfile_reads_there(tmp_path, kind, subtype):
    stereo = np.column_stack([scene("lh."), scene(".lh")])
    (path := tmp_path / "a").write_bytes(encode(stereo, subtype=subtype, format=kind))
    samples, rate = read_clip(str(path), 1.25, 9, channel=2)
    np.testing.assert_array_equal(samples, soundfile.read(path, dtype="float32")[0][round(1.25 * rate) :, 1])
