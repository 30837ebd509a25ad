"""The labelling page in Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import soundfile
from playwright.sync_api import expect

from agile.workflow_kit import FITTING, Site, page_server, tone_store
from otolith_training.agile import project_desk
from otolith_training.agile.page.server import Workspace
from otolith_training.agile.store_desk import StoreReview

MARKUP = "<img src=x onerror=alert(1)>"
SELECTED = ".tile[aria-selected=true]"

expect.set_options(timeout=60_000)


@pytest.fixture
def page(browser):
    """It fails the test on a script error, or on a request that leaves this machine."""
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on(
            "request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request)
        )
        yield page
        assert not faults


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, ["a.wav", f"{MARKUP}.wav"])
    site.start()
    return site


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return page.locator(".tile").evaluate_all("tiles => tiles.map((tile) => +tile.id.split('-')[1])")


def press(page, *keys):
    for key in keys:
        settled(page)
        page.keyboard.press(key)
    return settled(page)


def label_batch(page, site):
    desk = site.desk()
    for tile in desk.tiles(settled(page)):
        page.keyboard.press(site.answer(tile.recording, tile.start_s)[0])
    expect(page.locator("#saved")).to_have_text("Saved")


def saved(site, name="grunt"):
    return {window: mark.answer for window, mark in site.desk(name).marks.items()}


def test_keys_label_undo_and_play(page, site):
    with page_server(site.workspace()) as url:
        page.goto(url)
        shown = settled(page)
        expect(page.locator("#heading")).to_have_text("Most like your example")
        expect(page.locator(".tile img").last).to_have_js_property("naturalWidth", 480)
        expect(page.locator(".tile").last).to_be_in_viewport(ratio=1)
        press(page, "t", "o", "u", "ArrowDown", "ArrowLeft", "1", "Control+z", "r")
        expect(page.locator("#count-other")).to_have_text("18")
        assert saved(site) == dict(zip(shown, ["target", "other", "unsure", *["other"] * 17], strict=True))
        press(page, "z", "z")
        expect(page.locator(SELECTED)).to_have_id(f"window-{shown[2]}")
        expect(page.locator(".tile .answer")).to_have_text(["target", "other", *[""] * 18])
        assert saved(site) == {shown[0]: "target", shown[1]: "other"}

        for key, window, duration_s in (
            (" ", shown[2], 3),
            ("e", "example", soundfile.info(site.example).duration),
        ):
            with page.expect_request(f"**/windows/{window}/sound?*"):
                page.keyboard.press(key)
            expect(page.locator("#player")).not_to_have_js_property("currentTime", 0)
            expect(page.locator("#player")).to_have_js_property("duration", duration_s)

        assert set(press(page, "Enter")).isdisjoint(shown[:2])
        assert press(page, "z") == [shown[1]]
        assert saved(site) == {shown[0]: "target"}
        expect(page.locator("#error")).to_be_hidden()


def test_training_the_histogram_and_the_review(page, site):
    with page_server(site.workspace()) as url:
        page.goto(url)
        settled(page)
        page.select_option("#count", "12")
        for _ in range(2):
            label_batch(page, site)
            press(page, "Enter")
        expect(page.locator("#curve circle").first).to_be_visible()

        desk, bar = site.desk(), page.locator(".bin").nth(30)
        logit = float(bar.get_attribute("data-logit"))
        bar.click()
        nearest = sorted(set(range(80)) - set(desk.marks), key=lambda row: abs(desk.logits[row] - logit))
        assert settled(page) == nearest[:12]

        page.select_option("#count", "30")
        page.click("[data-mode=review]")
        label_batch(page, site)
        expect(page.locator(".tile .score")).to_have_text([""] * 30)
        found = site.desk().findings()
        figures = f"{found.precision.value:.2f}", f"{found.recall.value:.2f}", f"{found.positives.value:.0f}"
        expect(page.locator(".figure b")).to_have_text(list(figures))

        page.reload()
        expect(page.locator("#review-note")).to_contain_text("30 verdicts")
        page.click("[data-mode=train]")
        for button, reviewed in ("keep", 30), ("train", 0):
            settled(page)
            page.keyboard.press("Enter")
            page.click(f"dialog [value={button}]")
            settled(page)
            assert site.desk().reviewed == reviewed


def test_a_point_on_the_map_brings_its_neighbours_and_the_view_can_be_zoomed(page, site, monkeypatch):
    def in_rows(points, _):  # UMAP itself is tested through the server
        return [point.model_copy(update={"x": point.window % 9, "y": point.window // 9}) for point in points]

    monkeypatch.setattr(project_desk, "lay_out", in_rows)
    with page_server(site.workspace()) as url:
        page.goto(url)
        settled(page)
        page.click("#map-panel summary")
        page.locator("#map circle").nth(33).click()
        assert settled(page)[0] == 33
        page.click("text=Picture and sound")
        with page.expect_response("**/windows/33/picture?low_hz=50&high_hz=312&*"):
            page.fill("#high", "312")
            page.keyboard.press("Enter")
        page.reload()
        expect(page.locator("#focus .tick.top")).to_have_text("312 Hz")
        assert not saved(site)


def test_users_text_stays_text_and_each_sound_has_its_own_labels(page, site):
    site.update("--example", site.example, "--name", MARKUP, *FITTING)
    with page_server(site.workspace()) as url:
        page.goto(url)
        settled(page)
        page.select_option("#sound", label=MARKUP)
        window = press(page, "t")[0]
        expect(page.locator("#count-target")).to_have_text("1")
        expect(page.locator("#grid")).to_contain_text(f"{MARKUP}.wav")
        expect(page.locator("img[src=x]")).to_have_count(0)
        assert (saved(site), saved(site, MARKUP)) == ({}, {window: "target"})


def test_a_label_that_was_not_saved_says_so_and_leaves_the_page(page, site):
    with page_server(site.workspace()) as url:
        page.goto(url)
        settled(page)
        (site.project / "labels.sqlite").write_text("This is no longer a database. " * 99)
        press(page, "t")
        expect(page.locator("#error")).to_contain_text("A label was not saved")
        expect(page.locator(".tile.target")).to_have_count(0)


def test_a_page_from_another_origin_cannot_label_or_listen(page, site):
    workspace = site.workspace()
    handler = partial(SimpleHTTPRequestHandler, directory=site.audio)
    with page_server(workspace) as url, ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
        heard = page.evaluate(
            """async (root) => {
                const body = new Blob([JSON.stringify({windows: [0], answer: "target"})]);
                await fetch(`${root}/labels`, {method: "POST", mode: "no-cors", body}).catch(() => {});
                const audio = new Audio(`${root}/windows/0/sound?low_hz=0&high_hz=999`);
                return new Promise((done) => (audio.onloadedmetadata = audio.onerror = (e) => done(e.type)));
            }""",
            f"{url}api/{workspace.run}/0",
        )
        assert (heard, saved(site)) == ("error", {})
        form = f'<form method="post" action="{url}api/{workspace.run}/0/labels"><button>Go</button></form>'
        page.set_content(form)
        with page.expect_response("**/labels") as reply:
            page.click("button")
        assert reply.value.status == 403


def test_a_stores_days_are_confirmed_on_the_same_page(page, tmp_path):
    store = tone_store(tmp_path, ["l.l..", ".....", ".l..."])
    review = StoreReview(store, store.model())
    with page_server(Workspace("store", review.classes(), review.desk)) as url:
        page.goto(url)
        expect(page.locator(".tile .where")).to_have_text(["2024-05-01", "2024-05-01", "2024-05-03"])
        press(page, "t", "ArrowRight", "o")
        expect(page.locator(".day")).to_have_class(["day confirmed", "day quiet", "day rejected"])
        assert [verdict.present for verdict in store.verdicts.read()] == [True, False]
        page.locator(".day").nth(1).click()
        assert sorted(settled(page)) == [5, 6, 7, 8, 9]
        page.click("[data-mode=review]")
        settled(page)
        press(page, "r")
        expect(page.locator(".figure b").first).to_have_text("0.33")
        expect(page.locator("[data-mode=train]")).to_be_hidden()
