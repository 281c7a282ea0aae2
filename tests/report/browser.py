"""Open reports in the system's Chromium, which must fetch nothing and raise nothing."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from support import require


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    require(path, "needs chromium (Debian package chromium)")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu"]
        )
        yield browser
        browser.close()


@contextmanager
def opened(browser, path, **options):
    page = browser.new_page(offline=True, **options)
    page.set_default_timeout(40_000)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("dialog", lambda dialog: complaints.append(dialog.message))
    # A request that the page's own policy blocks shows only in the console.
    page.on("console", lambda x: x.type == "error" and complaints.append(x.text))
    try:
        page.goto(path.as_uri())
        page.wait_for_selector("canvas[tabindex]:not([data-drawn])", state="detached")
        yield page
        assert requests == [path.as_uri()]
    finally:
        page.close()
        assert not complaints


def sections(page):
    return page.locator("section > h2").all_inner_texts()


def press(page, canvas, *keys):
    """Press keys on a figure, and return what it then says."""
    for key in keys:
        page.press(canvas, key)
    return page.locator(f"{canvas} ~ output").inner_text()


def activity_at(page, rank, fraction):
    """Return the activity whose colour the timeline shows for a rank and a time."""
    return page.evaluate(
        """async ([rank, time]) => {
            const { view, canvas, lanes } = await timeline;
            await new Promise(requestAnimationFrame);
            const [x, y] = [view.x(time), view.y(rank + 0.25)];
            const pixel = canvas.getContext("2d").getImageData(x, y, 1, 1).data;
            const isNear = (value, at) => Math.abs(value - pixel[at]) < 4;
            return lanes.activities.find((x) => channels(themed(x)).every(isNear));
        }""",
        [rank, fraction],
    )


def arrows(page):
    """Return the wait-for graph's arrows, by the boxes that their ends touch."""
    found = page.evaluate(
        """() => {
            const boxes = [...document.querySelectorAll(".graph g")];
            const boxAt = ({ x, y }) => boxes.find((g) => {
                const box = g.querySelector("rect").getBBox();
                return Math.abs(2 * (x - box.x) - box.width) <= box.width + 2
                    && Math.abs(2 * (y - box.y) - box.height) <= box.height + 2;
            }).querySelector("title").textContent;
            return [...document.querySelectorAll(".arrow")].map((path) =>
                [0, path.getTotalLength()].map((x) => boxAt(path.getPointAtLength(x))));
        }"""
    )
    return set(map(tuple, found))
