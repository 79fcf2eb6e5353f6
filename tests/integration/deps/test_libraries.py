"""Finding and installing runtimes, on small libraries that stand in for them."""

import os
import subprocess
import zipfile

import pytest

from ckflow.deps import resolver as resolver_module
from ckflow.deps.libraries import c_library
from ckflow.measure.locked_target import open_resolver
from ckflow.schema.requirement import Requirement
from ckflow.schema.target import Target, save_target
from tests.support import tool, write

RUNTIME = "deps: {library: {tags: [runtime, onnxruntime]}}\nrun: {command: [ls, '{library}']}"


def build_library(path, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    source = b"int puts(const char *); int greet(void) { return puts(__FILE__); }"
    subprocess.run([tool("cc"), "-shared", "-fPIC", "-o", path, "-x", "c", "-", *flags], input=source, check=True)
    return path


@pytest.fixture
def wheels(tmp_path, own_cache, monkeypatch):
    """pip sees only releases 0.1.0 and 0.2.0 of a stand-in for ONNX Runtime, for x86_64 and aarch64."""
    content = bytearray(build_library(tmp_path / "library.so").read_bytes())
    (tmp_path / "wheels").mkdir()
    for version in ("0.1.0", "0.2.0"):
        for machine, number in (("x86_64", 62), ("aarch64", 183)):
            content[18] = number  # ELF's e_machine
            name = f"onnxruntime-{version}"
            with zipfile.ZipFile(tmp_path / f"wheels/{name}-py3-none-manylinux_2_28_{machine}.whl", "w") as wheel:
                wheel.writestr(f"onnxruntime/capi/libonnxruntime.so.{version}", content + version.encode())
                wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
                metadata = f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {version}\n"
                wheel.writestr(f"{name}.dist-info/METADATA", metadata)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))


def test_a_release_is_installed_for_the_targets_architecture(ckflow, workspace, wheels):
    save_target(workspace, Target("arm", launcher=("env",), abi="aarch64"))
    (env,) = ckflow("install onnxruntime -t arm -s version=0.1 --format json").json
    assert env["name"] == "onnxruntime-0.1.0-aarch64"


@pytest.mark.system
def test_dep_fetches_and_sweeps_releases_by_their_short_names(ckflow, points, program, wheels):
    program(RUNTIME)
    line = "p --dep library=onnxruntime-0.1.0,onnxruntime-0.2.0"
    assert "ckflow install onnxruntime -s version=0.1.0" in ckflow(f"run {line}", code=1).err
    assert [point["deps"]["library"]["version"] for point in points(f"{line} --yes")] == ["0.1.0", "0.2.0"]


def test_a_target_whose_glibc_is_too_old_is_told_both_versions(ckflow, program, tmp_path, monkeypatch):
    program(RUNTIME)
    build_library(tmp_path / "ort/lib/libonnxruntime.so.0.1.0")
    (env,) = ckflow("detect onnxruntime --format json --path ort").json
    needs = ckflow("show env --format json", env["name"]).json["data"]["glibc"]
    monkeypatch.setattr(resolver_module, "c_library", lambda link: "2.1")
    for line in ("run p", f"run p --dep library={env['name']}"):
        said = ckflow(line, code=1).err
        assert "and local has glibc 2.1." in said
    assert f"{env['name']} needs glibc {needs}," in said and needs in ("2.2.5", "2.17")


def test_the_targets_glibc_is_read(machine):
    assert ["glibc", c_library(machine.link)] == os.confstr("CS_GNU_LIBC_VERSION").split()


@pytest.mark.slow
def test_a_library_serves_only_its_own_system_and_only_those_who_ask_for_a_runtime(ckflow, workspace, tmp_path):
    build_library(tmp_path / "litert-0.1.0/libLiteRt.so")
    bionic = build_library(tmp_path / "bionic/libc.so", "-nostdlib", "-Wl,-soname,libc.so")
    flags = ["-nostdlib", "-Wl,--no-as-needed", f"-L{bionic.parent}", "-lc"]
    build_library(tmp_path / "litert-0.2.0/jni/x/libLiteRt.so", *flags)
    linux, android = ckflow("detect litert --format json --path litert-0.1.0 --path litert-0.2.0").json
    assert android["name"].endswith("-android") and linux["version"] == "0.1.0"
    with open_resolver(workspace, Target()) as resolver:
        runtimes = [env.name for env in resolver.matches(Requirement(("runtime", "litert")))]
        pythons = resolver.matches(Requirement(("litert",)))
    assert linux["name"] in runtimes and android["name"] not in runtimes
    assert all("LITERT_PYTHON" in env.variables for env in pythons)


def test_a_damaged_library_and_a_part_of_arm_nn_are_explained(ckflow, tmp_path):
    write(tmp_path / "bad/libLiteRt.so", "<html>")
    assert "is damaged" in ckflow("detect litert --path bad", code=1).err
    build_library(tmp_path / "part/libarmnn.so")
    said = ckflow("detect armnn --path part", code=1).err
    assert "there is no libarmnnTfLiteParser.so" in said and "ARM-software/armnn" in said
