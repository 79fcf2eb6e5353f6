"""The command line and Python build one and the same request."""

import dataclasses
import inspect
from pathlib import Path

import click
import pytest

import ckflow as api
from ckflow.cli.main import cli
from ckflow.schema.choices import CONDITIONS
from ckflow.sweep.request import METHOD_KEYWORDS, Request
from tests.support import write

#: For each flag: its words on the command line, and the keywords that mean the same in Python.
SAME = {
    "--command": ("--command 'echo {n}'", {"command": "echo {n}"}),
    "--build": ("--build make", {"build": "make"}),
    "--results": ("--results go", {"results": "go"}),
    "--set": ("--set n=a,b", {"choices": {"n": ["a", "b"]}}),
    "--cases": ("--cases a.csv --cases b.csv", {"cases": ["a.csv", Path("b.csv")]}),
    "--input": ("--input data", {"inputs": Path("data")}),
    "--output": ("--output '*.txt'", {"outputs": "*.txt"}),
    "--target": ("-t a -t b", {"targets": ["a", "b"]}),
    "--wait": ("--wait 10m", {"wait": "10m"}),
    "--device": ("--device 0:1", {"device": "0:1"}),
    "--dep": ("--dep compiler=a,b", {"deps": {"compiler": "a,b"}}),
    "--repetitions": ("--repetitions 3", {"repetitions": 3}),
    "--warmup": ("--warmup 0", {"warmup": 0}),
    "--precision": ("--precision 0.5", {"precision": 0.5}),
    "--max-time": ("--max-time 2", {"max_time": 2}),
    "--duration": ("--duration 10m", {"duration": "10m"}),
    "--timeout": ("--timeout 9", {"timeout": 9}),
    "--interleave": ("--interleave", {"interleave": True}),
    "--counters": ("--counters cycles", {"counters": "cycles"}),
    "--no-tuned": ("--no-tuned", {"tuned": False}),
    "--cpu-freq": ("--cpu-freq min,max", {"cpu_freq": ["min", "max"]}),
    "--gpu-freq": ("--gpu-freq min,max", {"gpu_freq": "min,max"}),
    "--cluster": ("--cluster big", {"cluster": "big"}),
    "--profile": ("--profile", {"profile": True}),
    "--exact": ("--exact a,b", {"exact": "a,b"}),
    "--cool-to": ("--cool-to 40", {"cool_to": 40}),
    "--commits": ("--commits a..b", {"commits": "a..b"}),
    "--experiment": ("-e mine", {"experiment": "mine"}),
    "--again": ("--again", {"again": True}),
    "--retry-failed": ("--retry-failed", {"retry_failed": True}),
    "--measured-by": ("--measured-by nightly", {"measured_by": "nightly"}),
    "--job-url": ("--job-url https://example.org/1", {"job_url": "https://example.org/1"}),
    "--shard": ("--shard 2/3", {"shard": "2/3"}),
    "--split": ("--split", {"split": True}),
    "--unlike": ("--unlike", {"unlike": True}),
    "--scheduler": ("--scheduler 127.0.0.1:1", {"scheduler": "127.0.0.1:1"}),
    "--tls-ca-file": ("--tls-ca-file a.pem", {"tls_ca_file": Path("a.pem")}),
    "--tls-cert": ("--tls-cert a.pem", {"tls_cert": "a.pem"}),
    "--tls-key": ("--tls-key a.pem", {"tls_key": "a.pem"}),
    "--minimize": ("--minimize a,b", {"minimize": ["a", "b"]}),
    "--maximize": ("--maximize a", {"maximize": "a"}),
    "--budget": ("--budget 7", {"budget": 7}),
    "--strategy": ("--strategy grid", {"strategy": "grid"}),
    "--seed": ("--seed 4", {"seed": 4}),
}
#: These say what is done with a request. Python gives a DataFrame in place of a format.
NOT_IN_A_REQUEST = {"--dry-run", "--yes", "--format"}


def flags_of(command):
    options = [option for option in cli.commands[command].params if isinstance(option, click.Option)]
    return [max(option.opts, key=len) for option in options]


@pytest.fixture
def requests(monkeypatch):
    """The requests that either front makes. Each call ends there."""
    made, of = [], Request.of

    def record(**keywords):
        made.append(of(**keywords))
        raise api.CkflowError("recorded")

    monkeypatch.setattr(Request, "of", record)
    return made


@pytest.mark.parametrize("command", ["run", "tune"])
def test_each_flag_and_its_keyword_make_equal_requests(ckflow, requests, tmp_path, command):
    write(tmp_path / "a.pem", "")
    asked = [SAME[flag] for flag in flags_of(command) if flag not in NOT_IN_A_REQUEST]
    for words, keywords in [("", {}), *asked]:
        ckflow(f"{command} p {words}", code=1)
        with pytest.raises(api.CkflowError, match="recorded"):
            getattr(api, command)("p", **keywords)
        assert requests[-2] == requests[-1], words
        assert (requests[-1] == Request(program="p")) == (words == ""), words


@pytest.mark.parametrize("command", ["run", "tune"])
def test_python_has_no_keyword_that_the_command_lacks(command):
    keywords = {*inspect.signature(getattr(api, command)).parameters, *METHOD_KEYWORDS, *CONDITIONS}
    flags = {option.name for option in cli.commands[command].params}
    assert keywords - flags == {"program", "choices", "method"}
    assert flags - keywords == {"words", "settings", "form"}


def test_every_field_of_a_request_can_be_given():
    keywords = {*inspect.signature(api.run).parameters, *inspect.signature(api.tune).parameters}
    assert {field.name for field in dataclasses.fields(Request)} - keywords == {"folder"}  # which replay gives


def test_cases_shards_dry_runs_and_retries_work_from_python(program, tmp_path):
    program(f"choices: {{n: {{default: 0}}}}\nrun:\n  command: test -e {tmp_path}/{{n}}")
    cases = write(tmp_path / "cases.csv", "n\n1\n2\n3\n")
    write(tmp_path / "1", "")
    assert list(api.run("p", cases=cases, shard="1/2", dry_run=True).n) == [1, 3]
    assert not (tmp_path / "work space/experiments").exists()

    quick = {"cases": cases, "shard": "1/2", "repetitions": 1, "warmup": 0, "experiment": "e"}
    first = api.run("p", **quick)
    assert list(first.status) == ["ok", "crashed"] and list(api.run("p", **quick).uid) == list(first.uid)
    retried = api.run("p", retry_failed=True, **quick)
    assert list(retried.uid == first.uid) == [True, False]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"shard": "3/2"}, "I from 1 to N"),
        ({"tls_cert": "absent.pem"}, "absent.pem does not exist"),
        ({"retry_fail": True}, "Did you mean 'retry_failed'"),
        ({"cluster": "big", "choices": {"cluster": "little"}}, "cluster is given twice"),
    ],
)
def test_a_wrong_keyword_is_named(workspace, keywords, cause):
    with pytest.raises(api.CkflowError, match=cause):
        api.run(command="true", **keywords)
