import shutil

import pytest

from tests.report.runs import write_days


@pytest.fixture(scope="package")
def days(tmp_path_factory):
    """Twelve days, of which the eighth has another slope."""
    return write_days(tmp_path_factory.mktemp("days"), [2] * 7 + [3.5] + [2] * 4)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        yield browser


@pytest.fixture
def view(browser, tmp_path):
    """Opens a page on a phone's screen, and checks what every page must do."""
    page, problems, file = browser.new_page(viewport={"width": 390, "height": 800}), [], tmp_path / "page.html"
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url == file.as_uri() or problems.append(request.url))

    def view(html):
        file.write_text(html, "utf-8")
        page.goto(file.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        page.wait_for_function("() => [...document.querySelectorAll('canvas')].every(canvas => canvas.width > 200)")
        assert page.evaluate(_BLANK_CHARTS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert problems == []
        return page

    with page:
        yield view


# Axes and labels are grey, so a coloured pixel is data.
_BLANK_CHARTS = """[...document.querySelectorAll('canvas')].filter(canvas => {
    const pixels = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data;
    return !pixels.some((red, at) => at % 4 == 0 && pixels[at + 3] > 100 && Math.abs(red - pixels[at + 2]) > 80);
}).map(canvas => canvas.ariaLabel)"""
