"""The perplexity of a text, as llama-perplexity gives it, with an interval."""

import numpy as np

from ckflow.hooks import Estimate, InputError, Setting, Trial, WrongResult, hash_of, read_text, step, write_atomically

from .runs import TargetHarness
from .work import Work, file_of

MAX_TEXT_BYTES = 32_000_000
#: Beyond this, the mean loss has no float for its exponential.
_MAX_LOSS = 700


def text_of(setting: Setting) -> str:
    """The text to score, with LF line ends. Like llama-perplexity, it drops one newline at the end."""
    path = file_of(setting, "text")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} has over {MAX_TEXT_BYTES // 10**6} MB of text.", "Give a part of it.")
    text = read_text(path)
    if b"\r" in path.read_bytes():
        setting.note(f"The line ends of {path.name} are read as LF. llama-perplexity would score each CR too.")
    if not text.strip():
        raise InputError(f"{path} has no text.")
    return text.removesuffix("\n")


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
