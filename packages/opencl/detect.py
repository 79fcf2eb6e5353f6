"""One env for each driver that has a working device. Drivers need no .icd file: each env gets its own."""

import os.path
from collections.abc import Iterator
from pathlib import PurePosixPath
from shlex import quote

import msgspec

from ckflow.detect import Found, Prober, Search, hash_of, log, opencl_prober
from ckflow.opencl import Device

from .places import find_files

_PRIORITY = {"gpu": 3, "accelerator": 2, "cpu": 1, "simulator": 0}


def detect(search: Search) -> Iterator[Found]:
    """Each driver with a working device that the search reaches."""
    files = find_files(search)
    seen: set[tuple[str, str]] = set()
    for library in dict.fromkeys(files["driver"] + files["library"]):
        paths = "".join(f'PATH={quote(folder)}:"$PATH"\n' for folder in _linker_path(search, library).get("PATH", []))
        prober = opencl_prober(search, library, paths)
        listed, reason = prober.devices()
        if not listed and library in files["driver"]:
            log.info("%s is not usable: %s", library, reason or "it lists no device")
        # A loader lists its drivers' devices again.
        fresh = [device for device in listed if (device.name, device.driver) not in seen]
        seen.update((device.name, device.driver) for device in listed)
        if working := [device for device in fresh if _works(prober, device)]:
            yield _describe(search, library, working, files)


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


def _describe(search: Search, library: str, devices: list[Device], files: dict[str, list[str]]) -> Found:
    first = devices[0]
    name = (
        "pocl" if first.platform == "Portable Computing Language" else (first.platform or first.name).split()[0].lower()
    )
    icd = search.keep("driver.icd", library + "\n")
    search_paths = _linker_path(search, library)
    watched = [icd, *(f"{folder}/ld" for folder in search_paths.get("PATH", []))]
    if headers := _nearest(files["headers"], library):
        watched.append(headers)
        if not headers.startswith("/usr/include/"):
            search_paths["CPATH"] = [str(PurePosixPath(headers).parents[1])]
    # A folder with the loader alone, so that its neighbours do not replace the system's libraries.
    loader = _nearest(files["loader"], library) or library
    links = f"{search.link.file_cache.root}/files/loader-{hash_of(loader)}"
    search.link.file_cache.must(
        f"mkdir -p {quote(links)} && cd {quote(links)} && for name in libOpenCL.so libOpenCL.so.1; do "
        f"[ -e $name ] || ln -sf {quote(loader)} $name; done",
        "link the OpenCL loader",
    )
    tags = [name, *sorted({device.type for device in devices})]
    if headers:
        tags.append("headers")
    return Found(
        name=f"opencl-{name}-{first.driver.removeprefix(first.platform).strip()}",
        path=library,
        watched=(*watched, f"{links}/libOpenCL.so"),
        version=first.driver,
        fingerprint=hash_of([(device.platform, device.version, device.driver) for device in devices]),
        tags=tuple(tags),
        priority=max(_PRIORITY[device.type] for device in devices),
        variables={"CKFLOW_OPENCL_LIBRARY": library, "OCL_ICD_VENDORS": f"{PurePosixPath(icd).parent}/"},
        search_paths={**search_paths, "LIBRARY_PATH": [links], "LD_LIBRARY_PATH": [links]},
        facts={"name": first.platform},
        data={"devices": msgspec.to_builtins(devices)},
    )


def _nearest(paths: list[str], library: str) -> str:
    return max(paths, key=lambda path: len(os.path.commonpath([path, library])), default="")
