# Builds llama.cpp's libraries with CMake. source.py puts the user's options in "$@", and $build_number, before this.
# ckflow sets $SOURCE, $PREFIX, $CC, $CXX, $TARGET_ABI, $TARGET_CPU_FLAGS and $IS_CROSS.
set -e
fail() { echo "$1"; exit 1; }
has() { case " $TARGET_CPU_FLAGS " in *" $1 "*) ;; *) return 1 ;; esac; }
command -v cmake >/dev/null || fail "The machine that has $CXX has no cmake. Install it there."
unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS MAKEFLAGS
user_options=$(printf '%s\n' "$@" | sed 's/^-D//; s/[:=].*//')

cpu=-DGGML_NATIVE=ON
if [ -n "$IS_CROSS" ]; then
  processor=$TARGET_ABI cpu=-DGGML_NATIVE=OFF
  case $TARGET_ABI in
  aarch64)
    arch=armv8-a
    has asimddp && arch=armv8.2-a+dotprod
    has asimdhp && arch=armv8.2-a${arch#*-a}+fp16
    has i8mm && arch=$arch+i8mm
    has sve && arch=$arch+sve
    cpu="$cpu -DGGML_CPU_ARM_ARCH=$arch"
    ;;
  x86*)
    [ "$TARGET_ABI" = x86 ] && processor=i686
    for pair in SSE42:sse4_2 AVX:avx AVX2:avx2 BMI2:bmi2 FMA:fma F16C:f16c AVX_VNNI:avx_vnni AVX512:avx512bw \
      AVX512_VBMI:avx512vbmi AVX512_VNNI:avx512_vnni AVX512_BF16:avx512_bf16; do
      if has "${pair#*:}"; then cpu="$cpu -DGGML_${pair%:*}=ON"; else cpu="$cpu -DGGML_${pair%:*}=OFF"; fi
    done
    ;;
  arm*)
    if has neon && has vfpv4; then cpu="$cpu -DCMAKE_C_FLAGS=-mfpu=neon-vfpv4 -DCMAKE_CXX_FLAGS=-mfpu=neon-vfpv4"; fi
    ;;
  esac
  cpu="$cpu -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=$processor"
fi
# With this option ggml builds for every CPU, chooses when it runs, and refuses an architecture.
case $user_options in *GGML_CPU_ALL_VARIANTS*) cpu="$cpu -DGGML_NATIVE=OFF -DGGML_CPU_ARM_ARCH=" ;; esac

off=
for part in BUILD_COMMON BUILD_TESTS BUILD_TOOLS BUILD_EXAMPLES BUILD_SERVER BUILD_APP CURL OPENSSL; do
  off="$off -DLLAMA_$part=OFF"
done
# Of two values for one option, CMake takes the later.
cmake -S "$SOURCE" -B work -DCMAKE_BUILD_TYPE=Release -DGGML_CCACHE=OFF -DLLAMA_BUILD_NUMBER="$build_number" $off $cpu \
  "$@" -DBUILD_SHARED_LIBS=ON -DFETCHCONTENT_FULLY_DISCONNECTED=ON -DCMAKE_INSTALL_PREFIX="$PREFIX" \
  -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_INSTALL_RPATH='$ORIGIN' >configure.log 2>&1 || fail "$(cat configure.log)"
for name in $user_options; do
  if sed -n '/variables were not used/,$p' configure.log | grep -qx " *$name"; then
    fail "llama.cpp has no CMake option $name."
  fi
done
native='^(GGML_NATIVE:[A-Z]*=(on|1|true|yes|y)$|(CMAKE_C|GGML_)[A-Z_]*:[A-Z]*=(.*=)?native( |$))'
if [ -n "$IS_CROSS" ] && grep -Ei "$native" work/CMakeCache.txt; then
  fail "That would build for this machine's CPU, and not for the target's. Remove the option."
fi

# A compiler may need a gigabyte, which a board does not have for each core.
jobs=$(nproc)
gigabytes=$(awk '/^MemAvailable/ { print int($2 / 1000000) }' /proc/meminfo)
[ "${gigabytes:-1}" -ge "$jobs" ] || jobs=${gigabytes:-1}
[ "$jobs" -ge 1 ] || jobs=1
cmake --build work --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$jobs}"
cmake --install work
rm -rf work

# The target may lack a cross-compiler's own libraries, or have older ones.
if [ -n "$IS_CROSS" ]; then
  for name in libstdc++.so.6 libgcc_s.so.1 libgomp.so.1 libomp.so libomp.so.5 libc++_shared.so; do
    file=$("$CXX" -print-file-name=$name)
    if [ -f "$file" ]; then cp "$file" lib/; fi
  done
fi
