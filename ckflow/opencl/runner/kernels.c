/* Preparing kernels and launching them. */
#include "output.h"
#include "plan.h"

#include <string.h>

enum { MAX_SEQUENCE = 4096 };

static struct launch launches[MAX_OBJECTS];

/* The most work-items that a kernel's work-group may have. NVIDIA's driver can say 256 for a kernel that runs with
 * more. Its compiler fits a kernel to the work-group that the source requires, so then only the device is a limit. */
static size_t item_limit(const struct program *program, handle kernel, bool may_shrink) {
    size_t limit = 0;
    char vendor[256] = "";
    cl.GetDeviceInfo(device, CL_DEVICE_VENDOR, sizeof vendor - 1, vendor, NULL);
    if (!may_shrink && strstr(vendor, "NVIDIA") && strstr(program->source, "reqd_work_group_size"))
        cl.GetDeviceInfo(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof limit, &limit, NULL);
    else
        cl.GetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit, &limit, NULL);
    return limit;
}

/* Shrinks a default work-group to the built kernel's limits; one that was asked for is refused instead. */
static bool fit_work_group(const struct program *program, struct launch *launch, bool may_shrink) {
    size_t limit = item_limit(program, launch->kernel, may_shrink), items[16] = {0}, *local = launch->local;
    uint64_t needed = 0, available = 0;
    cl.GetKernelWorkGroupInfo(launch->kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof needed, &needed, NULL);
    cl.GetDeviceInfo(device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof available, &available, NULL);
    cl.GetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof items, items, NULL);
    /* NVIDIA's target sm_90a has more than the driver reports, and a kernel that needs too much does not build. */
    if (needed > available && !strstr(program->source, "\".target sm_90a\""))
        return report_failure("unsupported", "the kernel needs more local memory than the device has", "");
    for (;;) {
        int widest = 0, over = -1;
        for (int d = 0; d < 3; d++) {
            if (local[d] > local[widest]) widest = d;
            if (local[d] > items[d]) over = d;
        }
        if (over < 0 && (uint64_t)local[0] * local[1] * local[2] <= limit) return true;
        int axis = over < 0 ? widest : over;
        if (!may_shrink || local[axis] == 1) break;
        local[axis] /= 2;
    }
    char message[200];
    snprintf(message, sizeof message,
             "a work-group of %zux%zux%zu exceeds this kernel's limit of %zu items (at most %zux%zux%zu)",
             local[0], local[1], local[2], limit, items[0], items[1], items[2]);
    return report_failure("unsupported", message, "");
}

bool kernel_step(void) {
    size_t id = number_below(MAX_OBJECTS);
    struct program *program = named_program();
    /* Programs are built on first use, so that a failure belongs to the case that needed it. */
    if (!build_program(program, true)) return false;
    int code;
    const char *name = word();
    struct launch launch = {.kernel = cl.CreateKernel(program->built, name, &code)};
    if (!succeeded(code, "creating a kernel")) return false;
    bool may_shrink = number_below(2);
    for (int d = 0; d < 3; d++) {
        launch.global[d] = number_below(1u << 31);
        launch.local[d] = number_below(1u << 20);
        if (!launch.global[d] || !launch.local[d]) bad_plan("a work size is zero");
    }
    if (!fit_work_group(program, &launch, may_shrink)) return false;
    for (int d = 0; d < 3; d++)
        launch.global[d] = (launch.global[d] + launch.local[d] - 1) / launch.local[d] * launch.local[d];
    static struct forms_taken forms;
    if (!set_arguments(program, launch.kernel, name, &forms)) return false;
    launches[id] = launch;
    begin_record("kernel");
    number_field("id", (double)id);
    list_field("local", (double[]){launch.local[0], launch.local[1], launch.local[2]}, 3);
    list_field("forms", forms.positions, forms.count);
    end_record();
    return true;
}

size_t read_launches(struct launch **sequence) {
    static struct launch chosen[MAX_SEQUENCE];
    size_t count = 0;
    do {
        if (count == MAX_SEQUENCE) bad_plan("too many launches");
        chosen[count] = launches[number_below(MAX_OBJECTS)];
        if (!chosen[count++].kernel) bad_plan("no such kernel");
    } while (more_words());
    *sequence = chosen;
    return count;
}

bool enqueue(handle onto, const struct launch *sequence, size_t count, handle *events) {
    for (size_t i = 0; i < count; i++) {
        int code = cl.EnqueueNDRangeKernel(onto, sequence[i].kernel, 3, NULL, sequence[i].global,
                                           sequence[i].local, 0, NULL, events ? &events[i] : NULL);
        if (!succeeded(code, "launching a kernel")) return false;
    }
    return true;
}
