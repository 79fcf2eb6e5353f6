"""Where ckflow keeps things."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent.parent
#: A wheel holds programs/, packages/ and experiments/ inside the package; a checkout has them beside it.
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled" / "programs").is_dir() else _PACKAGE.parent
SETTINGS_FILE = "ckflow.yaml"


def marked_folder() -> Path | None:
    """The nearest folder, from the current one upward, that has a ckflow.yaml."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / SETTINGS_FILE).is_file()), None)


def cache_folder() -> Path:
    """The user's cache, which all their workspaces share."""
    return Path(os.environ.get("CKFLOW_CACHE") or platformdirs.user_cache_path("ckflow")).expanduser().resolve()


@dataclass(frozen=True)
class Workspace:
    """The folder that holds a user's experiments, envs and targets, and the cache that goes with it."""

    root: Path
    #: Downloads and builds. Anything here can be made again.
    cache: Path

    @classmethod
    def find(cls) -> "Workspace":
        root = os.environ.get("CKFLOW_WORKSPACE") or marked_folder() or platformdirs.user_data_path("ckflow")
        return cls(Path(root).expanduser().resolve(), cache_folder())

    def catalogue(self, kind: str, pattern: str) -> list[Path]:
        """The bundled files of a kind, then the user's, which therefore win where names are equal."""
        return [path for root in dict.fromkeys([BUNDLED, self.root]) for path in sorted((root / kind).glob(pattern))]
