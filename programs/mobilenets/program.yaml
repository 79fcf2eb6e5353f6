name: mobilenets
description: MobileNet v1 and v2 image classification in OpenCL or on another runtime, checked against the host
deps:
  litert_reference: {tags: [reference, litert], when: "runtime != 'opencl'", on_host: true, recommended: true}
  weights:
    tags: [weights, mobilenet, "v{version}", "multiplier-{multiplier}", "resolution-{resolution}"]
    optional: true
    decides_scores: true
  images: {tags: [images, imagenet], optional: true, decides_scores: true}
choices:
  version: {default: 1, values: [1, 2], only: true, tune: false}
  multiplier: {default: 1.0, values: [0.25, 0.5, 0.75, 1.0], min: 0.1, max: 2, tune: false, help: scales the channels}
  resolution: {default: 224, values: [128, 160, 192, 224], min: 32, max: 512, tune: false, help: pixels a side}
  batch_size: {default: 1, values: [1, 2, 4, 8, 16, 32, 64], min: 1, max: 1024, tune: false}
  conv_method:
    default: direct
    values: [direct, gemm]
    only: true
    tune: false
    problem: false
    help: direct reads activations in place; gemm first unrolls and packs them into a matrix
  batch_count:
    default: 1
    values: [all]
    pattern: 'all|[1-9]\d{0,8}'
    tune: false
    help: the batches that are scored, as a number or all
  skip_images: {default: 0, min: 0, tune: false, help: "left out from the start of the set, in which the classes take turns"}
  runtime:
    default: opencl
    plugins: ckflow.runtimes
    only: true
    tune: false
    problem: false
    help: opencl is ckflow's own kernels; the others run the file in its own precision
  threads:
    default: 0
    min: 0
    max: 1024
    tune: false
    problem: false
    help: for a runtime that has threads; 0 is one for each CPU
  backend: {default: "", tune: false, problem: false, help: the runtime's back end}
  options: {default: "", tune: false, problem: false, help: "the runtime's own settings, as KEY:VALUE+KEY:VALUE"}
hooks: hooks.py
metrics:
  latency_ms:
    unit: ms
    better: lower
    help: one batch, to the end of softmax, with its input already in place
  top1: {better: higher, optional: true, exact: true, out_of: images, help: the share of images whose class scored highest}
  top5: {better: higher, optional: true, exact: true, out_of: images, help: the share whose class was among the five highest}
  images: {optional: true, exact: true, help: the number scored}
  images_per_s: {unit: 1/s, better: higher}
  setup_s:
    unit: s
    better: lower
    help: on opencl, from the process's start to the end of its first batch; otherwise load_ms plus first_ms
  inferences_per_s: {unit: 1/s, better: higher, help: batches a second}
  load_ms: {unit: ms, better: lower, help: making the model ready to run}
  first_ms: {unit: ms, better: lower, help: the first batch}
  inference_mj: {unit: mJ, better: lower, optional: true, help: "the energy of one batch, where there are sensors"}
