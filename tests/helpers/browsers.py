"""The browsers that the report's tests run in."""

import contextlib
import functools

import pytest
from playwright.sync_api import sync_playwright

from tests.support import running, tool

#: Stops what Firefox fetches in the background. With no look-up of names, anything else reaches no host either.
FIREFOX_OFFLINE = {
    "app.normandy.enabled": False,
    "app.update.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.provider.mozilla.updateURL": "",
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "services.settings.server": "data:,",
    "toolkit.telemetry.enabled": False,
}
_to_close = contextlib.ExitStack()


@functools.cache
def _playwright():
    _to_close.callback(_playwright.cache_clear)
    _to_close.callback(_launched.cache_clear)
    return _to_close.enter_context(sync_playwright())


@functools.cache
def _launched(name):
    """The system's own builds. Playwright drives an unpatched Firefox through WebDriver BiDi."""
    if name == "chromium":
        return _playwright().chromium.launch(executable_path=tool("chromium"))
    return _playwright().firefox.launch(
        channel="moz-firefox", executable_path=tool("firefox"), firefox_user_prefs=FIREFOX_OFFLINE
    )


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    """It stays open while the next test needs one, and no longer: Playwright holds this thread's event loop."""

    def close_unless_needed():
        if "browser" not in running.next_fixtures:
            _to_close.close()

    request.addfinalizer(close_unless_needed)
    launched = _launched(request.param)
    yield launched
    for context in launched.contexts:
        context.close()
