import errno
import statistics
import subprocess
from pathlib import Path

import pytest

from ckflow.board.counters import Counters, read_units
from ckflow.board.timing import Count, Event
from ckflow.schema.target import Target
from ckflow.transport.link import open_link
from ckflow.util.errors import InputError, Unsupported
from tests.helpers.repository import Repository
from tests.support import median, missing, tool, write

#: A grandchild touches 5,000 pages and sleeps 50 times.
WORK = """
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void) {
    if (fork()) return wait(0) < 0;
    char *pages = mmap(0, 5000 * getpagesize(), PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, 5000 * getpagesize(), MADV_NOHUGEPAGE);
    for (int page = 0; page < 5000; page++) pages[page * getpagesize()] = 1;
    for (int time = 0; time < 50; time++) usleep(1000);
}
"""


@pytest.mark.system
def test_counts_of_the_whole_tree_agree_with_perf_stat(ckflow, points, tmp_path):
    subprocess.run([tool("cc"), write(tmp_path / "work.c", WORK), "-o", "work"], check=True)
    perf = [tool("perf"), "stat", "-x,", "-e", "page-faults,context-switches", "./work"]
    runs = [subprocess.run(perf, capture_output=True, text=True).stderr.splitlines() for _ in range(5)]
    if len(runs[0]) != 2 or ":u" in runs[0][0]:
        missing("permission to count the kernel's events")
    faults, switches = (statistics.median(float(run[row].split(",")[0]) for run in runs) for row in (0, 1))
    (point,) = points("--command ./work --counters context-switches,page_faults --repetitions 5 --warmup 1")
    assert median(point, "page_faults") == pytest.approx(faults, rel=0.005) and faults > 5000
    assert median(point, "context_switches") == pytest.approx(switches, rel=0.3) and switches >= 50
    assert "page_faults" in ckflow("show experiment points").out
    assert "page_faults" in ckflow("replay --metric page_faults", point["uid"]).out


def test_a_counter_that_is_unknown_or_absent_is_refused(ckflow):
    assert "Did you mean 'cycles'" in ckflow("run --command true --counters cylces", code=2).err
    if not list(Path("/sys/bus/event_source/devices").glob("[ac][rp][mu]*")):
        assert "cycles" in ckflow("run --command true --counters cycles", code=2).err
        assert "simulated_instructions" in ckflow("run --command true --counters instructions", code=2).err


def test_big_and_little_units_are_added_and_scaled(workspace, tmp_path):
    units = tmp_path / "sys/bus/event_source/devices"
    for name, number, mask in (("armv8_cortex_a53", 8, "cpus"), ("armv8_cortex_a73", 9, "cpus"), ("dsu", 7, "cpumask")):
        write(units / name / mask, "0-3\n")
        write(units / name / "type", f"{number}\n")
        write(units / name / "events/cpu_cycles", "event=0x0011\n")
        write(units / name / "events/inst_retired", "event=0x0008\n")
    found = read_units(open_link(Target(sysroot=str(tmp_path)), workspace))
    counters = Counters(["cycles", "instructions"], found, "board")
    assert counters.events == [Event(8, 0x11), Event(9, 0x11), Event(8, 0x08), Event(9, 0x08)]
    # The run spent 60% on the little cores, and instructions were counted for only half of it.
    counts = [Count(600, 100, 60), Count(800, 100, 40), Count(350, 100, 30), Count(1050, 100, 20)]
    assert counters.values(counts) == {"cycles": [1400], "instructions": [2800], "instructions_per_cycle": [2]}
    with pytest.raises(InputError, match="cannot count cache_misses"):
        Counters(["cache_misses"], found, "board")


def test_what_was_not_counted_is_never_a_zero():
    with pytest.raises(Unsupported):
        Counters(["cache_misses"], [], "board").values([Count(0, 100, 0)])
    with pytest.raises(InputError, match="perf_harden"):
        Counters(["cycles"], [], "phone", is_android=True).check([Count(0, 0, 0, errno.EACCES, True)])
    with pytest.raises(InputError, match="perf_event_paranoid"):
        Counters(["context_switches"], [], "board").check([Count(0, 9, 9, 0, True)])
    assert Counters(["cycles"], [], "board").warnings([Count(5, 9, 9, 0, True)])[0].startswith("user only")


def test_units_of_a_kernel_before_4_9_are_known_by_their_names(workspace, tmp_path):
    units = tmp_path / "sys/bus/event_source/devices"
    for name, number in (("ARMv7 Cortex-A15", 6), ("armv8_cortex_a53", 7), ("arm_cci", 8), ("software", 1)):
        write(units / name / "type", f"{number}\n")
    found = read_units(open_link(Target(sysroot=str(tmp_path)), workspace))
    assert set(Counters(["cycles"], found, "board").events) == {Event(6, 0x11), Event(7, 0x11)}


def test_one_clusters_count_is_never_scaled_to_the_whole_run():
    on_one_of_two = Counters(["cycles"], [], "board", core_kinds=2)
    with pytest.raises(Unsupported, match=r"only 60% of a run.*--cluster"):
        on_one_of_two.values([Count(600, 100, 60)])
    assert on_one_of_two.values([Count(600, 100, 100)]) == {"cycles": [600]}
    assert Counters(["cycles"], [], "board").warnings([Count(600, 100, 60)])[0].startswith("scaled: cycles")


#: Stands in for kernels that refuse an event, by the condition that is given as REFUSAL.
KERNEL = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
long syscall(long number, struct perf_event_attr *event, long pid, long cpu, long group, long flags, long last) {
    if (number == SYS_perf_event_open && (errno = REFUSAL)) return -1;
    return ((long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"))(number, event, pid, cpu, group, flags, last);
}
"""


@pytest.mark.system
@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ("flags ? EINVAL : 0", ""),
        ("event->exclude_kernel ? EOPNOTSUPP : EACCES", "perf_event_paranoid"),
        ("event->exclude_kernel ? EPERM : EACCES", "perf_event_paranoid"),
        ("EPERM", "--cap-add PERFMON"),
        ("ENOSYS", "CONFIG_PERF_EVENTS"),
    ],
    ids=["before 3.14", "cannot leave out the kernel", "the same, on an older kernel", "seccomp", "no perf events"],
)
def test_each_refusal_has_its_own_advice(ckflow, tmp_path, monkeypatch, refusal, advice):
    source, library = write(tmp_path / "kernel.c", KERNEL), tmp_path / "kernel.so"
    subprocess.run([tool("cc"), "-shared", "-fPIC", f"-DREFUSAL=({refusal})", source, "-o", library], check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))
    result = ckflow("run --command true --counters page_faults --repetitions 1", code=2 if advice else 0)
    assert advice in " ".join(result.err.split()) and ("page_faults" in result.out) == (not advice)


def test_exact_marks_a_figure_of_the_command_itself(ckflow, points, tmp_path):
    write(tmp_path / "report.sh", 'echo "{\\"steps\\": $1, \\"pid\\": $$}" > "$CKFLOW_RESULT"')
    sweep = "--command 'sh report.sh {n}' -s n=100,102 --repetitions 2"
    first, _ = points(f"{sweep} --exact steps,pid -e own")
    assert first["characteristics"]["steps"]["exact"] and not first["characteristics"]["pid"].get("exact")
    assert any(warning.startswith("not exact: the runs differ in pid") for warning in first["warnings"])
    gate = ckflow("compare n=100 n=102 -e own --minimize steps --fail-if-worse 1", code=1)
    assert "surely worse" in gate.err and "may not do the same work" not in gate.out
    assert "reported no stps" in points(f"{sweep} --exact stps", code=1)[0]["message"]


def test_bisect_takes_an_exact_figures_direction_from_the_results_asked_for(ckflow, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "project")
    good = repository.commit("good", {"1.json": '{"steps": 10}', "2.json": '{"steps": 500}'})
    bad = repository.commit("bad", {"1.json": '{"steps": 11}'})
    monkeypatch.chdir(tmp_path / "project")
    found = ckflow(f"bisect --command 'cp {{n}}.json $CKFLOW_RESULT' -s n=1,2 --exact steps --where n==1 --good {good}")
    assert found.out.strip() == bad and "better one" not in found.err


def test_bisect_names_the_other_results_that_are_worse_and_how_to_follow_them(ckflow, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "project")
    good = repository.commit("good", {f"{name}.json": '{"steps": 10}' for name in "abc"})
    first = repository.commit("first", {"a.json": '{"steps": 14}'})
    second = repository.commit("second", {"b.json": '{"steps": 20}'})
    monkeypatch.chdir(tmp_path / "project")
    line = f"bisect --command 'cp {{n}}.json $CKFLOW_RESULT' -s n=a,b,c --exact steps --good {good}"
    found, flag = ckflow(line), """--where 'n == "a"'"""
    assert found.out.strip() == second and " ".join(found.err.split()).endswith(f"add {flag} for +40.0%")
    other = ckflow(f"{line} {flag}")
    assert other.out.strip() == first and "other results" not in other.err


def test_bisect_follows_an_exact_figure_with_one_run_of_each_commit(ckflow, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "project")
    commits = [repository.commit(str(hits), {"hits.json": f'{{"hits": {hits}}}'}) for hits in (90, 90.0, 89)]
    monkeypatch.chdir(tmp_path / "project")
    found = ckflow(f"bisect --command 'cp hits.json $CKFLOW_RESULT' --exact hits --good {commits[0]} --bad HEAD -e one")
    assert found.out.strip() == commits[2] and "better one" not in found.err
    stored = ckflow("show experiment points one --format json").json
    assert [len(point["characteristics"]["hits"]["samples"]) for point in stored] == [1, 1, 1]
