"""The runtimes that run a model file: LiteRT, ONNX Runtime, Arm NN and ckflow's own OpenCL kernels."""
