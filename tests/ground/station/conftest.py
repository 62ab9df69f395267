import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture
def page(need):
    """A page in Chromium. An error in its scripts fails the test."""
    errors = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=need("chromium")).new_page(
            viewport={"width": 1280, "height": 800}
        )
        page.set_default_timeout(60_000)
        page.on("pageerror", errors.append)
        yield page
    assert errors == []
