"""`--counters simulated_instructions` through Valgrind itself."""

import platform
import re
import subprocess

import pytest

from tests.helpers.repository import Repository
from tests.support import median, tool, write

COUNT = "simulated_instructions"
#: Does its work once, and again in the way that its argument names.
WORK = r"""
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
static void *work(void *steps) {
    long left = (long)steps;
#ifdef __x86_64__
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(left));
#else
    __asm__ volatile("1: subs %0, %0, 1; bne 1b" : "+r"(left) : : "cc");
#endif
    return 0;
}
int main(int count, char **words) {
    void *steps = (void *)(getenv("STEPS") ? atol(getenv("STEPS")) : 1000000);
    pthread_t thread;
    struct timespec now;
    work(steps);
    switch (words[1][0]) {
    case 'f': if (!fork()) work(steps); else wait(0); break;
    case 'e': execl(words[0], words[0], "once", NULL); break;
    case 's': return system("./work once");
    case 't': pthread_create(&thread, 0, work, steps); pthread_join(thread, 0); break;
    case 'm': return mmap(0, 1L << 38, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED;
    case 'v': return getenv("VALGRIND_LIB") ? 1 : write(1, "ok", 2) != 2;
    case 'c': clock_gettime(CLOCK_MONOTONIC, &now); work((void *)(now.tv_nsec / 1000 + 1)); break;
    }
}
"""
#: The loop has two instructions.
ONCE = 2 * 1_000_000


@pytest.fixture
def counted(ckflow, tmp_path):
    tool("valgrind")
    subprocess.run([tool("cc"), "-O1", "-pthread", write(tmp_path / "work.c", WORK), "-o", "work"], check=True)

    def call(command, *words, code=0):
        return ckflow(f"run --counters {COUNT} --format json --command", command, *words, code=code).json

    return call


def test_children_and_threads_are_each_counted_once(counted):
    once, *twice, clock = counted("./work {how}", "-s", "how=once,fork,exec,system,thread,clock")
    peer = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null", "./work", "once"]
    said = subprocess.run(peer, capture_output=True, text=True, env={"PATH": "/usr/bin:/bin"}).stderr
    assert median(once, COUNT) == pytest.approx(int(re.search(r"refs: +([\d,]+)", said)[1].replace(",", "")), rel=0.01)
    assert once["method"]["main"] == [COUNT, "wall_s"] and once["deps"]["valgrind"]["version"]
    assert len(once["characteristics"][COUNT]["samples"]) == 1
    for point in twice:
        assert 2 * ONCE < median(point, COUNT) < 2 * ONCE + 600_000, point["choices"]  # the rest starts programs
        assert point["characteristics"][COUNT]["exact"]
    assert not clock["characteristics"][COUNT].get("exact")
    assert any(warning.startswith("not exact") for warning in clock["warnings"])


def test_only_the_variables_that_it_uses_change_a_count(ckflow, counted, monkeypatch):
    (plain,) = counted("./work once")
    for number in range(50):
        monkeypatch.setenv(f"OF_THIS_JOB_{number}", "1")
    monkeypatch.setenv("VALGRIND_OPTS", "--instr-atstart=no")
    assert median(counted("./work once")[0], COUNT) == median(plain, COUNT)
    assert COUNT in ckflow("replay", plain["uid"]).out
    monkeypatch.setenv("STEPS", "200000")
    assert median(counted("./work once")[0], COUNT) == pytest.approx(median(plain, COUNT) - 1_600_000, abs=2000)


def test_a_fork_that_valgrind_cannot_see_gives_no_count(counted):
    subprocess.run(["cc", "-O1", "-pthread", "-static", "-s", "work.c", "-o", "work"], check=True)
    (point,) = counted("./work fork", code=(0, 1))
    assert point["status"] == "unsupported" and "do not strip" in point["message"]


def test_a_child_that_fails_only_under_valgrind_gives_no_count(counted):
    mapping, printing = counted("./work {how} | cat", "-s", "how=map,valgrind", code=(0, 1))
    for point, cause in ((mapping, "map memory"), (printing, "other text")):
        assert point["status"] == "unsupported" and cause in point["message"]
        assert COUNT not in point.get("characteristics", {})


#: `malloc` asks for random bytes, which must not excuse a different number.
SERIES = """
#include <stdio.h>
int main(void) {
    volatile long double sum = 1;
    long terms = 0;
    for (long double k = 1; terms < 200000 && sum + 1 / (k * k * k) != sum; k++, terms++) sum += 1 / (k * k * k);
    printf("%ld terms\\n", terms);
}
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Valgrind shortens only x86's long double")
def test_work_that_valgrinds_arithmetic_cuts_short_gives_no_count(counted, tmp_path):
    subprocess.run([tool("cc"), "-O1", write(tmp_path / "series.c", SERIES), "-o", tmp_path / "series"], check=True)
    (point,) = counted(str(tmp_path / "series"), code=(0, 1))
    assert point["status"] == "unsupported" and "other text" in point["message"]


def test_a_child_that_outlives_the_command_by_a_moment_is_counted(counted):
    loop = "i=0; while [ $i -lt 1000 ]; do i=$((i+1)); done"
    (waited,), (left,) = (counted(f"sh -c '({loop}) & {end}'") for end in ("wait", "true"))
    assert median(left, COUNT) == pytest.approx(median(waited, COUNT), rel=0.01)


def test_tune_seeks_the_lowest_count(ckflow, counted):
    found = ckflow(f"tune --command './work {{how}}' -s how=fork,once --counters {COUNT}")
    assert "how=once" in found.out and COUNT in found.out


def test_bisect_and_the_gate_find_two_percent(ckflow, tmp_path, monkeypatch):
    tool("valgrind")
    repository = Repository(tmp_path / "project")
    commits = []
    for number, steps in enumerate([1000000, 1000100, 1021000, 1021100]):
        commits.append(repository.commit(f"change {number}", {"work.c": WORK.replace("1000000", str(steps))}))
    monkeypatch.chdir(tmp_path / "project")
    sweep = f"--build 'cc -O1 -pthread work.c -o work' --command './work once' --counters {COUNT}"
    found = ckflow(f"bisect {sweep} --good {commits[0]} --bad {commits[3]} -e line")
    assert found.out.strip() == commits[2] and f"{COUNT} changed by +2.0%" in found.err
    ckflow(f"compare commit={commits[0]} commit={commits[1]} -e line --fail-if-worse 0")
    ckflow(f"compare commit={commits[1]} commit={commits[2]} -e line --fail-if-worse 1", code=1)
