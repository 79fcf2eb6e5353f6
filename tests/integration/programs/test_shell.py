"""A value stays text wherever it stands in a command, as real shells see it."""

import re
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ckflow.schema.templates import fill_command
from ckflow.util.errors import InputError
from tests.support import ROOT, tool, write

SHELLS = ["dash", "bash", "mksh", "busybox sh"]
VALUES = st.text("ab2 '\"$`\\;()*{}\n\t!#é", max_size=8)
#: Each prints the value between brackets.
PRINTERS = [
    "printf [%s] {v}",
    "printf [%s] '{v}'",
    'printf [%s] "{v}"',
    "printf [%s] ${unset:-{v}}",
    "printf [%s] ${unset:-'{v}'}",
    'printf [%s] "${unset:-{v}}"',
    'printf [%s] "${unset:-"{v}"}"',
    'x={v}; x="]$x"; x="${x%{v}}"; printf [%s%s {v} "$x"',
    'x=; printf [%s] "$x{v}"',
    'printf [%s] {v}>&1',
    ": \"it's\" \\' \\\" $((1 << (2))); printf [%s] {v}",
    "# it's {v}\nprintf [%s] {v}",
    "case a in a) printf [%s] '{v}';; esac",
    "printf %s \"$(cat <<END\n[{v}]\nEND\n)\"",
    "cat <<-END >/dev/null\n\tit's \"\n\tEND\nprintf [%s] {v}",
    "cat <<END | head -c -1\n$(printf [%s] {v})\nEND\n:",
]  # fmt: skip


def in_backquotes(command):
    return "x=`" + re.sub(r"[\\`]", r"\\\g<0>", command) + '`; printf %s "$x"'


WRAPPERS = [
    lambda command: f'printf %s "$( {command}\n)"',
    lambda command: f'x=$( {command}\n); printf %s "$x"',
    lambda command: f'printf %s "${{unset:-$( {command}\n)}}"',
    lambda command: f"( {command}\n)",
    in_backquotes,
]


def output(command, value, shell="sh"):
    words = fill_command(command, {"v": value})
    if words[:2] == ["sh", "-c"]:
        name, *rest = shell.split()
        words = [tool(name), *rest, *words[1:]]
    done = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert not done.stderr, words
    return done.stdout


@pytest.mark.parametrize("shell", SHELLS)
def test_a_value_stays_text_in_each_context(shell):
    for command in PRINTERS:
        for value in ("a  b'\"$(echo no)`\\*", "", "2", "END"):
            for wrap in (str, WRAPPERS[0], in_backquotes):
                assert output(wrap(command), value, shell) == f"[{value}]", wrap(command)


@settings(max_examples=200)
@given(st.sampled_from(SHELLS), st.sampled_from(PRINTERS), st.lists(st.sampled_from(WRAPPERS), max_size=3), VALUES)
@example("dash", 'printf %s "`printf [%s] {v}`"', [], "a  b")
@example("bash", 'printf %s "`printf [%s] \\"{v}\\"`"', [], "a  b")
@example("bash", "printf [%s] $'{v}'", [], "a\\n'")
def test_a_value_stays_text_in_nested_contexts(shell, command, wrappers, value):
    for wrap in wrappers:
        command = wrap(command)
    assert output(command, value, shell) == f"[{value}]"


@pytest.mark.parametrize("shell", SHELLS)
def test_arithmetic_and_quoted_here_documents(shell):
    assert output("echo $(({v} + 1))", 20, shell) == "21\n"
    assert output("echo $((({v}) + 1))", "1 << 4", shell) == "17\n"
    assert output("cat <<'END'\n$x {v}\nEND", "$(a) 'b'\nc", shell) == "$x $(a) 'b'\nc\n"


@pytest.mark.parametrize(
    ("command", "value"),
    [
        ("echo $(({v}))", "x[$(echo no)]"),
        ("cat <<'END'\n{v}\nEND", "END"),
        ("cat <<'END'\n{v}\nEND", "a\nEND\necho no"),
        ("echo \\{v};", "a b"),
    ],
)
def test_a_value_that_cannot_stay_text_is_refused(command, value):
    with pytest.raises(InputError, match="would not take"):
        fill_command(command, {"v": value})


def test_apostrophes_in_double_quotes_do_not_hide_a_variable():
    assert output('printf %s "it\'s $unset" "it\'s"', "") == "it's it's"


def test_the_documented_ways_into_an_inner_shell_are_safe(tmp_path, monkeypatch):
    """ssh is a stand-in that, as the real one does, joins its words and gives them to a shell."""
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "ssh", '#!/bin/sh\nshift; exec sh -c "$*"', 0o755)
    write(tmp_path / "a $(b)", "four")
    rows = re.findall(r"^\| `.*wc -c.*` \| `(.*)` \|$", (ROOT / "docs/programs.md").read_text(), re.MULTILINE)
    assert len(rows) == 3
    for command in rows:
        assert output(command.replace("\\|", "|").replace("ssh", "./ssh"), "a $(b)") == "4 a $(b)\n"
