"""generate: a language model in a GGUF file, on llama.cpp."""

import functools
import logging
from typing import Any

from ckflow.hooks import Config, InputError, Output, Setting, Trial, Unsupported, hash_of

from . import perplexity
from .logits import LogitCheck
from .model import read_model
from .runs import TargetHarness, files_to_send
from .survey import record_survey
from .timing import Timing
from .work import FLOAT_TYPES, Work, file_of

_note = functools.cache(logging.getLogger("ckflow").info)
#: As in program.yaml.
_PERPLEXITY_DEFAULTS = {"text": "", "context": 512, "chunks": 0}


def select(choices: Config) -> Config:
    """The configuration without the choices that have no effect."""
    selected = dict(choices)
    if not selected["model"]:
        raise InputError("generate needs a model.", "Give a .gguf file: -s model=FILE")
    if selected["task"] == "none":
        _drop_choices_of_perplexity(selected)
    elif not selected.get("text"):
        raise InputError("task=perplexity needs a text.", "Give a text file: -s text=FILE")
    if selected.get("check"):
        del selected["check"]
    work = Work.of(selected)
    if not work.prompt_tokens and not work.new_tokens:
        raise Unsupported("prompt_tokens and new_tokens are both 0, which leaves nothing to time")
    if work.cache_type not in FLOAT_TYPES and not work.flash_attention:
        raise Unsupported(f"cache_type={work.cache_type} needs flash_attention=on")
    return selected


def _drop_choices_of_perplexity(selected: dict[str, Any]) -> None:
    for name, default in _PERPLEXITY_DEFAULTS.items():
        if selected.pop(name, default) == default:
            continue
        note = f"{name} has no effect without -s task=perplexity."
        if name != "text":
            note += " The context is as long as the work. To time with N tokens already in it: -s filled_tokens=N"
        _note(note)


def complete(setting: Setting) -> None:
    """Refuse a file that will not do, and make the choices say what this model will really be given."""
    model = read_model(file_of(setting, "model"))
    choices = setting.choices
    Work.of(choices).check_fits(model)
    if not model.has_attention:
        choices.pop("cache_type", None)
        choices.pop("flash_attention", None)
    setting.details |= {
        "architecture": model.architecture,
        "quantisation": model.quantisation(),
        "bits_per_weight": model.bits_per_weight(),
        "model_hash": model.content_hash(),
    }
    if choices["task"] == "perplexity":
        setting.details["text_hash"] = hash_of(perplexity.text_of(setting))


def prepare(trial: Trial) -> None:
    """Find what the build really uses, score the model if asked to, and set up the timed runs."""
    model = read_model(file_of(trial, "model"))
    work = Work.of(trial.choices)
    trial.require_room(memory_bytes=work.memory_bytes(model), files=files_to_send(model))
    # Before the copy, since it also finds a model that llama.cpp cannot load.
    logit_check = LogitCheck(trial, model, work)
    harness = TargetHarness(trial, model, work)
    record_survey(trial, model, work, harness.call("survey").output)
    if trial.choices["task"] == "perplexity":
        trial.metrics |= perplexity.score(trial, harness, work)
    trial.command = harness.words("time")
    trial.keeps_going = True
    trial.state = Timing(trial, harness, work, logit_check)


def check(trial: Trial, output: Output) -> dict[str, Any]:
    """The metrics of one run, if its logits match the host's reference."""
    timing: Timing = trial.state
    return timing.metrics(output)
