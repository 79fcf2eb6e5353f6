"""The contract that every transport keeps."""

import contextlib
import random
import signal
from shlex import quote

import pytest

from ckflow.transport.base import TIMED_OUT
from ckflow.transport.link import open_link
from ckflow.util.errors import CkflowError
from tests.integration.run.test_failing_programs import FORKS
from tests.support import is_running, median, start, wait_until, write

AWKWARD = "two  words, 'single' \"double\" $HOME `id` \\ * é\nnext"


@pytest.fixture
def link(any_target, workspace):
    opened = open_link(any_target, workspace)
    with contextlib.closing(opened.transport):
        yield opened


def test_output_errors_and_codes_come_back_apart(link):
    for code in (0, 1, 255):
        done = link.transport.run(f"printf out; printf err >&2; exit {code}")
        assert (done.code, done.stdout, done.stderr) == (code, "out", "err")
    assert link.transport.run(f"cat; printf %s {quote(AWKWARD * 500)}").stdout == AWKWARD * 500
    assert link.transport.run("sleep 2", timeout=0.3).code == TIMED_OUT


def test_files_travel_whole_both_ways(link, tmp_path):
    for content in (b"", random.Random(0).randbytes(300_000) + b"\r\n\n"):
        (tmp_path / "there").write_bytes(content)
        link.transport.put(tmp_path / "there", f"{link.file_cache.root}/new folder/it's")
        link.transport.get(f"{link.file_cache.root}/new folder/it's", tmp_path / "back")
        assert (tmp_path / "back").read_bytes() == content
    with pytest.raises((CkflowError, OSError), match="absent"):
        link.transport.get(f"{link.file_cache.root}/absent", tmp_path / "back")


def test_a_program_is_built_run_and_given_its_arguments_intact(any_target, points, program):
    program(
        "choices: {text: x}\nbuild: {sources: [m.c]}\nrun: {command: ['{binary}', '{text}']}\n"
        "metrics: {same: {pattern: '=(.)'}}",
        expected=AWKWARD,
        m_c='#include <stdio.h>\n#include <string.h>\nint main(int n, char **words) { char text[99] = "";'
        'fread(text, 1, 98, fopen("expected", "r")); printf("=%d", n == 2 && !strcmp(text, words[1])); }',
    )
    (point,) = points("p -t board -s", 'text="' + AWKWARD.replace('"', '""') + '"')
    assert (point["target"], median(point, "same")) == ("board", 1)


@pytest.mark.parametrize("ending", ["timeout", signal.SIGINT, signal.SIGKILL])
def test_no_process_stays_on_the_board(any_target, tmp_path, ending):
    pids = write(tmp_path / "pids", "")
    limit = 1 if ending == "timeout" else 500
    process = start("run", "-t", "board", "--timeout", limit, "--command", f"cd {tmp_path}; {FORKS}; wait")
    wait_until(lambda: len(pids.read_text().split()) == 3)
    if ending != "timeout":
        process.send_signal(ending)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == {"timeout": 1, signal.SIGINT: 130, signal.SIGKILL: -9}[ending]
    assert wait_until(lambda: not any(map(is_running, pids.read_text().split())), 10)
