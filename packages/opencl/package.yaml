description: OpenCL drivers whose devices can build and run a kernel, with the headers and loader beside them
tags: [opencl]
where: target
detect: detect.py
