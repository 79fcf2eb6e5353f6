"""Identities, held to literals. If one changes, every user's stored experiment of that kind is measured again."""

import pytest

from ckflow.measure import locked_target
from tests.support import write

FAKE_COMPILER = """
    from ckflow.detect import Found

    def detect(search):
        yield Found(name="fake-1.0", path=search.keep("cc", ""), version="1.0", fingerprint="fake 1.0",
                    variables={"CC": "cc"})
"""
BUILT = """
    deps: {compiler: {tags: [fake]}}
    choices: {opt: [-O1, -O2]}
    build: {command: "$CC {opt} main.c -o main", binary: main}
"""


@pytest.fixture(autouse=True)
def fixed_platform(monkeypatch):
    read_features = locked_target.read_features

    def fixed_features(*arguments):
        features = read_features(*arguments)
        features["platform"]["model"] = "Example board"
        features["os"] = {"name": "Example OS 1", "kernel": "6.1.0", "abi": "aarch64"}
        cluster = {"core": "Cortex-A53", "cpus": [0], "max_mhz": 1800, "governor": "performance"}
        features["cpu"]["clusters"] = [{"name": features["cpu"]["clusters"][0].get("name"), **cluster}]
        return features

    monkeypatch.setattr(locked_target, "read_features", fixed_features)


def test_the_identity_of_a_bare_command(points):
    measured = points("--command 'echo {size}' -s size=1,2")
    assert [point["identity"] for point in measured] == ["401715cb02ec55e6", "dc6da09b69006e0d"]


def test_the_identity_of_a_built_program(points, program, workspace):
    write(workspace.root / "packages/fake/package.yaml", "tags: [fake]\ndetect: detect.py\n")
    write(workspace.root / "packages/fake/detect.py", FAKE_COMPILER)
    program(BUILT, main_c="int main(void) { return 0; }\n")
    measured = points("p -s opt=-O1,-O2")
    assert [(point["status"], point["identity"]) for point in measured] == [
        ("ok", "706f078ed0991d71"),
        ("ok", "1451ad94bee7c1a7"),
    ]
