import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)
SCREENS = {"desktop": (1280, 800), "tablet": (820, 1100), "phone": (390, 720), "sideways": (844, 340)}


@pytest.fixture(scope="module")
def browser(need):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"))


@pytest.fixture
def page(browser, request):
    """On a desktop, or on the touch screen that the test names. An error in its scripts fails the test."""
    screen, errors = getattr(request, "param", "desktop"), []
    width, height = SCREENS[screen]
    page = browser.new_page(
        viewport={"width": width, "height": height}, has_touch=screen != "desktop", timezone_id="Asia/Tokyo"
    )
    page.set_default_timeout(30_000)
    page.on("pageerror", errors.append)
    page.on(
        "console",
        lambda said: (
            said.type == "warning"
            and "fetch" not in said.text
            and "timed out" not in said.text
            and errors.append(said.text)
        ),
    )
    page.press_on = page.click if screen == "desktop" else page.tap
    page.press_at = page.mouse.click if screen == "desktop" else page.touchscreen.tap
    yield page
    page.close()
    assert errors == []
