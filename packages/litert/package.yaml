description: LiteRT (TensorFlow Lite) with a Python that can import it, on the target
tags: [litert]
where: target
detect: detect.py
choices:
  version: {default: "2", pattern: '\d+(\.\d+)*', help: "Give a release, such as 2.4.1, or its start for the newest of those."}
install: {pip: ["ai-edge-litert=={version}.*"], also: [litert-runtime], size: 60 MB}
