import json
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from ckflow.schema.documents import read_document, validator
from ckflow.schema.json_schema import FORMATS, json_schema
from ckflow.schema.program import bare_command
from ckflow.schema.program_file import read_program
from ckflow.schema.templates import fill_command
from ckflow.util.errors import InputError

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1"


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_has_a_valid_schema_that_refuses_unknown_keys(kind):
    Draft202012Validator.check_schema(json_schema(kind))
    assert "additionalProperties" in [error.validator for error in validator(kind).iter_errors({"nonsense": 1})]


def test_a_schema_can_be_printed():
    printed = subprocess.check_output([sys.executable, "-m", "ckflow.schema.json_schema", "target"])
    assert json.loads(printed) == json_schema("target")


def test_points_of_format_1_meet_the_schema():
    paths = list(FORMAT_1.glob(f"experiments/*/{'?' * 16}.json"))
    assert paths
    for path in paths:
        validator("point").validate(json.loads(path.read_bytes()))


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("program", "choices: {n: {defualt: 1}}", "choices.n: unknown key 'defualt'. Did you mean 'default'"),
        ("program", "choices: {n: {name: m}}", "choices.n: unknown key 'name'"),
        ("program", "choices: {a-b: 1}", "expected a name of letters, digits and _"),
        ("program", "build: {binary: a}", "build: expected either sources or command"),
        ("package", "name: a", "'tags' is a required property"),
        ("package", "tags: [a]\ninstall: {size: big}", "install: expected one of conda, pip, wheel, sdist and url"),
        ("experiment", "program: a\npurpose: search", "unknown key 'purpose'"),
        ("experiment", "program: a\nrepetitions: 0", "repetitions: 0 is less than the minimum of 1"),
        ("target", "port: high", "port: expected a whole number, found 'high'"),
        ("target", "launcher: {a: b}", "launcher: expected a list or text"),
    ],
)
def test_a_mistake_is_named_with_its_key(tmp_path, kind, text, message):
    (tmp_path / "file.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_document(tmp_path / "file.yaml", kind)


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("echo {n} # it's quick", "1\n"),
        ('# one "\necho {n}', "1\n"),
        ("cat <<END\nit's {n}\nEND", "it's 1\n"),
        ("cat <<'END'\nit's {n}\nEND", "it's 1\n"),
    ],
)
def test_a_lone_quote_in_a_comment_or_here_document_is_text(tmp_path, command, printed):
    program = bare_command(command, ["n"], tmp_path)
    assert subprocess.check_output(fill_command(program.command, {"n": 1}), text=True) == printed


@pytest.mark.parametrize("command", ["echo it's", "echo it's | cat", 'echo "a; b', "echo `it's`", "echo a#it's"])
def test_a_quote_that_the_shell_would_find_open_is_refused(tmp_path, command):
    with pytest.raises(InputError, match="no closing quotation"):
        bare_command(command, [], tmp_path)


@pytest.mark.parametrize("written", ["60", '"60"', "60.00"])
def test_a_timeout_is_read_however_it_is_spelled(tmp_path, written):
    (tmp_path / "program.yaml").write_text(f"run: {{command: [a], timeout: {written}}}")
    assert read_program(tmp_path).timeout == 60
