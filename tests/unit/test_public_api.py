"""The modules that hooks and packages import: each name exists, is documented, and costs nothing unasked."""

import dataclasses
import importlib
import re
import subprocess
import sys

import pytest

from tests.support import ROOT

PUBLIC = ["ckflow.hooks", "ckflow.opencl", "ckflow.detect", "ckflow.plugins", "ckflow.contracts", "ckflow.nn.plugins"]


def documented_names(text):
    """The name that opens each row of a table."""
    return re.findall(r"^\| `(\w+)", text, re.MULTILINE)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_manual_lists_exactly_the_public_names_and_only_real_members(name):
    module = importlib.import_module(name)
    section = (ROOT / "docs/api.md").read_text().split(f"\n## {name}\n")[1].split("\n## ")[0]
    overview, *classes = section.split("\n### ")
    assert sorted(documented_names(overview)) == sorted(module.__all__)
    assert [public for public in module.__all__ if not hasattr(module, public)] == []
    for text in classes:
        kind = getattr(module, text.split()[0])
        members = set(dir(kind))
        if dataclasses.is_dataclass(kind):
            members.update(field.name for field in dataclasses.fields(kind))
        assert set(documented_names(text)) <= members, kind


def test_choosing_a_device_does_not_import_numpy():
    code = (
        "import sys, ckflow.opencl.selection; from ckflow.opencl import Device, family_of; "
        "print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "False\n"
