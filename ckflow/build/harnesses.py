"""Putting an env's shared libraries on a machine, and building a program that is linked with just those."""

import os
import posixpath
import secrets
import shutil
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote

import msgspec

from ckflow.build.libraries import namesakes, note_replaced, own_drivers
from ckflow.build.tools import C_COMPILER, CXX_COMPILER, build_hook_tool, builder_for, is_cpp
from ckflow.deps.env import Env
from ckflow.deps.resolver import Resolver
from ckflow.transport.link import Link
from ckflow.util.errors import InputError
from ckflow.util.hashing import hash_of
from ckflow.util.progress import step
from ckflow.util.trees import Tree

_LOADED_CHECK = Path(__file__).with_name("loaded_check.c")


@dataclass(frozen=True)
class Harness:
    """A program that is linked with a dependency's libraries."""

    #: These run it with those libraries, whatever the environment is. Its arguments follow them.
    words: list[str]
    #: The folder that holds all the libraries, on the machine where it runs.
    libraries: str


def library_folder(env: Env, resolver: Resolver, further: Sequence[Path] = ()) -> str:
    """A folder on the resolver's target with all of an env's libraries, under the names that they are loaded by."""
    return _library_folder(_without_own_drivers(env, resolver.link), resolver, further)


def _without_own_drivers(env: Env, link: Link) -> Env:
    kept = own_drivers(env.data.get("drivers", []), link)
    if not kept:
        return env
    names = {name: path for name, path in env.data["names"].items() if name not in kept}
    linked = [name for name in env.data["linked"] if name not in kept]
    return msgspec.structs.replace(env, data={**env.data, "names": names, "linked": linked})


def _library_folder(env: Env, resolver: Resolver, further: Sequence[Path] = ()) -> str:
    files = _files(env) | {path.name: str(path) for path in further}
    link = resolver.link
    if env.target != link.target.name and not link.transport.is_local:
        note_replaced(namesakes(files, link), f"{env.name}'s", link)
    return _gather(env, files, resolver, link)


def build_harness(env: Env, name: str, sources: Sequence[Path], flags: Sequence[str], resolver: Resolver) -> Harness:
    """Build for the resolver's target. The env and the compiler may each be there or on the host."""
    if "linked" not in env.data:
        raise InputError(f"{env.name} has no headers to build {name} with.", "Its package must use LibrarySet.found.")
    link = resolver.link
    compiler = resolver.resolve(CXX_COMPILER if is_cpp(sources) else C_COMPILER)
    builder = builder_for(compiler, link, resolver.host)
    env = _without_own_drivers(env, link)
    libraries = to_link = _library_folder(env, resolver)
    if builder is not link:
        to_link = _gather(env, {name: env.data["names"][name] for name in env.data["linked"]}, resolver, builder)
    # A folder of just these, because the rest of a /usr/include would mislead a cross-compiler.
    headers = {posixpath.basename(path): path for path in env.data["headers"]}
    all_flags = [*flags, f"-I{_gather(env, headers, resolver, builder)}", f"-L{to_link}"]
    # The harness asks for every library itself, so no RUNPATH of theirs gets to choose one.
    all_flags += ["-Wl,--no-as-needed", "-Wl,--allow-shlib-undefined"]
    all_flags += [f"-l:{name}" for name in env.data["linked"]]
    all_flags += ["-Xlinker", f"-rpath={libraries}"]
    if "android" not in env.tags:
        # The older kind of library path wins over $LD_LIBRARY_PATH, which could hold another copy.
        all_flags.append("-Wl,--disable-new-dtags")
    with tempfile.TemporaryDirectory() as scratch:
        names = Path(scratch, "loaded_check.h")
        names.write_text(_names_header(env, libraries))
        path = build_hook_tool(name, [*sources, _LOADED_CHECK, names], all_flags, compiler, link, resolver.host)
    return Harness([path], libraries)


def _files(env: Env) -> dict[str, str]:
    paths = [env.data["library"], *env.data.get("files", [])]
    return env.data.get("names") or {posixpath.basename(path): path for path in paths}


def _names_header(env: Env, folder: str) -> str:
    lines = [f"static const char *const env_name = {_c_string(env.name)}, *const folder = {_c_string(folder)};"]
    for key in ("names", "own_prefixes"):
        items = [*map(_c_string, env.data[key]), "0"]
        lines.append(f"static const char *const {key}[] = {{{', '.join(items)}}};")
    return "\n".join(lines) + "\n"


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def _gather(env: Env, paths: Mapping[str, str], resolver: Resolver, machine: Link) -> str:
    """A folder on the target or the host, in which some of an env's files and folders have the given names."""
    holder = resolver.link if env.target == resolver.link.target.name else resolver.host
    name = f"files/links-{hash_of(env.fingerprint, env.stamp, ascii(dict(paths)))}"
    folder = f"{machine.file_cache.root}/{name}"
    if holder is machine or (holder.transport.is_local and machine.transport.is_local):
        make_links(paths, folder, machine)
    elif holder.transport.is_local:
        return machine.file_cache.send_tree(_tree(paths))
    elif not machine.file_cache.has(folder):
        links = f"{holder.file_cache.root}/{name}"
        make_links(paths, links, holder)
        with step(f"fetching files of {env.name}"):
            _fetch(links, holder, Path(folder))
    return folder


def make_links(paths: Mapping[str, str], folder: str, machine: Link) -> None:
    """Make a folder in which each name is a link to its path, unless the machine has it."""
    if machine.file_cache.has(folder):
        return
    partial = f"{folder}.{secrets.token_hex(4)}"
    parents = sorted({posixpath.dirname(f"{partial}/{name}") for name in paths})
    commands = [join(["mkdir", "-p", partial, *parents])]
    commands += [join(["ln", "-s", path, f"{partial}/{name}"]) for name, path in paths.items()]
    commands.append(f"{{ test -e {quote(folder)} || mv {join([partial, folder])}; }} && rm -rf {quote(partial)}")
    machine.file_cache.must(" && ".join(commands), "make a folder of links")


def _tree(paths: Mapping[str, str]) -> Tree:
    """A file with several names is sent once. As two files, it would be loaded twice."""
    tree = Tree()
    first_names: dict[Path, str] = {}
    for name, text in paths.items():
        path = Path(text).resolve()
        if path.is_dir():
            tree.files |= {f"{name}/{file.relative_to(path)}": file for file in path.rglob("*") if file.is_file()}
        elif first_names.setdefault(path, name) == name:
            tree.files[name] = path
        else:
            tree.links[name] = first_names[path]
    return tree


def _fetch(links: str, board: Link, folder: Path) -> None:
    """Copy to the host what a board's folder of links leads to."""
    archive = f"{links}.{secrets.token_hex(4)}.tar"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        try:
            board.file_cache.must(f"cd {quote(links)} && tar -chf {quote(archive)} .", "pack files for the host")
            board.transport.get(archive, Path(scratch, "files.tar"))
        finally:
            board.transport.run(f"rm -f {quote(archive)}")
        with tarfile.open(Path(scratch, "files.tar")) as tar:
            tar.extractall(Path(scratch, "files"), filter="data")
        if not folder.exists():
            shutil.move(Path(scratch, "files"), folder)
