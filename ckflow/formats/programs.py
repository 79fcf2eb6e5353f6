"""Finding a program by its name or folder, whether it is written for ckflow or for CK."""

from pathlib import Path

from ckflow.formats.ck_programs.entries import detected_programs, is_entry
from ckflow.formats.ck_programs.translation import translated_program
from ckflow.schema.program import Program
from ckflow.schema.program_file import find_program, program_folders
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.workspace import Workspace


def open_program(workspace: Workspace, name: str, relative_to: Path = Path()) -> Program:
    """The program with this name, or in this folder. One that has a program.yaml wins."""
    if name in program_folders(workspace):
        return find_program(workspace, name)
    folder = relative_to / Path(name).expanduser()
    if is_entry(folder) and not (folder / "program.yaml").is_file():
        return translated_program(workspace, folder.resolve())
    if not folder.exists():
        detected = detected_programs(workspace)
        if name in detected:
            return translated_program(workspace, _only_folder(name, detected[name]))
        if hint := did_you_mean(name, detected):
            raise InputError(f"there is no program '{name}'.{hint}", "See them all: ckflow show programs")
    return find_program(workspace, name, relative_to)


def _only_folder(name: str, folders: list[Path]) -> Path:
    if len(folders) > 1:
        raise InputError(
            f"several CK programs are named {name}.", "\n".join(["Give the folder of one:", *map(str, folders)])
        )
    return folders[0]
