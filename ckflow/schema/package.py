"""The format of package.yaml."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import msgspec

from ckflow.schema.choices import Choice, WrittenChoices
from ckflow.schema.json_schema import NOT_EMPTY, NOT_WRITTEN, Name, WrittenWords, written_as
from ckflow.schema.requirement import Requirement
from ckflow.schema.values import Scalar


class Install(msgspec.Struct, frozen=True):
    """The `install` section of package.yaml: where a package is downloaded from."""

    exactly_one_of: ClassVar[tuple[str, ...]] = ("conda", "pip", "wheel", "sdist", "url")

    conda: Annotated[list[str], NOT_EMPTY] = []
    pip: Annotated[list[str], NOT_EMPTY] = []
    #: Whether to try `pip` first without its dependencies, for a library of which ckflow's own Python runs a part.
    try_alone: bool = False
    #: A wheel for the target's architecture. It is unpacked for its libraries, and needs no Python there.
    wheel: str = ""
    #: A source package in pip's index, as NAME==RELEASE. It is unpacked, and none of its code is run.
    sdist: str = ""
    url: str = ""
    sha256: str = ""
    md5: str = ""
    #: The package that finds envs in what was installed. By default this one.
    detected_by: str = ""
    size: str = ""
    #: Packages that `ckflow install` fetches with this one.
    also: list[str] = []


class Package(msgspec.Struct, frozen=True, kw_only=True):
    """A recipe that detects or installs one dependency. Its fields are the keys of package.yaml."""

    name: str = ""
    folder: Annotated[Path, NOT_WRITTEN]
    tags: Annotated[tuple[str, ...], written_as(WrittenWords)]
    description: str = ""
    version: Annotated[str, written_as(str | float)] = ""
    #: Data stays on the host and is sent to boards; tools and libraries are found on each target.
    #: With `both`, a library on the host also serves each board that it was built for.
    where: Literal["host", "target", "both"] = "host"
    #: A tag that a requirement must name to get this package, where its other tags alone mean something else.
    required_tag: str = ""
    #: Whether `export --with-programs` takes along its envs, which must be files or folders that can be moved.
    exported: bool = False
    #: Where to get it, for a user who has none and cannot install one.
    help: str = ""
    deps: dict[Name, Requirement] = {}
    choices: Annotated[dict[str, Choice], written_as(WrittenChoices)] = {}
    #: Either a Python file with detect(search), or a file name to look for and the variable that names it.
    detect: str = ""
    file: str = ""
    variable: Name = ""
    #: For a tag, the host's environment variable that names the preferred env.
    chosen_by: dict[str, str] = {}
    install: Install | None = None

    @property
    def detects(self) -> bool:
        return bool(self.detect or self.file)

    @property
    def installs_for_target(self) -> bool:
        """Whether it installs the build for the target's architecture, and not the host's."""
        return self.install is not None and bool(self.install.wheel or (self.install.conda and self.where == "both"))

    def serves(self, requirement: Requirement) -> bool:
        """Whether the requirement names the tag that this package insists on, if there is one."""
        return not self.required_tag or self.required_tag in map(str.lower, requirement.tags)

    def configs(self) -> Iterator[dict[str, Scalar]]:
        """Every variant that can be installed, the default first."""
        axes = [dict.fromkeys([choice.default, *choice.values]) for choice in self.choices.values()]
        for values in itertools.product(*axes):
            yield {name: value for name, value in zip(self.choices, values, strict=True) if value is not None}
