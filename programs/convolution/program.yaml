name: convolution
description: One layer of mobilenets, on generated data. `tune mobilenets` tunes its layers through this
deps:
  opencl: {tags: [opencl]}
choices:
  kind: {default: conv, values: [conv, depthwise], only: true, tune: false}
  input: {default: 14x14x512, pattern: '[1-9]\d{0,3}(x[1-9]\d{0,3}){2}', tune: false, help: ROWSxCOLUMNSxCHANNELS}
  channels: {default: 512, min: 1, max: 8192, tune: false, help: of the output; depthwise keeps those of its input}
  window: {default: 1, values: [1, 3], min: 1, max: 11, tune: false}
  stride: {default: 1, values: [1, 2], min: 1, max: 4, tune: false}
  depthwise_stride:
    default: 0
    values: [0, 1, 2]
    only: true
    tune: false
    help: if not 0, the input first goes through a 3x3 depthwise layer of this stride, fused as in a network
  images: {default: 1, min: 1, max: 1024, tune: false}
  conv_method: {default: direct, values: [direct, gemm], only: true, tune: false}
  precision:
    default: fp32
    values: [fp32, fp16, mixed]
    only: true
    tune: false
    help: mixed stores halves and computes in fp32
  # For a layer that is a matrix product, as in gemm:
  strategy: {default: auto, values: [native, reshaped_rhs_only, reshaped, local, tensor, wgmma], only: true}
  m0: {default: auto, min: 1, max: 16}
  n0: {default: auto, min: 1, max: 128}
  k0: {default: auto, min: 1, max: 128}
  v0: {default: auto, min: 1, max: 1024}
  h0: {default: auto, min: 1, max: 1024}
  interleave_lhs: {default: auto, min: 0, max: 1}
  interleave_rhs: {default: auto, min: 0, max: 1}
  transpose_rhs: {default: auto, min: 0, max: 1}
  split_k: {default: auto, min: 1, max: 64}
  row_tiles: {default: auto, min: 1, max: 65536}
  column_tiles: {default: auto, min: 1, max: 1}
  # For one that slides a window:
  y0: {default: auto, min: 1, max: 8, help: rows in a work-item}
  x0: {default: auto, min: 1, max: 16, help: pixels in a work-item}
  c0: {default: auto, min: 1, max: 64, help: channels in a work-item}
  # For both:
  lws_x: {default: auto, min: 1, max: 65536}
  lws_y: {default: auto, min: 1, max: 65536}
  lws_z: {default: auto, min: 1, max: 64}
hooks: hooks.py
settings_version: 1  # raise it when a stored winner would mean something else, or no longer run
metrics:
  time_ms: {unit: ms, better: lower}
  gflops: {unit: GFLOP/s, better: higher}
