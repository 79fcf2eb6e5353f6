"""Where OpenCL drivers, loaders and headers live on Linux and Android."""

from shlex import quote

from ckflow.detect import Search

_DRIVERS = """libnvidia-opencl.so.1 libmali.so* libmali-*.so libMali.so libGLES_mali.so egl/libGLES_mali.so
mali*/libmali.so mali*/*/libOpenCL.so libPVROCL.so libamdocl64.so intel-opencl/libigdrcl.so libpocl.so.?
libOpenCL_adreno.so libOpenCL-pixel.so libOpenCL-car.so liboclgrind-rt-icd.so"""
_LIBRARY_FOLDERS = """/usr/lib/*-linux-gnu* /usr/lib64 /usr/lib /usr/local/lib /usr/local/nvidia/lib64
/usr/lib/wsl/lib /opt/rocm/lib /vendor/lib64 /system/vendor/lib64 /system/lib64 /vendor/lib /system/vendor/lib
/system/lib"""
_FUNCTIONS = """
show() { [ -f "$2" ] && printf '%s\\t%s\\n' "$1" "$(readlink -f "$2")"; }
usual() { (IFS=:; for d in $LD_LIBRARY_PATH; do "$@" "$d"; done); for d in FOLDERS; do "$@" "$d"; done; }
named() { show driver "$2/$1"; }
icd() {
  [ -f "$1" ] || return
  read -r name < "$1"
  case $name in /*) show driver "$name";; *) usual named "$name";; esac
}
support() { show loader "$1/libOpenCL.so.1"; show loader "$1/libOpenCL.so"; show headers "$1/../include/CL/cl.h"; }
libraries() { for f in DRIVERS; do show driver "$f"; done; }
under() {
  case $1 in *.icd) icd "$1";; *) show driver "$1" && support "${1%/*}";; esac
  for f in "$1"/*.icd "$1"/etc/OpenCL/vendors/*.icd; do icd "$f"; done
  for d in "$1" "$1/lib" "$1/lib64"; do libraries "$d"; show library "$d/libOpenCL.so"; support "$d"; done
}
last_resort() { show library "$1/libOpenCL.so"; show library "$1/libOpenCL.so.1"; }
""".replace("FOLDERS", " ".join(_LIBRARY_FOLDERS.split())).replace(
    "DRIVERS", " ".join(f'"$1"/{name}' for name in _DRIVERS.split())
)
_USUAL_DRIVERS = """
for f in "${OCL_ICD_VENDORS:-/etc/OpenCL/vendors}"/*.icd; do icd "$f"; done
usual libraries; usual last_resort
"""
_USUAL_SUPPORT = """
usual support
for d in /usr/include /usr/local/include /usr/local/cuda/include; do show headers "$d/CL/cl.h"; done
"""


def find_files(search: Search) -> dict[str, list[str]]:
    """Real paths by kind: driver, loader, headers, and library (a libOpenCL, which may be a driver or a loader)."""
    script = _FUNCTIONS + "".join(f"under {quote(path)}\n" for path in search.paths)
    if search.everywhere:
        script += _USUAL_DRIVERS
    script += _USUAL_SUPPORT
    files: dict[str, list[str]] = {"driver": [], "library": [], "loader": [], "headers": []}
    for line in dict.fromkeys(search.output(script).splitlines()):
        kind, _, path = line.partition("\t")
        files.get(kind, []).append(path)
    return files
