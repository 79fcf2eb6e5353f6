"""generate against llama-bench and llama-perplexity: python -m benchmarks.language PREFIX MODEL.gguf..."""

import json
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from benchmarks.harness import CKFLOW, print_rows, scratch_workspace
from ckflow.util.workspace import Workspace

PROMPT_TOKENS, NEW_TOKENS, CONTEXT, CHUNKS = 128, 32, 512, 3
RATES = ("prefill_tokens_per_s", "decode_tokens_per_s")


def output_of(*words: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([*map(str, words)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return done


def our_point(model: Path, *flags: str, **choices: object) -> dict[str, Any]:
    """The point of one timed process."""
    settings = [f"-s{name}={value}" for name, value in choices.items()]
    options = ["--repetitions", "1", "--warmup", "0", "--format", "json"]
    (point,) = json.loads(output_of(*CKFLOW, "run", model, *settings, *flags, *options).stdout)
    return dict(point)


def our_rates(model: Path, threads: int) -> list[float]:
    point = our_point(model, prompt_tokens=PROMPT_TOKENS, new_tokens=NEW_TOKENS, threads=threads)
    return [point["characteristics"][name]["median"] for name in RATES]


def peer_rates(prefix: Path, model: Path, threads: int) -> list[float]:
    """llama-bench on the same work: its new tokens follow a context as long as the prompt."""
    common = [prefix / "bin/llama-bench", "-m", model, "-t", threads, "-fa", 1, "-ngl", 0, "-r", 1, "-o", "json"]
    rates = []
    for test in (["-p", PROMPT_TOKENS, "-n", 0], ["-p", 0, "-n", NEW_TOKENS, "-d", PROMPT_TOKENS]):
        (result,) = json.loads(output_of(*common, *test).stdout)
        rates.append(result["avg_ts"])
    return rates


def speed_row(prefix: Path, model: Path, threads: int, rounds: int) -> dict[str, Any]:
    """Each ratio is the median over rounds, in which the two take turns to go first."""
    turns = []
    for number in range(rounds):
        if number % 2:
            theirs, ours = peer_rates(prefix, model, threads), our_rates(model, threads)
        else:
            ours, theirs = our_rates(model, threads), peer_rates(prefix, model, threads)
        turns.append((ours, theirs))
    row: dict[str, Any] = {"model": model.name, "threads": threads}
    for place, name in enumerate(RATES):
        row[name] = statistics.median(ours[place] for ours, _ in turns)
        ratio = statistics.median(ours[place] / theirs[place] for ours, theirs in turns)
        row[f"{name.partition('_')[0]} over llama-bench"] = f"{ratio:.3f}"
    return row


def peer_perplexity(prefix: Path, model: Path, text: Path) -> float:
    # It exits without waiting for its logging thread, and so may lose its last lines.
    for _ in range(10):
        peer = output_of(prefix / "bin/llama-perplexity", "-m", model, "-f", text, "-c", CONTEXT, "--chunks", CHUNKS)
        if found := re.search(r"PPL = (\S+) ", peer.stdout + peer.stderr):
            return float(found[1])
    sys.exit(peer.stderr[-2000:])


def perplexity_row(prefix: Path, model: Path, text: Path, targets: list[str]) -> dict[str, Any]:
    theirs = peer_perplexity(prefix, model, text)
    row = {"model": model.name, "llama-perplexity": f"{theirs:.3f}"}
    choices = {"task": "perplexity", "text": text, "context": CONTEXT, "chunks": CHUNKS}
    for target in targets:
        point = our_point(model, "-t", target, prompt_tokens=8, new_tokens=1, **choices)
        ours = point["characteristics"]["perplexity"]["median"]
        row[target] = f"{ours:.3f} ({ours / theirs - 1:+.2%})"
    return row


@click.command()
@click.argument("prefix", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("models", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--text", default="/usr/share/common-licenses/Apache-2.0", type=click.Path(exists=True, path_type=Path))
@click.option("--threads", multiple=True, default=[1, 2])
@click.option("--rounds", default=7, help="0 leaves the speed out.")
@click.option("--target", "targets", multiple=True, help="A board of your workspace, to get the perplexity there too.")
def main(
    prefix: Path, models: tuple[Path, ...], text: Path, threads: tuple[int, ...], rounds: int, targets: tuple[str, ...]
) -> None:
    """PREFIX is llama.cpp's install folder, with its tools in bin/."""
    boards = Workspace.find().root / "targets"
    with scratch_workspace() as workspace:
        if targets:
            shutil.copytree(boards, workspace.root / "targets")
        # Both sides must use the one build.
        for other in workspace.root.glob("env/llama-cpp*"):
            shutil.rmtree(other)
        output_of(*CKFLOW, "detect", "llama-cpp", "--path", prefix)
        if rounds:
            rows = [speed_row(prefix, model, count, rounds) for model in models for count in threads]
            print_rows(rows, f"A prompt of {PROMPT_TOKENS} tokens, and {NEW_TOKENS} new ones")
        rows = [perplexity_row(prefix, model, text, ["local", *targets]) for model in models]
        print_rows(rows, f"Perplexity of {text.name}, in {CHUNKS} chunks of {CONTEXT} tokens")


if __name__ == "__main__":
    main()
