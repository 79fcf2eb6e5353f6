description: OpenVINO's C library, with its CPU plug-in and its readers of .onnx and .tflite
tags: [runtime, openvino]
required_tag: runtime
where: both
detect: detect.py
choices:
  version: {default: "2026", pattern: '\d+(\.\d+)*', help: "Give a release, such as 2025.4.1, or its start for the newest of those."}
install: {wheel: "openvino=={version}.*", size: 60 MB}
help: The folder must hold libopenvino_c.so and the libraries that it loads, as openvino/libs in the Python wheel does.
