"""The program's commands, as commands.json describes them."""

import json
from dataclasses import dataclass
from pathlib import Path

from ckflow.hooks import Scalar

#: The value of a choice that follows from others, and the data set of a command that needs none.
AUTO, NONE = "auto", "none"
REPEAT = "CT_REPEAT_MAIN"


@dataclass(frozen=True)
class Command:
    """What one of CK's commands reads and writes."""

    dataset_tags: list[str]
    #: The files of each data set that had those tags when the program was translated.
    datasets: dict[str, list[str]]
    #: Placeholders of the command that a choice or the data set fills in.
    keys: list[str]
    #: The defaults of its environment variables.
    variables: dict[str, Scalar]
    input_files: list[str]
    output_files: list[str]
    correctness_files: list[str]
    timer_file: str


_DESCRIBED = json.loads(Path(__file__).with_name("commands.json").read_bytes())
COMMANDS = {key: Command(**fields) for key, fields in _DESCRIBED.items()}
