description: C and C++ compilers (gcc and clang), cross-compilers and the Android NDK included
tags: [compiler]
where: target
detect: detect.py
chosen_by: {lang-c: CC, lang-cpp: CXX}
