name: mobilenets
description: MobileNet v1 and v2 image classification in OpenCL or on LiteRT or Arm NN, checked against the host
deps:
  opencl: {tags: [opencl], when: "runtime == 'opencl'"}
  litert: {tags: [runtime, litert], when: "runtime == 'litert'"}
  armnn: {tags: [runtime, armnn], when: "runtime == 'armnn'"}
  litert_reference: {tags: [reference, litert], when: "runtime != 'opencl'", on_host: true, recommended: true}
  weights:
    tags: [weights, mobilenet, "v{version}", "multiplier-{multiplier}", "resolution-{resolution}"]
    optional: true
  images: {tags: [images, imagenet], optional: true}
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
    help: direct reads activations in place; gemm first unrolls and packs them into a matrix
  precision:
    default: fp32
    values: [fp32, fp16, mixed]
    only: true
    tune: false
    help: for opencl; mixed stores halves and computes in fp32
  batch_count:
    default: 1
    values: [all]
    pattern: 'all|[1-9]\d{0,8}'
    tune: false
    help: the batches that are scored, as a number or all
  skip_images: {default: 0, min: 0, tune: false, help: "left out from the start of the set, in which the classes take turns"}
  runtime:
    default: opencl
    values: [opencl, litert, armnn]
    only: true
    tune: false
    problem: false
    help: opencl is ckflow's own kernels; the others run the file in its own precision
  threads: {default: 0, min: 0, max: 1024, tune: false, help: for litert and armnn; 0 is one for each CPU}
  backend: {default: "", tune: false, help: "for armnn: CpuAcc, GpuAcc or CpuRef"}
hooks: hooks.py
metrics:
  latency_ms:
    unit: ms
    better: lower
    help: one batch, from the first launch to the end of softmax, with input and output on the device
  top1: {better: higher, optional: true, exact: true, help: the share of images whose class scored highest}
  top5: {better: higher, optional: true, exact: true, help: the share whose class was among the five highest}
  images: {optional: true, exact: true, help: the number scored}
  images_per_s: {unit: 1/s, better: higher}
  setup_s: {unit: s, better: lower, help: "from the process's start to the end of its first batch, with the kernels already compiled"}
  inferences_per_s: {unit: 1/s, better: higher, optional: true, help: "batches a second, on litert and armnn"}
  load_ms: {unit: ms, better: lower, optional: true, help: "reading the model until it is ready, on litert and armnn"}
  first_ms: {unit: ms, better: lower, optional: true, help: "the first batch, on litert and armnn"}
  inference_mj: {unit: mJ, better: lower, optional: true, help: "the energy of one batch, on litert and armnn"}
