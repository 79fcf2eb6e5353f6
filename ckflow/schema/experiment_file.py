"""The format of an experiment file."""

# ruff: noqa: RUF012 - msgspec copies a default that is an empty list or dict

from typing import Annotated, ClassVar

from ckflow.schema.json_schema import NOT_EMPTY, Name
from ckflow.schema.method import Method
from ckflow.schema.values import Scalar

_Values = dict[Name, Scalar | list[Scalar]]


class ExperimentFile(Method, frozen=True):
    """The keys of an experiment file: what to run and over which choices, besides the settings of Method."""

    exactly_one_of: ClassVar[tuple[str, ...]] = ("program", "command")

    name: str = ""
    description: str = ""
    program: str = ""
    command: str = ""
    build: str = ""
    results: str = ""
    commits: str | list[str] = ""
    choices: _Values = {}
    cases: list[_Values] = []
    case_files: list[str] = []
    constraints: list[str] = []
    inputs: list[Annotated[str, NOT_EMPTY]] = []
    outputs: list[Annotated[str, NOT_EMPTY]] = []
    targets: list[str] = []
    #: How long to wait for a board that is in use.
    wait: float | str | None = None
    device: str = ""
    deps: dict[Name, str | list[str]] = {}
    columns: list[str] = []
