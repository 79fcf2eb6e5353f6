"""The library of neural networks and shared kernels that the bundled programs import.

Each folder is a *part*. A program's sources include every part that it imports, directly or through another part, so
an edit invalidates the points of those programs alone. Keep a part's imports to what it needs, import
other parts by their full names, and import nothing of ckflow but its public modules.

    graph       layers, and their reference in NumPy
    formats     reading and writing model files
    kernels     the matrix product, and what all OpenCL kernels share
    network     the OpenCL kernels of layers, and whole networks on a device
    tasks       inputs and accuracy
    mobilenets  the networks and images that the choices of the MobileNet programs stand for
    runtimes    the libraries that run a model file
    inference   measuring a model file on a runtime, and checking its outputs
    plugins     the public names for the author of a runtime, a format or a task

contracts.py has the tests that those must pass.
"""
