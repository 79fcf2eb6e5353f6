import json
import re
import subprocess

import pytest

from ckflow.deps.install import install_files
from ckflow.deps.package import Install, Package
from ckflow.measure.locked_target import lock_target
from ckflow.schema.target import Target
from tests.support import median, tool, write

TOOLCHAINS = {"aarch64": ("qemu-aarch64", "aarch64-linux-gnu"), "armhf": ("qemu-arm", "arm-linux-gnueabihf")}
#: A driver in the manner of Rockchip's: no dispatch table, and a greeting on stdout.
DRIVER = r"""
#include <stdio.h>
#include <string.h>
int clGetPlatformIDs(unsigned n, void **out, unsigned *count) { printf("arm_release_ver: {"); *count = 1; return 0; }
int clGetDeviceIDs(void *p, unsigned long long type, unsigned n, void **out, unsigned *count) { *count = 1; return 0; }
int clGetDeviceInfo(void *d, unsigned query, size_t size, void *out, size_t *used) {
    if (query == 0x102B) strcpy(out, "Mali-LODX r0p0");
    if (query == 0x1000) *(long long *)out = 4;
    return 0;
}
"""
OTHERS = """GetPlatformInfo CreateContext CreateCommandQueue CreateBuffer ReleaseMemObject CreateProgramWithSource
BuildProgram GetProgramBuildInfo CreateKernel SetKernelArg GetKernelWorkGroupInfo ReleaseEvent GetEventProfilingInfo
Finish EnqueueReadBuffer EnqueueWriteBuffer EnqueueCopyBuffer EnqueueNDRangeKernel
CreateProgramWithBinary GetProgramInfo GetKernelInfo"""


def emulated(abi, root=""):
    qemu, triple = TOOLCHAINS[abi]
    tool(f"{triple}-gcc")
    return Target("arm", launcher=(tool(qemu), "-L", root or f"/usr/{triple}"))


def list_devices(workspace, target, abi, folder):
    from ckflow.opencl.probing import Prober

    source = write(
        folder / "mali.c", DRIVER + "".join(f"int cl{name}(void) {{ return -1; }}\n" for name in OTHERS.split())
    )
    subprocess.run([f"{TOOLCHAINS[abi][1]}-gcc", "-shared", "-fPIC", source, "-o", folder / "libmali.so"], check=True)
    with lock_target(workspace, target) as machine:
        devices, said = Prober(machine.link, machine.runner, str(folder / "libmali.so")).devices()
        assert devices, said
        return machine.runner, devices


@pytest.mark.parametrize("abi", TOOLCHAINS)
def test_the_sample_runs_under_qemu_with_no_libraries_of_the_board(ckflow, points, abi):
    tool(f"{TOOLCHAINS[abi][1]}-gcc")
    ckflow("add target arm --launcher", tool(TOOLCHAINS[abi][0]))
    (point,) = points("sum -t arm")
    assert median(point, "rate") > 0
    assert point["features"]["os"]["abi"] == abi
    assert point["deps"]["compiler"]["triple"].replace("-conda", "") == TOOLCHAINS[abi][1]


@pytest.mark.parametrize(("abi", "newest"), [("aarch64", 17), ("armhf", 17)])
def test_the_runner_loads_a_chatty_driver_and_asks_for_no_recent_glibc(workspace, tmp_path, abi, newest):
    runner, (device,) = list_devices(workspace, emulated(abi), abi, tmp_path)
    assert (device.name, device.type) == ("Mali-LODX r0p0", "gpu")
    versions = subprocess.check_output([tool("readelf"), "--version-info", runner], text=True)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", versions))) <= newest


def test_the_runner_starts_on_a_real_old_glibc(workspace, tmp_path):
    emulated("aarch64")
    old = Package(name="old-glibc", folder=tmp_path, tags=(), install=Install(conda=["sysroot_linux-aarch64=2.17"]))
    (root,) = install_files(workspace, old, {}).glob("aarch64-conda-*/sysroot")
    assert list(root.glob("lib64/libc-2.17.so"))
    assert len(list_devices(workspace, emulated("aarch64", str(root)), "aarch64", tmp_path)[1]) == 1


def test_an_ndk_gives_one_compiler_for_its_lowest_level(ckflow, tmp_path):
    folder = tmp_path / "ndk/toolchains/llvm/prebuilt/linux-x86_64/bin"
    for level in (30, 21):
        script = f'#!/bin/sh\nexec {tool("clang")} --target=aarch64-linux-android{level} "$@"'
        write(folder / f"aarch64-linux-android{level}-clang", script, 0o755)
    (env,) = ckflow("detect compiler --path ndk --format json").json
    assert env["path"].endswith("android21-clang")
    assert {"android", "for-aarch64"} <= set(env["tags"]), json.dumps(env)
