"""Laying out a program's files as a manifest, so that they are the same program on a worker or from an archive."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from ckflow.deps.env import Env
from ckflow.reuse.inputs import Input, files_under
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.program import Program
from ckflow.store.manifests import Manifest, PackedFile
from ckflow.util.hashing import hash_of
from ckflow.util.privacy import public_path
from ckflow.util.trees import Tree, time_ranks

#: Gives the hash of a file, and sees to it that the content travels if the second argument says so.
Take = Callable[[Path, bool], str]


def program_files(sources: ProgramSources) -> dict[str, Path]:
    """The files that make up a program, by path from its folder. Those of ckflow/nn come with ckflow."""
    return {name: path for name, path in sources.all.items() if name in sources.own or name.startswith("../")}


def files_of(path: Path) -> dict[str, Path]:
    """The files of an input or an env, by path within it. A single file has the empty name."""
    return files_under(path) if path.is_dir() else {"": path}


def lies_beside(program: Program, given: Input) -> bool:
    """Whether an input is packed where the program finds it from its own folder."""
    if program.build and program.build.command:  # its build would take it for a source, and builds get no inputs
        return False
    return given.is_relative and given.path == program.folder / given.name


def levels_up(name: str) -> int:
    """How many folders a relative path climbs."""
    return os.path.normpath(name).split("/").count("..")


def folder_place(start: str, folder: Path, parents: int) -> str:
    """A place for a program's folder, under some of its parents, which names such as ../common/x.h need."""
    parts = ["home" if part in ("~", "/") else part for part in Path(public_path(folder)).parts]
    padded = ["parent"] * (parents + 1) + parts
    return "/".join([start, *padded[-parents - 1 :]])


class Packer:
    """Fills one manifest. What is to travel is for its caller to say."""

    def __init__(self, folder: str, take: Take, subfolder: str = "") -> None:
        self.manifest = Manifest(folder, {}, subfolder)
        self._take = take

    def add(self, start: str, files: Mapping[str, Path], *, included: bool = True) -> None:
        """Add files by their paths from a place. A place that is taken keeps its file."""
        for name, path in files.items():
            place = os.path.normpath(Path(start, name))
            if place not in self.manifest.files:
                status = path.stat()
                is_executable = bool(status.st_mode & 0o100)
                self.manifest.files[place] = PackedFile(
                    self._take(path, included), status.st_size, is_executable, included
                )

    def keep_time_order(self, start: str, files: Mapping[str, Path]) -> None:
        """Note the order in which some of the added files were last edited."""
        for name, rank in time_ranks(files).items():
            place = os.path.normpath(Path(start, name))
            self.manifest.files[place] = msgspec.structs.replace(self.manifest.files[place], time_rank=rank)

    def add_links(self, start: str, tree: Tree) -> None:
        """Add a tree's links and empty folders, after its files. A place that is taken keeps what it has."""
        taken = {str(part) for place in self.manifest.files for part in (place, *Path(place).parents)}
        for name, text in tree.portable().links.items():
            if (place := os.path.normpath(Path(start, name))) not in taken:
                self.manifest.links[place] = text
        self.manifest.empty_folders += [os.path.normpath(Path(start, name)) for name in tree.empty_folders]

    def place_input(self, given: Input, *, is_beside: bool) -> str:
        """Give an input its place, for `add`. It keeps its name, whose ending may tell its format, even as a link."""
        if is_beside:
            place = os.path.normpath(f"{self.manifest.folder}/{given.name}")
        else:
            name = Path(os.path.normpath(given.path.absolute())).name
            place = f"inputs/{hash_of(ascii(public_path(given.path)))}/{name}"
        self.manifest.inputs[given.name] = place
        return place

    def add_env(self, env: Env) -> None:
        """Add all of an env's files: a part of them would be another env."""
        place = f"envs/{env.fingerprint}/{Path(env.path).name}"
        self.add(place, files_of(Path(env.path)))
        self.manifest.envs[place] = env.package
