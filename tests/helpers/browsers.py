"""The browsers that the report's tests run in."""

import pytest
from playwright.sync_api import sync_playwright

from tests.support import tool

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


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    """The system's own builds. Playwright drives an unpatched Firefox through WebDriver BiDi."""
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=tool("chromium"))
        else:
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=tool("firefox"), firefox_user_prefs=FIREFOX_OFFLINE
            )
