"""Answering the questions that CK would ask, and leaving out what does not go together."""

from ckflow.hooks import Scalar, Unsupported

from .commands import AUTO, COMMANDS, NONE, REPEAT, Command


def selected(choices: dict[str, Scalar]) -> dict[str, Scalar]:
    """The configuration, with a value for each `auto` that can be known before a run."""
    key = str(choices["cmd"])
    command = COMMANDS[key]
    for other in COMMANDS.values():
        for name in other.variables:
            if choices[name] == AUTO and name != REPEAT:
                choices[name] = command.variables.get(name, "")
    if "dataset" in choices:
        choices["dataset"] = _dataset(key, command, choices)
    if "dataset_file" in choices:
        choices["dataset_file"] = _dataset_file(command, choices)
    if choices.get("dataset", NONE) == NONE:
        for name in command.keys:
            if choices.get(name, AUTO) == AUTO:
                raise Unsupported(f"the command {key} needs a value for {name}. Give it: -s {name}=VALUE")
    return choices


def _dataset(key: str, command: Command, choices: dict[str, Scalar]) -> str:
    name = str(choices["dataset"])
    gives_all = bool(command.keys) and all(choices.get(word, AUTO) != AUTO for word in command.keys)
    if not command.dataset_tags or (gives_all and name in (AUTO, NONE)):
        return NONE
    tags = ",".join(command.dataset_tags)
    if name == AUTO and command.datasets:
        return next(iter(command.datasets))
    if name in (AUTO, NONE):
        fix = "Find some: ckflow detect ck --path CK_REPOS"
        if command.keys and all(word in choices for word in command.keys):
            fix += f", or give {' '.join(f'-s {word}=VALUE' for word in command.keys)}"
        raise Unsupported(f"the command {key} needs a CK data set with the tags {tags}. {fix}")
    if name not in command.datasets and any(name in other.datasets for other in COMMANDS.values()):
        raise Unsupported(f"the command {key} takes only data sets with the tags {tags}")
    return name


def _dataset_file(command: Command, choices: dict[str, Scalar]) -> Scalar:
    files = command.datasets.get(str(choices["dataset"]))
    if choices["dataset"] == NONE or files == []:
        return NONE
    if files is None:
        return choices["dataset_file"]
    if choices["dataset_file"] == AUTO or "dataset_filename_1" in command.keys:
        return files[0]
    if choices["dataset_file"] not in files:
        raise Unsupported("the file is not one of its data set")
    return choices["dataset_file"]
