"""Finds the entries of CK repositories by reading their .cm/meta.json. Nothing in them is executed."""

import json
from collections.abc import Iterator
from pathlib import Path
from shlex import quote
from typing import Any

from ckflow.detect import Found, InputError, Search, hash_file, hash_of, log, read_text

Meta = dict[str, Any]
#: The modules whose entries are of use. A repository's experiments may be thousands, and are not opened.
_MODULES = ("program", "dataset", "package")


def detect(search: Search) -> Iterator[Found]:
    """Each program, data set and library package that the search reaches."""
    for folder, children, _ in search.folders():
        if not (folder / ".cm" / "meta.json").is_file():
            if (folder / ".ckr.json").is_file():
                children[:] = [child for child in children if child in _MODULES]
            continue
        children.clear()
        try:
            found = _describe(folder, json.loads(read_text(folder / ".cm" / "meta.json")))
        except (InputError, ValueError, TypeError, AttributeError) as error:
            log.warning("left out %s: its .cm/meta.json cannot be read (%s)", folder, error)
            continue
        if found:
            yield found


def _describe(folder: Path, meta: Meta) -> Found | None:
    """An entry is known by its keys, because it may have been copied out of its module's folder."""
    if "run_cmds" in meta:
        return Found(
            name=folder.name,
            path=str(folder),
            fingerprint=hash_of(meta),
            tags=("ck-program",),
            data={"entry": folder.name, "uid": meta.get("backup_data_uid", "")},
        )
    if "process_script" in meta:
        return _library(folder, meta)
    if "dataset_files" in meta or "dataset" in meta.get("tags", []):
        return _dataset(folder, meta)
    return None


def _dataset(folder: Path, meta: Meta) -> Found:
    words = meta.get("cm_properties", {}).get("run_time", {}).get("run_cmd_main", {})
    files = list(meta.get("dataset_files", []))
    return Found(
        name=folder.name,
        path=str(folder),
        fingerprint=hash_of(_hashes(folder), files, words),
        tags=(*map(str, meta.get("tags", [])), f"dataset:{folder.name}"),
        data={"dataset": folder.name, "files": files, "words": words},
    )


def _library(folder: Path, meta: Meta) -> Found | None:
    """None for a package that is no library, or that needs more of CK than a compiler's variables."""
    script = f"{meta['process_script']}.sh"
    library = meta.get("end_full_path", {}).get("linux", "").replace("$#sep#$", "/")
    needs_more = any("compiler" not in dep.get("tags", "") for dep in meta.get("deps", {}).values())
    if "lib" not in meta.get("tags", []) or not library or needs_more or not (folder / script).is_file():
        return None
    customize = meta.get("customize", {})
    variables = {name: value for name, value in customize.get("install_env", {}).items() if name.isidentifier()}
    lines = [f"script={quote(script)} library={quote(library)}"]
    lines += [f"export {name}={quote(str(value))}" for name, value in variables.items()]
    build = "\n".join([*lines, read_text(Path(__file__).with_name("build.sh"))])
    return Found(
        name=folder.name,
        path=str(folder),
        version=str(customize.get("version", "")),
        fingerprint=hash_of(_hashes(folder), build),
        tags=tuple(map(str, meta["tags"])),
        build=build,
    )


def _hashes(folder: Path) -> dict[str, str]:
    hashes = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if path.is_file() and name.parts[0] != ".cm":
            hashes[ascii(str(name))] = hash_file(path)
    return hashes
