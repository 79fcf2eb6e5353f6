name: onnxruntime-reference
description: ONNX Runtime's Python API on this machine, against which the outputs of .onnx models are checked
tags: [reference, onnxruntime]
required_tag: reference
where: target
detect: detect.py
install: {pip: [onnxruntime], try_alone: true, size: 20 MB}
