# gcc-12.2.0: source this file in sh or bash.
export CC=/usr/bin/gcc-12
