"""The matrix product in OpenCL, and what all the bundled kernels share."""
