"""ckflow on an emulated aarch64 board, through dropbear and through a real adb and adbd."""

from shlex import quote

import pytest

from ckflow import contracts
from ckflow.schema.profile import rounds_of
from tests.helpers import debian
from tests.helpers.planted import assert_bisect_names_the_commit_and_the_function
from tests.helpers.sampling import SHARES, assert_known_shares, own_shares, profile_shares
from tests.integration.boards.test_transports import (  # noqa: F401 - pytest runs them here, on this board
    test_a_program_is_built_run_and_given_its_arguments_intact,
)
from tests.integration.run.test_failing_programs import FORKS
from tests.integration.run.test_reuse import REPORT, resume  # noqa: F401
from tests.support import median, start, tool, wait_until, write
from tests.system.boards.test_valgrind import COUNT, ONCE, WORK

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(params=["ssh", "adb"])
def any_target(request, arm_board, workspace):
    return arm_board.add(workspace, request.param, workdir="/data/it's work")


class TestTransportToTheBoard(contracts.TransportContract):
    @pytest.fixture(autouse=True)
    def target(self, any_target):
        self.name = any_target.in_full().transport
        return any_target


@pytest.fixture
def board_folder(arm_board):
    """A new folder on the board's disk."""
    return arm_board.shell("mktemp -d -p /data").strip()


def test_no_process_stays_on_the_board_when_ckflow_is_killed(any_target, arm_board, board_folder):
    def pids():
        return arm_board.shell(f"cat {board_folder}/pids 2>/dev/null || true").split()

    process = start("run", "-t", "board", "--command", f"cd {board_folder}; {FORKS}; wait")
    wait_until(lambda: len(pids()) == 3)
    process.kill()
    process.communicate()
    wait_until(lambda: not set(pids()) & set(arm_board.shell("ls /proc").split()), 20)


def test_a_32_bit_program_runs_and_is_said_not_to_be_observed(arm_board, workspace, points, program):
    arm_board.add(workspace, abi="armhf")
    program(
        "build: {sources: [m.c]}\nrun: {command: ['{binary}']}\nmetrics: {bits: {pattern: '=(\\d+)'}}",
        m_c='#include <stdio.h>\nint main(void) { printf("=%d", 8 * (int)sizeof(void *)); }',
    )
    (point,) = points("p -t board --warmup 1")
    assert median(point, "bits") == 32
    assert "another word size" in str(point)


def test_an_edit_to_a_file_that_a_run_read_is_seen(arm_board, board_folder, resume):  # noqa: F811
    line = ("-t board --command", f'cat "$(echo {board_folder})/value" | {REPORT}')
    arm_board.shell(f"echo 1 > {board_folder}/value")
    assert resume(*line)[:2] == (1, True)
    assert resume(*line)[:2] == (1, False)
    arm_board.shell(f"echo 22 > {board_folder}/value")
    value, _, said = resume(*line)
    assert value == 22 and f"{board_folder}/value" in said


def test_a_sweep_goes_on_after_a_reboot(any_target, arm_board, board_folder, points):
    boots = arm_board.boots()
    reboot_once = "[ {n} = 2 ] && mkdir rebooted && reboot && sleep 100"
    found = points("-t board -s n=1..3 --command", f"cd {board_folder}; echo {{n}} >> runs; {reboot_once}; true")
    assert [point["status"] for point in found] == ["ok"] * 3
    assert arm_board.boots() == boots + 1
    assert arm_board.shell(f"sort {board_folder}/runs").split() == ["1", "2", "2", "3"]


def test_a_full_disk_is_named_and_leaves_no_part_of_a_file(any_target, arm_board, ckflow, points, program, tmp_path):
    program("run: {command: 'test $(wc -c < large) = 3000000'}", large=tmp_path.name[-10:].ljust(10) * 300_000)
    points("-t board --command true")
    free_kb = int(arm_board.shell("sync; df -Pk /data").split()[-3])
    list_files = f"find {quote(any_target.workdir)} -type f | sort"
    before = arm_board.shell(list_files)
    arm_board.shell(f"fallocate -l {(free_kb - 1000) * 1024} /data/filler")
    try:
        assert "the disk of board is full" in ckflow("run p -t board", code=1).err
        assert arm_board.shell(list_files) == before
    finally:
        arm_board.shell("rm /data/filler")


def test_a_serial_that_adb_does_not_know_is_explained(arm_board, ckflow):
    assert "cannot reach x" in ckflow("add target x --adb absent", code=1).err


CMAKE = """
cmake_minimum_required(VERSION 3.13)
project(adder C)
add_library(total SHARED total.c)
add_executable(adder main.c)
target_link_libraries(adder total)
"""
TOTAL = """
#include <stdio.h>
int total(const char *path) {
    int sum = 0, number;
    for (FILE *file = fopen(path, "r"); fscanf(file, "%d", &number) == 1;) sum += number;
    return sum;
}
"""
MAIN = """
#include <stdio.h>
int total(const char *path);
int main(void) { fprintf(fopen("sum.txt", "w"), "%d", total("numbers/a") + total("numbers/more/b")); }
"""


def test_a_library_inputs_an_output_and_counters_work_from_one_command(any_target, ckflow, points, program, tmp_path):
    tool("cmake")
    folder = program(
        "deps: {compiler: {tags: [compiler, lang-c]}}\nrun: {command: ['{binary}']}\n"
        "build: {command: 'cmake -B build && cmake --build build', binary: build/adder, static: false}",
        main_c=MAIN,
        total_c=TOTAL,
    )
    write(folder / "CMakeLists.txt", CMAKE)
    write(tmp_path / "numbers/a", "1 2 3")
    write(tmp_path / "numbers/more/b", "40 500")
    (point,) = points("p -t board --input numbers --output sum.txt --counters cycles --warmup 1")
    assert point["status"] == "ok" and median(point, "cycles") > 10_000
    ckflow("show outputs -o kept", point["uid"])
    assert (tmp_path / "kept/sum.txt").read_text() == "546"


def test_a_32_bit_programs_functions_and_callers_are_sampled(arm_board, workspace, ckflow, program):
    arm_board.add(workspace, "adb", abi="armhf")
    _, profile = profile_shares(ckflow, program, 200, "-t board")
    rounds = rounds_of(profile)
    assert set(SHARES) <= set(own_shares(rounds))
    assert min(sum(times.values()) for times in rounds) > 0.85 * 200
    # On a busy host the emulator's timer is late, and the profile must then say so.
    if not any(warning.startswith("incomplete") for warning in profile.warnings):
        assert_known_shares(rounds, within=0.06)
    assert {stack[-2].name for times in rounds for stack in times if stack[-1].name == "in_child"} == {"main"}


def test_bisect_names_the_commit_and_the_function(arm_board, workspace, ckflow, monkeypatch, tmp_path):
    arm_board.add(workspace)
    assert_bisect_names_the_commit_and_the_function(
        ckflow, monkeypatch, tmp_path / "r", 100, "-t board --repetitions 4"
    )


def test_the_hosts_valgrind_is_sent_and_counts_a_forking_program(arm_board, workspace, ckflow, program):
    arm_board.add(workspace)
    ckflow("detect valgrind --path", debian.valgrind("arm64"))
    program("build: {sources: [m.c], flags: [-O1, -pthread]}\nrun: {command: ['{binary}', fork]}", m_c=WORK)
    (point,) = ckflow(f"run p -t board --counters {COUNT} --format json").json
    assert 2 * ONCE < median(point, COUNT) < 2 * ONCE + 100_000
