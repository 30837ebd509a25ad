"""The service's page in Chromium."""

import base64
import json
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from page.kit import MARKUP, prefix_proxy, written
from runtime.kit import OTOLITH, RATE, encode, scene, serving, with_data_size

TOKEN = "a-token-for-the-page"
DROP = """([name, content]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0))], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def burst(hz, rate, seconds=2, level=0.2):
    """A tone in noise for the second half."""
    t = np.arange(seconds * rate) / rate
    noise = 0.02 * np.random.default_rng(0).standard_normal(len(t))
    return level * (np.sin(2 * np.pi * hz * t) * (t >= seconds / 2) + noise)


def test_downloads_are_the_command_lines_at_the_chosen_thresholds(page, models):
    stereo = np.column_stack([scene("ll.hb", 22_050, 4.4), scene(".hh.l", 22_050, 4.4)])
    path = page.open(page.save(encode(stereo, 22_050), "sité_20240501T120000Z.wav"))
    expect(page["#facts"]).to_have_text("0:04.4 · 22.05 kHz · 2 channels · 2024-05-01 12:00:00 UTC")
    page["#hop"].fill("0.3")
    page["#hop"].blur()
    page.settle()
    before = page.download("csv")
    # A threshold that equals a score counts that segment in.
    score = sorted(line.split(b",")[-2].decode() for line in before.splitlines()[1:])[-3]
    page.tab.get_by_label("Exact threshold for low").fill(score)
    page.tab.get_by_label("Threshold for high", exact=True).fill("0.02")
    options = {"hop_s": 0.3, "threshold": f"low={score},high=0.02"}
    command = [*OTOLITH, "classify", path, f"--model={models / 'tones'}", "--hop-s=0.3", "--format=raven"]
    printed = subprocess.check_output([*command, f"--threshold={options['threshold']}"])
    assert page.download("raven") == printed.replace(bytes(path), path.name.encode())
    assert page.downloaded_name == "sité_20240501T120000Z.selections.txt"
    assert before != page.download("csv") == written(path, models / "tones", "csv", **options)

    page["#every-channel"].uncheck()
    page["#channel"].select_option("2")
    page["#start"].fill("2020-01-02T03:04:05+01:00")
    page["#start"].press("Enter")
    page.settle()
    options |= {"channel": 2, "start_time": "2020-01-02T02:04:05Z"}
    for output_format in ("audacity", "csv"):
        assert page.download(output_format) == written(path, models / "tones", output_format, **options)


def test_a_dropped_recording_gets_lanes_that_follow_threshold_and_channel(page):
    stereo = np.column_stack([scene("l.hb"), scene("h..l")])
    page.tab.evaluate(DROP, ["a.flac", base64.b64encode(encode(stereo, format="FLAC")).decode()])
    page.settle()
    assert [page.bars(0, 4), page.bars(1, 4)] == [[1, 0, 0, 1], [0, 0, 1, 1]]
    page.tab.mouse.move(*page.point("#picture", 0.6))
    expect(page["#tooltip"]).to_contain_text("0:02.00 to 0:03.00")
    expect(page["#tooltip dt.present"]).to_have_text(["high"])
    assert page.listen(".lane .timed", 0.1)[0] == pytest.approx(500, abs=4)

    page["#channel"].select_option("2")
    page.settle()
    assert [page.bars(0, 4), page.bars(1, 4)] == [[0, 0, 0, 1], [1, 0, 0, 0]]
    assert page.listen(".lane .timed", 0.1)[0] == pytest.approx(5000, abs=4)
    page.tab.get_by_label("Threshold for low", exact=True).press("Home")
    expect(page[".lane .count"].first).to_have_text("4")


@pytest.mark.parametrize(
    ("subtype", "container"),
    [*[(each, "WAV") for each in ("PCM_U8", "PCM_24", "DOUBLE", "ULAW")], ("MPEG_LAYER_III", "MP3")],
)
def test_a_tone_is_drawn_and_played_at_its_frequency(page, subtype, container):
    page.open(page.save(encode(burst(2000, RATE), RATE, subtype, container)))
    assert page.brightest() == pytest.approx(0.25, abs=0.015)
    assert page.listen("#picture", 0.6)[0] == pytest.approx(2000, abs=4)


def test_faint_ultrasound_on_a_dc_offset_is_seen_and_heard_when_slowed(page):
    samples = 0.3 + burst(144_000, 384_000, level=2e-5)
    page.open(page.save(with_data_size(encode(samples, 384_000, "PCM_24"), 0)))
    expect(page["#warnings"]).to_contain_text("declares no audio")
    assert page.brightest() == pytest.approx(0.75, abs=0.015)
    assert page.rows().max() > 2 * np.median(page.rows())
    page["#speed"].select_option(label="1/16 ×")  # noqa: RUF001
    hz, level, duration_s = page.listen("#picture", 0.75)
    assert (hz, duration_s) == pytest.approx((9000, 8), rel=0.01)
    assert level > 0.1
    page["#speed"].select_option("1")
    page.press("]", "]", "ArrowUp", "ArrowUp", "Space")
    expect(page["#problem"]).to_contain_text("too high to hear at this speed")


def test_ultrasound_does_not_fold_into_a_false_tone(page):
    page.open(page.save(encode(burst(50_000, 192_000) + burst(700, 192_000, level=0.004), 192_000)))
    assert page.listen("#picture", 0.6)[0] == pytest.approx(700, abs=4)


def test_a_loud_sound_does_not_hush_a_quiet_one(page):
    quiet = burst(700, RATE, seconds=6, level=0.0005)[3 * RATE :]
    page.open(page.save(encode(np.concatenate([quiet, scene("h")]), subtype="FLOAT")))
    hz, level, _ = page.listen("#picture", 0.05)
    assert hz == pytest.approx(700, abs=4)
    assert level > 0.03
    assert page.tab.evaluate("played.every((value) => Math.abs(value) < 1)")


def test_keys_and_pointer_zoom_pan_and_select(page):
    page.open(page.save(encode(scene("....l..l"))))
    page.press("]", "]", "]")
    assert page.brightest() == pytest.approx(0.5, abs=0.02)
    expect(page["#frequency-axis span"].last).to_have_text("1 kHz")
    page.tab.mouse.move(*page.point("#picture", 0.999))
    page.tab.mouse.wheel(0, -250)
    page.settle()
    assert page.bars(0, 4) == [1, 0, 0, 1]
    page.tab.mouse.move(*page.point("#picture", 0.2))
    page.tab.mouse.down()
    page.tab.mouse.move(*page.point("#picture", 0.7))
    page.tab.mouse.up()
    page.settle()
    assert page.bars(0, 4) == [0, 0, 1, 0]
    expect(page["#playhead"]).to_be_hidden()

    page.press("0", "ArrowRight", "ArrowRight")
    expect(page["#selected"]).to_contain_text("0:01.00 to 0:02.00")
    for start in ("0:04.00", "0:07.00", "0:04.00"):
        page.tab.get_by_label("Next detection of low").click()
        expect(page["#selected"]).to_contain_text(f"{start} to")
    page["#scale"].select_option("log")
    page.settle()
    assert page.brightest() == pytest.approx(np.log1p(500 / 16) / np.log1p(500), abs=0.02)


def test_what_cannot_be_heard_is_not_shown_as_absent(page):
    samples = np.concatenate([scene("l", 4000), np.zeros(4000), np.clip(9 * scene("l", 4000), -1, 1)])
    page.open(page.save(encode(samples, 4000)))
    expect(page[".unheard"]).to_contain_text("Cannot be heard: it needs a sample rate of 12 kHz")
    expect(page["#warnings"]).to_contain_text("no scores for high")
    expect(page[".flags:visible b"]).to_have_text(["silent", "clipped"])
    assert [page.bars(2, 3), page.bars(3, 3)] == [[0, 1, 0], [0, 0, 1]]
    page.tab.mouse.move(*page.point("#picture", 0.5))
    expect(page["#tooltip dd"].last).to_have_text("cannot be heard")
    expect(page["#tooltip"]).to_contain_text("silent")
    expect(page["#picture-note"]).to_be_hidden()
    page.press("+", "+", "+")
    expect(page["#picture-note"]).to_contain_text("digital silence")


def test_users_text_stays_text_and_fits_a_phone(page):
    page.tab.set_viewport_size({"width": 360, "height": 700})
    page["#model"].select_option("odd")
    page.open(page.save(encode(scene("lh")), f"={MARKUP}.wav"))
    page.press("ArrowRight")
    for selector in ("#name", "#about", "#selected", "#lanes"):
        expect(page[selector]).to_contain_text(MARKUP)
    assert page.tab.evaluate("document.documentElement.scrollWidth") == 360
    header, row, _ = page.download("csv").decode().splitlines()
    assert ",'=1+1," in header
    assert row.startswith(f"'={MARKUP}.wav,")

    page.expected_statuses.add(415)
    page.open(page.save(b"<script>" * 9))
    expect(page["#problem"]).to_contain_text("it starts with b'<script>")
    expect(page["[data-format=csv]"]).to_be_disabled()
    expect(page["img[src=x]"]).to_have_count(0)


def test_a_file_over_4_gib_shows_early_rows_and_its_end_and_can_be_cancelled(page):
    path = page.save(with_data_size(encode(scene("lll")), 0xFFFFFFFF))
    with path.open("r+b") as file:  # the hole takes no room
        file.seek(44 + 2 * RATE * 140_000)
        file.write(encode(scene("h" * 30))[44:])
    page["#hop"].fill("1000")
    page["#file"].set_input_files(path)
    expect(page[".lane .count"].first).to_have_text("1")
    page["#cancel"].click()
    expect(page["#status"]).to_have_text("Not finished")
    expect(page["#facts"]).to_contain_text("38:53:50")
    expect(page["[data-format=raven]"]).to_be_disabled()
    page.press(*"+" * 13)
    page.tab.mouse.move(*page.point("#overview", 0.5))
    page.tab.mouse.down()
    page.tab.mouse.move(*page.point("#overview", 1.01))
    page.tab.mouse.up()
    page.settle()
    assert page.listen("#picture", 0.5)[0] == pytest.approx(5000, abs=4)


def test_early_rows_give_way_to_those_of_the_whole(page, models):
    path = page.open(page.save(encode(scene("l.hb" * 12, 48_000), 48_000, "DOUBLE")))
    assert sum("v1/classify" in url for url in page.urls) == 2
    assert page.download("csv") == written(path, models / "tones", "csv")


def test_a_later_part_of_a_long_compressed_file_is_decoded_on_request(page):
    page.tab.route(
        "**/v1/page/samples?*", lambda route: route.continue_(url=f"{route.request.url}&frames=32000")
    )
    page.open(page.save(encode(scene("ll....hh"), format="FLAC")))
    page.press("+", "+", *["PageDown"] * 3)
    expect(page["#picture-note"]).to_contain_text("holds 0:00.0 to 0:02.0")
    page["#picture-note button"].click()
    page.settle()
    assert page.listen("#picture", 0.2)[0] == pytest.approx(5000, abs=4)


def test_it_asks_for_the_token_and_waits_when_busy_under_a_path_prefix(blank_page, models, tmp_path):
    page = blank_page
    refusal = {"title": "Too Many Requests", "detail": "the server is busy", "cause": "busy"}
    busy = {"status": 429, "headers": {"retry-after": "1"}, "body": json.dumps(refusal)}
    page.expected_statuses |= {401, 429}
    with serving(tmp_path, f"--models={models}", token=TOKEN) as server, prefix_proxy(server, "/sea") as base:
        page.visit(base, model=None)
        for token, reason in [("wrong", "Ask whoever runs it"), (TOKEN, "refused that token")]:
            expect(page["#sign-in-reason"]).to_contain_text(reason)
            page["#token"].fill(token)
            page["#token"].press("Enter")
        page["#model"].select_option("tones")
        page.tab.route("**/v1/classify?*", lambda route: route.fulfill(**busy), times=1)
        page["#file"].set_input_files(path := page.save(encode(scene("lh"), format="AIFF")))
        expect(page["#status"]).to_contain_text("busy")
        page.settle()
        assert page.download("raven") == written(path, models / "tones", "raven")
    assert not any(TOKEN in url for url in page.urls)


def test_real_recorders_files_give_a_picture_and_the_command_lines_csv(page, shared_data):
    page["#model"].select_option("soundscape")
    for name in [
        "242A2604603691DD_20250503_031300.WAV",
        "metadata.wav",  # its time comes after its audio
        "multichannel_220925_223450.wav",
        "Blue_whale.wav",
        "cutoff_size_zero.wav",
    ]:
        path = page.open(shared_data / "recorders" / name)
        assert page.rows().std() > 2, name
        assert page.download("csv") == written(path, "soundscape", "csv"), name
