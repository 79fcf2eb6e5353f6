name: mobilenet-v1
description: Google's 16 trained MobileNet v1 variants (Apache-2.0)
tags: [weights, mobilenet, v1, "multiplier-{multiplier}", "resolution-{resolution}"]
choices:
  multiplier: {default: 1.0, values: [0.25, 0.5, 0.75, 1.0], only: true}
  resolution: {default: 224, values: [128, 160, 192, 224], only: true}
install:
  # Google publishes no checksums. A point records the hash of the file that it used.
  url: "https://storage.googleapis.com/download.tensorflow.org/models/mobilenet_v1_2018_08_02/mobilenet_v1_{multiplier}_{resolution}.tgz"
  detected_by: mobilenet-weights
