"""From the choices of a point to the work that it does."""

import os
from dataclasses import dataclass, fields
from pathlib import Path

from ckflow.hooks import Config, InputError, Setting

from .model import Model

FLOAT_TYPES = ("f32", "f16", "bf16")


@dataclass(frozen=True)
class Work:
    """What the harness is told. A choice that was dropped for having no effect has its plainest value."""

    prompt_tokens: int = 0
    new_tokens: int = 0
    filled_tokens: int = 0
    threads: int = 0
    batch_size: int = 512
    cache_type: str = "f16"
    flash_attention: bool = False
    gpu_layers: int = 0
    #: The tokens of a chunk whose perplexity is measured.
    context: int = 0
    chunks: int = 0

    @classmethod
    def of(cls, choices: Config) -> "Work":
        given = {field.name: choices[field.name] for field in fields(cls) if field.name in choices}
        return cls(**given)  # type: ignore[arg-type]

    @property
    def pass_tokens(self) -> int:
        """How many tokens the context holds after a timed pass."""
        return self.filled_tokens + self.prompt_tokens + self.new_tokens

    @property
    def longest_input(self) -> int:
        """The most tokens that are ever there to be split into batches."""
        return max(self.filled_tokens, self.prompt_tokens, self.context, 1)

    def check_fits(self, model: Model) -> None:
        """Refuse more tokens than the model was trained to hold."""
        most = model.number("context_length")
        if most and self.pass_tokens > most:
            raise InputError(
                f"filled_tokens, prompt_tokens and new_tokens add up to {self.pass_tokens:,}, "
                f"and the context of {model.name} holds {most:,}.",
                "Ask for fewer tokens.",
            )
        if most and self.context > most:
            raise InputError(f"context is {self.context:,}, and that of {model.name} holds {most:,} tokens.")

    def memory_bytes(self, model: Model) -> int:
        """The least memory that the largest of its processes needs. Layers on a GPU count: on a board they share it."""
        tokens = max(self.pass_tokens, self.context)
        batch_size = min(self.batch_size, self.longest_input)
        total = model.weight_bytes() + model.cache_bytes(tokens, self.cache_type)
        total += model.batch_bytes(
            batch_size,
            outputs=max(min(batch_size, self.context // 2), 1),
            attended_tokens=0 if self.flash_attention else tokens,
        )
        return total


def file_of(setting: Setting, choice: str) -> Path:
    """The host's path of the file that a choice names."""
    name = str(setting.choices[choice])
    path = setting.inputs.get(os.path.normpath(name), Path(name))
    if not os.path.isfile(path):  # noqa: PTH113 - a value may be too long for Path
        raise InputError(f"{choice} is {name[:200]}, but there is no such file.")
    return path.absolute()
