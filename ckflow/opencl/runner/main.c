/* Lists an OpenCL library's devices, or executes a plan on one of them.
 *   runner devices LIBRARY
 *   runner plan LIBRARY PLATFORM DEVICE PLAN [DATA_FILE]...
 */
#include "output.h"
#include "plan.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LISTING_SECONDS = 20 };

static char text[1 << 16];

static const char *device_text(handle device, uint32_t query) {
    text[0] = 0;
    cl.GetDeviceInfo(device, query, sizeof text - 1, text, NULL);
    return text;
}

static double device_number(handle device, uint32_t query) {
    uint64_t value = 0; /* every target is little-endian, so narrower answers land correctly */
    cl.GetDeviceInfo(device, query, sizeof value, &value, NULL);
    return (double)value;
}

static void describe(handle platform, handle device, unsigned platform_index, unsigned device_index) {
    size_t items[16] = {0};
    cl.GetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof items, items, NULL);
    begin_record("device");
    list_field("index", (double[]){platform_index, device_index}, 2);
    text[0] = 0;
    cl.GetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof text - 1, text, NULL);
    text_field("platform", text);
    text_field("name", device_text(device, CL_DEVICE_NAME));
    text_field("vendor", device_text(device, CL_DEVICE_VENDOR));
    text_field("version", device_text(device, CL_DEVICE_VERSION));
    text_field("driver", device_text(device, CL_DRIVER_VERSION));
    text_field("c_version", device_text(device, CL_DEVICE_OPENCL_C_VERSION));
    text_field("extensions", device_text(device, CL_DEVICE_EXTENSIONS));
    number_field("type", device_number(device, CL_DEVICE_TYPE));
    number_field("compute_units", device_number(device, CL_DEVICE_MAX_COMPUTE_UNITS));
    number_field("reported_mhz", device_number(device, CL_DEVICE_MAX_CLOCK_FREQUENCY));
    number_field("address_bits", device_number(device, CL_DEVICE_ADDRESS_BITS));
    number_field("unified_memory", device_number(device, CL_DEVICE_HOST_UNIFIED_MEMORY));
    number_field("global_memory_bytes", device_number(device, CL_DEVICE_GLOBAL_MEM_SIZE));
    number_field("max_buffer_bytes", device_number(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
    number_field("cache_bytes", device_number(device, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE));
    number_field("local_memory_bytes", device_number(device, CL_DEVICE_LOCAL_MEM_SIZE));
    number_field("max_work_group_size", device_number(device, CL_DEVICE_MAX_WORK_GROUP_SIZE));
    number_field("float_vector_width", device_number(device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT));
    list_field("max_work_item_sizes", (double[]){items[0], items[1], items[2]}, 3);
    end_record();
}

int main(int argc, char **argv) {
    int listing = argc == 3 && !strcmp(argv[1], "devices");
    if (!listing && (argc < 6 || strcmp(argv[1], "plan")))
        die("usage: runner devices LIBRARY | plan LIBRARY PLATFORM DEVICE PLAN [DATA_FILE]...");
    double started_ms = now_ms();
    open_results();
    spread_cpu_threads();
    alarm(LISTING_SECONDS);
    handle platforms[MAX_HANDLES], devices[MAX_HANDLES];
    unsigned platform_count = load_opencl(argv[2], platforms);
    if (listing) {
        for (unsigned p = 0; p < platform_count; p++)
            for (unsigned d = 0, count = list_devices(platforms[p], devices); d < count; d++)
                describe(platforms[p], devices[d], p, d);
    } else {
        unsigned p = (unsigned)atoi(argv[3]), d = (unsigned)atoi(argv[4]);
        if (p >= platform_count || d >= list_devices(platforms[p], devices)) die("no device %u:%u", p, d);
        alarm(0);
        execute_plan(devices[d], argv[5], argv + 6, (size_t)argc - 6, started_ms);
    }
    _exit(0); /* some drivers crash or hang in their exit handlers */
}
