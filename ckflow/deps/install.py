"""Installing into the user's cache, without root. A folder gets its final name only once it is whole."""

import importlib.metadata
import importlib.util
import platform
import re
import shutil
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from shlex import quote

from filelock import FileLock

from ckflow.deps.package import Install, Package
from ckflow.schema.templates import fill
from ckflow.schema.values import Config, as_text
from ckflow.transport.base import run_process
from ckflow.util.abi import abi_of
from ckflow.util.archives import MAX_UNPACKED_BYTES, unpack
from ckflow.util.errors import CkflowError
from ckflow.util.files import slug
from ckflow.util.hashing import checksum, hash_of
from ckflow.util.notices import log, without_colour
from ckflow.util.progress import BYTES, step
from ckflow.util.workspace import Workspace

NETWORK_TIMEOUT_S = 60
#: The client for conda-forge. It is large and few need it, so it is fetched on first use.
CONDA_CLIENT = "py-rattler>=0.22"
_WHEEL_MACHINES = {"armhf": "armv7l", "armv6": "armv6l", "x86": "i686"}
_CONDA_PLATFORMS = {"aarch64": "linux-aarch64", "x86_64": "linux-64"}
#: By what pip was asked for, the folders in which this process has installed a distribution alone.
_newest: dict[str, Path] = {}


def installed_folders(workspace: Workspace, detector: Package) -> list[str]:
    """What any of the user's workspaces has installed for a package to find."""
    return [str(path) for path in sorted((workspace.cache / "installed" / detector.name).glob("[!.]*"))]


def install_files(
    workspace: Workspace, package: Package, config: Config, abi: str = "", *, alone: bool = False
) -> Path:
    """Install one variant of a package into the cache, and return its folder.

    A library for a target is fetched for `abi`. With `alone`, pip leaves out the dependencies.
    """
    recipe = package.install
    assert recipe
    words = [package.name, *map(as_text, config.values())]
    if package.installs_for_target:
        words.append(abi)
    name = slug("-".join(words))
    home = workspace.cache / "installed" / (recipe.detected_by or package.name)
    file = recipe.url or recipe.wheel or recipe.sdist
    final = home / f"{name}-{hash_of(recipe.conda or recipe.pip, file, recipe.sha256, recipe.md5)[:6]}"

    def fetch(partial: Path) -> None:
        if recipe.conda:
            specs = [fill(spec, config) for spec in recipe.conda]
            is_foreign = package.installs_for_target and abi != abi_of(platform.machine())
            foreign = abi if is_foreign else ""
            _from_conda_forge(specs, partial / "files", final, workspace.cache / "conda", foreign, package)
        elif recipe.pip:
            specs = [fill(spec, config) for spec in recipe.pip]
            options = ["--no-deps", "--no-compile"] if alone else []
            _with_pip(specs, partial / "files", *options)
            if alone and len(specs) == 1:
                _newest[specs[0]] = final
            else:
                _newest.pop(specs[0], None)  # the same folder now holds more than the wheel
        elif recipe.wheel:
            _from_wheel(fill(recipe.wheel, config), abi, partial, package.help)
        elif recipe.sdist:
            _from_sdist(fill(recipe.sdist, config), recipe, partial, package)
        else:
            _from_url(fill(recipe.url, config), recipe, partial)

    _install_once(name, final, fetch)
    return final


def _install_once(name: str, final: Path, fetch: Callable[[Path], None]) -> None:
    """`fetch` is given a scratch folder. What it puts in the sub-folder `files` becomes `final`."""
    partial = final.with_name(f".{final.name}.partial")
    final.parent.mkdir(parents=True, exist_ok=True)
    with step(f"installing {name}"), FileLock(final.with_name(f".{final.name}.lock")):
        if final.is_dir():
            return
        log.info("installing %s", name)
        shutil.rmtree(partial, ignore_errors=True)  # left by a process that was killed
        try:
            (partial / "files").mkdir(parents=True)
            fetch(partial)
            (partial / "files").rename(final)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def _provide_conda_client(cache: Path) -> None:
    """Make `rattler` importable. It goes into the cache, since ckflow's own environment may be read-only."""
    if importlib.util.find_spec("rattler"):
        return
    folder = cache / f"client-{hash_of(CONDA_CLIENT, sysconfig.get_config_var('SOABI'))[:6]}"
    _install_once(
        "py-rattler, to reach conda-forge", folder, lambda partial: _with_pip([CONDA_CLIENT], partial / "files")
    )
    sys.path.append(str(folder))


def _from_conda_forge(specs: list[str], folder: Path, final: Path, cache: Path, abi: str, package: Package) -> None:
    """`abi` is empty for the host's own."""
    lacking = CkflowError(
        f"conda-forge has no {', '.join(specs)} for {abi or 'this machine'}.",
        f"Point at another copy: ckflow detect {package.name} --path DIR\n{package.help}".strip(),
    )
    if abi and abi not in _CONDA_PLATFORMS:
        raise lacking
    _provide_conda_client(cache)
    import asyncio  # slow to import

    import rattler

    async def fetch() -> None:
        gateway = rattler.Gateway(cache_dir=cache / "index")
        system = rattler.Platform(_CONDA_PLATFORMS[abi]) if abi else rattler.Platform.current()
        # Whether a target's glibc is new enough is read from the libraries themselves.
        virtual = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, gateway, [system, "noarch"], virtual_packages=virtual)
        await rattler.install(records, folder, cache / "packages", platform=system, alternative_target_prefix=final)

    try:
        asyncio.run(fetch())
    except Exception as error:  # rattler's errors share no base class
        if package.installs_for_target and "No candidates were found" in str(error):
            raise lacking from error
        raise CkflowError(
            f"cannot install {', '.join(specs)} from conda-forge: {error}",
            "Check the network and the disk, and try again.",
        ) from error


def _pip(specs: list[str]) -> list[str]:
    """The command for this Python's pip, which the environments that uv makes lack."""
    if not importlib.util.find_spec("pip"):
        python = quote(sys.executable)
        raise CkflowError(
            f"cannot fetch {', '.join(specs)}: the Python that runs ckflow has no pip.",
            f"Add it, and try again: {python} -m ensurepip\nOr, with uv: uv pip install --python {python} pip",
        )
    return [sys.executable, "-m", "pip"]


def _with_pip(specs: list[str], folder: Path, *options: str) -> None:
    done = run_process([*_pip(specs), "install", "-q", "--no-user", *options, "--target", str(folder), "--", *specs])
    if done.code:
        raise CkflowError(f"cannot install {', '.join(specs)} with pip: {_pip_errors(done.stderr)}")


def _from_wheel(spec: str, abi: str, partial: Path, advice: str) -> None:
    machine = _WHEEL_MACHINES.get(abi, abi)
    if fetched := _just_fetched(spec, machine):
        shutil.copytree(fetched, partial / "files", ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
        return
    # Whether the target's glibc is new enough is read from the library itself, since a wheel's tag can be wrong.
    platforms = [f"manylinux_2_{minor}_{machine}" for minor in range(17, 50)] + [f"manylinux2014_{machine}"]
    command = [*_pip([spec]), "download", "-q", "--no-deps", "--only-binary=:all:", f"--dest={partial}"]
    command += [f"--platform={platform}" for platform in platforms]
    # Any Python's wheel holds the same library, and an old release has no wheel for a new Python.
    for python in dict.fromkeys([sysconfig.get_python_version(), "3.11"]):
        done = run_process([*command, f"--python-version={python}", "--", spec])
        if done.code == 0:
            unpack(next(partial.glob("*.whl")), partial / "files")
            for program in (partial / "files").glob("*.data/scripts/*"):
                program.chmod(0o755)  # as an installer of wheels does
            return
    raise CkflowError(f"cannot download {spec} for {abi} with pip: {_pip_errors(done.stderr)}", advice)


def _just_fetched(spec: str, machine: str) -> Path | None:
    """The folder in which this process has installed the very wheel that a download would give, if it has."""
    name, _, release = spec.partition("==")
    if name not in _newest or not release.endswith(".*"):
        return None
    for found in importlib.metadata.distributions(name=name, path=[str(_newest[name])]):
        is_for_machine = re.search(rf"^Tag: .*linux.*_{re.escape(machine)}$", found.read_text("WHEEL") or "", re.M)
        if is_for_machine and f"{found.version}.".startswith(release.removesuffix("*")):
            return _newest[name]
    return None


def _pip_errors(log_text: str) -> str:
    log_text = without_colour(log_text)
    errors = [line.removeprefix("ERROR: ") for line in log_text.splitlines() if line.startswith("ERROR: ")]
    return ("\n".join(errors) or log_text.strip())[-700:]


def _from_sdist(spec: str, recipe: Install, partial: Path, package: Package) -> None:
    from ckflow.deps.pip_source import pip_settings, save_source  # slow to import

    listed = run_process([*_pip([spec]), "config", "list"])
    if listed.code:
        raise CkflowError(f"cannot read pip's settings: {_pip_errors(listed.stderr or listed.stdout)}")
    try:
        download = save_source(spec, pip_settings(listed.stdout), partial, NETWORK_TIMEOUT_S)
    except Exception as error:  # those of unearth and its HTTP client share no base class
        raise CkflowError(
            f"cannot download the source of {spec}: {error}.",
            f"Try again, or fetch it another way and run: ckflow detect {package.name} --path DIR",
        ) from error
    _take_download(download, f"the source of {spec}", recipe, partial)


def _from_url(url: str, recipe: Install, partial: Path) -> None:
    download = partial / slug(url.partition("?")[0].rpartition("/")[2])
    _download(url, download)
    _take_download(download, url, recipe, partial)


def _take_download(download: Path, origin: str, recipe: Install, partial: Path) -> None:
    """Verify a file, and put it or what it holds in the sub-folder `files`."""
    for algorithm, expected in (("sha256", recipe.sha256), ("md5", recipe.md5)):
        if expected and (actual := checksum(download, algorithm)) != expected.lower():
            raise CkflowError(
                f"{origin} has the {algorithm} {actual}, not {expected}.",
                "Try again. If it stays wrong, the file has changed at its source.",
            )
    if not recipe.sha256 and not recipe.md5:
        log.warning("the recipe has no checksum to verify; the file's sha256 is %s", checksum(download))
    if {".tar", ".tgz", ".zip"} & set(download.suffixes):
        unpack(download, partial / "files")
    else:
        download.rename(partial / "files" / download.name)


def _download(url: str, path: Path) -> None:
    import urllib.request  # slow to import
    from http.client import HTTPException

    try:
        with (
            step(f"downloading {path.name}") as shown,
            urllib.request.urlopen(url, timeout=NETWORK_TIMEOUT_S) as response,
            path.open("wb") as file,
        ):
            size = int(response.headers.get("Content-Length", 0))
            shown.count(size or None, BYTES)
            while block := response.read(1 << 16):
                shown.advance(file.write(block))
                if max(size, file.tell()) > MAX_UNPACKED_BYTES:
                    raise ValueError(f"it is larger than the limit of {MAX_UNPACKED_BYTES >> 30} GB")
            if file.tell() < size:
                raise ValueError("the connection closed early")
    except (OSError, HTTPException, ValueError) as error:
        raise CkflowError(
            f"cannot download {url}: {getattr(error, 'reason', error)}.",
            "Try again, or fetch it another way and run: ckflow detect --path DIR",
        ) from error
