name: "mine"
description: Adds up an array of floats, to show what compiler flags do to a simple loop
deps:
  compiler: {tags: [compiler, lang-c]}
choices:
  size: {default: 100000, values: [1000, 100000, 10000000], min: 1, max: 1000000000, tune: false, help: elements}
  opt: {default: -O2, values: [-O0, -O1, -O2, -O3, -Os]}
  extra: {default: "", values: ["", -ffast-math, -ffast-math -funroll-loops], help: further flags}
build:
  sources: [main.c]
  flags: ["{opt}", "{extra}"]
run:
  command: ["{binary}", "{size}"]
  timeout: 60
metrics:
  rate: {unit: MB/s, better: higher, pattern: 'rate: (\S+)'}
