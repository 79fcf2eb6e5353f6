"""The matrix product in OpenCL, and what all the bundled kernels share. Any edit to a .cl file drops winners."""
