name: generate
description: A language model in a .gguf file on llama.cpp, checked against the host
deps:
  llama_cpp: {tags: [llama-cpp]}
  reference: {tags: [llama-cpp], on_host: true, when: check}
choices:
  model: {default: "", opens: [gguf], tune: false, problem: false, help: "a .gguf file, or the first of its parts"}
  prompt_tokens: {default: 128, values: [32, 128, 512, 2048], min: 0, max: 10000000, tune: false, help: the length of the prompt}
  new_tokens: {default: 64, min: 0, max: 100000, tune: false, help: how many tokens are generated after it}
  filled_tokens: {default: 0, min: 0, max: 10000000, tune: false, help: how many tokens the context holds before the prompt}
  threads: {default: 0, values: [1, 2, 4, 8], min: 0, max: 512, help: 0 is one for each CPU that it may use}
  batch_size: {default: 512, values: [32, 64, 128, 256, 512], min: 1, max: 65536, help: the most tokens that are evaluated at once}
  cache_type:
    default: f16
    values: [f16, bf16, f32, q8_0, q5_1, q5_0, q4_1, q4_0, iq4_nl]
    only: true
    tune: false
    problem: false
    help: the type of the cached keys and values
  flash_attention: {default: true, values: [true, false], help: a quantised cache needs it}
  gpu_layers: {default: 0, min: 0, max: 100000, help: "how many layers run on a GPU; 999 is all, and tune needs 0,999 to try it"}
  task: {default: none, values: [none, perplexity], only: true, tune: false, help: how to score the model}
  text: {default: "", tune: false, help: the text file whose perplexity is measured}
  context: {default: 512, min: 8, max: 10000000, tune: false, help: the tokens in each chunk of that text}
  chunks: {default: 0, min: 0, max: 1000000, tune: false, help: "how many chunks are scored; 0 is all"}
  check: {default: true, tune: false, help: "off skips the comparison with the host's logits, and marks the point"}
hooks: hooks.py
run: {timeout: 3600}
metrics:
  decode_tokens_per_s: {unit: 1/s, better: higher, optional: true, help: the new tokens over their time}
  prefill_tokens_per_s: {unit: 1/s, better: higher, optional: true, help: the prompt's tokens over their time}
  perplexity: {better: lower, exact: true, out_of: scored_tokens, optional: true, help: as llama-perplexity gives it}
  ttft_ms: {unit: ms, better: lower, optional: true, help: "from the prompt's tokens to the first new one, with the model loaded"}
  token_ms: {unit: ms, better: lower, optional: true, tails: [p99], same_work: false, help: each new token}
  load_ms: {unit: ms, better: lower, help: from starting to read the model until its context is ready}
  peak_memory_mb: {unit: MB, better: lower, help: "the largest resident size of the process, with the mapped model"}
  token_mj: {unit: mJ, better: lower, optional: true, help: "the energy of one new token, where there are sensors"}
  scored_tokens: {exact: true, checksum: false, optional: true, help: how many tokens the perplexity is of}
