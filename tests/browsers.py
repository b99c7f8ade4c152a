"""Headless Chromium, which is let reach nothing but files and this machine's loopback."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def browser_page(width=1280, height=900):
    """A page, with the `elsewhere` that it tried to reach and the `dialogs` that it opened."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": height})
        page.elsewhere, page.dialogs = [], []

        def only_here(route):
            if route.request.url.startswith(("file:", "http://127.0.0.1:")):
                return route.continue_()
            page.elsewhere.append(route.request.url)
            return route.abort()

        page.route("**/*", only_here)
        page.on("dialog", lambda dialog: (page.dialogs.append(dialog.message), dialog.dismiss()))
        yield page
        browser.close()
