"""The `functions` profiler against this machine's kernel."""

import errno
import os
import shutil
import signal
import subprocess
import time
from collections import Counter

import pytest

from ckflow.profiling import functions
from ckflow.profiling.functions import FunctionRecorder
from ckflow.schema.profile import NOT_SAMPLED, OS_KERNEL, UNKNOWN_CALLER
from ckflow.util.errors import CkflowError, Crashed
from tests.helpers.sampling import FIXTURES, HostCommand, assert_known_shares, compile_c, own_shares
from tests.support import ROOT, missing


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampler")
    sources = sorted((ROOT / "ckflow/profiling/sampler").glob("*.c"))
    sampler = compile_c(folder / "sampler", "-Wall", "-Wextra", "-Werror", *sources)
    if '"error":0' not in subprocess.check_output([sampler, "check", "0", folder / "vdso"], text=True):
        missing("the permission to use perf events")
    compile_c(folder / "shares", FIXTURES / "shares.c")
    compile_c(folder / "kernels.so", "-shared", "-fPIC", FIXTURES / "kernels.c", "-ldl")
    return folder


@pytest.fixture
def command(built, tmp_path):
    (tmp_path / "scratch").mkdir()
    return lambda *words: HostCommand(built / "sampler", tmp_path / "scratch", *words)


@pytest.fixture
def kernel(built, monkeypatch):
    def choose(name):
        monkeypatch.setenv("KERNEL", name)
        monkeypatch.setenv("LD_PRELOAD", str(built / "kernels.so"))

    return choose


def kinds(warnings):
    return {warning.partition(":")[0] for warning in warnings}


def test_threads_and_children_get_their_time_and_their_callers(built, command):
    shares = command("sh", "-c", '"$0" 200; true', built / "shares")
    recorder = FunctionRecorder(shares)
    times = recorder.record(1)
    assert_known_shares([times])
    assert sum(times.values()) == pytest.approx(200, rel=0.1)
    for stack in times:
        if stack[-1].name in ("in_main", "in_child"):
            assert (stack[0].name, stack[-2].name, stack[-1].module) == ("_start", "main", "shares")
    assert "incomplete" not in kinds(recorder.warnings())
    # A whole copy of the stack would be several times this.
    assert shares.fetched_bytes["samples-0"] < 1000 * 200 / recorder.sample_ms


@pytest.mark.system
def test_a_long_run_keeps_few_samples_and_all_its_time(built, command, monkeypatch):
    monkeypatch.setattr(functions, "ROUND_SAMPLES", 40)
    shares = command(built / "shares", 150)
    recorder = FunctionRecorder(shares)
    for _ in range(2):
        assert sum(recorder.record(1).values()) == pytest.approx(150, rel=0.15)
    assert recorder.sample_ms > 2
    assert max(shares.fetched_bytes[f"samples-{place}"] for place in range(2)) < 150_000


@pytest.mark.system
def test_short_runs_add_up_to_their_work(built, command):
    times = FunctionRecorder(command(built / "shares", 20)).record(10)
    assert_known_shares([times], within=0.05)


@pytest.mark.system
def test_short_threads_take_no_samples_from_their_parent_and_give_it_no_time(command, tmp_path):
    program = compile_c(tmp_path / "short_threads", FIXTURES / "short_threads.c")
    recorder = FunctionRecorder(command("sh", "-c", '"$0" > "$1"; true', program, tmp_path / "ms"))
    times = recorder.record(1)
    in_parent_ms = sum(ms for stack, ms in times.items() if "in_parent" in [frame.name for frame in stack])
    assert in_parent_ms == pytest.approx(float((tmp_path / "ms").read_text()), rel=0.25)
    assert own_shares([times])[NOT_SAMPLED.name] > 0.2
    assert "give each thread" in recorder.warnings()[0]


def test_runs_too_short_to_sample_are_said_to_be(command):
    recorder = FunctionRecorder(command("true"))
    recorder.record(9)
    assert "give each process 20 ms" in recorder.warnings()[0]


@pytest.mark.system
@pytest.mark.parametrize(
    "script",
    [
        'cp "$0" work; ./work 40; rm work',
        'cp "$0" work; ./work 40; cp /bin/true work',
        "./old/work 40; rm old/work",
        "./old/work 40; cp /bin/true new; mv new old/work",
    ],
)
def test_a_binary_that_the_run_removes_or_replaces_is_still_named(built, command, tmp_path, monkeypatch, script):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").mkdir()
    shutil.copy(built / "shares", "old/work")
    times = FunctionRecorder(command("sh", "-c", script, built / "shares")).record(1)
    assert {"in_main", "in_thread"} <= {stack[-1].name for stack in times if stack[-1].module == "work"}


@pytest.mark.system
@pytest.mark.parametrize(
    "script",
    ['"$0" 40; cp "$1" "$0"', 'kill -STOP $PPID; "$0" 40; cp "$1" "$0"; kill -CONT $PPID'],
    ids=["while the sampler holds it", "before the sampler has seen it"],
)
def test_a_binary_that_is_written_over_gets_no_names_from_the_new_one(built, command, tmp_path, script):
    work = shutil.copy(built / "shares", tmp_path / "work")
    other = tmp_path / "other"
    other.write_bytes(work.read_bytes().replace(b"in_main", b"no_main"))
    recorder = FunctionRecorder(command("sh", "-c", script, work, other))
    time.sleep(0.02)  # files' times move in ticks, and this one is to be older than the run
    rounds = [recorder.record(1)]
    assert own_shares(rounds)["no_main"] == 0
    assert "could not be read after the run" in " ".join(recorder.share_warnings(rounds))


@pytest.mark.parametrize(("script", "code"), [("exit 3", 3), ("kill -TERM $$", -signal.SIGTERM)])
def test_the_sampler_ends_as_its_command_did(command, script, code):
    with pytest.raises(Crashed, match=f"ended with {code}$"):
        FunctionRecorder(command("sh", "-c", script)).record(1)


def test_the_command_inherits_no_file_of_the_samplers(command, tmp_path):
    FunctionRecorder(command("sh", "-c", 'ls -l /proc/$$/fd > "$0"', tmp_path / "open")).record(1)
    listed = (tmp_path / "open").read_text()
    assert " 1 -> " in listed and "perf_event" not in listed and "samples-" not in listed


@pytest.mark.system
def test_hidden_kernel_time_is_counted_and_said_to_be_an_estimate(command, kernel):
    kernel("paranoid-2")
    recorder = FunctionRecorder(command("head", "-c", "60000000", "/dev/urandom"))
    times = recorder.record(1)
    assert Counter(times).most_common(1)[0][0] == (OS_KERNEL,)
    assert "user only" in kinds(recorder.warnings())


def test_a_kernel_that_gives_no_registers_still_gives_own_times(built, command, kernel):
    kernel("3.10")
    recorder = FunctionRecorder(command(built / "shares", 120))
    times = recorder.record(1)
    assert_known_shares([times], within=0.05)
    assert {stack[0] for stack in times} <= {UNKNOWN_CALLER, OS_KERNEL}
    warnings = [*recorder.warnings(), *recorder.share_warnings([times])]
    (warning,) = [warning for warning in warnings if "callers" in warning and "user only" not in warning]
    assert "3.13 on 32-bit Arm" in warning


@pytest.mark.parametrize(
    ("name", "code", "advice"),
    [
        ("docker", errno.EPERM, "--cap-add PERFMON"),
        ("paranoid-3", errno.EACCES, "perf_event_paranoid=1"),
        ("no-perf", errno.ENOSYS, "CONFIG_PERF_EVENTS"),
    ],
)
def test_each_refusal_gets_its_own_advice(command, kernel, name, code, advice):
    kernel(name)
    with pytest.raises(CkflowError) as refusal:
        FunctionRecorder(command("true"))
    assert os.strerror(code) in refusal.value.message and advice in refusal.value.fix


@pytest.mark.system
def test_samples_that_the_kernel_drops_are_counted(built, command):
    script = 'kill -STOP $PPID; "$0" 500; kill -CONT $PPID; "$0" 40'
    recorder = FunctionRecorder(command("sh", "-c", script, built / "shares"))
    assert sum(recorder.record(1).values()) == pytest.approx(540, rel=0.1)
    assert {"lost samples", "incomplete"} <= kinds(recorder.warnings())
