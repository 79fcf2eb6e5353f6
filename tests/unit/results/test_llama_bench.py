"""llama-bench's output. The fixtures are what one build printed for SmolLM2."""

import json
import random
import statistics

import pytest

from ckflow import contracts
from ckflow.formats.suites import SUITES
from ckflow.formats.suites.importing import points_of_json, points_of_text
from ckflow.report.text.labels import short_labels
from tests.support import ROOT, write

SAVED = ROOT / "tests/fixtures/llama-bench"
LIST, LINES, WITH_LOGS = ((SAVED / name).read_text() for name in ("list.json", "lines.jsonl", "with-logs.txt"))
PREFILL = json.loads(LIST)[0]
NAMES = [f"q8_0.gguf {test} n_threads=1" for test in ("pp8", "tg2", "pp4+tg2")]


def parse(log):
    return SUITES.get("llama-bench").parse(b"", log)


def names(*tests):
    return [result.name for result in parse(json.dumps(tests))]


def later(text):
    """The same tests, from another process."""
    return text.replace('"samples_ns": [ ', '"samples_ns": [ 1')


def runs(points):
    return [(point.choices["benchmark"], len(point.characteristics["time_s"].samples)) for point in points]


def context(point):
    return {role: dep["name"] for role, dep in point.deps.items()}


class TestContract(contracts.SuiteContract):
    name = "llama-bench"
    test = PREFILL | {"samples_ns": [2_000_000_000, 500_000_000]}
    expected = {NAMES[0]: {"time_s": [2, 0.5], "prefill_tokens_per_s": [4, 16]}}
    samples = (
        contracts.SuiteSample(expected, log=json.dumps([test], indent=2)),
        contracts.SuiteSample(expected, log=f"load_backend: loaded\n{json.dumps(test)}\n"),
        contracts.SuiteSample(expected, json.dumps([test]).encode()),
    )


def test_the_rates_are_those_that_llama_bench_gives_and_no_setting_is_a_metric():
    rates = ["prefill_tokens_per_s", "decode_tokens_per_s", "tokens_per_s"]
    for result, test, name, rate in zip(parse(LIST), json.loads(LIST), NAMES, rates, strict=True):
        assert (result.name, list(result.values)) == (name, ["time_s", rate])
        assert result.values[rate] == pytest.approx(test["samples_ts"], rel=1e-5)
        assert statistics.fmean(result.values["time_s"]) == pytest.approx(test["avg_ns"] / 1e9)
    assert [result.name for result in parse(LINES)] == [
        f"{model}.gguf {test} n_threads=1" for model in ("q8_0", "q4_0") for test in ("tg2", "tg2@d4")
    ]


def test_tests_that_differ_in_any_setting_stay_apart_in_any_order():
    other = {"flash_attn": -1, "n_gpu_layers": -1, "model_filename": "other/q8_0.gguf", "of_a_later_release": "on"}
    tests = [PREFILL, *(PREFILL | {key: value} for key, value in other.items())]
    for key, value in PREFILL.items():
        if not key.startswith(("avg_", "stddev_", "samples_", "test_time")):
            tests.append(PREFILL | {key: f"{value}x" if isinstance(value, str) else value + 1})
    tests = [test | {"samples_ns": [number]} for number, test in enumerate(tests, 1)]

    def times_by_name():
        return {result.name: result.values["time_s"] for result in parse(json.dumps(tests))}

    first = times_by_name()
    assert len(first) == len(tests) == len(points_of_json(tests)) and not any("#" in name for name in first)
    assert len(points_of_text("\n".join(map(json.dumps, tests)))) == len(tests)
    random.Random(1).shuffle(tests)
    assert times_by_name() == first


def test_a_name_is_the_same_in_older_and_newer_releases():
    kept = ("cpu_info", "gpu_info", "model_size", "n_threads", "n_gpu_layers", "n_prompt", "n_gen", "samples_ns")
    old = {key: PREFILL[key] for key in kept} | {"model_filename": "C:\\models\\q8_0.gguf", "cuda": True, "blas": False}
    old |= {"build_commit": "1111111", "n_batch": 512, "f16_kv": True, "mul_mat_q": True}
    new = PREFILL | {"build_commit": "2222222", "flash_attn": -1, "n_gpu_layers": -1, "load_mode": "auto"}
    del new["use_mmap"]
    assert names(old) == names(new) == names(PREFILL) == NAMES[:1]
    assert names(PREFILL | {"flash_attn": True}) == names(new | {"flash_attn": 1}) == [f"{NAMES[0]} flash_attn=1"]
    assert names(old | {"f16_kv": False}) == [f"{NAMES[0]} type_k=f32 type_v=f32"]
    points = points_of_text("\n".join(map(json.dumps, [old, new])))
    assert runs(points) == [(NAMES[0], 1)] * 2
    assert (context(points[0])["backends"], context(points[1])["flash_attn"]) == ("cuda", "-1")


def test_a_process_is_one_run_however_often_it_printed_a_test():
    assert runs(points_of_text(LIST + later(LIST))) == [(name, 2) for name in NAMES]
    assert {number for _, number in runs(points_of_text(LINES + later(LINES) + LINES))} == {2}
    assert runs(points_of_json([PREFILL, PREFILL | {"samples_ns": [5]}])) == [(NAMES[0], 1)]
    on_both_streams = LIST + "\n".join(map(json.dumps, json.loads(LIST)))
    assert parse(on_both_streams) == parse(LIST)


def test_log_lines_and_a_table_beside_the_json_change_nothing():
    expected = ["q8_0.gguf pp4 n_threads=1", "q8_0.gguf pp4 n_threads=1 flash_attn=1"]
    assert [result.name for result in parse(WITH_LOGS)] == expected
    assert runs(points_of_text(WITH_LOGS + later(WITH_LOGS).replace("\n", "\r\n"))) == [(name, 2) for name in expected]


def test_a_list_that_is_cut_anywhere_fails_a_run_and_imports_its_whole_tests():
    for end in [*range(30, len(LIST) - 2, 37), LIST.index("}") + 1]:
        cut = LIST[:end]
        with pytest.raises(ValueError, match="cut short"):
            parse(cut)
        whole = cut.count("}")
        expected = [(name, 2 if place < whole else 1) for place, name in enumerate(NAMES)]
        assert runs(points_of_text(cut + later(LIST))) == expected, end


@pytest.mark.parametrize("samples", [[], None, [0], ["1"], [float("nan")]])
def test_a_test_without_times_fails_alone(samples):
    results = parse(json.dumps([PREFILL | {"samples_ns": samples}, PREFILL | {"n_threads": 2}]))
    assert [bool(result.failure) for result in results] == [True, False]


@pytest.mark.parametrize("name", ["table.md", "table.csv"])
def test_other_forms_of_output_get_the_fix(ckflow, name):
    with pytest.raises(ValueError, match="-o json"):
        parse((SAVED / name).read_text())
    assert "-o json" in " ".join(ckflow("import", SAVED / name, code=2).err.split())


def test_imported_points_keep_their_facts_and_two_builds_pair(ckflow, tmp_path):
    write(tmp_path / "new.log", later(LIST).replace("3c585b3", "abcdef0").replace("2026-", "2027-").rstrip("]\n"))
    ckflow("import -e old", SAVED / "list.json")
    assert "3 whole tests" in " ".join(ckflow("import new.log").err.split())
    points = points_of_json(json.loads(LIST) + [PREFILL | {"n_prompt": 1, "gpu_info": "Mali-G610"}])  # noqa: RUF005
    assert [point.created[:19] for point in points[:3]] == [test["test_time"][:19] for test in json.loads(LIST)]
    facts = {"build": "1-3c585b3", "backends": "BLAS", "cpu": "MKL, AMD EPYC", "gpu": "Mali-G610"}
    assert facts.items() <= context(points[3]).items()
    said = ckflow("compare old new").out
    assert "1-abcdef0" in said and "3 pairs" in said


def test_a_log_that_grew_counts_each_test_once_and_its_older_points_are_marked(ckflow, tmp_path):
    for lines in (2, 4):
        write(tmp_path / "log.jsonl", "\n".join(LINES.splitlines()[:lines]))
        ckflow("import log.jsonl")
    said = " ".join(ckflow("show experiment points log").out.split())
    assert said.count("unranked") == 2 and "holds the same samples" in said and "pooled" not in said


def test_long_names_keep_the_words_that_differ():
    settings = {"n_batch": 4096, "n_ubatch": 2048, "type_k": "q8_0", "type_v": "q8_0", "use_mmap": 0, "flash_attn": 1}
    test = PREFILL | settings | {"model_filename": "a-model-of-20b-weights-mxfp4.gguf"}
    labels = short_labels(names(test, test | {"n_prompt": 512}, test | {"n_prompt": 512, "n_depth": 4096}))
    assert labels == [f"{test['model_filename']} … {kind} +7 words" for kind in ("pp8", "pp512", "pp512@d4096")]
