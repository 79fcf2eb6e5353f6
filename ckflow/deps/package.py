"""A package: the recipe that detects or installs one dependency."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from ckflow.model.choices import Choice, read_choices
from ckflow.model.documents import read_document
from ckflow.model.errors import InputError, did_you_mean
from ckflow.model.files import check_name
from ckflow.model.hashing import hash_file
from ckflow.model.requirement import Requirement, read_requirements
from ckflow.model.values import Scalar, as_text
from ckflow.model.workspace import Workspace


class Install(msgspec.Struct, frozen=True):
    conda: list[str] = []
    pip: list[str] = []
    url: str = ""
    sha256: str = ""
    md5: str = ""
    #: The package that finds envs in what was installed. By default this one.
    detected_by: str = ""
    size: str = ""


class Package(msgspec.Struct, frozen=True):
    name: str
    folder: Path
    tags: tuple[str, ...]
    description: str = ""
    version: str = ""
    #: Data stays on the host and is sent to boards; tools and libraries are found on each target.
    where: Literal["host", "target"] = "host"
    deps: dict[str, Requirement] = {}
    choices: dict[str, Choice] = {}
    #: Either a Python file with detect(search), or a file name to look for and the variable that names it.
    detect: str = ""
    file: str = ""
    variable: str = ""
    #: For a tag, the host's environment variable that names the preferred env.
    chosen_by: dict[str, str] = {}
    install: Install | None = None

    @property
    def detects(self) -> bool:
        return bool(self.detect or self.file)

    def configs(self) -> Iterator[dict[str, Scalar]]:
        """Every variant that can be installed, the default first."""
        axes = [dict.fromkeys([choice.default, *choice.values]) for choice in self.choices.values()]
        for values in itertools.product(*axes):
            yield {name: value for name, value in zip(self.choices, values, strict=True) if value is not None}


def read_package(folder: Path) -> Package:
    return _read_version(folder, hash_file(folder / "package.yaml"))


@functools.cache
def _read_version(folder: Path, _content: str) -> Package:
    document = read_document(folder / "package.yaml", "package")
    return Package(
        **{
            **document,
            "name": check_name(document.get("name", folder.name), "a package"),
            "folder": folder,
            "tags": tuple(map(as_text, document["tags"])),
            "version": as_text(document.get("version", "")),
            "deps": read_requirements(document.get("deps", {})),
            "choices": read_choices(document.get("choices", {})),
            "install": Install(**document["install"]) if "install" in document else None,
        }
    )


def all_packages(workspace: Workspace) -> dict[str, Package]:
    packages = (read_package(path.parent) for path in workspace.catalogue("packages", "*/package.yaml"))
    return {package.name: package for package in packages}


def find_package(packages: dict[str, Package], name: str) -> Package:
    if name not in packages:
        raise InputError(
            f"there is no package '{name}'.{did_you_mean(name, packages)}", "See them all: ckflow show packages"
        )
    return packages[name]
