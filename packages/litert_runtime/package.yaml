name: litert-runtime
description: LiteRT's C library, libLiteRt.so, for a target with no Python
tags: [runtime, litert]
required_tag: runtime
where: both
detect: detect.py
choices:
  version: {default: 2.4.1, pattern: '\d+(\.\d+)*', help: "Give a release, such as 2.4.1, or its start for the newest of those."}
install: {wheel: "ai-edge-litert=={version}.*", size: 20 MB}
help: >-
  The folder must hold libLiteRt.so, which came with LiteRT 2. For Android, unzip the archive
  com.google.ai.edge.litert:litert from Google's Maven repository.
