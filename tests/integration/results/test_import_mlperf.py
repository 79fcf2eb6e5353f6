"""Importing LoadGen's summaries. These are made up, with the labels that LoadGen's releases print."""

import shutil

import pytest
import yaml

from ckflow.formats.loadgen import FULL_DURATION_S, METRICS, read_loadgen_summary
from ckflow.util.workspace import BUNDLED
from tests.support import median, write

RULE = "=" * 48
COUNTS = "\nNo warnings encountered during test.\n\nNo errors encountered during test.\n"
VALID = "Result is : VALID\n  Min duration satisfied : Yes\n  Min queries satisfied : Yes\n"
INVALID = "Result is : INVALID\n  Min duration satisfied : NO\n  Min queries satisfied : Yes\n"
P90 = "90th percentile latency (ns) : 5000000\n"
ESTIMATES = " * Early stopping 90th percentile estimate: 5100000\n * Early stopping 99th percentile estimate: 7000000\n"
SCHEDULED, COMPLETED = "Scheduled samples per second : 9.50\n", "Completed samples per second    : 9.00\n"
TOKENS = "Mean First Token latency (ns)  : 2000000\nMean Time to Output Token (ns)  : 1000000\n"


def summary(scenario, figures, verdict=VALID, stats="", ms=600000):
    sections = {
        "MLPerf Results Summary": f"SUT name : x\nScenario : {scenario}\n{figures}{verdict}",
        "Additional Stats": f"Mean latency (ns)     : 4000000\n90.00 percentile latency (ns)   : 1\n{stats}",
        "Test Parameters Used": f"target_qps : 3\nmin_duration (ms): {ms}\nmax_duration (ms): 0\n",
    }
    return "\n".join(f"{RULE}\n{title}\n{RULE}\n{text}" for title, text in sections.items()) + COUNTS


def offline(rate, **more):
    return summary("Offline", f"Samples per second: {rate}\n", **more)


def load(ckflow, name):
    return ckflow("show experiment points --format json", name).json


@pytest.mark.parametrize(
    ("text", "metric", "value"),
    [
        (summary("Single Stream", P90), "single_stream_ms", 5),
        (summary("SingleStream", P90, f"{VALID}Early Stopping Result:\n{ESTIMATES}"), "single_stream_ms", 5.1),
        (summary("SingleStream", P90, f"{VALID}TTFT Early Stopping Result:\n{ESTIMATES}"), "single_stream_ms", 5),
        (summary("MultiStream", "99.0th percentile latency (ns) : 8000000\n"), "multi_stream_ms", 8),
        (summary("Multi Stream", "Samples per query : 12\n"), "streams", 12),
        (offline("1.25e+06"), "samples_per_s", 1_250_000),
        (summary("Offline", "Samples per second: 2\nTokens per second (inferred): 138\n"), "tokens_per_s", 138),
        (summary("Server", SCHEDULED, stats=COMPLETED), "samples_per_s", 9.5),
        (summary("Server", COMPLETED, stats=SCHEDULED), "samples_per_s", 9),
        (summary("Server", f"{COMPLETED}Completed tokens per second: 70\n", stats=TOKENS), "tokens_per_s", 70),
    ],
    ids=lambda value: "" if isinstance(value, str) and RULE in value else None,
)
def test_the_first_figure_is_mlperfs(text, metric, value):
    for saved in (text, text.replace("\n", " \r\n")):
        assert next(iter(read_loadgen_summary(saved).figures.items())) == (metric, value)


def test_a_summary_cut_off_anywhere_is_refused_or_has_the_same_figures():
    text = summary("SingleStream", P90, f"{VALID}Early Stopping Result:\n{ESTIMATES}", TOKENS)
    whole = read_loadgen_summary(text)
    assert (whole.figures["mean_ttft_ms"], whole.figures["mean_token_ms"]) == (2, 1)
    for end in range(len(text)):
        try:
            assert read_loadgen_summary(text[:end]) == whole
        except ValueError as error:
            assert str(error).startswith("it")


def test_a_tree_keeps_systems_models_and_scenarios_apart_and_ranks_only_valid_results(ckflow, tmp_path):
    logs = {
        "results/a/net/Offline/performance/run_1": offline(100),
        "results/b/net/offline/performance/run_1": offline(200, ms=660000),
        "results/c/net/Offline/performance/run_1": offline(900, verdict=INVALID),
        "results/d/net/Offline/performance/run_1": offline(800, ms=5000),
        "results/a/big/Offline/performance/run_1": offline(7),
        "results/a/net/Server/performance/run_1": summary("Server", "Completed samples per second : 90\n"),
        "results/a/net/Interactive/performance/run_1": summary("Server", "Completed samples per second : 40\n"),
        "results/a/net/Offline/performance/ranging": offline(700),
        "compliance/a/net/Offline/TEST04/performance/run_1": offline(600),
        "results/a/net/MultiStream/performance/run_1": summary("SingleStream", P90),
        "results/a/net/Offline/accuracy": COUNTS,
    }
    for folder, text in logs.items():
        path = write(tmp_path / "tree/closed/Acme" / folder / "mlperf_log_summary.txt", text)
        path.write_bytes(text.encode().replace(b"name : x", b"name : \xf0\x9d"))
        write(path.with_name("mlperf_log_accuracy.json"), '[\n{ "seq_id" : 0,\n...')
    said = ckflow("import tree").err
    assert "3 LoadGen logs of compliance" in said and "1 LoadGen log of accuracy" in said and "skipped" not in said

    by_target = {point["target"]: point for point in load(ckflow, "tree")}
    assert (by_target["Acme/c"]["status"], by_target["Acme/c"]["characteristics"]) == ("invalid", {})
    assert "900" in by_target["Acme/c"]["message"] and "min duration" in by_target["Acme/c"]["message"]
    assert "short test" in str(by_target["Acme/d"]["warnings"])
    best = ckflow("show experiment best tree --format json").json
    assert sorted(median(row, "samples_per_s") for row in best if row["overall"].startswith("best")) == [
        7,
        40,
        90,
        200,
        800,
    ]

    shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "tree")
    ckflow("import packed.zip -e tree")
    assert len(load(ckflow, "tree")) == 7
    ckflow("import -e side tree/closed/Acme/results/a/net/Offline/performance/ranging/mlperf_log_summary.txt")
    assert load(ckflow, "side")[0]["choices"]["test"] == "ranging"


def test_logs_in_other_folders_are_not_taken_for_one_model(ckflow, tmp_path):
    write(tmp_path / "logs/one/mlperf_log_summary.txt", offline(1))
    write(tmp_path / "logs/two/renamed.txt", offline(2))
    ckflow("import logs")
    assert sorted(median(point, "samples_per_s") for point in load(ckflow, "logs")) == [1, 2]
    assert "behind" not in ckflow("show experiment points logs").out


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "is empty"), (COUNTS, "test of accuracy"), (offline(1) * 2, "holds 2"), (offline("inf"), "end in a number")],
    ids=["empty", "accuracy", "joined", "infinite"],
)
def test_a_file_without_one_result_says_why(ckflow, tmp_path, text, cause):
    path = write(tmp_path / "mlperf_log_summary.txt", text)
    assert cause in " ".join(ckflow("import", path, code=2).err.split())


def test_a_gate_fails_on_an_invalid_test_however_fast(ckflow, tmp_path):
    for name, text in {"before": offline(100), "after": offline(900, verdict=INVALID)}.items():
        write(tmp_path / name / "results/a/net/Offline/performance/run_1/mlperf_log_summary.txt", text)
        ckflow("import", name)
    assert "invalid" in ckflow("compare before after --fail-if-worse 5", code=1).out


def test_a_test_is_short_by_the_rules_of_its_own_round(ckflow, tmp_path):
    tests = {"old": ("0.7", 60), "hasty": ("0.7", 59), "new": ("1.0", 60), "long": ("1.0", 600)}
    for system, (release, seconds) in tests.items():
        folder = tmp_path / f"tree/inference_results_v{release}/results/{system}/net/Offline/performance/run_1"
        write(folder / "mlperf_log_summary.txt", offline(1, ms=1000 * seconds))
    ckflow("import tree")
    assert {
        point["target"]: (point["choices"]["length"], point["details"]["mlperf"], "short test" in str(point))
        for point in load(ckflow, "tree")
    } == {
        "old": ("full (60 s)", "VALID", False),
        "hasty": ("59 s", "VALID, short", True),
        "new": ("60 s", "VALID, short", True),
        "long": ("full", "VALID", False),
    }


def test_the_program_inference_declares_the_readers_full_length_and_units():
    program = yaml.safe_load((BUNDLED / "programs/inference/program.yaml").read_text())
    assert program["choices"]["min_duration_s"]["default"] == FULL_DURATION_S
    for name in ("single_stream_ms", "multi_stream_ms", "samples_per_s", "plain_percentile_ms", "mean_query_ms"):
        declared = program["metrics"][name]
        assert (declared["unit"], declared["better"]) == (METRICS[name].unit, METRICS[name].better)


def import_streams(ckflow, tmp_path, name, single_ns=5100000, multi_ns=9000000, percentile="90"):
    for scenario, share, ns in (("SingleStream", percentile, single_ns), ("MultiStream", "99", multi_ns)):
        early = f"{VALID}Early Stopping Result:\n * Early stopping {share}th percentile estimate: {ns}\n"
        text = summary(scenario, f"{share}th percentile latency (ns) : 5000000\n", early)
        write(tmp_path / name / f"results/a/net/{scenario}/performance/run_1/mlperf_log_summary.txt", text)
    ckflow("import", name)


@pytest.mark.parametrize("slower", ["single_ns", "multi_ns"])
def test_a_gate_judges_each_scenario_by_its_own_first_metric(ckflow, tmp_path, slower):
    import_streams(ckflow, tmp_path, "before")
    import_streams(ckflow, tmp_path, "after", **{slower: 20000000})
    said = ckflow("compare before after --fail-if-worse 5", code=1).out
    assert "single_stream_ms: lower" in said and "multi_stream_ms: lower" in said


def test_neither_two_scenarios_nor_two_percentiles_are_compared(ckflow, tmp_path):
    import_streams(ckflow, tmp_path, "usual")
    import_streams(ckflow, tmp_path, "strict", percentile="99.9")
    ckflow("compare usual:scenario=single_stream usual:scenario=multi_stream", code=2)
    uids = [point["uid"] for point in load(ckflow, "usual")]
    assert "measure different things" in " ".join(ckflow("compare", *uids, code=2).err.split())
    assert {point["choices"]["percentile"] for point in load(ckflow, "strict")} == {"p99.9", "p99"}
    assert "single_stream_ms: lower" not in ckflow("compare usual strict").out


def test_short_tests_share_a_true_note_and_ckflows_own_log_stays_unofficial():
    own = read_loadgen_summary(offline(1, ms=1000).replace("name : x", "name : ckflow (unofficial)"))
    other = read_loadgen_summary(offline(1, ms=2000))
    assert (own.verdict(), other.verdict()) == ("VALID, short, unofficial", "VALID, short")
    assert own.warnings() == other.warnings() != []
