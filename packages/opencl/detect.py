"""One env for each driver that has a working device. Drivers need no .icd file: each env gets its own."""

import os.path
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from shlex import quote

import msgspec

from ckflow.detect import Found, Prober, Search, hash_of, log, opencl_prober, shell_text
from ckflow.opencl import Device

from .places import find_files

_PRIORITY = {"gpu": 3, "accelerator": 2, "cpu": 1, "simulator": 0}


@dataclass(frozen=True)
class _Environment:
    """What a program needs in order to use one driver."""

    variables: dict[str, str]
    search_paths: dict[str, list[str]]
    #: The files that ckflow made for it.
    made: list[str]

    def shell(self) -> str:
        found = Found(name="", path="", fingerprint="", variables=self.variables, search_paths=self.search_paths)
        return shell_text([found])


def detect(search: Search) -> Iterator[Found]:
    """Each driver with a working device that the search reaches."""
    files = find_files(search)
    seen: set[tuple[str, str]] = set()
    for library in dict.fromkeys(files["driver"] + files["library"]):
        listed, reason = opencl_prober(search, library).devices()
        if not listed and library in files["driver"]:
            log.info("%s is not usable: %s", library, reason or "it lists no device")
        # A loader lists its drivers' devices again.
        fresh = [device for device in listed if (device.name, device.driver) not in seen]
        if not fresh:
            continue
        seen.update(_names(listed))
        environment = _choose_environment(search, library, listed, files["loader"])
        prober = opencl_prober(search, library, environment.shell())
        if working := [prober.probed(device) for device in fresh if _works(prober, device)]:
            yield _describe(library, working, environment, files["headers"])


def _names(devices: list[Device]) -> list[tuple[str, str]]:
    return [(device.name, device.driver) for device in devices]


def _choose_environment(search: Search, library: str, devices: list[Device], loaders: list[str]) -> _Environment:
    """The nearest loader that shows the library's devices is the programs' libOpenCL. A stub shows none."""
    if not _may_be_loader(library):
        for loader in _nearest_first(loaders, library):
            environment = _environment(search, library, loader)
            if _names(opencl_prober(search, loader, environment.shell()).devices()[0]) == _names(devices):
                return environment
    return _environment(search, library, library)


def _may_be_loader(library: str) -> bool:
    return PurePosixPath(library).name.startswith("libOpenCL.so")


def _environment(search: Search, library: str, loader: str) -> _Environment:
    variables = {"CKFLOW_OPENCL_LIBRARY": library}
    search_paths = _linker_path(search, library)
    made = [f"{folder}/ld" for folder in search_paths.get("PATH", [])]
    if not _may_be_loader(library):  # a loader that is given itself as a driver crashes
        icd = search.keep("driver.icd", library + "\n")
        variables["OCL_ICD_VENDORS"] = f"{PurePosixPath(icd).parent}/"
        made.append(icd)
    # A folder with the loader alone, so that its neighbours do not replace the system's libraries.
    links = f"{search.link.file_cache.root}/files/loader-{hash_of(loader)}"
    search.link.file_cache.must(
        f"mkdir -p {quote(links)} && cd {quote(links)} && for name in libOpenCL.so libOpenCL.so.1; do "
        f"[ -e $name ] || ln -sf {quote(loader)} $name; done",
        "link the OpenCL loader",
    )
    search_paths |= {"LIBRARY_PATH": [links], "LD_LIBRARY_PATH": [links]}
    return _Environment(variables, search_paths, [*made, f"{links}/libOpenCL.so"])


def _linker_path(search: Search, library: str) -> dict[str, list[str]]:
    """PoCL calls `ld` at each kernel's first launch. Where the target has none, the one installed with it serves."""
    own = quote(str(PurePosixPath(library).parents[1] / "bin" / "ld"))
    folder = f"{search.link.file_cache.root}/files/linker-{hash_of(library)}"
    script = (
        f"! command -v ld >/dev/null && [ -x {own} ] && mkdir -p {quote(folder)} && ln -sf {own} {quote(folder)}/ld"
    )
    return {} if search.link.transport.run(script).code else {"PATH": [folder]}


def _works(prober: Prober, device: Device) -> bool:
    if fault := prober.fault(device):
        log.warning("%s is listed but does not work: %s %s", device.name, fault.message, fault.log.strip()[-200:])
    return not fault


def _describe(library: str, devices: list[Device], environment: _Environment, all_headers: list[str]) -> Found:
    first = devices[0]
    name = (
        "pocl" if first.platform == "Portable Computing Language" else (first.platform or first.name).split()[0].lower()
    )
    search_paths, watched = dict(environment.search_paths), list(environment.made)
    headers = next(iter(_nearest_first(all_headers, library)), "")
    if headers:
        watched.append(headers)
        if not headers.startswith("/usr/include/"):
            search_paths["CPATH"] = [str(PurePosixPath(headers).parents[1])]
    tags = [name, *sorted({device.type for device in devices})]
    if headers:
        tags.append("headers")
    return Found(
        name=f"opencl-{name}-{first.driver.removeprefix(first.platform).strip()}",
        path=library,
        watched=tuple(watched),
        version=first.driver,
        fingerprint=hash_of([(device.platform, device.version, device.driver) for device in devices]),
        tags=tuple(tags),
        priority=max(_PRIORITY[device.type] for device in devices),
        variables=environment.variables,
        search_paths=search_paths,
        facts={"name": first.platform},
        data={"devices": msgspec.to_builtins(devices)},
    )


def _nearest_first(paths: list[str], library: str) -> list[str]:
    return sorted(paths, key=lambda path: len(os.path.commonpath([path, library])), reverse=True)
