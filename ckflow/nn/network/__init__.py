"""The OpenCL kernels of layers, and whole networks on a device. Any edit to a .cl file drops winners."""
