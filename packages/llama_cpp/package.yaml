name: llama-cpp
description: llama.cpp's libraries, back ends and headers, which run language models
tags: [llama-cpp]
where: both
detect: detect.py
choices:
  version: {default: "9222", pattern: '\d+', help: "Give a build number, such as 9222."}
install: {conda: ["llama.cpp =={version} cpu*"], size: 900 MB on disk}
help: >-
  The folder may be an install prefix, a conda environment or a CMake build with libllama.so, or else llama.cpp's
  source, which ckflow builds for the target.
