"""The YAML files that users write: reading them strictly, and checking them against their schemas."""

import contextlib
import copy
import functools
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import yaml

from ckflow.schema.json_schema import json_schema
from ckflow.schema.values import NUMBER, read_scalar
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.hashing import hash_of
from ckflow.util.version import VERSION
from ckflow.util.workspace import cache_folder

if TYPE_CHECKING:
    import jsonschema

MAX_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_NODES = 200_000
_TYPE_NAMES = {"object": "a mapping", "array": "a list", "string": "text", "integer": "a whole number",
               "number": "a number", "boolean": "true or false"}  # fmt: skip


class _Loader(yaml.SafeLoader):
    """Keeps `no` and `1.10` as typed, reads `1e-3` as a number, and refuses repeated keys and alias bombs."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = self._nodes = 0
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        is_alias = self.check_event(yaml.AliasEvent)
        before = self._nodes
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it is nested more than {MAX_DEPTH} deep")
        node = super().compose_node(parent, index)
        self._depth -= 1
        # An alias of a node that is still open has no size yet: it contains itself.
        self._nodes += self._sizes.get(id(node), MAX_NODES) if is_alias else 1
        self._sizes.setdefault(id(node), self._nodes - before)
        if self._nodes > MAX_NODES:
            raise yaml.YAMLError(f"with its aliases expanded it has more than {MAX_NODES:,} values")
        if isinstance(node, yaml.MappingNode) and not is_alias:
            _check_keys(node)
        return node


def _check_keys(node: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise yaml.MarkedYAMLError(problem="a key must be plain text", problem_mark=key.start_mark)
        if key.value in seen:
            raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' appears twice", problem_mark=key.start_mark)
        seen.add(key.value)
        if key.value != "<<":
            key.tag = "tag:yaml.org,2002:str"


for _tag, _pattern in {"bool": "true|True|TRUE|false|False|FALSE", "null": "~|null|", "merge": "<<"}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
_Loader.add_implicit_resolver("!number", re.compile(f"{NUMBER}$"), None)
_Loader.add_constructor("!number", lambda _, node: read_scalar(node.value))


class _TextLoader(_Loader):
    """Keeps every number as it was typed."""


for _tag in ("!number", "tag:yaml.org,2002:int", "tag:yaml.org,2002:float"):
    _TextLoader.add_constructor(_tag, lambda _, node: node.value)


@functools.cache
def validator(kind: str) -> "jsonschema.Draft202012Validator":
    """The validator for one format, such as "program"."""
    import jsonschema  # slow to import

    return jsonschema.Draft202012Validator(json_schema(kind))


def read_document(path: Path, kind: str) -> dict[str, Any]:
    """The content of a YAML file, checked against the schema of the format `kind`."""
    document = parse_document(path)
    check_document(document, path, kind)
    return dict(document)


def parse_document(path: Path, *, numbers_as_text: bool = False) -> Any:
    """The content of a YAML file, not yet checked."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB.")
    try:
        document = copy.deepcopy(_parsed(content, _TextLoader if numbers_as_text else _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "Indent with spaces, and quote text that holds {, [, * or ': '."
        raise InputError(f"{path}, line {line}: {error.problem}.", "" if "twice" in str(error) else fix) from None
    except yaml.reader.ReaderError:
        raise InputError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}.") from None
    if isinstance(document, dict):
        # A heading with nothing under it is as good as none.
        document = {key: value for key, value in document.items() if value is not None}
    return document


def check_document(document: Any, path: Path, kind: str) -> None:
    """Raise an error unless what `parse_document` gave fits the schema of the format `kind`."""
    # Every run reads every package.yaml, and importing the validator would take a fifth of its start.
    passed = cache_folder() / "valid" / hash_of(_schema_hash(kind), repr(document))
    if not os.path.exists(passed):  # noqa: PTH110 - Path raises for a cache that may not be read
        _check(document, path, kind)
        with contextlib.suppress(OSError):
            passed.parent.mkdir(parents=True, exist_ok=True)
            passed.touch()


@functools.lru_cache(maxsize=128)
def _parsed(content: bytes, loader: type[_Loader]) -> Any:
    """Every search for a program by its name reads several files, and parsing them is most of that work."""
    return yaml.load(content, loader)


@functools.cache
def _schema_hash(kind: str) -> str:
    return hash_of(VERSION, json_schema(kind))


def _check(document: Any, path: Path, kind: str) -> None:
    import jsonschema

    errors = list(validator(kind).iter_errors(document))
    # A misspelt key also leaves a required one missing; the misspelling is the cause.
    misspelt = [error for error in errors if error.validator == "additionalProperties"]
    problem = jsonschema.exceptions.best_match(misspelt or errors)
    if problem:
        place = str(path)
        if problem.absolute_path:
            place += ": " + ".".join(map(str, problem.absolute_path))
        raise InputError(f"{place}: {_explain(problem)}")


def _explain(error: "jsonschema.ValidationError") -> str:
    schema: Any = error.schema
    given: Any = error.instance
    if error.validator == "additionalProperties":
        known = schema["properties"]
        key = next(key for key in given if key not in known)
        return f"unknown key '{key}'.{did_you_mean(key, known) or ' The keys are: ' + ', '.join(known) + '.'}"
    if error.validator == "type":
        types = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
        unquoted = isinstance(given, dict) and set(map(type, given.values())) == {type(None)}
        hint = f' Put quotes around a placeholder: "{{{next(iter(given))}}}".' if unquoted else ""
        found = "nothing" if given is None else repr(given)[:60]
        return f"expected {' or '.join(_TYPE_NAMES[name] for name in types)}, found {found}.{hint}"
    if error.validator in ("pattern", "oneOf") and "description" in schema:
        return f"expected {schema['description']}, found {repr(given)[:60]}."
    return error.message + "."
