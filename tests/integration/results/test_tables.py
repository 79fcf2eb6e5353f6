"""What people read in the terminal. After a wanted change, renew the snapshots with `pytest --force-regen`.

The points of tests/fixtures/tables are from real runs, less their paths and the values within each run.
"""

import re
from pathlib import Path

import pytest

from tests.support import ROOT, shared, write

WIDTHS = (80, 100, 160)
#: A snapshot has this many lines of each table's rows. Every line is held to the width and to whole words.
KEPT_ROWS = 8


def at_three_widths(ckflow, monkeypatch, *commands):
    parts = []
    for command in commands:
        monkeypatch.setenv("COLUMNS", "100000")
        whole_words = set(ckflow(command).out.split())
        for width in WIDTHS:
            monkeypatch.setenv("COLUMNS", str(width))
            text = ckflow(command).out
            assert max(map(len, text.splitlines())) <= width
            words = re.sub(
                r"Not shown:.*?csv\.|A wider terminal also shows|behind\.|─+", "", text, flags=re.DOTALL
            ).split()
            known = {word.rstrip(":") for word in whole_words}
            assert {word.rstrip(":") for word in words} <= known
            parts.append(f"$ COLUMNS={width} ckflow {command}\n{first_rows(text)}")
    return "\n".join(parts)


def first_rows(text):
    rows = r"(?:(?:[0-9a-f]{8} |    ).*\n)"
    return re.sub(rf"(─\n{rows}{{{KEPT_ROWS}}}){rows}+", r"\1...\n", text)


@pytest.fixture
def stored(ckflow):
    return lambda name: ckflow(f"import -e {name}", ROOT / f"tests/fixtures/tables/{name}.json")


@pytest.mark.parametrize("name", ["gzip", "laptop", "model", "suite"])
def test_measured_tables(ckflow, stored, name, monkeypatch, file_regression):
    stored(name)
    commands = [f"show experiment points {name}", f"show experiment best {name}"]
    commands += {
        "laptop": ["compare order=columns order=rows -e laptop"],
        "model": ["show experiment points model --where threads==1"],
        "suite": ["compare opt=O2 opt=O0 -e suite"],
    }.get(name, [])
    file_regression.check(at_three_widths(ckflow, monkeypatch, *commands), encoding="utf-8", basename=name)


@pytest.mark.system
@pytest.mark.parametrize("name", ["request18-mobilenets", "gemmbench", "rpi3-compiler-flags", "hog-early-layout"])
def test_tables_of_ck_archives(ckflow, name, monkeypatch, file_regression):
    ckflow("import", shared(f"ck/{name}.tar.xz"))
    text = at_three_widths(ckflow, monkeypatch, f"show experiment points {name}")
    file_regression.check(text, encoding="utf-8", basename=name)


def one_line(result):
    return " ".join(result.out.split())


def test_the_precision_of_a_runtime_without_that_choice_is_what_it_reported(ckflow, stored):
    import ckflow as api

    stored("model")
    frame = api.load("model")
    assert dict(zip(frame.runtime, frame.precision, strict=True)) == {"litert": "uint8", "opencl": "fp32"}


def test_settings_in_a_result_file_are_said_once_and_do_not_decide_when_to_stop(ckflow):
    write(
        Path("b.sh"),
        """echo '{"build": 7, "size": 89941248, "rate": '$1$(($$ % 9 + 1))'}' > $CKFLOW_RESULT""",
    )
    text = one_line(ckflow("run -s t=1,5 --repetitions 6 --command", "sh b.sh {t}"))
    assert re.match(r"rate goes from 1\d\S* \S+ for t=1 to 5\d\S* \S+ for t=5\.", text)
    assert "In every point: build=7 size=89941248" in text
    assert "imprecise" in text


@pytest.fixture
def scored(program):
    program("""
        run: {command: [sh, -c, 'echo time {time} right 0.{time} of {cases} sum {sum}']}
        choices: {time: [1, 9], cases: {default: 1000, tune: false}, sum: [5]}
        metrics:
          ms: {unit: ms, better: lower, exact: true, pattern: 'time (\\S+)'}
          top1: {better: higher, exact: true, out_of: n, pattern: 'right (\\S+)'}
          n: {exact: true, pattern: 'of (\\S+)'}
          checksum: {exact: true, pattern: 'sum (\\S+)'}
        """)


def test_the_answer_says_what_its_winner_costs(ckflow, scored):
    text = one_line(ckflow("run p -s time=1,9 --repetitions 1"))
    assert text.startswith(
        "time=1 has the lowest ms, 9x ahead of time=9. But a rival has a better top1 than the winner."
    )
    assert "The rivals differ in checksum" in one_line(ckflow("run p -s sum=5,6 --repetitions 1"))


def test_a_score_of_few_cases_is_shown_only_on_request(ckflow, scored):
    text = one_line(ckflow("run p -s cases=10 --repetitions 1 -e few"))
    assert "too few to show: top1." in text
    assert "0.1" not in text
    assert "0.1 (" in ckflow("show experiment points few --columns top1").out


def test_points_that_do_different_work_have_a_range_and_no_winner(ckflow, scored):
    ckflow("run p -s cases=100 -s time=2 --repetitions 1 -e sizes")
    ckflow("run p -s cases=200 -s time=3 --repetitions 1 -e sizes")
    text = one_line(ckflow("show experiment points sizes"))
    assert text.startswith("ms goes from 2 ms for time=2 cases=100 to 3 ms for time=3 cases=200.")
    assert "behind" not in text


def test_energy_is_shown_however_narrow_the_terminal(ckflow, program, monkeypatch):
    others = {f"a_long_named_metric_{number}": "s" for number in range(6)}
    metrics = {name: {"unit": unit, "better": "lower", "pattern": "(.+)"} for name, unit in others.items()}
    metrics["inference_mj"] = {"unit": "mJ", "better": "lower", "pattern": "(.+)"}
    program(f"{{run: {{command: [echo, '{{n}}']}}, choices: {{n: [1, 2]}}, metrics: {metrics}}}")
    monkeypatch.setenv("COLUMNS", "80")
    shown, _, hidden = ckflow("run p -s n=1,2 --repetitions 1").out.partition("Not shown")
    assert "inference_mj" in shown
    assert "a_long_named_metric_5" in hidden


def test_a_score_of_few_cases_is_still_judged(ckflow, program):
    program("""
        run: {command: [echo, 'right {right} of 19']}
        choices: {right: [1, 0]}
        metrics:
          acc: {better: higher, exact: true, out_of: n, pattern: 'right (\\S+)'}
          n: {exact: true, pattern: 'of (\\S+)'}
        """)
    assert one_line(ckflow("run p -s right=1,0 --repetitions 1")).startswith("right=1 has the highest acc")
    ckflow("compare right=1 right=0 --fail-if-worse 5", code=1)


def test_checksums_and_units_of_steady_figures_stay_whole(ckflow, program):
    program("""
        run: {command: [echo, 'sum 1234567890123456{n} took 0.00121']}
        choices: {n: [1, 2]}
        metrics: {sum: {exact: true, pattern: 'sum (\\S+)'}, took: {unit: s, pattern: 'took (\\S+)'}}
        """)
    text = one_line(ckflow("run p -s n=1,2 --repetitions 2"))
    assert all(part in text for part in ("12345678901234561", "12345678901234562", "took=1.210 ms"))


def test_one_run_gives_the_factor_and_no_verdict(ckflow, program):
    program("{run: {command: [echo, '{t}']}, choices: {t: [1, 84]}, metrics: {ms: {better: lower, pattern: '(.+)'}}}")
    text = one_line(ckflow("run p -s t=1,84 --repetitions 1"))
    assert text.startswith("t=1 has the lowest ms, 84x ahead of t=84. A verdict needs several runs of each.")
    assert " 84x? " in text
    assert "tied" not in text


@pytest.mark.system
def test_a_pivot_marks_suspect_figures(ckflow):
    ckflow("import", shared("ck/request18-mobilenets.tar.xz"))
    text = one_line(ckflow("show experiment points --pivot library,resolution --where multiplier==0.25"))
    assert "suspect 59.14 ±26%" in text
    assert "scattered (" in text


def test_a_changed_checksum_hides_no_loss_and_is_said_in_every_table(ckflow, program):
    program("""
        run: {command: [sh, -c, 's=$(({alg} * {size} / 4)); echo ms 1 bytes $((s ? 30 : 11 - {alg})) sum $s']}
        choices: {alg: [1, 2], size: {values: [1, 2], tune: false}}
        metrics:
          ms: {better: lower, exact: true, pattern: 'ms (\\S+)'}
          bytes: {better: lower, exact: true, pattern: 'bytes (\\S+)'}
          sum: {exact: true, pattern: 'sum (\\S+)'}
        """)
    said = "The rivals for size=2 differ in sum"
    assert said in one_line(ckflow("run p -s alg=1,2 -s size=1,2 --repetitions 1"))
    assert said in one_line(ckflow("show experiment pareto"))
    assert said in one_line(ckflow("show experiment points --pivot size,alg"))
    assert "1 worse, 1 better" in ckflow("compare alg=1 alg=2 --fail-if-worse 5", code=1).out


def test_a_direction_is_the_newest_of_each_program(ckflow, program):
    text = """
        run: {command: [echo, '{v}']}
        choices: {v: [1, 4]}
        metrics: {m: {better: WAY, unit: UNIT, pattern: '(.+)'}}
        """
    for name, way, unit in (("p", "lower", "MB/s"), ("p", "higher", "MB/s"), ("q", "lower", "ms")):
        program(text.replace("WAY", way).replace("UNIT", unit), name)
        ckflow(f"run {name} -s v=1,4 --repetitions 6 -e both")
        if way == "higher":
            assert one_line(ckflow("show experiment points both")).startswith("v=4 has the highest m")
    for command in ("show experiment best both", "compare v=4 v=1 -e both --fail-if-worse 5"):
        assert "m is better higher for p and lower for q" in ckflow(command, code=2).err
    pivot = one_line(ckflow("show experiment points both --pivot program,v"))
    assert "±0.0% ms" in pivot or "±0.0% MB/s" in pivot
