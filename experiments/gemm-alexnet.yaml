description: The 15 matrix shapes of AlexNet in CK's Mali SGEMM table, with that table's columns
program: gemm
choices:
  shape: all
columns: [platform, device, clock, gflops, gflops_spread, gflops_runs, shape, precision, lws, uid]
max_time: 2
