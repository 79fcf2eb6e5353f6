name: litert-reference
description: LiteRT's Python API on this machine, against which the outputs of .tflite models are checked
tags: [reference, litert]
required_tag: reference
where: target
install: {pip: [ai-edge-litert], try_alone: true, detected_by: litert, size: 20 MB}
