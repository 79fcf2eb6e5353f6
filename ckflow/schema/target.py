"""A target: this machine, or a board that a transport reaches. Each is a file in the workspace's targets/."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from ckflow.schema.documents import read_document
from ckflow.schema.json_schema import NOT_WRITTEN, WrittenWords, written_as
from ckflow.schema.values import Scalar, as_text
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.files import check_name, write_atomically
from ckflow.util.workspace import Workspace

LOCAL = "local"
_Words = Annotated[tuple[str, ...], written_as(WrittenWords | str)]


class Target(msgspec.Struct, frozen=True, omit_defaults=True):
    """A machine to measure on, and how to reach it. Its fields, but for the name, are the keys of its file."""

    name: Annotated[str, NOT_WRITTEN] = LOCAL
    #: [USER@]HOST or an alias from the user's ssh config. Without this, adb or transport, it is this machine.
    ssh: str = ""
    port: Annotated[int | None, written_as(Annotated[int, msgspec.Meta(ge=1, le=65535)])] = None
    ssh_options: tuple[str, ...] = ()
    adb: Annotated[str, written_as(str | int)] = ""
    workdir: str = ""
    #: Words put before the program, such as taskset or qemu-aarch64.
    launcher: _Words = ()
    #: The architecture to build for, where a launcher makes it differ from the board's own.
    abi: str = ""
    #: Words that give root without a password, such as sudo -n. Used only to set clocks.
    as_root: _Words = ()
    #: A folder that stands for / when /proc and /sys are read and written.
    sysroot: str = ""
    #: The file whose lock means "this board is in use". By default there is one per machine.
    lock: str = ""
    #: Seconds to wait for a board that stopped answering.
    patience: Annotated[float, msgspec.Meta(ge=0)] = 120
    tags: Annotated[tuple[str, ...], written_as(list[Scalar] | str)] = ()
    #: The name of a plug-in in ckflow.transports, where the board is for it, and its further settings.
    transport: str = ""
    address: Annotated[str, written_as(str | int)] = ""
    options: Annotated[dict[str, str], written_as(dict[str, Scalar])] = {}

    def __hash__(self) -> int:
        return hash(self.name)  # `options` has none

    def in_full(self) -> "Target":
        """The target with its transport and address filled in. The keys ssh and adb are short for those two."""
        if self.transport:
            return self
        if self.ssh:
            return msgspec.structs.replace(self, transport="ssh", address=self.ssh, ssh="")
        if self.adb:
            return msgspec.structs.replace(self, transport="adb", address=self.adb, adb="")
        return msgspec.structs.replace(self, transport=LOCAL, address=LOCAL)

    def __post_init__(self) -> None:
        if self.transport and (self.ssh or self.adb):
            raise InputError(f"the target {self.name} has a transport, so it cannot have ssh or adb too.")
        if (self.address or self.options) and not self.transport:
            raise InputError(f"the target {self.name} has an address or options, but no transport.", "Name one.")
        if self.transport and not self.address:
            raise InputError(f"the target {self.name} has a transport, but no address.", "Give one.")
        if self.address.startswith("-"):
            raise InputError(f"{self.address!r} is not an address.")
        if self.ssh.startswith("-") or self.adb.startswith("-") or any(map(str.isspace, self.ssh)):
            raise InputError(f"{self.ssh or self.adb!r} is not a host or a serial number.")


def target_file(workspace: Workspace, name: str) -> Path:
    """The path of the file that describes the target of this name."""
    if name == LOCAL:
        raise InputError(f"'{LOCAL}' always means this machine.", "Choose another name.")
    return workspace.root / "targets" / f"{check_name(name, 'a target')}.yaml"


def split_words(text: str) -> tuple[str, ...]:
    """The words of a line, split as a shell would."""
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise InputError(f"cannot read {text!r}: {str(error).lower()}.") from None


def read_target(path: Path) -> Target:
    """The target that this file describes."""
    fields = read_document(path, "target")
    for key in fields.keys() & {"launcher", "as_root", "tags"}:
        fields[key] = split_words(fields[key]) if isinstance(fields[key], str) else [*map(as_text, fields[key])]
    if "ssh" in fields and "adb" in fields:
        raise InputError(f"{path}: give ssh or adb, not both.")
    # Otherwise a forgotten address would measure this machine under the board's name.
    is_here = fields.keys() & {"launcher", "lock", "sysroot", "workdir"} and not fields.keys() & {"port", "ssh_options"}
    if not (fields.get("ssh") or fields.get("adb") or fields.get("transport") or is_here):
        raise InputError(f"{path} does not say how to reach the board.", "Add ssh: USER@HOST, or adb: SERIAL.")
    for key in fields.keys() & {"adb", "address"}:
        fields[key] = as_text(fields[key])
    fields["options"] = {key: as_text(value) for key, value in fields.get("options", {}).items()}
    return msgspec.convert({**fields, "name": path.stem}, Target, strict=False)


def save_target(workspace: Workspace, target: Target) -> None:
    """Write a target's file into the workspace."""
    fields = {key: value for key, value in msgspec.to_builtins(target).items() if key != "name"}
    # JSON values are YAML too, and leave no doubt whether a serial number such as 1e3 is text.
    lines = [b"%s: %s\n" % (key.encode(), msgspec.json.encode(value)) for key, value in fields.items()]
    write_atomically(target_file(workspace, target.name), b"".join(lines) or b"{}\n")


def all_targets(workspace: Workspace) -> list[Target]:
    """This machine, and then every target of the workspace."""
    return [Target(), *map(read_target, sorted((workspace.root / "targets").glob("*.yaml")))]


def find_target(workspace: Workspace, name: str) -> Target:
    """The target of this name. An unknown name is an error that says how to add it."""
    if name == LOCAL:
        return Target()
    path = target_file(workspace, name)
    if not path.is_file():
        known = [file.stem for file in path.parent.glob("*.yaml")]
        raise InputError(
            f"there is no target '{name}'.{did_you_mean(name, [LOCAL, *known])}",
            f"Add it: ckflow add target {shlex.quote(name)} --ssh USER@HOST",
        )
    return read_target(path)


def find_targets(workspace: Workspace, names: Sequence[str]) -> list[Target]:
    """The targets with these names or, where none has the name, with that tag. With no names, this machine."""
    found = []
    for name in names or [LOCAL]:
        tagged = []
        if name != LOCAL and not target_file(workspace, name).exists():
            tagged = [target for target in all_targets(workspace) if name in target.tags]
        found += tagged or [find_target(workspace, name)]
    distinct = {target.name: target for target in found}
    return list(distinct.values())
