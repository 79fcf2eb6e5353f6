"""Debian 12 packages of any architecture, unpacked into folders that are kept between test runs."""

import platform
import shutil
import subprocess

from filelock import FileLock

from ckflow.util.hashing import hash_of
from tests.support import USUAL_CACHE, missing, tool

SUITE = "bookworm"
BACKPORTS = f"{SUITE}-backports"
NATIVE = "arm64" if platform.machine() == "aarch64" else "amd64"
CACHE = USUAL_CACHE.with_name("ckflow-tests")


def cached(name, recipe, build):
    """The folder that `build(folder)` fills. It is built once for each recipe, and appears only when whole."""
    folder = CACHE / f"{name}-{hash_of(recipe)}"
    partial = CACHE / f"{folder.name}.partial"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{folder.name}.lock"):
        if not folder.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial)
            partial.rename(folder)
    return folder


def mirror():
    """The address from which this machine's apt gets Debian."""
    command = [tool("apt-get"), "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    addresses = subprocess.check_output(command, text=True).split()
    return addresses[0] if addresses else missing("Debian's package lists (apt-get update)")


def extract(folder, architecture, packages):
    """Unpack packages, and all that they depend on, without running their scripts."""
    suites = [SUITE, BACKPORTS] if any(BACKPORTS in name for name in packages) else [SUITE]
    command = [
        tool("mmdebstrap"),
        "--mode=chrootless",
        "--variant=extract",
        f"--architectures={architecture}",
        f"--include={','.join(packages)}",
        "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
        SUITE,
        folder,
        *(f"deb {mirror()} {suite} main" for suite in suites),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    for unused in ("usr/share/doc", "usr/share/man", "var"):
        shutil.rmtree(folder / unused, ignore_errors=True)


def armnn(architecture=NATIVE):
    """A folder with Debian's Arm NN, its headers, and each back end that it has for amd64 or arm64."""
    packages = ["libarmnn-dev", "libarmnntfliteparser-dev", "libarmnn-cpuref-backend22"]
    if architecture == "arm64":
        packages += ["libarmnn-cpuacc-backend22", "libarmnn-gpuacc-backend22"]
    return cached(f"armnn-{architecture}", packages, lambda folder: extract(folder, architecture, packages))


def lavapipe():
    """A folder with Mesa's software Vulkan driver and the Vulkan loader."""
    packages = [f"{name}/{BACKPORTS}" for name in ("mesa-vulkan-drivers", "libdrm2", "libdrm-amdgpu1", "libdrm-common")]
    packages.append("libvulkan1")
    return cached(f"lavapipe-{NATIVE}", packages, lambda folder: extract(folder, NATIVE, packages))


def valgrind(architecture):
    """The folder that holds bin/ of Debian's Valgrind."""
    return cached(f"valgrind-{architecture}", [], lambda folder: extract(folder, architecture, ["valgrind"])) / "usr"
