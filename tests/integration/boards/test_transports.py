"""Programs over every transport. What each must do by itself is in ckflow.contracts."""

import signal

import pytest

from tests.integration.run.test_failing_programs import FORKS
from tests.support import is_running, median, start, wait_until, write

AWKWARD = "two  words, 'single' \"double\" $HOME `id` \\ * é\nnext"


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
