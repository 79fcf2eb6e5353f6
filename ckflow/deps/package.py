"""A package: the recipe that detects or installs one dependency."""

import functools
from pathlib import Path

from ckflow.loading.plugins import FolderGroup
from ckflow.schema.choices import read_choices
from ckflow.schema.documents import read_document
from ckflow.schema.package import Install as Install
from ckflow.schema.package import Package as Package
from ckflow.schema.requirement import read_requirements
from ckflow.schema.values import as_text
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.files import check_name
from ckflow.util.hashing import hash_file, hash_files
from ckflow.util.workspace import Workspace


def read_package(folder: Path) -> Package:
    """The package whose package.yaml is in this folder."""
    return _read_version(folder, hash_file(folder / "package.yaml"))


@functools.cache
def _read_version(folder: Path, _content: str) -> Package:
    document = read_document(folder / "package.yaml", "package")
    fields = dict(document)
    fields["name"] = check_name(document.get("name", folder.name), "a package")
    fields["tags"] = tuple(map(as_text, document["tags"]))
    fields["version"] = as_text(document.get("version", ""))
    fields["deps"] = read_requirements(document.get("deps", {}))
    fields["choices"] = read_choices(document.get("choices", {}))
    if "install" in document:
        fields["install"] = Install(**document["install"])
    return Package(folder=folder, **fields)


def detector_hash(package: Package) -> str:
    """A hash of the files that say what a package finds."""
    return hash_files({path.name: path for path in [package.folder / "package.yaml", *package.folder.glob("*.py")]})


PACKAGES = FolderGroup(
    "ckflow.packages", "package", "package.yaml", read_package, lambda folder: read_package(folder).name
)


def all_packages(workspace: Workspace) -> dict[str, Package]:
    """Every package by name: those of plug-ins, and the workspace's own, which win."""
    own = [path.parent for path in sorted(workspace.root.glob("packages/*/package.yaml"))]
    packages = map(read_package, [*PACKAGES.folders().values(), *own])
    return {package.name: package for package in packages}


def find_package(packages: dict[str, Package], name: str) -> Package:
    """The package of this name. An unknown name is an error that suggests a close one."""
    if name not in packages:
        raise InputError(
            f"there is no package '{name}'.{did_you_mean(name, packages)}", "See them all: ckflow show packages"
        )
    return packages[name]
