import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

# Test files run side by side, and PyTorch's threads spin while they wait for a busy core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real recordings, which lies beside the checkout and is not part of it."""
    if not SHARED_DATA.is_dir():
        reason = "the real recordings in ../shared/data are missing"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return SHARED_DATA


@pytest.fixture(scope="module")
def browser():
    """Chromium. Playwright keeps an event loop running, so it must not outlive the module that uses it."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
