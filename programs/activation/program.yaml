name: activation
description: An activation function over a tensor in OpenCL, checked against NumPy
deps:
  opencl: {tags: [opencl]}
choices:
  shape:
    default: 112x112x64
    pattern: '[1-9]\d{0,9}( ?[xX] ?[1-9]\d{0,9}){0,3}'
    tune: false
    help: WIDTHxHEIGHTxCHANNELS, or one length
  batch: {default: 1, values: [1, 4, 8], min: 1, max: 1000000, tune: false}
  function: {default: relu, values: [relu, relu6, leaky_relu, logistic, tanh], only: true, tune: false}
  precision:
    default: fp32
    values: [fp32, fp16, mixed]
    only: true
    tune: false
    help: mixed stores halves and computes in fp32
  vector_width: {default: auto, values: [1, 2, 4, 8, 16], only: true}
  work_group: {default: auto, values: [1, 16, 64, 256], min: 1, max: 65536}
  vectors: {default: auto, values: [1, 4, 16, 256], min: 1, max: 1000000, help: taken by each work-item}
tables:
  - {columns: [width, height, channels], set: {shape: "{width}x{height}x{channels}"}}
hooks: hooks.py
settings_version: 1  # raise it when a stored winner would mean something else, or no longer run
metrics:
  time_ms: {unit: ms, better: lower}
  gb_per_s: {unit: GB/s, better: higher, help: "bytes read and written; a small tensor measures a cache, not memory"}
