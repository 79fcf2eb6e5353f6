"""The JSON and JSON lines that llama.cpp's llama-bench prints."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ckflow.formats.suites.base import (
    TIME,
    SuiteFile,
    SuiteFormat,
    SuiteResult,
    decode_documents,
    joined,
    plain_lines,
    stated,
)
from ckflow.formats.suites.programs import one_suite, telling_end
from ckflow.schema.program import Metric
from ckflow.util.notices import count, warn_once

Row = dict[str, Any]

_RATE = Metric("1/s", "higher")
#: A name leaves out a setting that has its default, so that a release which adds a setting renames nothing.
_DEFAULTS = {
    "n_batch": "2048",
    "n_ubatch": "512",
    "type_k": "f16",
    "type_v": "f16",
    "cpu_mask": "0x0",
    "cpu_strict": "0",
    "poll": "50",
    "n_cpu_moe": "0",
    "split_mode": "layer",
    "main_gpu": "0",
    "no_kv_offload": "0",
    "mul_mat_q": "1",
    "devices": "auto",
    "tensor_split": "0.00",
    "tensor_buft_overrides": "none",
    "use_mmap": "1",
    "use_direct_io": "0",
    "embeddings": "0",
    "no_op_offload": "0",
    "no_host": "0",
    "fit_target": "0",
    "fit_min_ctx": "0",
}
#: Releases differ in these defaults. A name has neither value, and the context says which it was.
_CHANGED_DEFAULTS = {"n_gpu_layers": ("99", "-1"), "flash_attn": ("0", "-1")}
#: Before there was `backends`, each had a key of its own.
_OLD_BACKENDS = ("cuda", "opencl", "vulkan", "kompute", "metal", "sycl", "rpc", "gpu_blas", "blas")
#: Any other key is a setting.
_NOT_SETTINGS = {
    *("build_commit", "build_number", "cpu_info", "gpu_info", "backends", *_OLD_BACKENDS),
    *("model_filename", "model_type", "model_size", "model_n_params", "n_prompt", "n_gen", "n_depth", "n_threads"),
    "test_time",
}
_FIGURE = re.compile(r"(avg|stddev|samples)_")
#: The keys of a context that say what ran the test.
_BUILD = ("build", "backends", "cpu", "gpu")

_START = r'\{\s*"build_commit"\s*:'
#: A test's object, which holds no other and may lack its end, or a bracket that opens or closes a process's list.
_PIECE = re.compile(
    _START + r'(?:[^{}"]+|"(?:[^"\\\n]|\\.)*")*\}?' + rf"|\[(?=\s*{_START})|^\[$|^\]$|(?<=\}})\]", re.MULTILINE
)
#: A test's line in each of the other forms of output.
_OTHER_FORMS = {
    "Markdown": re.compile(r"^\|.*\| +(?:pp|tg) ?\d+[^|\n]*\| +[\d.]+ \S+ [\d.]+ \|", re.MULTILINE),
    "CSV": re.compile(r"^build_commit,build_number,", re.MULTILINE),
    "SQL": re.compile(r"^INSERT INTO llama_bench ", re.MULTILINE),
}


@dataclass
class _Output:
    """The tests in some output."""

    #: The tests of each process. JSON lines do not say where a process ends, so each line stands alone.
    processes: list[list[Row]] = field(default_factory=list)
    #: Whether a test, or the end of a list, is lacking.
    is_cut: bool = False
    #: Whether it is all JSON, of which some is about something else.
    has_other_json: bool = False


def _is_test(value: Any) -> bool:
    return isinstance(value, dict) and {"model_filename", "n_prompt", "n_gen"} <= value.keys()


def _tests_in(document: Any) -> list[Row]:
    """The tests of a list or of one line. Empty if it is about something else."""
    rows = document if isinstance(document, list) else [document]
    if not any(map(_is_test, rows)):
        return []
    for number, row in enumerate(rows, 1):
        if not _is_test(row):
            raise ValueError(f"item {number} of the list is no test of llama-bench")
    return rows


def _read(text: str) -> _Output:
    if '"build_commit"' not in text:
        return _Output()
    try:
        documents = decode_documents(text)
    except ValueError:
        return _read_among_logs("\n".join(plain_lines(text)))
    processes = [tests for tests in map(_tests_in, documents) if tests]
    return _Output(processes, has_other_json=len(processes) < len(list(filter(None, documents))))


def _read_among_logs(text: str) -> _Output:
    """Each test is printed at once, so log lines come between tests, though not always on lines of their own."""
    output = _Output()
    open_list: list[Row] | None = None
    whole_tests = 0
    for piece in _PIECE.findall(text):
        if piece == "[":
            output.is_cut |= open_list is not None
            open_list = []
            output.processes.append(open_list)
        elif piece == "]":
            open_list = None
        else:
            try:
                tests = _tests_in(*decode_documents(piece))
            except ValueError:
                output.is_cut = True
                if open_list:  # what follows is another process's
                    open_list = []
                    output.processes.append(open_list)
                continue
            whole_tests += len(tests)
            if open_list is None or "\n" not in piece:
                output.processes.append(tests)
            else:
                open_list += tests
    output.is_cut |= open_list is not None or whole_tests < text.count('"samples_ns"')
    output.processes = [tests for tests in output.processes if tests]
    return output


def _without_copies(processes: Sequence[list[Row]]) -> list[list[Row]]:
    """With -o and -oe, or with `tee`, one test is there twice. Two real ones never agree to the nanosecond."""
    seen = set()
    kept = []
    for tests in processes:
        own = []
        for test in tests:
            if repr(test) not in seen:
                own.append(test)
            seen.add(repr(test))
        kept.append(own)
    return kept


def _check_form(text: str, tests: int) -> None:
    """The other forms lack the samples. One that -oe prints beside the JSON is harmless."""
    for form, pattern in _OTHER_FORMS.items():
        lines = len(pattern.findall(text))
        if lines and not tests:
            raise ValueError(f"llama-bench printed {form}, which lacks the samples. Run it with -o json")
        if lines > tests:
            warn_once(f"some of llama-bench's tests are only in {form}, and are left out. Run it with -o json.")


def _settings(test: Row) -> dict[str, str]:
    """A test's settings as text, under the keys of today's releases. A switch was once true or false."""
    settings = {}
    for key, value in test.items():
        if key not in _NOT_SETTINGS and not _FIGURE.match(key):
            settings[key] = str(int(value) if isinstance(value, bool) else value)
    if "f16_kv" in settings:
        settings["type_k"] = settings["type_v"] = "f16" if settings.pop("f16_kv") == "1" else "f32"
    if "n_batch" in settings and "n_ubatch" not in settings:
        settings["n_ubatch"] = settings.pop("n_batch")
    return settings


def _facts(test: Row) -> dict[str, str]:
    old_backends = [key for key in _OLD_BACKENDS if test.get(key) not in (None, False, "0", "")]
    facts = {
        "build": "-".join(str(test[key]) for key in ("build_number", "build_commit") if key in test),
        "backends": test.get("backends", ",".join(old_backends) or "CPU"),
        "cpu": test.get("cpu_info"),
        "gpu": test.get("gpu_info"),
        **{key: test.get(key) for key in ("model_size", "model_n_params", "model_type")},
        "model_folder": posixpath.dirname(_model_path(test)),
    }
    return stated(facts)


def _model_path(test: Row) -> str:
    return posixpath.normpath(str(test["model_filename"]).replace("\\", "/"))


def _result(test: Row, model: str) -> SuiteResult:
    """Its context has each setting that its name does not settle."""
    prompt, generated, depth = test["n_prompt"], test["n_gen"], test.get("n_depth", 0)
    if any(type(tokens) is not int or tokens < 0 for tokens in (prompt, generated, depth)) or not prompt + generated:
        raise ValueError(f"a test has n_prompt {prompt!r}, n_gen {generated!r} and n_depth {depth!r}")
    if not generated:
        kind, rate = f"pp{prompt}", "prefill_tokens_per_s"
    elif not prompt:
        kind, rate = f"tg{generated}", "decode_tokens_per_s"
    else:
        kind, rate = f"pp{prompt}+tg{generated}", "tokens_per_s"
    if depth:
        kind += f"@d{depth}"

    words = [model, kind, f"n_threads={test['n_threads']}"]
    context = _facts(test)
    for key, value in sorted(_settings(test).items()):
        if key in _DEFAULTS:
            if value != _DEFAULTS[key]:
                words.append(f"{key}={value}")
        elif key in _CHANGED_DEFAULTS and value not in _CHANGED_DEFAULTS[key]:
            words.append(f"{key}={value}")
        else:
            context[key] = value

    result = SuiteResult(" ".join(words), context=context, date=test.get("test_time"))
    samples = test.get("samples_ns")
    if not samples or not all(type(sample) in (int, float) and 0 < sample < 2**64 for sample in samples):
        result.failure = f"its samples_ns is {repr(samples)[:60]}, not a list of times"
        return result
    for nanoseconds in samples:
        result.add("time_s", nanoseconds / 1e9, TIME)
        result.add(rate, (prompt + generated) * 1e9 / nanoseconds, _RATE)
    return result


def _tell_apart(results: Sequence[SuiteResult]) -> None:
    """Add to the names that several have whatever their contexts differ in."""
    keys = {key for result in results for key in result.context} - {"model_folder"}
    for key in sorted(keys, key=lambda key: (key != "build", key)):
        values = defaultdict(set)
        for result in results:
            values[result.name].add(result.context.get(key))
        for result in results:
            if len(values[result.name]) > 1 and key in result.context:
                result.name += f" {key}={result.context[key]}"


def _results(processes: Sequence[list[Row]], *, names_builds: bool) -> list[list[SuiteResult]]:
    """The results of each process. Two builds' tests have one name, unless `names_builds`."""
    by_build: dict[object, list[tuple[int, Row]]] = defaultdict(list)
    by_process: dict[int, list[SuiteResult]] = defaultdict(list)
    try:
        for number, tests in enumerate(_without_copies(processes)):
            for test in tests:
                build = () if names_builds else tuple(map(_facts(test).get, _BUILD))
                by_build[build].append((number, test))
        for own in by_build.values():
            paths = {_model_path(test) for _, test in own}
            models = {path: telling_end(path, paths) for path in paths}
            results = [_result(test, models[_model_path(test)]) for _, test in own]
            _tell_apart(results)
            for (number, _), result in zip(own, results, strict=True):
                by_process[number].append(result)
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"a test is not as llama-bench writes it ({error!r})") from None
    return [by_process[number] for number in sorted(by_process)]


def _parse(result: bytes, log: str) -> list[SuiteResult]:
    written = result.decode(errors="replace")
    outputs = [_read(written), _read(log)]
    processes = [tests for output in outputs for tests in output.processes]
    _check_form(f"{written}\n{log}", sum(map(len, processes)))
    if any(output.is_cut for output in outputs):
        raise ValueError("llama-bench's JSON is cut short or damaged, so tests may be lacking")
    return one_suite(map(joined, _results(processes, names_builds=True)))


def _file(processes: Sequence[list[Row]]) -> SuiteFile | None:
    if not processes:
        return None
    results: list[SuiteResult] = []
    for of_process in _results(processes, names_builds=False):
        repeats = defaultdict(list)
        for result in of_process:
            repeats[result.name, frozenset(result.context.items())].append(result)
        for alike in repeats.values():
            results += joined(alike)
    cpus = {result.context.get("cpu") for result in results}
    return SuiteFile(results, model=cpus.pop() if len(cpus) == 1 else None)


def _from_json(document: Any) -> SuiteFile | None:
    tests = _tests_in(document)
    return _file([tests]) if tests else None


def _from_text(text: str) -> SuiteFile | None:
    output = _read(text)
    if output.has_other_json:
        return None  # each value is then offered to every format
    tests = sum(map(len, output.processes))
    _check_form(text, tests)
    if output.is_cut and tests:
        started = output.processes[0][0].get("test_time", "an unknown time")
        warn_once(f"llama-bench's JSON of {started} is cut short or damaged. Imported: {count(tests, 'whole test')}.")
    return _file(output.processes)


LLAMA_BENCH = SuiteFormat(
    _parse,
    "ckflow reads what -o json or -o jsonl prints, once llama-bench has run to its end.",
    reads_output=True,
    from_json=_from_json,
    from_text=_from_text,
    collects='"$CKFLOW_RESULT"',
)
