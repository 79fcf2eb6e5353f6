/* The part of OpenCL 1.2 that the runner uses. Declared here so that it builds without CL headers. */
#ifndef API_H
#define API_H

#include <stddef.h>
#include <stdint.h>

typedef void *handle; /* any OpenCL object */

enum {
    CL_BUILD_PROGRAM_FAILURE = -11,
    CL_MEM_READ_WRITE = 1,
    CL_QUEUE_PROFILING_ENABLE = 2,
    CL_PLATFORM_VERSION = 0x0901,
    CL_PLATFORM_NAME = 0x0902,
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
    CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
    CL_DEVICE_MAX_WORK_ITEM_SIZES = 0x1005,
    CL_DEVICE_MAX_CLOCK_FREQUENCY = 0x100C,
    CL_DEVICE_ADDRESS_BITS = 0x100D,
    CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
    CL_DEVICE_GLOBAL_MEM_CACHE_SIZE = 0x101E,
    CL_DEVICE_GLOBAL_MEM_SIZE = 0x101F,
    CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
    CL_DEVICE_NAME = 0x102B,
    CL_DEVICE_VENDOR = 0x102C,
    CL_DRIVER_VERSION = 0x102D,
    CL_DEVICE_VERSION = 0x102F,
    CL_DEVICE_EXTENSIONS = 0x1030,
    CL_DEVICE_PLATFORM = 0x1031,
    CL_DEVICE_HOST_UNIFIED_MEMORY = 0x1035,
    CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT = 0x103A,
    CL_DEVICE_OPENCL_C_VERSION = 0x103D,
    CL_PROGRAM_BINARY_SIZES = 0x1165,
    CL_PROGRAM_BINARIES = 0x1166,
    CL_PROGRAM_KERNEL_NAMES = 0x1168,
    CL_PROGRAM_BUILD_LOG = 0x1183,
    CL_KERNEL_NUM_ARGS = 0x1191,
    CL_KERNEL_ARG_TYPE_NAME = 0x1198,
    CL_KERNEL_ARG_NAME = 0x119A,
    CL_KERNEL_WORK_GROUP_SIZE = 0x11B0,
    CL_KERNEL_LOCAL_MEM_SIZE = 0x11B2,
    CL_PROFILING_COMMAND_START = 0x1282,
    CL_PROFILING_COMMAND_END = 0x1283,
};

/* X(slot in an installable driver's dispatch table, result, name, parameters) */
#define API_FUNCTIONS(X)                                                                                     \
    X(1, int, GetPlatformInfo, (handle, uint32_t, size_t, void *, size_t *))                                 \
    X(2, int, GetDeviceIDs, (handle, uint64_t, uint32_t, handle *, uint32_t *))                              \
    X(3, int, GetDeviceInfo, (handle, uint32_t, size_t, void *, size_t *))                                   \
    X(4, handle, CreateContext, (const intptr_t *, uint32_t, const handle *, void *, void *, int *))         \
    X(9, handle, CreateCommandQueue, (handle, handle, uint64_t, int *))                                      \
    X(14, handle, CreateBuffer, (handle, uint64_t, size_t, void *, int *))                                   \
    X(18, int, ReleaseMemObject, (handle))                                                                   \
    X(26, handle, CreateProgramWithSource, (handle, uint32_t, const char **, const size_t *, int *))         \
    X(27, handle, CreateProgramWithBinary,                                                                   \
      (handle, uint32_t, const handle *, const size_t *, const unsigned char **, int *, int *))              \
    X(30, int, BuildProgram, (handle, uint32_t, const handle *, const char *, void *, void *))               \
    X(32, int, GetProgramInfo, (handle, uint32_t, size_t, void *, size_t *))                                 \
    X(33, int, GetProgramBuildInfo, (handle, handle, uint32_t, size_t, void *, size_t *))                    \
    X(34, handle, CreateKernel, (handle, const char *, int *))                                               \
    X(38, int, SetKernelArg, (handle, uint32_t, size_t, const void *))                                       \
    X(39, int, GetKernelInfo, (handle, uint32_t, size_t, void *, size_t *))                                  \
    X(40, int, GetKernelWorkGroupInfo, (handle, handle, uint32_t, size_t, void *, size_t *))                 \
    X(44, int, ReleaseEvent, (handle))                                                                       \
    X(45, int, GetEventProfilingInfo, (handle, uint32_t, size_t, void *, size_t *))                          \
    X(47, int, Finish, (handle))                                                                             \
    X(48, int, EnqueueReadBuffer, (handle, handle, uint32_t, size_t, size_t, void *, uint32_t, void *, void *)) \
    X(49, int, EnqueueWriteBuffer,                                                                           \
      (handle, handle, uint32_t, size_t, size_t, const void *, uint32_t, void *, void *))                    \
    X(50, int, EnqueueCopyBuffer, (handle, handle, handle, size_t, size_t, size_t, uint32_t, void *, void *)) \
    X(59, int, EnqueueNDRangeKernel,                                                                         \
      (handle, handle, uint32_t, const size_t *, const size_t *, const size_t *, uint32_t, void *, handle *))

enum { GET_KERNEL_ARG_INFO_SLOT = 101 };
typedef int (*kernel_arg_describer)(handle, uint32_t, uint32_t, size_t, void *, size_t *);

#define DECLARE(slot, result, name, parameters) result(*name) parameters;
extern struct api {
    API_FUNCTIONS(DECLARE)
    kernel_arg_describer GetKernelArgInfo; /* NULL where the library lacks it */
} cl;

enum { MAX_HANDLES = 64 };

/* Loads a loader or a vendor's driver, fills `cl`, and returns the number of platforms. */
unsigned load_opencl(const char *path, handle platforms[MAX_HANDLES]);
unsigned list_devices(handle platform, handle devices[MAX_HANDLES]);

#endif
