"""Fetching a source package from the indexes that pip is set up to use.

`pip download` runs a source package's setup to learn its metadata, and has no flag against that. So pip only says
what its settings are, and the library unearth finds the file.
"""

import ast
import ssl
from pathlib import Path

from packaging.requirements import Requirement
from unearth import PackageFinder
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

#: The sections of pip's settings that `pip download` reads. A later one wins.
_SECTIONS = ("global", "download", ":env:")
#: pip's words for a flag that is set.
_YES = ("1", "y", "yes", "t", "true", "on")


def pip_settings(listing: str) -> dict[str, str]:
    """The settings for a download, by name, from what `pip config list` prints."""
    settings = {}
    for section in _SECTIONS:
        for line in listing.splitlines():
            key, _, quoted = line.partition("=")
            if key.startswith(f"{section}.") and (value := ast.literal_eval(quoted)):
                settings[key.removeprefix(f"{section}.")] = value
    return settings


def save_source(spec: str, settings: dict[str, str], folder: Path, timeout_s: float) -> Path:
    """Put the archive of a matching release in the folder, and give its path. Raises LookupError if there is none."""
    wanted = Requirement(spec)
    with _client(settings, timeout_s) as client:
        # unearth's own client does not match the protocol that unearth declares for it.
        finder = PackageFinder(client, no_binary=[wanted.name], ignore_compatibility=True)  # type: ignore[arg-type]
        _use_pips_sources(finder, settings)
        client.auth = MultiDomainBasicAuth(prompting=False, index_urls=[source["url"] for source in finder.sources])
        found = finder.find_best_match(wanted).best
        if found is None:
            raise LookupError("pip's index has no such source package, or cannot be reached")
        response = client.get(found.link.normalized, headers={"Accept-Encoding": "identity"}, follow_redirects=True)
        if not response.is_success:
            raise LookupError(f"its server answered {response.status_code} {response.reason_phrase}")
    archive = folder / Path(found.link.filename).name
    archive.write_bytes(response.content)
    return archive


def _client(settings: dict[str, str], timeout_s: float) -> PyPIClient:
    certificates = ssl.create_default_context(cafile=settings.get("cert"))
    if "client-cert" in settings:
        certificates.load_cert_chain(settings["client-cert"])
    return PyPIClient(
        trusted_hosts=settings.get("trusted-host", "").split(),
        verify=certificates,
        proxy=settings.get("proxy"),
        timeout=timeout_s,
    )


def _use_pips_sources(finder: PackageFinder, settings: dict[str, str]) -> None:
    """A new finder has only pip's default index, which the settings may replace or add to."""
    if "index-url" in settings:
        finder.sources.clear()
        finder.add_index_url(settings["index-url"])
    for url in settings.get("extra-index-url", "").split():
        finder.add_index_url(url)
    if settings.get("no-index", "").lower() in _YES:
        finder.sources.clear()
    for place in settings.get("find-links", "").split():
        finder.add_find_links(place)
