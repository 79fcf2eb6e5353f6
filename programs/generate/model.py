"""A language model in one or more GGUF files, as its headers describe it."""

import functools
import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ckflow.hooks import InputError, hash_file, hash_of

from .gguf_file import TYPES, Header, Tensor, read_header

_PART = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf")
_BYTES_PER_VALUE = {name: size / values for name, values, size in TYPES.values()}
#: A type with a smaller share of the weights is left out of the quantisation's name.
_NAMED_SHARE = 0.01


@dataclass(frozen=True)
class Model:
    """A model's files, its first file's keys, and the tensors of them all."""

    parts: list[Path]
    values: dict[str, Any]
    tensors: list[Tensor]

    @property
    def name(self) -> str:
        return self.parts[0].name

    @property
    def architecture(self) -> str:
        return str(self.values.get("general.architecture", ""))

    @property
    def layers(self) -> int:
        return self.number("block_count")

    @property
    def has_attention(self) -> bool:
        """False for a purely recurrent model, such as Mamba."""
        return self.number("attention.head_count") > 0

    def number(self, key: str) -> int:
        """One of the architecture's sizes, or their mean if each layer has its own. 0 if the file has none."""
        value = self.values.get(f"{self.architecture}.{key}")
        if isinstance(value, list) and value:
            value = sum(value) / len(value)
        return math.ceil(value) if isinstance(value, int | float) and math.isfinite(value) else 0

    def content_hash(self) -> str:
        return hash_of([hash_file(part) for part in self.parts])

    def weight_types(self) -> Counter[str]:
        """How many values the matrices have of each type. Vectors are f32 in any model."""
        counts: Counter[str] = Counter()
        for tensor in self.tensors:
            if len(tensor.shape) > 1:
                counts[tensor.type] += math.prod(tensor.shape)
        return counts

    def quantisation(self) -> str:
        """The types of the weights, the commonest first, such as q4_k+q6_k."""
        counts = self.weight_types()
        return "+".join(name for name, count in counts.most_common() if count >= _NAMED_SHARE * counts.total())

    def bits_per_weight(self) -> float:
        count = sum(math.prod(tensor.shape) for tensor in self.tensors)
        return round(8 * self._tensor_bytes() / max(count, 1), 2)

    def weight_bytes(self) -> int:
        """Those that must stay in memory. Of a table that only looks tokens up, a run reads just a few rows."""
        names = {tensor.name for tensor in self.tensors}
        tables = {"per_layer_token_embd.weight"}
        if "output.weight" in names:
            tables.add("token_embd.weight")
        return self._tensor_bytes() - sum(tensor.bytes for tensor in self.tensors if tensor.name in tables)

    def cache_bytes(self, tokens: int, cache_type: str) -> int:
        """The least that the keys and values of some tokens take."""
        if not self.has_attention:
            return 0
        heads = self.number("attention.head_count")
        head_size = self.number("embedding_length") // heads
        pair = sum(self.number(f"attention.{kind}_length") or head_size for kind in ("key", "value"))
        width = self.number("attention.kv_lora_rank") or pair * (self.number("attention.head_count_kv") or heads)
        layers = self.layers - self.number("attention.shared_kv_layers")
        layers //= self.number("full_attention_interval") or 1
        tokens = min(tokens, self.number("attention.sliding_window") or tokens)
        return int(layers * tokens * width * _BYTES_PER_VALUE[cache_type])

    def batch_bytes(self, batch_size: int, *, outputs: int, attended_tokens: int) -> int:
        """The least that a batch needs for its activations, its logits and any whole matrices of attention."""
        width = 2 * self.number("embedding_length") + 2 * self.number("feed_forward_length")
        attention = self.number("attention.head_count") * attended_tokens
        vocabulary = self.values.get("tokenizer.ggml.tokens")
        logits = 2 * outputs * vocabulary if isinstance(vocabulary, int) else 0  # they are copied out once
        return 4 * (batch_size * max(width, attention) + logits)

    def _tensor_bytes(self) -> int:
        if all(tensor.bytes for tensor in self.tensors):
            return sum(tensor.bytes for tensor in self.tensors)
        return sum(part.stat().st_size for part in self.parts)


def read_model(path: Path) -> Model:
    """The model that starts in a file. Raises `InputError` unless it is whole, and of a kind that generates text."""
    first = _header(path)
    parts = _parts(path, first)
    tensors = list(first.tensors)
    for number, part in enumerate(parts[1:], start=1):
        header = _header(part)
        if _place(header) != (number, len(parts)):
            raise InputError(f"{part} is not part {number + 1} of {len(parts)}, whatever its name says.")
        tensors += header.tensors
    if first.values.get("split.tensors.count", len(tensors)) != len(tensors):
        raise InputError(f"the parts of {path} do not add up to its tensors.", "Take them all from one model.")
    model = Model(parts, first.values, tensors)
    _check_kind(model)
    return model


def _header(path: Path) -> Header:
    status = path.stat()
    return _header_of_version(path, status.st_size, status.st_ctime_ns)


@functools.lru_cache(maxsize=256)
def _header_of_version(path: Path, _size: int, _changed_ns: int) -> Header:
    return read_header(path)


def _place(header: Header) -> tuple[int, int]:
    """A file's number from 0, and the number of parts."""
    number, count = header.values.get("split.no", 0), header.values.get("split.count", 1)
    return (number, max(count, 1)) if isinstance(number, int) and isinstance(count, int) else (0, 1)


def _parts(path: Path, header: Header) -> list[Path]:
    number, count = _place(header)
    if count == 1:
        return [path]
    named = _PART.fullmatch(path.name)
    if not named or (int(named[2]), int(named[3])) != (number + 1, count):
        raise InputError(
            f"{path} is part {number + 1} of {count} of a model, and llama.cpp finds the others by its name.",
            f"Name the parts NAME-00001-of-{count:05}.gguf and so on, and give the first.",
        )
    parts = [path.with_name(f"{named[1]}-{place:05}-of-{count:05}.gguf") for place in range(1, count + 1)]
    if number:
        raise InputError(f"{path} is part {number + 1} of {count} of a model.", f"Give the first: {parts[0].name}")
    for part in parts:
        if not part.is_file():
            raise InputError(f"{path.name} is in {count} parts, and {part.name} is missing.", "Put all in one folder.")
    return parts


def _check_kind(model: Model) -> None:
    path, fix = model.parts[0], "Give a model that generates text."
    kind = model.values.get("general.type", "model")
    if kind in ("adapter", "mmproj", "imatrix") or model.architecture == "clip":
        raise InputError(f"{path} holds an addition to a model, of the type {kind}, and not a model.", fix)
    if not model.weight_types() or not model.architecture:
        raise InputError(f"{path} holds no model: it has no weights, or names no architecture.", fix)
    if model.number("pooling_type") > 0 or model.values.get(f"{model.architecture}.attention.causal") is False:
        raise InputError(f"{path} is no causal language model: it makes embeddings, or sees a whole text at once.", fix)
