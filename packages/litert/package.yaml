description: LiteRT (TensorFlow Lite) with a Python that can import it, on the target
tags: [litert]
where: target
detect: detect.py
install: {pip: [ai-edge-litert], size: 60 MB}
