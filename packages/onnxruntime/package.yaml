description: ONNX Runtime's C library, for a target with no Python
tags: [runtime, onnxruntime]
required_tag: runtime
where: both
detect: detect.py
choices:
  version: {default: "1", pattern: '\d+(\.\d+)*', help: "Give a release, such as 1.22.0, or its start for the newest of those."}
install: {wheel: "onnxruntime=={version}.*", size: 20 MB}
help: >-
  PyPI's wheels hold the library from release 1.19.0 on.
  The folder must hold libonnxruntime.so, as ONNX Runtime's release archives do. For Android, unzip the archive
  com.microsoft.onnxruntime:onnxruntime-android from Maven Central.
