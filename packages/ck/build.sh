# Runs a CK package's own script, with the variables that CK would give it for gcc or clang.
# detect.py puts $script and $library before this text. ckflow sets $SOURCE, $PREFIX, and $CC or $CXX.
set -e
# The scripts quote no path, and may write beside themselves. So they get a copy, in a folder with a plain name.
work=$(mktemp -d /tmp/ckflow-package.XXXXXX)
trap 'rm -rf "$work"' EXIT
export PACKAGE_DIR="$work/package" INSTALL_DIR="$work/install"
export ORIGINAL_PACKAGE_DIR="$PACKAGE_DIR"
mkdir "$PACKAGE_DIR" "$INSTALL_DIR"
cp -R "$SOURCE/." "$PACKAGE_DIR"

export CK_CC="${CC:-$CXX -x c}" CK_CXX="${CXX:-$CC -x c++}"
archiver=$("${CC:-$CXX}" -print-prog-name=ar)
export CK_AR="$archiver" CK_LB="$archiver rcs" CK_LB_OUTPUT=
# Newer compilers refuse what was only warned of when these libraries were written.
export CK_COMPILER_FLAGS_OBLIGATORY="-Wno-implicit-function-declaration -Wno-implicit-int -Wno-int-conversion"
export CK_OPT_SPEED=-O3 CK_OPT_SPEED_SAFE=-O2 CK_OPT_SIZE=-Os CK_OPT_UNWIND=
export CK_FLAGS_CREATE_OBJ=-c CK_FLAGS_CREATE_ASM=-S CK_FLAGS_OUTPUT="-o "
export CK_FLAGS_STATIC_LIB=-fPIC CK_FLAGS_STATIC_BIN="-static -fPIC" CK_FLAGS_DLL="-shared -fPIC"
export CK_FLAG_PREFIX_INCLUDE=-I CK_FLAG_PREFIX_LIB_DIR=-L CK_FLAG_PREFIX_VAR=-D
export CK_OBJ_EXT=.o CK_LIB_EXT=.a CK_DLL_EXT=.so CK_ASM_EXT=.s CK_EXE_EXT=.out CK_MAKE=make
export CK_EXTRA_LIB_M=-lm CK_EXTRA_LIB_DL=-ldl CK_EXTRA_LIB_Z=-lz
export CK_COMPILER_FLAG_OPENMP=-fopenmp CK_COMPILER_FLAG_CPP11=-std=c++11 CK_COMPILER_FLAG_PTHREAD_LIB=-lpthread
export CK_HOST_CPU_NUMBER_OF_PROCESSORS=1

(cd "$INSTALL_DIR" && bash "$PACKAGE_DIR/$script")
if [ ! -f "$INSTALL_DIR/$library" ]; then
  echo "$script did not make $library" >&2
  exit 1
fi
cp -R "$INSTALL_DIR/." "$PREFIX"
# Programs name the library by its tags alone, so they read its file's name from here.
echo "-l:${library##*/}" > "$PREFIX/link-flags"
mkdir -p "$PREFIX/lib"
[ -f "$PREFIX/lib/${library##*/}" ] || cp "$PREFIX/$library" "$PREFIX/lib"
