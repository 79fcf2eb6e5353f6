#include "api.h"
#include "old_glibc.h"
#include "output.h"

#include <dlfcn.h>
#include <string.h>

struct api cl;

typedef int (*platform_lister)(uint32_t, handle *, uint32_t *);
typedef void *(*function_finder)(const char *);

static unsigned at_most(unsigned count) { return count < MAX_HANDLES ? count : MAX_HANDLES; }

unsigned load_opencl(const char *path, handle platforms[MAX_HANDLES]) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library) die("cannot load the OpenCL library: %s", dlerror());
    void (*enable)(void) = (void (*)(void))dlsym(library, "enableOpenCL"); /* Pixel phones */
    if (enable) enable();
    uint32_t count = 0;

    /* An installable driver is called through its dispatch table, so it needs no loader or .icd file. */
    function_finder find = (function_finder)dlsym(library, "clGetExtensionFunctionAddress");
    platform_lister list = find ? (platform_lister)find("clIcdGetPlatformIDsKHR") : NULL;
    if (list && list(MAX_HANDLES, platforms, &count) == 0 && count) {
        void **table = *(void ***)platforms[0];
#define FROM_TABLE(slot, result, name, parameters) cl.name = (result(*) parameters)table[slot];
        API_FUNCTIONS(FROM_TABLE)
        /* The table of a driver older than 1.2 ends before this slot. */
        char version[1024] = "";
        cl.GetPlatformInfo(platforms[0], CL_PLATFORM_VERSION, sizeof version - 1, version, NULL);
        if (strcmp(version, "OpenCL 1.2") >= 0)
            cl.GetKernelArgInfo = (kernel_arg_describer)table[GET_KERNEL_ARG_INFO_SLOT];
        return at_most(count);
    }

    function_finder pixel = (function_finder)dlsym(library, "loadOpenCLPointer");
#define LOOK_UP(name) (pixel ? pixel(name) : dlsym(library, name))
    list = (platform_lister)LOOK_UP("clGetPlatformIDs");
    if (!list || list(MAX_HANDLES, platforms, &count) != 0 || !count) die("it offers no OpenCL platform");
#define BY_NAME(slot, result, name, parameters)                                                              \
    if (!(cl.name = (result(*) parameters)LOOK_UP("cl" #name))) die("the library lacks cl" #name);
    API_FUNCTIONS(BY_NAME)
    cl.GetKernelArgInfo = (kernel_arg_describer)LOOK_UP("clGetKernelArgInfo");
    return at_most(count);
}

unsigned list_devices(handle platform, handle devices[MAX_HANDLES]) {
    const uint64_t every_type = 0xFFFFFFFF;
    uint32_t count = 0;
    return cl.GetDeviceIDs(platform, every_type, MAX_HANDLES, devices, &count) == 0 ? at_most(count) : 0;
}
