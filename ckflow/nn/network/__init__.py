"""The OpenCL kernels of layers, and whole networks on a device."""
