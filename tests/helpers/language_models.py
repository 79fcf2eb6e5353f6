"""A tiny Llama with seeded weights, written by the `gguf` library, and its forward pass in NumPy."""

import gguf
import numpy as np

WIDTH, HEADS, HEAD, HIDDEN, LAYERS, CONTEXT = 64, 2, 32, 128, 2, 256
TOKENS = ["<unk>", "<s>", "</s>", "▁", *(f"<0x{byte:02X}>" for byte in range(256))]
START, SPACE, FIRST_BYTE = 1, 3, 4


def weights(seed=0):
    random = np.random.default_rng(seed)

    def matrix(rows, columns, scale=1):
        return (scale * random.normal(size=(rows, columns)) / np.sqrt(columns)).astype("f4")

    ones = np.ones(WIDTH, "f4")
    made = {"token_embd": matrix(len(TOKENS), WIDTH, 8), "output_norm": ones, "output": matrix(len(TOKENS), WIDTH, 2)}
    shapes = {"attn_q": (WIDTH, WIDTH), "attn_k": (HEAD, WIDTH), "attn_v": (HEAD, WIDTH), "attn_output": (WIDTH, WIDTH)}
    shapes |= {"ffn_gate": (HIDDEN, WIDTH), "ffn_up": (HIDDEN, WIDTH), "ffn_down": (WIDTH, HIDDEN)}
    for layer in range(LAYERS):
        made |= {f"blk.{layer}.attn_norm": ones, f"blk.{layer}.ffn_norm": ones}
        made |= {f"blk.{layer}.{name}": matrix(*shape) for name, shape in shapes.items()}
    return made


def write_model(path, kind="f32", *, seed=0, architecture="llama", tensors_in_part=0, edit=lambda writer: None):
    """Its file_type always says f16, so that nothing can rely on that."""
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=tensors_in_part)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    types = gguf.TokenType
    writer.add_token_types([types.UNKNOWN, types.CONTROL, types.CONTROL, types.NORMAL, *[types.BYTE] * 256])
    edit(writer)
    for name, values in weights(seed).items():
        stored_as = gguf.GGMLQuantizationType[kind.upper() if values.ndim > 1 else "F32"]
        writer.add_tensor(f"{name}.weight", gguf.quantize(values, stored_as), raw_dtype=stored_as)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def tokenise(text):
    tokens = [START, SPACE]
    for byte in text.encode():
        tokens.append(SPACE if byte == ord(" ") else FIRST_BYTE + byte)
    return tokens


def logits(tokens, seed=0):
    """A row for each token. Both heads share one of keys and values."""
    made, count = weights(seed), len(tokens)
    turns = np.exp(1j * np.outer(np.arange(count), 10000 ** (-np.arange(0, HEAD, 2) / HEAD)))

    def normal(x):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5)

    def turned(x):
        return (np.ascontiguousarray(x).view(complex) * turns).view(float)

    x = made["token_embd"][tokens].astype(float)
    for layer in range(LAYERS):
        own = {name.split(".")[2]: values for name, values in made.items() if name.startswith(f"blk.{layer}.")}
        queries, keys, values = (normal(x) @ own[f"attn_{name}"].T for name in "qkv")
        heads = []
        for query in np.split(queries, HEADS, axis=1):
            shares = np.tril(np.exp(turned(query) @ turned(keys).T / np.sqrt(HEAD)))
            heads.append(shares / shares.sum(1, keepdims=True) @ values)
        x = x + np.hstack(heads) @ own["attn_output"].T
        gate, up = normal(x) @ own["ffn_gate"].T, normal(x) @ own["ffn_up"].T
        x = x + (gate / (1 + np.exp(-gate)) * up) @ own["ffn_down"].T
    return normal(x) @ made["output"].T


def losses(text, context, chunks):
    """Of each token that follows one in a chunk's second half."""
    found = []
    for chunk in np.reshape(tokenise(text)[: context * chunks], (chunks, context)):
        rows = logits([START, *chunk[1:]])
        found += [np.log(np.exp(rows[at]).sum()) - rows[at, chunk[at + 1]] for at in range(context // 2, context - 1)]
    return np.array(found)
