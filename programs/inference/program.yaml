name: inference
description: Any model file, such as a .tflite or .onnx one, on any runtime, checked against the host
deps:
  # ScenarioTrial decides which runtimes have scenarios. Naming opencl only saves a build before its refusal.
  loadgen: {tags: [loadgen], when: "scenario != 'none' and runtime != 'opencl'"}
choices:
  model: {default: "", plugins: ckflow.formats, by_suffix: true, opens: true, tune: false, help: a model file}
  runtime:
    default: auto
    plugins: ckflow.runtimes
    tune: false
    problem: false
    help: auto is the usual one for the model's format
  threads: {default: 0, values: [1, 2, 4, 8], min: 0, max: 1024, help: 0 is one for each CPU that it may use}
  backend: {default: "", tune: false, problem: false, help: the runtime's back end or execution provider}
  options: {default: "", tune: false, problem: false, help: "the runtime's own settings, as KEY:VALUE+KEY:VALUE"}
  batch_size: {default: 1, values: [1, 2, 4, 8, 16, 32, 64], min: 1, max: 1024, tune: false}
  dims: {default: "", tune: false, help: "the sizes of open axes, such as height:224+width:224"}
  signature: {default: "", tune: false, help: which of a file's signatures to run; otherwise serving_default or the only one}
  inputs: {default: "", tune: false, help: "an .npz file with an array for each input; with a reference model, many samples or a folder of images"}
  check: {default: true, tune: false, help: "off skips the comparison with the host's outputs, and marks the point"}
  task: {default: none, values: [none], plugins: ckflow.tasks, only: true, tune: false, help: how to score the model}
  reference: {default: "", plugins: ckflow.formats, by_suffix: true, tune: false, help: a reference model to compare the outputs with}
  reference_runtime:
    default: auto
    plugins: ckflow.runtimes
    tune: false
    help: the runtime of that model
  reference_preprocess:
    default: same
    values: [same, mobilenets, torchvision, caffe, unit, raw]
    only: true
    tune: false
    help: how pixels are scaled for that model
  scenario:
    default: none
    values: [none, single_stream, multi_stream, offline]
    only: true
    tune: false
    problem: false
    help: one of MLPerf's scenarios, run by MLCommons' LoadGen
  min_duration_s: {default: 600, min: 1, max: 86400, tune: false, problem: false, help: "the least time of a scenario's test; less than the default is marked as short"}
hooks: hooks.py
metrics:
  latency_ms: {unit: ms, better: lower, tails: [p99], help: "one inference of a whole batch, with its input already in place"}
  images_per_s: {unit: 1/s, better: higher, optional: true, help: for a model whose one input is a batch of images}
  inferences_per_s: {unit: 1/s, better: higher}
  single_stream_ms: {unit: ms, better: lower, optional: true, help: "LoadGen's early-stopping estimate of the 90th percentile of a query"}
  multi_stream_ms: {unit: ms, better: lower, optional: true, help: "LoadGen's early-stopping estimate of the 99th percentile of a query of 8 samples"}
  samples_per_s: {unit: 1/s, better: higher, optional: true, help: LoadGen's rate in the scenario offline}
  plain_percentile_ms: {unit: ms, better: lower, optional: true, help: "the scenario's percentile, without early stopping's allowance"}
  mean_query_ms: {unit: ms, better: lower, optional: true, help: the mean of LoadGen's queries}
  load_ms: {unit: ms, better: lower, help: from starting to read the model until it is ready to run}
  first_ms: {unit: ms, better: lower, help: the first inference}
  peak_memory_mb: {unit: MB, better: lower, help: the largest resident size of the process}
  inference_mj: {unit: mJ, better: lower, optional: true, help: "the energy of one inference, where there are sensors"}
