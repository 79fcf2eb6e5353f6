"""The CK entries that `detect` has found, and those that a program refers to."""

from pathlib import Path

from ckflow.deps.env import Env
from ckflow.deps.registry import Registry
from ckflow.util.errors import InputError
from ckflow.util.files import is_name, read_text
from ckflow.util.workspace import Workspace

#: The package that detects CK's entries, and the tag that asks for one of them.
CK = "ck"


def is_entry(folder: Path) -> bool:
    """Whether a folder is an entry of a CK repository."""
    return (folder / ".cm" / "meta.json").is_file()


def detected_programs(workspace: Workspace) -> dict[str, list[Path]]:
    """The folders of the CK programs, by name."""
    folders: dict[str, list[Path]] = {}
    for env in _detected(workspace, "entry"):
        folders.setdefault(env.data["entry"], []).append(Path(env.path))
    return folders


def detected_datasets(workspace: Workspace) -> list[Env]:
    """The CK data sets, in the order of their names."""
    return sorted(_detected(workspace, "dataset"), key=lambda env: env.data["dataset"])


def _detected(workspace: Workspace, key: str) -> list[Env]:
    envs = [env for env in Registry(workspace).all() if env.package == CK and key in env.data]
    return [env for env in envs if is_entry(Path(env.path))]


def other_entry(folder: Path, reference: str) -> Path:
    """The entry that a program in `folder` calls MODULE:ENTRY or ENTRY, in its own repository or one beside it."""
    name = reference.rpartition(":")[2]
    if is_name(name):
        own = folder.parents[1]
        for module in [*sorted(own.glob("*/")), *sorted(own.parent.glob("*/*/"))]:
            alias = module / ".cm" / f"alias-u-{name}"
            entry = module / (read_text(alias).strip() if alias.is_file() else name)
            if is_entry(entry):
                return entry
    raise InputError(f"it uses files of the CK entry {reference}, which is not in its repository or one beside it.")
