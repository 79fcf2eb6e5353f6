"""generate on the real llama.cpp, with a tiny model."""

import os
import re
import secrets
import subprocess

import gguf
import numpy as np
import pytest
from scipy import stats

from ckflow.board import memory
from ckflow.hooks import KEEP_GOING_HEADER, Trial
from ckflow.measure.conditions import Conditions
from ckflow.schema.point import NO_ROOM
from ckflow.schema.target import Target, save_target
from programs.generate.runs import SOURCES, read_arrays
from tests.helpers import language_models as tiny
from tests.helpers.language_models import write_model
from tests.helpers.trees import made_up_board, put
from tests.support import median, tool, write

# With a special token, an escape and a final newline, which must each be read as llama-perplexity reads them.
TEXT = "A board reads <s> a prompt,\\n and then it writes — one token at a time.\n" * 3
BRIEF = "-s prompt_tokens=40 -s new_tokens=5 -s threads=1"
SCORED = "-s task=perplexity -s text=t.txt -s context=64 -s chunks=3"
pytestmark = pytest.mark.usefixtures("llama_cpp")


@pytest.fixture
def no_harness(monkeypatch):
    """Fails the test if a harness is built or run, or a model is sent."""
    for name in ("build_harness", "call", "call_on_host", "send", "send_together"):
        monkeypatch.setattr(Trial, name, lambda *_, name=name, **__: pytest.fail(f"{name} was called"))


def llama_perplexity(prefix, model):
    words = [prefix / "bin/llama-perplexity", "-m", model, "-f", "t.txt", "-c", "64", "--chunks", "3", "-t", "1"]
    # It exits without waiting for its logging thread, so on a busy machine the last lines are often lost.
    for _ in range(100):
        said = subprocess.run([*words, "-b", "64"], capture_output=True, text=True, check=True)
        if found := re.search(r"PPL = (\S+) ", said.stderr + said.stdout):
            return float(found[1])
    pytest.fail(f"llama-perplexity gave no value: {said.stderr}")


def test_perplexity_is_that_of_llama_perplexity_and_of_numpy(ckflow, points, llama_cpp, tmp_path):
    (tmp_path / "t.txt").write_text(TEXT)
    write_model(tmp_path / "full.gguf"), write_model(tmp_path / "small.gguf", "q4_0")
    full, small = points(f"generate -s model=full.gguf,small.gguf {BRIEF} {SCORED} -e scored")
    losses = tiny.losses(TEXT, 64, 3)
    assert median(full, "scored_tokens") == len(losses) == 93
    assert median(full, "perplexity") == pytest.approx(np.exp(losses.mean()), rel=2e-3)
    for point in (full, small):
        theirs = llama_perplexity(llama_cpp, point["choices"]["model"])
        assert median(point, "perplexity") == pytest.approx(theirs, rel=1e-3)
    assert [point["details"]["quantisation"] for point in (full, small)] == ["f32", "q4_0"]

    scores = [point["characteristics"]["perplexity"] for point in (full, small)]
    assert scores[0]["cases"] == scores[1]["cases"]
    # It is about the textbook interval, since this model's losses are independent.
    margin = stats.t.ppf(0.975, 19) * np.sqrt(19 * np.var(scores[0]["without"]))
    assert margin == pytest.approx(2 * stats.sem(losses) * np.exp(losses.mean()), rel=0.5)
    assert re.search(r"q4_0 .* ±", ckflow("show experiment points scored --columns quantisation,perplexity").out)

    # Batches that split both halves of a chunk, and the same text as Windows saves it.
    (tmp_path / "t.txt").write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    (split,) = points(f"full.gguf {BRIEF} {SCORED} -s batch_size=13")
    assert median(split, "perplexity") == pytest.approx(median(full, "perplexity"), rel=2e-3)
    assert split["characteristics"]["perplexity"]["cases"] == scores[0]["cases"]
    said = ckflow(f"run full.gguf {BRIEF} -s task=perplexity -s text=t.txt -s context=64 -s chunks=9", code=2).err
    assert f"it has {len(tiny.tokenise(TEXT[:-1]))} tokens" in said and "-s chunks=3" in said


def test_each_run_times_and_checks_the_work_that_was_asked_for(points, workspace, tmp_path):
    # Its name makes it a model that the cache, which tests share, has no reference for.
    write_model(tmp_path / "m.gguf", edit=lambda writer: writer.add_name(secrets.token_hex()))
    older = set(workspace.cache.glob("prepared/*/logits-*"))
    work = "-s filled_tokens=21 -s prompt_tokens=40 -s new_tokens=50 -s batch_size=16"
    (point,) = points(f"m.gguf {work} --repetitions 2 --warmup 1")
    figures, details = point["characteristics"], point["details"]
    for run, token_ms in enumerate(figures["token_ms"]["launches"]):
        assert len(token_ms) == 50
        assert figures["decode_tokens_per_s"]["samples"][run] == pytest.approx(1000 / np.mean(token_ms), rel=1e-3)
        assert figures["ttft_ms"]["samples"][run] >= 40_000 / figures["prefill_tokens_per_s"]["samples"][run]
    assert {"token_ms_p99", "load_ms", "peak_memory_mb"} <= figures.keys()
    assert details["output_error"] < 0.005 and details["output_tolerance"] == 0.02
    assert details["threads_used"] == str(len(os.sched_getaffinity(0)))
    # BLAS takes only batches of 32 tokens or more.
    assert (details["backends"], details["buffers"]) == ("CPU", "CPU_Mapped") and "OPENMP" in details["cpu_features"]

    tokens, state = [], 1
    for _ in range(21 + 40 + 1):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        tokens.append((state >> 33) % len(tiny.TOKENS))
    expected = tiny.logits([tiny.START, *tokens[1:]])
    references = [read_arrays(path.read_bytes()) for path in set(workspace.cache.glob("prepared/*/logits-*")) - older]
    rows = [np.hstack([one.get("prompt_logits", []), one.get("token_logits", [])]) for one in references]
    assert any(row == pytest.approx(expected[-2:].ravel(), abs=0.02) for row in rows)


def test_a_target_that_computes_something_else_fails_the_check(points, workspace, tmp_path):
    write_model(tmp_path / "m.gguf", "q8_0")
    # One tensor of 21 is damaged, as by a kernel that takes the rows in the wrong order.
    copy = gguf.GGUFReader(write_model(tmp_path / "other.gguf", "q8_0"), "r+")
    (rows,) = [tensor.data for tensor in copy.tensors if tensor.name == "blk.1.ffn_down.weight"]
    rows[:] = rows[::-1].copy()
    # Of two arguments with one key, the harness reads the first.
    swap = f'#!/bin/sh\nharness=$1 mode=$2\nshift 2\nexec "$harness" "$mode" model={tmp_path}/other.gguf "$@"\n'
    launcher = write(tmp_path / "swap", swap, 0o755)
    save_target(workspace, Target("faulty", launcher=[str(launcher)]))
    both, decoding = points("m.gguf -s prompt_tokens=8,0 -s new_tokens=2 -s threads=1 -t faulty", code=1)
    assert both["status"] == decoding["status"] == "wrong_result"
    assert "after the prompt are off" in both["message"] and "of the first new token are off" in decoding["message"]
    (unchecked,) = points("m.gguf -s prompt_tokens=8 -s new_tokens=0 -s threads=1 -s check=off -t faulty")
    assert any(warning.startswith("outputs not checked") for warning in unchecked["warnings"])
    assert "token_ms" not in unchecked["characteristics"] and "reference" not in unchecked["deps"]


def test_what_llama_cpp_would_not_honour_is_refused(ckflow, points, tmp_path, monkeypatch):
    write_model(tmp_path / "m.gguf", "q8_0"), write_model(tmp_path / "new.gguf", architecture="unheard_of")
    plain, quantised = points(f"m.gguf {BRIEF} -s cache_type=f16,q4_0")
    assert plain["details"]["backends"] == "BLAS+CPU"
    assert plain["details"]["output_error"] * 2 < quantised["details"]["output_error"] < 0.5
    (point,) = points(f"new.gguf {BRIEF}", code=1)
    assert point["status"] == "unsupported" and "unknown model architecture: 'unheard_of'" in point["message"]
    assert "add up to 314, and the context of m.gguf holds 256" in ckflow("run m.gguf -s prompt_tokens=250", code=2).err
    monkeypatch.setenv("OMP_THREAD_LIMIT", "1")
    (point,) = points("m.gguf -s threads=2", code=1)
    assert point["status"] == "unsupported" and "ran 1 of 2 threads" in point["message"]


def test_a_cache_that_will_not_fit_is_refused_before_anything_runs(points, tmp_path, no_harness):
    def enlarge(writer):
        writer.kv_data[0]["llama.context_length"].value = 10**7
        writer.add_key_length(10**6)

    write_model(tmp_path / "m.gguf", edit=enlarge)
    (point,) = points("m.gguf -s filled_tokens=9000000", code=1)
    assert point["status"] == "unsupported" and "memory" in point["message"]


def test_a_reference_that_will_not_fit_the_host_is_refused(points, tmp_path, monkeypatch, no_harness):
    # The target is not asked about work this small.
    monkeypatch.setattr(memory, "read_memory", lambda _: memory.Memory(100_000, 10**9))
    write_model(tmp_path / "m.gguf", edit=lambda writer: writer.add_name(secrets.token_hex()))
    (point,) = points("m.gguf", code=1)
    assert point["status"] == "unsupported" and point["message"].startswith(f"{NO_ROOM}: the host needs")
    assert "has 0.1 MB available" in point["message"] and "-s check=off" in point["message"]


def test_a_board_gives_its_cluster_clock_features_and_energy(ckflow, points, workspace, tmp_path, monkeypatch):
    """The board's files and its sensor are stand-ins. That reads the survey, a run, three baselines and two runs."""
    readings = iter([1.0, 7.0, 2.1, 1.9, 2.0, 2.0, 1.5])
    monkeypatch.setattr(Conditions, "energy_of", lambda *_: next(readings))
    cpu, cpus = min(os.sched_getaffinity(0)), "/sys/devices/system/cpu"
    root = made_up_board(tmp_path / "root")
    cpuinfo = (root / "proc/cpuinfo").read_text().replace("asimd", "asimd asimddp")
    put(root, {f"{cpus}/cpufreq/policy0/related_cpus": cpu, f"{cpus}/online": f"{cpu},4-7", "/proc/cpuinfo": cpuinfo})
    save_target(workspace, Target("board", sysroot=str(root), lock=str(tmp_path / "lock")))
    write_model(tmp_path / "m.gguf")
    work = "-s prompt_tokens=40 -s new_tokens=5"
    (point,) = points(f"m.gguf {work} -t board --cluster little --cpu-freq 408 --repetitions 3 -e board")
    assert point["details"]["threads_used"] == "1" and point["conditions"]["cpus"] == [cpu]
    assert point["conditions"]["clocks_mhz"][f"cpu{cpu}"]["set"] == 408
    assert point["characteristics"]["token_mj"]["samples"] == pytest.approx([1000, 0, -100])
    warnings = "\n".join(point["warnings"])
    assert "token_mj is zero or less" in warnings and "is not built for DOTPROD," in warnings
    assert "coarse sensor" in " ".join(ckflow("show experiment points board --columns token_mj").out.split())

    monkeypatch.setattr(Conditions, "energy_of", lambda *_: 1.0)
    monkeypatch.setattr(Conditions, "energy_lacks_gpu", lambda *_: True)
    (point,) = points(f"m.gguf {work} -t board")
    assert "token_mj" not in point["characteristics"] and "GPU energy: " in "".join(point["warnings"])


def test_a_duration_runs_whole_passes_and_counts_every_token(ckflow, tmp_path):
    write_model(tmp_path / "m.gguf")
    (point,) = ckflow(f"run m.gguf {BRIEF} -s filled_tokens=8 --duration 1s --warmup 0 --format json").json
    passes = sum(point["timeline"]["counts"])
    assert passes > 1 and "output_error" in point["details"]
    figures = {name: np.array(column, float) for name, column in point["timeline"]["figures"].items()}
    assert np.nanmax(abs(figures["decode_tokens_per_s"] * figures["token_ms"] - 1000)) < 0.1
    assert 40_000 <= np.nanmin(figures["prefill_tokens_per_s"] * figures["ttft_ms"]) < 60_000
    all_ms = np.nansum(figures["token_ms"] * point["timeline"]["counts"])
    assert median(point, "decode_tokens_per_s") == pytest.approx(1000 * passes / all_ms, rel=1e-4)


def test_tune_passes_over_what_cannot_run(ckflow, tmp_path):
    write_model(tmp_path / "m.gguf")
    fixed = "-s threads=1 -s prompt_tokens=8 -s new_tokens=4 -s batch_size=512 -s gpu_layers=0,999"
    tuned = ckflow(f"tune generate -s model=m.gguf {fixed} --repetitions 2 -e tuned")
    said = tuned.out
    assert "needs a GPU" in tuned.err and "ckflow-cpus" not in tuned.err and "ckflow-unsupported" not in tuned.err
    trials = ckflow("show experiment points tuned --format json").json
    seen = {(one["choices"]["flash_attention"], one["choices"]["gpu_layers"], one["status"]) for one in trials}
    assert seen == {(True, 0, "ok"), (False, 0, "ok"), (True, 999, "unsupported"), (False, 999, "unsupported")}
    assert all("needs a GPU" in one["message"] for one in trials if one["status"] != "ok")
    (winner,) = [one for one in trials if one["uid"][:8] in said]
    assert winner["status"] == "ok" and winner["method"]["main"][0] == "decode_tokens_per_s"
    assert "2 trials failed" in " ".join(said.split())


def test_a_model_in_parts_is_scored_over_ssh(ckflow, points, llama_cpp, sshd, tmp_path):
    (tmp_path / "t.txt").write_text(TEXT)
    write_model(tmp_path / "m.gguf", tensors_in_part=8)
    line = f"m-00001-of-00003.gguf {BRIEF} {SCORED} -t board -e parts"
    (point,) = points(line)
    assert median(point, "perplexity") == pytest.approx(np.exp(tiny.losses(TEXT, 64, 3).mean()), rel=2e-3)
    assert point["details"]["output_error"] < 0.005
    last = tmp_path / "m-00003-of-00003.gguf"
    last.write_bytes(last.read_bytes()[:-256] + bytes(256))
    (tmp_path / "t.txt").write_text(f"{TEXT}Past the last chunk.")
    again = ckflow(f"run {line} --repetitions 1 --warmup 0 --format json")
    changed = again.json[-1]
    assert "a change to the input t.txt" in again.err and "m-00003-of-00003.gguf" in again.err
    assert "m-00002" not in again.err
    assert changed["identity"] != point["identity"] and median(changed, "perplexity") != median(point, "perplexity")


def test_a_release_that_is_too_old_is_named(llama_cpp, tmp_path):
    header = (llama_cpp / "include/llama.h").read_text()
    (tmp_path / "llama.h").write_text(header.replace("LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY", "NOT_YET"))
    words = [tool("cc"), "-fsyntax-only", f"-I{tmp_path}", f"-I{llama_cpp}/include", SOURCES[0]]
    words.append(f"-I{KEEP_GOING_HEADER.parent}")
    assert "from October 2025 or later" in subprocess.run(words, capture_output=True, text=True).stderr
