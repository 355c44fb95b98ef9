import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.programs import PATIENCE_SECONDS

NOTHING_BUT_LOOPBACK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture
async def page():
    """It fails the test on a script error, or on a request to anyone but the dashboard."""
    names = (os.environ.get("TEST_CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    chromium = next(filter(None, map(shutil.which, names)), None)
    assert chromium, "install chromium, or name one in TEST_CHROMIUM"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=chromium, args=NOTHING_BUT_LOOPBACK
        )
        tabs, errors, hosts = await browser.new_context(locale="en-US"), [], set()
        tabs.set_default_timeout(PATIENCE_SECONDS * 1000)
        tabs.on("weberror", lambda event: errors.append(event.error.stack))
        tabs.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        yield await tabs.new_page()
        await browser.close()
    assert (errors, len(hosts)) == ([], 1)
