"""Ways to use the station's page as a person does."""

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


def looked_at(page, title):
    """Waits until that finding's photo has been on the screen for long enough to judge it."""
    expect(page.locator("#title")).to_contain_text(title)
    expect(page.locator("#photo")).to_be_attached()
    page.wait_for_timeout(500)
