description: Valgrind, which counts instructions where the hardware cannot
tags: [valgrind]
where: both
detect: detect.py
install: {conda: [valgrind], size: 70 MB}
help: "Debian and Ubuntu have it: sudo apt install valgrind"
