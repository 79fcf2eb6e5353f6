"""Finds LoadGen's source on the host, and the library that build.sh makes of it."""

import re
from collections.abc import Iterator
from pathlib import Path

from ckflow.detect import Found, Search, hash_file, hash_of, log, read_text, shared_libraries, source_files

_SCRIPT = Path(__file__).with_name("build.sh")
_ENTRY = Path(__file__).with_name("entry.cc")
#: Earlier ones do not hold mlperf.conf, or do not read it themselves.
_OLDEST_RELEASE = 5


def detect(search: Search) -> Iterator[Found]:
    """Each source folder in reach, and each library that ckflow has built from one."""
    for library in shared_libraries(search, "libckflow_loadgen.so"):
        yield library.found("loadgen", "")
    if not search.link.transport.is_local:
        return
    for path in search.files("loadgen.cc"):
        version = _version(path.parent)
        if version and int(version.partition(".")[0]) >= _OLDEST_RELEASE and (path.parent / "mlperf.conf").is_file():
            yield _describe(path, version)
        else:
            log.warning("%s is not usable: it is not the whole source of LoadGen 5.0 or later", path.parent)


def _version(folder: Path) -> str:
    """Empty if the folder does not state one."""
    if not (folder / "VERSION.txt").is_file():
        return ""
    version = read_text(folder / "VERSION.txt").strip()
    return version if re.fullmatch(r"\d+(\.\d+)*", version, re.ASCII) else ""


def _describe(path: Path, version: str) -> Found:
    folder = path.parent
    # build.sh makes mlperf_conf.h afresh, since a checkout's may be older than its mlperf.conf.
    parts = sorted(file.name for file in folder.iterdir() if file.suffix in (".cc", ".h", ".conf"))
    parts = [part for part in parts if part != "mlperf_conf.h"]
    # A source package says which commit it is from. What a checkout has there may be of an earlier build.
    if (folder / "PKG-INFO").is_file():
        parts.append("generated")
    build = f"version={version}\ncat >entry.cc <<'END_OF_ENTRY'\n{read_text(_ENTRY)}END_OF_ENTRY\n{read_text(_SCRIPT)}"
    hashes = {ascii(name): hash_file(file) for name, file in source_files(folder, parts).items()}
    return Found(
        name=f"loadgen-{version}",
        path=str(path),
        version=version,
        fingerprint=hash_of(hashes, build),
        watched=(str(_SCRIPT), str(_ENTRY), *(str(folder / part) for part in [*parts, "VERSION.txt"])),
        data={"source_parts": parts},
        build=build,
    )
