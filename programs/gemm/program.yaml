name: gemm
description: C = alpha A B + beta C in OpenCL, for row-major matrices of any size, checked against NumPy
deps:
  opencl: {tags: [opencl]}
choices:
  shape:
    default: 256x168x2304
    values: [64x360x3024, 192x1600x728, 384x1728x168, 256x3456x168, 256x2304x168, 2304x256x168, 3456x256x168,
             1728x384x168, 1600x192x728, 360x64x3024, 256x168x3456, 384x168x1728, 192x728x1600, 64x3024x360,
             256x168x2304]
    pattern: '[1-9]\d{0,7}( ?[xX] ?[1-9]\d{0,7}){2,3}'
    tune: false
    help: MxNxK or MxNxKxBATCH, where A is M x K and B is K x N
  precision:
    default: fp32
    values: [fp32, fp16, mixed]
    only: true
    tune: false
    help: mixed stores halves and computes in fp32
  alpha: {default: 1.0, min: -1000, max: 1000, tune: false}
  beta: {default: 0.0, min: -1000, max: 1000, tune: false}
  strategy: {default: auto, values: [native, reshaped_rhs_only, reshaped, local, tensor, wgmma, blocked], only: true}
  m0: {default: auto, values: 1..8, min: 1, max: 16, help: rows of C in a work-item}
  n0: {default: auto, values: [2, 3, 4, 8, 16], min: 1, max: 128, help: columns of C in a work-item}
  k0: {default: auto, values: [2, 3, 4, 8, 16], min: 1, max: 1024, help: "terms added in one step; blocked: in one slice"}
  v0: {default: auto, values: [1, 2, 4, 8, 16], min: 1, max: 1024, help: blocks of A in a packed strip}
  h0: {default: auto, values: [1, 2, 4, 8, 16], min: 1, max: 1024, help: blocks of B in a packed strip}
  interleave_lhs: {default: auto, values: [0, 1], only: true}
  interleave_rhs: {default: auto, values: [0, 1], only: true}
  transpose_rhs: {default: auto, values: [0, 1], only: true}
  export_to_cl_image_rhs: {default: auto, values: [0, 1], only: true, help: 1 is unsupported}
  lws_x: {default: auto, values: [1, 2, 4, 8, 16], min: 1, max: 65536, help: the work-group along N}
  lws_y: {default: auto, values: [1, 2, 4, 8, 16], min: 1, max: 65536, help: the work-group along M}
  lws_z: {default: auto, values: [1, 2, 4], min: 1, max: 64, help: "local and tensor: the work-group along K"}
  split_k: {default: auto, values: [1, 2, 4, 8], min: 1, max: 64, help: "local, tensor and wgmma: work-groups that share K"}
  row_tiles: {default: auto, values: [1, 2, 4, 8, 16], min: 1, max: 65536, help: tiles that a work-item goes down}
  column_tiles: {default: auto, values: [1, 2, 4, 8], min: 1, max: 65536, help: "blocked: tiles that it goes across"}
# The Arm Compute Library's shape and config files. The last column of a config may be left out.
tables:
  - {columns: [M, N, K, B], set: {shape: "{M}x{N}x{K}x{B}"}}
  - {columns: [m0, n0, k0], set: {strategy: native}}
  - {columns: [M, N, K], set: {shape: "{M}x{N}x{K}"}}
  - {columns: [m0, n0, k0, h0, interleave_rhs, transpose_rhs], set: {strategy: reshaped_rhs_only}}
  - columns: [m0, n0, k0, h0, interleave_rhs, transpose_rhs, export_to_cl_image_rhs]
    set: {strategy: reshaped_rhs_only}
  - {columns: [m0, n0, k0, v0, h0, interleave_lhs, interleave_rhs, transpose_rhs], set: {strategy: reshaped}}
  - columns: [m0, n0, k0, v0, h0, interleave_lhs, interleave_rhs, transpose_rhs, export_to_cl_image_rhs]
    set: {strategy: reshaped}
hooks: hooks.py
settings_version: 1  # raise it when a stored winner would mean something else, or no longer run
metrics:
  gflops: {unit: GFLOP/s, better: higher, help: "2MNK over the time of the whole product, packing included"}
  kernel_gflops: {unit: GFLOP/s, better: higher, optional: true, help: the same for the multiply alone}
  time_ms: {unit: ms, better: lower, help: the whole product}
