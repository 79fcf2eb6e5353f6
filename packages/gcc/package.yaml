description: gcc and g++ for this machine, from conda-forge
tags: [compiler, lang-c, lang-cpp, gcc, "for-{host}"]
install: {conda: [gcc, gxx], detected_by: compiler, size: 200 MB}
