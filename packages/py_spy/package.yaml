name: py-spy
description: py-spy, which samples the frames of Python programs for --profile
tags: [py-spy]
where: both
detect: detect.py
choices:
  version: {default: "0.4", pattern: '\d+(\.\d+)*', help: "Give a release, such as 0.4.1, or its start for the newest of those."}
install: {wheel: "py-spy=={version}.*", size: 3 MB}
help: The folder must hold the program py-spy, as `pip install py-spy` or `cargo install py-spy` gives it.
