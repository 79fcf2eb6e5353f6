description: PoCL, an OpenCL driver for the CPU, with headers and a loader, from conda-forge
tags: [opencl, headers]
where: target
install: {conda: [pocl-cpu, binutils, opencl-headers, ocl-icd], detected_by: opencl, size: 140 MB}
