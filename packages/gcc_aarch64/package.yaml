name: gcc-aarch64
description: gcc and g++ that cross-compile for 64-bit Arm Linux, from conda-forge
tags: [compiler, lang-c, lang-cpp, gcc, for-aarch64]
install: {conda: [gcc_impl_linux-aarch64, gxx_impl_linux-aarch64], detected_by: compiler, size: 200 MB}
