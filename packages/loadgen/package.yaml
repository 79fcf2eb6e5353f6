description: MLCommons' LoadGen, which drives MLPerf's scenarios. Its source is built for each target
tags: [loadgen]
where: both
detect: detect.py
install:
  sdist: mlcommons-loadgen==6.0.17
  sha256: a2e85d09e3cc0c606f89bfe1fbf97537c8b5b238ae0afbd923ad9c710fcf2ca8
  size: 80 kB
help: >-
  The folder must hold the source of LoadGen 5.0 or later: loadgen/ of MLCommons' inference repository, or the
  unpacked source package mlcommons-loadgen.
