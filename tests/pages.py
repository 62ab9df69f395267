"""Ways to use the station's page as a person does."""

import time

from playwright.sync_api import expect

MARKUP = '=1+1 <img src=x onerror="document.title=1"> #x() */_+ a/b'


def on_screen(page, point):
    """Where the map now shows a point of the surface."""
    return page.evaluate(
        """(point) => {
            const map = document.getElementById("map"), { left, top } = map.getBoundingClientRect();
            map.surfaceMap.draw();
            const [x, y] = map.surfaceMap.overlay.toScreen(point);
            return [left + x, top + y];
        }""",
        list(point),
    )


def open_pane(page, name):
    if page.locator("#panes").is_visible():
        page.press_on(f"#panes [data-pane={name}]")


def listed(page):
    rows = page.eval_on_selector_all(".row", "(rows) => rows.map((row) => [row.offsetTop, row.dataset.key])")
    return [key for _, key in sorted(rows)]


def press_twice(page, selector):
    """A double click or tap. Its events state their own times, so a busy machine cannot slow it into two."""
    page.locator(selector).scroll_into_view_if_needed()
    box, device, now = page.locator(selector).bounding_box(), page.context.new_cdp_session(page), time.time()
    at = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    touch = page.evaluate("navigator.maxTouchPoints")
    for step, down in enumerate([True, False] * 2):
        event = (
            {"type": "touchStart" if down else "touchEnd", "touchPoints": [at] * down}
            if touch
            else {"type": "mousePressed" if down else "mouseReleased", "button": "left", "clickCount": 1, **at}
        )
        device.send(f"Input.dispatch{'Touch' if touch else 'Mouse'}Event", event | {"timestamp": now + step * 0.08})
        if step == 1:
            page.wait_for_timeout(600)  # by now the next finding has been seen, and only the times tell


def looked_at(page, title):
    """Waits until that finding's photo has been on the screen for long enough to judge it."""
    expect(page.locator("#title")).to_contain_text(title)
    expect(page.locator("#photo")).to_be_attached()
    page.wait_for_timeout(500)
