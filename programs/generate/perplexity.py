"""The perplexity of a text, as llama-perplexity gives it, with an interval."""

import codecs
from pathlib import Path

import numpy as np

from ckflow.hooks import Estimate, InputError, Setting, Trial, WrongResult, hash_of, step, write_atomically

from .runs import TargetHarness
from .work import Work, file_of

MAX_TEXT_BYTES = 32_000_000
#: UTF-32's marks come first, because one of them starts with one of UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
#: Beyond this, the mean loss has no float for its exponential.
_MAX_LOSS = 700


def text_of(setting: Setting) -> str:
    """The text to score, however it was saved. Like llama-perplexity, it drops one newline at the end."""
    path = file_of(setting, "text")
    saved = _decoded(path)
    text = saved.replace("\r\n", "\n").replace("\r", "\n")
    if text != saved:
        setting.note(f"The line ends of {path.name} are read as LF. llama-perplexity would score each CR too.")
    if not text.strip():
        raise InputError(f"{path} has no text.")
    return text.removesuffix("\n")


def _decoded(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} has over {MAX_TEXT_BYTES // 10**6} MB of text.", "Give a part of it.")
    content = path.read_bytes()
    encoding = next((name for mark, name in _MARKS.items() if content.startswith(mark)), "utf-8-sig")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not text in UTF-8, or in UTF-16 with a byte order mark.", "Save it as UTF-8.")
    return text


def score(trial: Trial, harness: TargetHarness, work: Work) -> dict[str, float]:
    """The metrics `perplexity` and `scored_tokens`, from one process on the target."""
    text = text_of(trial)
    clean = trial.cache / f"text-{hash_of(text)}.txt"
    write_atomically(clean, text.encode())
    sent = trial.send(clean)
    with step("measuring the perplexity"):
        arrays = harness.call("perplexity", text=sent).arrays
    if "losses" not in arrays:
        raise _too_short(trial, work, int(arrays["text_tokens"][0]))
    losses = arrays["losses"]
    if not np.isfinite(losses).all() or losses.max() > _MAX_LOSS:
        raise WrongResult("the model finds some token of the text impossible, or gives logits that are no numbers")
    # Each token is a case. The interval leaves out runs of them, since neighbours are alike.
    tokens = hash_of(arrays["tokens"].tolist(), work.context)
    cases = [f"{tokens} {number}" for number in range(len(losses))]
    return {"perplexity": Estimate.geometric_mean(losses.tolist(), cases), "scored_tokens": len(losses)}


def _too_short(trial: Trial, work: Work, tokens: int) -> InputError:
    chunks = max(work.chunks, 1)
    fix = "Give a longer text, or a smaller context."
    if tokens >= work.context:
        fix = f"Give a longer text, or -s chunks={tokens // work.context}"
    return InputError(
        f"{trial.choices['text']} is too short: it has {tokens:,} tokens, "
        f"and chunks={chunks} with context={work.context} needs {chunks * work.context:,}.",
        fix,
    )
