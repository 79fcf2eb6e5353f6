"""token_mj over a duration, with a stand-in for the harness and its sensor."""

from types import SimpleNamespace

import numpy as np
import pytest

from ckflow.hooks import Output
from programs.generate.runs import Results
from programs.generate.timing import Timing
from programs.generate.work import Work


@pytest.mark.parametrize("passes", [1, 2, 100, 2**32])
@pytest.mark.parametrize("prompt_tokens", [0, 128])
def test_the_energy_of_every_prompt_is_left_out_without_running_them_all(passes, prompt_tokens):
    """Loading takes 30 J, a prompt 4 J in 500 ms, and a new token 0.25 J in 20 ms."""
    prompts = 1 if prompt_tokens else 0
    asked = []

    def call(mode, passes):
        asked.append(passes)
        return Results(Output("", energy_j=30 + passes * prompts * 4), {})

    numbers = {"passes": passes, "other_ms": passes * prompts * 500, "all_tokens_ms": passes * 64 * 20}
    numbers |= {"load_ms": 1, "token_ms": 19, "pass_ms": 1, "pass_cpu_ms": 1}
    arrays = {name: np.array([number], float) for name, number in numbers.items()}
    harness = SimpleNamespace(call=call, read=lambda output: Results(output, arrays))
    trial = SimpleNamespace(details={"threads_used": "1"}, warnings=[])
    timing = Timing(trial, harness, Work(prompt_tokens, 64), SimpleNamespace(check=lambda _: None))
    metrics = timing.metrics(Output("", energy_j=30 + passes * (prompts * 4 + 64 * 0.25)))
    assert (metrics["token_mj"], metrics["decode_tokens_per_s"]) == pytest.approx((250, 50))
    assert max(asked) <= 5 and not trial.warnings
