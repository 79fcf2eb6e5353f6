"""What a program or package asks of a dependency."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from ckflow.schema.json_schema import WrittenWords, written_as
from ckflow.schema.templates import fill
from ckflow.schema.values import Config, as_text
from ckflow.util.errors import InputError


class Requirement(msgspec.Struct, frozen=True):
    """The tags and the version that an env must have to serve as a dependency."""

    tags: Annotated[tuple[str, ...], written_as(WrittenWords)]
    version: Annotated[str, written_as(str | float)] = ""
    optional: bool = False
    #: Like `optional`, but it is installed if the user agrees.
    recommended: bool = False
    #: Whether hooks need it on the host, wherever the program runs.
    on_host: bool = False
    #: A condition on the choices. Where it is false, the dependency is neither looked for nor recorded.
    when: str = ""
    #: Whether another one rightly gives another score, as other data does. Another library or driver should not.
    decides_scores: bool = False

    def for_config(self, config: Config) -> "Requirement":
        """This requirement with its placeholders filled from a configuration."""
        tags = tuple(fill(tag, config) for tag in self.tags)
        return msgspec.structs.replace(self, tags=tags, version=fill(self.version, config), when="")

    def accepts(self, tags: tuple[str, ...], version: str) -> bool:
        """Whether an env with these tags and this version meets the requirement."""
        if not {tag.lower() for tag in self.tags} <= {tag.lower() for tag in tags}:
            return False
        # A bare version means that release series: 12 accepts 12.2.0.
        wanted = f"=={self.version}.*" if self.version[:1].isdigit() else self.version
        try:
            return not wanted or (bool(version) and version_of(version) in SpecifierSet(wanted))
        except InvalidSpecifier:
            raise InputError(f"cannot read the version {self.version!r}.", 'Write "12", ">=9" or ">=9,<13".') from None

    def __str__(self) -> str:
        return " ".join(filter(None, [",".join(self.tags), self.version]))


def version_of(text: str) -> Version:
    """The numbers that a vendor's version begins with."""
    match = re.search(r"\d+(\.\d+)*", text)
    return Version(match[0] if match else "0")


def read_requirements(document: Mapping[str, Any]) -> dict[str, Requirement]:
    """The requirements in the `deps` section of a validated file, by role."""
    requirements = {}
    for role, given in document.items():
        tags = tuple(map(as_text, given["tags"]))
        version = as_text(given.get("version", ""))
        requirements[role] = Requirement(**{**given, "tags": tags, "version": version})
    return requirements
