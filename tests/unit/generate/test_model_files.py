"""What generate makes of files and choices, with no llama.cpp."""

import contextlib
import random
from types import SimpleNamespace

import gguf
import msgspec
import numpy as np
import pytest

from ckflow.hooks import InputError, Output, Unsupported
from programs.generate import hooks
from programs.generate.gguf_file import TYPES, read_header
from programs.generate.hooks import select
from programs.generate.logits import logit_error
from programs.generate.model import read_model
from programs.generate.perplexity import text_of
from programs.generate.survey import record_survey
from programs.generate.work import Work
from tests.helpers.language_models import write_model
from tests.support import ROOT

DEFAULTS = {
    "model": "m.gguf", "prompt_tokens": 128, "new_tokens": 64, "filled_tokens": 0, "batch_size": 512, "task": "none",
    "cache_type": "f16", "flash_attention": True, "text": "", "context": 512, "chunks": 0, "check": True,
}  # fmt: skip


def test_the_types_and_tensors_are_those_of_the_gguf_library(tmp_path):
    for number, (name, *sizes) in TYPES.items():
        kind = gguf.GGMLQuantizationType(number)
        assert (name, *sizes) == (kind.name.lower(), *gguf.GGML_QUANT_SIZES[kind])
    path = write_model(tmp_path / "f16.gguf", "q5_1")
    ours = [(tensor.name, tensor.shape, tensor.bytes) for tensor in read_header(path).tensors]
    assert ours == [(tensor.name, tuple(tensor.shape), tensor.n_bytes) for tensor in gguf.GGUFReader(path).tensors]
    assert read_model(path).quantisation() == "q5_1"


def test_a_mixture_names_the_commonest_type_first(tmp_path):
    def add_halves(writer):
        writer.add_tensor("extra.weight", np.zeros((64, 64), "f2"))
        writer.add_tensor("router.weight", np.zeros((2, 64), "f4"))

    assert read_model(write_model(tmp_path / "m.gguf", "q4_0", edit=add_halves)).quantisation() == "q4_0+f16"


def test_any_cut_is_refused_and_any_damage_gives_a_model_or_a_clear_error(tmp_path):
    whole, chance = write_model(tmp_path / "m.gguf", "q4_0").read_bytes(), random.Random(0)
    for size in [*range(30), *chance.sample(range(7000), 60), len(whole) // 2, len(whole) - 32]:
        path = tmp_path / f"cut{size}.gguf"
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"cut short|empty|no GGUF"):
            read_model(path)
    for number in range(400):
        damaged = bytearray(whole)
        damaged[chance.choice([chance.randrange(600), chance.randrange(4000, 7000)])] = chance.randrange(256)
        path = tmp_path / f"damaged{number}.gguf"
        path.write_bytes(damaged)
        with contextlib.suppress(InputError):
            model = read_model(path)
            assert model.quantisation() and Work(8, 8).memory_bytes(model) >= 0


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"<!DOCTYPE html>", "no GGUF file: it starts with b'<!DOCTYPE"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"GGUF\0\0\0\3", "big-endian"),
        (b"GGUF\1\0\0\0", "version 1"),
        (b"GGUF\3\0\0\0" + b"\xff" * 16, "damaged: its header counts"),
        (b"GGUF\3\0\0\0" + bytes(16), "holds no model"),
    ],
)
def test_another_kind_of_file_is_named(tmp_path, content, said):
    (tmp_path / "m.gguf").write_bytes(content)
    with pytest.raises(InputError, match=said):
        read_model(tmp_path / "m.gguf")


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda writer: writer.add_pooling_type(gguf.PoolingType.MEAN), "embeddings"),
        (lambda writer: writer.add_causal_attention(False), "embeddings"),
        (lambda writer: writer.add_type("adapter"), "adapter"),
    ],
)
def test_a_model_that_cannot_generate_is_refused(tmp_path, edit, said):
    with pytest.raises(InputError, match=said):
        read_model(write_model(tmp_path / "m.gguf", edit=edit))


def test_a_model_in_parts_needs_them_all_and_is_named_by_the_first(tmp_path):
    whole = read_model(write_model(tmp_path / "whole.gguf"))
    write_model(tmp_path / "m.gguf", tensors_in_part=8)
    first, second, third = sorted(tmp_path.glob("m-*"))
    model = read_model(first)
    assert (model.parts, model.tensors) == ([first, second, third], whole.tensors)
    before = model.content_hash()
    third.write_bytes(third.read_bytes()[:-1] + b"x")
    assert read_model(first).content_hash() != before
    with pytest.raises(InputError, match=r"part 2 of 3(.|\n)*Give the first: m-00001-of-00003.gguf"):
        read_model(second)
    third.write_bytes(second.read_bytes())
    with pytest.raises(InputError, match="is not part 3 of 3"):
        read_model(first)
    third.unlink()
    with pytest.raises(InputError, match=r"m-00003-of-00003\.gguf is missing"):
        read_model(first)
    with pytest.raises(InputError, match="finds the others by its name"):
        read_model(first.rename(tmp_path / "renamed.gguf"))


def test_the_memory_counts_weights_and_cache(tmp_path):
    model = read_model(write_model(tmp_path / "m.gguf"))
    # Two layers, each with 32 keys and 32 values for a token.
    assert model.cache_bytes(100, "f16") == 2 * 64 * 100 * 2
    assert model.cache_bytes(100, "q8_0") == 2 * 2 * 100 * 34
    short, long = (Work(8, new, flash_attention=True).memory_bytes(model) for new in (8, 108))
    assert long - short == model.cache_bytes(100, "f16") and short > 4 * 90_000


def test_layers_on_a_gpu_still_need_the_boards_memory(tmp_path):
    model = read_model(write_model(tmp_path / "m.gguf"))
    assert Work(8, 8, gpu_layers=999).memory_bytes(model) == Work(8, 8).memory_bytes(model) > 4 * 90_000


def test_a_choice_without_its_task_is_dropped_with_a_note(monkeypatch):
    notes = []
    monkeypatch.setattr(hooks, "_note", notes.append)
    declared = msgspec.yaml.decode((ROOT / "programs/generate/program.yaml").read_bytes())["choices"]
    assert "values" not in declared["gpu_layers"], "tune would spend its budget on a GPU that may not be there"
    plain = select({name: declared[name]["default"] for name in DEFAULTS} | {"model": "m.gguf"})
    assert not {"text", "context", "chunks", "check"} & plain.keys() and not notes
    assert select(DEFAULTS | {"text": "t", "context": 4096, "chunks": 2}) == plain
    assert [note.split()[0] for note in notes] == ["text", "context", "chunks"]
    assert all("-s task=perplexity" in note for note in notes) and "-s filled_tokens=N" in notes[1]


@pytest.mark.parametrize("batch_size", [128, 512, 4096])
def test_the_batch_size_is_the_same_for_every_prompt(batch_size):
    for prompt_tokens in (0, 32, 512, 2048):
        chosen = select(DEFAULTS | {"batch_size": batch_size, "prompt_tokens": prompt_tokens})
        assert chosen["batch_size"] == batch_size


@pytest.mark.parametrize(
    ("flags", "built", "said"),
    [
        ("sse3 avx2 avx512bw", "SSE3", "is not built for AVX2 or AVX512,"),
        ("asimd asimddp i8mm", "NEON+DOTPROD", "is not built for MATMUL_INT8,"),
        ("asimd asimddp", "", "does not say whether it uses DOTPROD,"),
        ("avx2", "SSE3+AVX2", None),
        ("", "NEON", None),
    ],
)
def test_a_build_that_leaves_cpu_features_unused_is_a_warning(flags, built, said):
    trial = SimpleNamespace(details={}, warnings=[], cpu_flags=flags.split())
    log = "".join(f"ckflow-feature: {name}\n" for name in built.split("+") if name)
    record_survey(trial, SimpleNamespace(layers=2), Work(), Output(f"{log}ckflow-cpus: 1\n"))
    assert trial.details["cpu_features"] == (built or "unknown")
    assert [said in warning and "--path SRC" in warning for warning in trial.warnings] == ([True] if said else [])


def test_choices_that_cannot_work_together_are_refused():
    with pytest.raises(Unsupported, match="needs flash_attention=on"):
        select(DEFAULTS | {"cache_type": "q8_0", "flash_attention": False})
    with pytest.raises(InputError, match="needs a text"):
        select(DEFAULTS | {"task": "perplexity"})


def read_text(tmp_path, content):
    (tmp_path / "t.txt").write_bytes(content)
    return text_of(SimpleNamespace(choices={"text": str(tmp_path / "t.txt")}, inputs={}, note=print))


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_text_is_the_same_however_it_was_saved(tmp_path, mark, line_end):
    saved = mark + "café \\n\n\nend\n\n".replace("\n", line_end)
    assert read_text(tmp_path, saved.encode()) == "café \\n\n\nend\n"


@pytest.mark.parametrize("content", ["café".encode("latin-1"), "a".encode("utf-16-le"), "a".encode("utf-16"), b" "])
def test_a_text_that_cannot_be_read_for_sure_is_refused(tmp_path, content):
    with pytest.raises(InputError, match=r"UTF-8|no text"):
        read_text(tmp_path, content)


def test_the_error_of_logits_ignores_a_shift_and_no_missing_number():
    right = np.array([1, -1, 1, -1, -np.inf])
    assert logit_error(right + 5, right) == 0
    assert logit_error(right * 1.25, right) == 0.25
    assert logit_error(np.array([1, np.nan, 1, -1, -np.inf]), right) == logit_error(right[:4], right) == np.inf
