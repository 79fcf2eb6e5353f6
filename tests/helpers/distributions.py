"""Small distributions that are laid out as pip would install them, for the tests of plug-ins."""

import importlib
import os
import sys

import pytest

from ckflow.loading import plugins
from ckflow.util.notices import warn_once
from tests.support import write


@pytest.fixture
def distribution(tmp_path, monkeypatch):
    """Gives make(name, {group: {name: value}}, {file: text}). This process and those that it starts see the result."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    made = set()

    def start_afresh():
        for module in list(sys.modules):
            if module.partition(".")[0] in made:
                del sys.modules[module]
        importlib.invalidate_caches()
        plugins.installed_plugins.cache_clear()
        plugins._first_seen.clear()
        warn_once.cache_clear()

    def make(name, entry_points, files, version="1.0"):
        info = site / f"{name}-0.dist-info"
        write(info / "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        lines = []
        for group, entries in entry_points.items():
            lines += [f"[ckflow.{group}]", *(f"{key} = {value}" for key, value in entries.items())]
        write(info / "entry_points.txt", "\n".join(lines))
        write(info / "RECORD", "".join(f"{file},,\n" for file in files))
        for file, text in files.items():
            write(site / file, text)
            made.add(file.partition("/")[0].removesuffix(".py"))
        start_afresh()
        return site

    yield make
    start_afresh()
