import pytest

from page.kit import MARKUP, Page
from runtime.kit import serving, tone_bundle


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    tone_bundle(folder / "tones")
    tone_bundle(folder / "odd", classes=[MARKUP, "=1+1"], description=MARKUP)
    return folder


@pytest.fixture(scope="module")
def server(models, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("page"), f"--models={models}") as server:
        yield server
        assert "Traceback" not in server.log.read_text()


@pytest.fixture
def blank_page(browser, tmp_path):
    """It fails the test on a console error, or on a request to another origin."""
    with browser.new_context(viewport={"width": 1100, "height": 700}) as context:
        page = Page(context.new_page(), tmp_path)
        yield page
        assert not page.faults


@pytest.fixture
def page(server, blank_page):
    blank_page.visit(server.url)
    return blank_page
