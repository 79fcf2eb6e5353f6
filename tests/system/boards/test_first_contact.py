"""Drivers, compilers and hosts that differ from the usual ones."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from ckflow.deps.libraries import _read_headers
from ckflow.util.abi import abi_of
from tests.support import missing, tool, write

COUNT_PLATFORMS = """
int clGetPlatformIDs(unsigned, void *, unsigned *);
int main(void) { unsigned count = 0; return clGetPlatformIDs(0, 0, &count) || count != 1; }
"""


def compile_c(source, output, *flags, compiler="gcc"):
    output.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([tool(compiler), "-xc", "-", "-xnone", *flags, "-o", output], input=source, text=True, check=True)


def assert_a_program_finds_one_platform(workspace, env, folder):
    write(folder / "main.c", COUNT_PLATFORMS)
    script = '. "$0" && gcc main.c -lOpenCL -o main && ./main'
    subprocess.run(["sh", "-c", script, workspace.root / "env" / env["name"] / "env.sh"], cwd=folder, check=True)


@pytest.fixture
def driver(ckflow, opencl):
    """This machine's driver, which the workspace then forgets."""
    path = ckflow("show env --format json", opencl.name).json["path"]
    for folder in opencl.parent.glob("opencl-*"):
        shutil.rmtree(folder)
    return path


@pytest.fixture
def loader(driver):
    beside = Path(driver).with_name("libOpenCL.so.1")
    return beside.resolve() if beside.exists() else missing("an OpenCL loader")


def test_a_loader_alone_is_not_pointed_at_itself(ckflow, workspace, driver, loader, tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", f"{write(tmp_path / 'vendors/a.icd', driver).parent}/")
    (env,) = ckflow("detect opencl --format json --path", loader).json
    assert "OCL_ICD_VENDORS" not in ckflow("show env --format json", env["name"]).json["variables"]
    assert_a_program_finds_one_platform(workspace, env, tmp_path)


def test_a_stub_beside_an_adreno_driver_is_passed_over(ckflow, workspace, driver, loader, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "system"))
    (tmp_path / "system").mkdir()
    (tmp_path / "system/libOpenCL.so.1").symlink_to(loader)
    flags = ["-shared", f"-Wl,--no-as-needed,-rpath,{Path(driver).parent}", driver]
    compile_c("int unused;", tmp_path / "vendor/libOpenCL_adreno.so", *flags)
    compile_c("int clGetPlatformIDs(void) { return -30; }", tmp_path / "vendor/libOpenCL.so", "-shared")
    (env,) = ckflow("detect opencl --format json --path vendor").json
    assert env["path"].endswith("libOpenCL_adreno.so")
    assert_a_program_finds_one_platform(workspace, env, tmp_path)


def test_an_armv6_board_gets_only_a_compiler_for_armv6(ckflow, tmp_path):
    for generation in (6, 7):
        script = f'#!/bin/sh\nexec {tool("clang")} --target=arm-linux-gnueabihf -march=armv{generation} "$@"'
        write(tmp_path / f"v{generation}/clang", script, 0o755)
        (env,) = ckflow(f"detect compiler --path v{generation} --format json").json
        assert "for-armhf" in env["tags"]
        assert (f"for-{abi_of('armv6l')}" in env["tags"]) == (generation == 6)


@pytest.mark.parametrize(("architecture", "older"), [("armv6+fp", ("armv6",)), ("armv7-a+fp", ())])
def test_a_library_says_whether_armv6_can_load_it(tmp_path, architecture, older):
    flags = ["-shared", "-nostdlib", "-marm", f"-march={architecture}"]
    compile_c("int f(void) { return 1; }", tmp_path / "a.so", *flags, compiler="arm-linux-gnueabihf-gcc")
    assert _read_headers(tmp_path / "a.so", "a.so").older_abis == older


def test_32_bit_android_gets_the_first_level_with_ppoll(ckflow, tmp_path):
    for level in (16, 19, 21, 24):
        script = f'#!/bin/sh\nexec {tool("clang")} --target=armv7a-linux-androideabi{level} "$@"'
        write(tmp_path / f"ndk/bin/armv7a-linux-androideabi{level}-clang", script, 0o755)
    (env,) = ckflow("detect compiler --path ndk --format json").json
    assert env["path"].endswith("androideabi21-clang")


def test_macos_is_told_what_works_and_is_offered_no_compiler(ckflow, program, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    program("deps: {compiler: {tags: [compiler, lang-c], version: '>=999'}}\nrun: {command: ['true']}")
    for command in ("run p --yes", "install gcc-aarch64"):
        said = ckflow(command, code=1).err
        assert "runs macOS" in said
        assert "ckflow add target" in said
