name: mobilenets-litert
description: The networks of mobilenets through LiteRT on the CPU, in fp32, checked against the host
deps:
  library: {tags: [litert]}
  weights:
    tags: [weights, mobilenet, "v{version}", "multiplier-{multiplier}", "resolution-{resolution}"]
    optional: true
    decides_scores: true
  images: {tags: [images, imagenet], optional: true, decides_scores: true}
choices:
  version: {default: 1, values: [1, 2], only: true, tune: false}
  multiplier: {default: 1.0, values: [0.25, 0.5, 0.75, 1.0], min: 0.1, max: 2, tune: false, help: scales the channels}
  resolution: {default: 224, values: [128, 160, 192, 224], min: 32, max: 512, tune: false, help: pixels a side}
  batch_size: {default: 1, values: [1, 2, 4, 8, 16, 32, 64], min: 1, max: 1024, tune: false}
  batch_count: {default: 1, values: [all], pattern: 'all|[1-9]\d{0,8}', tune: false, help: the batches that are scored}
  skip_images: {default: 0, min: 0, tune: false, help: "left out from the start of the set, in which the classes take turns"}
  threads: {default: 0, values: [1, 2, 4, 8], min: 0, max: 1024, help: 0 is one for each CPU that it may use}
run: {command: ["{python}", classify.py, "{model}", "{pixels}", "{batch_size}", "{threads}", time]}
hooks: hooks.py
metrics:
  latency_ms: {unit: ms, better: lower, help: "one batch, with its input already in place"}
  top1: {better: higher, optional: true, exact: true, out_of: images, help: the share of images whose class scored highest}
  top5: {better: higher, optional: true, exact: true, out_of: images, help: the share whose class was among the five highest}
  images: {optional: true, exact: true, help: the number scored}
  images_per_s: {unit: 1/s, better: higher}
  setup_s: {unit: s, better: lower, help: from loading the model to the end of its first batch}
