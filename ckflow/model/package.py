"""The format of package.yaml."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import msgspec

from ckflow.model.choices import Choice, WrittenChoices
from ckflow.model.requirement import Requirement
from ckflow.model.schemas import NOT_EMPTY, NOT_WRITTEN, Name, WrittenWords, written_as
from ckflow.model.values import Scalar


class Install(msgspec.Struct, frozen=True):
    """The `install` section of package.yaml: where a package is downloaded from."""

    exactly_one_of: ClassVar[tuple[str, ...]] = ("conda", "pip", "url")

    conda: Annotated[list[str], NOT_EMPTY] = []
    pip: Annotated[list[str], NOT_EMPTY] = []
    url: str = ""
    sha256: str = ""
    md5: str = ""
    #: The package that finds envs in what was installed. By default this one.
    detected_by: str = ""
    size: str = ""


class Package(msgspec.Struct, frozen=True, kw_only=True):
    """A recipe that detects or installs one dependency. Its fields are the keys of package.yaml."""

    name: str = ""
    folder: Annotated[Path, NOT_WRITTEN]
    tags: Annotated[tuple[str, ...], written_as(WrittenWords)]
    description: str = ""
    version: Annotated[str, written_as(str | float)] = ""
    #: Data stays on the host and is sent to boards; tools and libraries are found on each target.
    where: Literal["host", "target"] = "host"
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

    def configs(self) -> Iterator[dict[str, Scalar]]:
        """Every variant that can be installed, the default first."""
        axes = [dict.fromkeys([choice.default, *choice.values]) for choice in self.choices.values()]
        for values in itertools.product(*axes):
            yield {name: value for name, value in zip(self.choices, values, strict=True) if value is not None}
