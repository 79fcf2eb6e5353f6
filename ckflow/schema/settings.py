"""The format of ckflow.yaml: a team's remote, and its gate's policy."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ckflow.schema.documents import check_document, parse_document
from ckflow.schema.json_schema import NOT_EMPTY, written_as
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.notices import warn_once
from ckflow.util.workspace import SETTINGS_FILE, Workspace, marked_folder

MAX_PERCENT = 1e6
# ckflow reads this file's numbers as text, since 1234e56 may be a hash. An editor that checks it reads them as numbers.
_WrittenPercent = Annotated[
    Annotated[float, msgspec.Meta(ge=0, le=MAX_PERCENT)]
    | Annotated[str, msgspec.Meta(pattern=r"^(0|[1-9][0-9]{0,5})(\.[0-9]+)?$(?!\n)")],
    msgspec.Meta(description="a percentage from 0 to 999999, such as 5 or 0.5, without the % sign"),
]
_WrittenHash = Annotated[
    float | Annotated[str, msgspec.Meta(pattern=r"^[0-9a-fA-F]{7,64}$(?!\n)")],
    msgspec.Meta(description="a commit's hash of at least 7 digits (a branch or a tag can move)"),
]
_Glob = Annotated[str, NOT_EMPTY]


class Limit(msgspec.Struct, frozen=True, kw_only=True):
    """How many percent worse the results that match may get."""

    benchmark: _Glob = "*"
    metric: _Glob = "*"
    limit: Annotated[float, written_as(_WrittenPercent)]


class Accepted(msgspec.Struct, frozen=True, kw_only=True):
    """A regression that a commit was allowed to bring."""

    benchmark: _Glob
    metric: _Glob = "*"
    #: The hash, or its start.
    commit: Annotated[str, written_as(_WrittenHash)]
    reason: Annotated[str, msgspec.Meta(pattern=r"\S", description="a few words on why the loss is accepted")]
    #: The largest loss that is accepted, in percent. None for any.
    up_to: Annotated[float | None, written_as(_WrittenPercent)] = None

    def is_at(self, commit: str) -> bool:
        """Whether this full hash is its commit."""
        return commit.startswith(self.commit.lower())


class GateSettings(msgspec.Struct, frozen=True):
    """The keys under `gate`."""

    limit: Annotated[float | None, written_as(_WrittenPercent)] = None
    limits: tuple[Limit, ...] = ()
    accepted: tuple[Accepted, ...] = ()


class SettingsFile(msgspec.Struct, frozen=True):
    """The keys of ckflow.yaml."""

    remote: Annotated[str, NOT_EMPTY] = ""
    gate: GateSettings = GateSettings()


@dataclasses.dataclass(frozen=True)
class Settings:
    """What a ckflow.yaml says, and where it is."""

    #: None if there is no such file.
    path: Path | None = None
    remote: str = ""
    gate: GateSettings = dataclasses.field(default_factory=GateSettings)


def settings_path() -> Path:
    """The nearest ckflow.yaml from the current folder upward, or else the workspace's, which need not exist.

    The nearest comes first because a CI job often keeps its workspace outside the checkout.
    """
    return (marked_folder() or Workspace.find().root) / SETTINGS_FILE


def find_settings() -> Settings:
    """The settings that hold in the current folder."""
    path = settings_path()
    return read_settings_file(path) if path.is_file() else Settings()


def read_settings_file(path: Path) -> Settings:
    """The settings in a file. An unknown key at the top is a warning, and any other mistake is an error."""
    known = SettingsFile.__struct_fields__
    try:
        document = parse_document(path, numbers_as_text=True)
    except InputError:
        # Earlier releases never read the file, so it may hold any text. With no key's name, it is meant to set nothing.
        text = path.read_text("utf-8", errors="replace").replace("\0", "").lower()
        if any(key in text for key in (*known, *GateSettings.__struct_fields__)):
            raise
        warn_once(f"{path} is not valid YAML, so it sets nothing.")
        return Settings(path)
    if not isinstance(document, dict):
        if document is not None:
            warn_once(f"{path} is not a mapping of keys to values, so it sets nothing.")
        return Settings(path)
    for key in document:
        if key not in known:
            advice = did_you_mean(key, known) or f" The keys are: {', '.join(known)}."
            if key in GateSettings.__struct_fields__:
                advice = " Indent it under 'gate'."
            warn_once(f"{path}: the unknown key {key!r} is ignored.{advice}")
    document = {key: value for key, value in document.items() if key in known}
    if isinstance(document.get("gate"), dict):
        document["gate"] = _without_empty_lists(document["gate"])
    check_document(document, path, "settings")
    content = msgspec.convert(document, SettingsFile, strict=False)
    return Settings(path, content.remote, content.gate)


def _without_empty_lists(gate: dict[str, Any]) -> dict[str, Any]:
    """A list's heading often stays when its last entry is deleted."""
    return {key: value for key, value in gate.items() if value is not None or key not in ("limits", "accepted")}
