"""A script that saves a source package from pip's index. Its arguments are a requirement and a folder.

`pip download` runs a source package's setup to learn its metadata, and has no flag against that. So this asks pip's
own finder and session, which follow the user's index, proxy and certificates. They are no public interface, and so
are used in a process of their own.
"""

import importlib
import sys
from pathlib import Path

from packaging.requirements import Requirement


def save(wanted: Requirement, folder: Path) -> None:
    """Put the archive of a matching release in the folder."""
    command = importlib.import_module("pip._internal.commands").create_command("download")
    options, _ = command.parse_args(["--no-binary=:all:"])
    with command.main_context():
        session = command.get_default_session(options)
        finder = command._build_package_finder(options, session)
        for candidate in finder.find_all_candidates(wanted.name):
            if str(candidate.version) in wanted.specifier:
                response = session.get(candidate.link.url_without_fragment, headers={"Accept-Encoding": "identity"})
                response.raise_for_status()
                (folder / candidate.link.filename).write_bytes(response.content)
                return
    sys.exit("ERROR: its index has no such source package, or cannot be reached.")


if __name__ == "__main__":
    try:
        save(Requirement(sys.argv[1]), Path(sys.argv[2]))
    except Exception as error:  # ckflow shows pip's lines that start like this one
        sys.exit(f"ERROR: {type(error).__name__}: {error}")
