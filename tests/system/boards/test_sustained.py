"""--duration on boards: one that gets hot, and runs that are cut off."""

import json
import signal

import pytest

from ckflow.schema.target import save_target
from tests.helpers.servers import fake_phone
from tests.helpers.trees import made_up_board, put
from tests.support import is_running, median, start, wait_until, write

ZONE, COOLER = "sys/class/thermal/thermal_zone0", "sys/class/thermal/cooling_device0"
POLICY = "sys/devices/system/cpu/cpufreq/policy4"
#: Each run heats the board by 2 C. At 80 C it halves its clock, and the work takes twice as long.
HOT_JOB = f"""
cd "$1"; read -r heat < {ZONE}/temp
set_to() {{ echo $1 > $2.new && mv $2.new $2; }}
if [ $heat -lt 80000 ]; then
    set_to $((heat + 2000)) {ZONE}/temp
else
    set_to 2 {COOLER}/cur_state; set_to 1200000 {POLICY}/scaling_max_freq; set_to 1200000 {POLICY}/scaling_cur_freq
fi
read -r khz < {POLICY}/scaling_cur_freq; ms=$((96000000 / khz))
sleep 0.0$ms; echo "latency: $ms"
"""
LATENCY = "metrics: {latency_ms: {unit: ms, better: lower, pattern: 'latency: (.+)'}}"
ENDLESS = """
[ -e $1/fail ] && exit 1
echo start >&9; pieces=0
while sleep 0.05; do
    echo 1 latency_ms=5 >&9; pieces=$((pieces + 1))
    [ $pieces = 12 ] && echo $$ > $1/pid
done
"""
EIGHT_HOURS = ["run", "p", "-e", "e", "--duration", "8h", "--warmup", "0"]


def test_a_hot_board_shows_its_slowdown_and_the_cause(ckflow, make_sshd, workspace, program, tmp_path):
    root = made_up_board(tmp_path / "root")
    put(root, {f"/{ZONE}/type": "soc", f"/{ZONE}/temp": 36000, f"/{COOLER}/type": "cpufreq-cpu4"})
    put(root, {f"/{COOLER}/cur_state": 0, "/sys/class/hwmon/hwmon0/power1_input": 5_000_000})
    make_sshd().add(workspace, sysroot=str(root))
    program(f"run: {{command: [sh, job.sh, {root}]}}\n{LATENCY}", job_sh=HOT_JOB)
    (point,) = ckflow("run p -t board --duration 4s --format json").json
    timeline = point["timeline"]

    assert [median(point, f"latency_ms_{when}") for when in ("start", "sustained")] == pytest.approx([40, 80], rel=0.05)
    first_slow = next(number for number, ms in enumerate(timeline["figures"]["latency_ms"]) if ms and ms > 40)
    assert median(point, "slows_after_s") == pytest.approx(timeline["elapsed_s"][first_slow], abs=0.6)
    assert timeline["settled"]
    assert (timeline["sensors"]["cpu4_mhz"][0], timeline["sensors"]["cpu4_mhz"][-1]) == (2400, 1200)
    assert timeline["sensors"]["soc_c"][0] < 55 and timeline["sensors"]["soc_c"][-1] == 80
    assert (timeline["throttling"][0], timeline["throttling"][-1]) == ("", "cpu4 was capped, cpufreq-cpu4 was cooling")
    assert "cpu4 was capped" in timeline["verdict"] and "80 C" in timeline["verdict"]

    low, high = point["characteristics"]["latency_ms"]["ci"]
    assert low <= 40 and high >= 80
    assert not {"drift", "two modes", "wander", "imprecise"} & {text.partition(":")[0] for text in point["warnings"]}
    assert median(point, "energy_j") == pytest.approx(5 * median(point, "wall_s"), rel=0.2)


def stored(workspace):
    return [json.loads(path.read_text()) for path in workspace.root.glob("experiments/e/*.json")]


def check_kept(workspace, process, pid):
    """Once ckflow has ended, so has the work, and an interrupted point holds it. Gives what ckflow said."""
    errors = process.communicate(timeout=60)[1]
    assert "Traceback" not in errors and process.returncode
    assert wait_until(lambda: not is_running(pid.read_text().strip()), 10)
    (point,) = [point for point in stored(workspace) if point["status"] == "ok"]
    assert point["method"]["stopped"] == "interrupted"
    assert median(point, "latency_ms_sustained") == pytest.approx(5)
    said = " ".join(point["warnings"])
    assert f"it ran for {point['timeline']['elapsed_s'][-1]:.0f} s of" in said and "output unchecked" in said
    return errors


@pytest.fixture
def pid(program, tmp_path):
    """The file in which the program p, which keeps going, leaves its process id after half a second."""
    hooks = "def prepare(trial):\n    trial.keeps_going = True\n"
    program(f"hooks: hooks.py\nrun: {{command: [sh, job.sh, {tmp_path}]}}\n{LATENCY}", job_sh=ENDLESS, hooks_py=hooks)
    return tmp_path / "pid"


def test_ctrl_c_keeps_what_a_phone_measured_and_resuming_measures_again(ckflow, workspace, pid, tmp_path, monkeypatch):
    save_target(workspace, fake_phone(tmp_path / "phone", monkeypatch, old=True))
    process = start(*EIGHT_HOURS, "-t", "board")
    wait_until(pid.exists)
    process.send_signal(signal.SIGINT)
    assert "kept the first" in check_kept(workspace, process, pid)
    write(tmp_path / "fail", "")
    ckflow("", *EIGHT_HOURS, "-t", "board", code=1)
    assert "crashed" in [point["status"] for point in stored(workspace)]


def test_a_lost_board_keeps_what_it_measured(make_sshd, workspace, pid):
    server = make_sshd()
    server.add(workspace, patience=0)
    process = start(*EIGHT_HOURS, "-t", "board")
    wait_until(pid.exists)
    server.stop()
    assert "kept the first" in check_kept(workspace, process, pid)


def test_a_killed_ckflow_has_kept_what_it_measured(workspace, pid):
    process = start(*EIGHT_HOURS)
    wait_until(lambda: stored(workspace))
    process.kill()
    check_kept(workspace, process, pid)
