description: Arm NN, which runs on the Arm Compute Library, with its TfLite parser, back ends and headers
tags: [runtime, armnn]
required_tag: runtime
where: both
detect: detect.py
help: >-
  The folder must hold libarmnn.so, libarmnnTfLiteParser.so and include/armnn. Arm's releases at
  github.com/ARM-software/armnn are for Linux and Android. Debian and Ubuntu have libarmnntfliteparser-dev and
  libarmnn-cpuacc-backend*, which docs/dependencies.md shows how to unpack.
