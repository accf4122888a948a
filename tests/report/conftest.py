import shutil

import pytest


@pytest.fixture(scope="package")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (program := next(found, None)) is None:
        pytest.skip("there is no Chromium on PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page_in_browser(browser):
    """Open a file offline. The test fails if the page raises, complains or loads anything."""
    context = browser.new_context(offline=True, viewport={"width": 1366, "height": 768})
    faults = []

    def open_page(path, fragment=""):
        page, address = context.new_page(), path.resolve().as_uri()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda r: r.url.startswith((address, "data:")) or faults.append(r.url))
        page.goto(address + fragment)
        page.wait_for_selector("[aria-busy=true]", state="hidden")
        return page

    yield open_page
    context.close()
    assert faults == []
