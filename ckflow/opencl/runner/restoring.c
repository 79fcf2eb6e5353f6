/* Giving every timed pass the same inputs, where the launches change them.
 * Each pass of a burst has its own copy of a changed buffer, so all are filled before the clock starts,
 * and the burst still ends in one wait, as that of any other kernel does. */
#include "output.h"
#include "plan.h"

/* More copies would spread the wait over more passes, but push each other out of the caches. */
enum { MAX_COPIES = 32, MAX_COPIED_BYTES = 16 << 20, MAX_RESTORED = 256 };

static struct restored {
    handle original;
    /* The first is the plan's own buffer. */
    handle copies[MAX_COPIES];
    size_t bytes;
} restored[MAX_RESTORED];
static size_t restored_count, restored_bytes;

/* A kernel's argument that is a buffer. */
static struct binding {
    struct binding *next;
    handle kernel, memory;
    uint32_t index;
    /* For the bindings in `rebound`. */
    const struct restored *restored;
    struct binding *next_rebound;
} *bindings, *rebound;

void note_binding(handle kernel, uint32_t index, handle memory) {
    struct binding *binding = allocate(sizeof *binding);
    *binding = (struct binding){.next = bindings, .kernel = kernel, .memory = memory, .index = index};
    bindings = binding;
}

void restore_before_passes(handle memory, handle original, size_t bytes) {
    if (restored_count == MAX_RESTORED) bad_plan("too many buffers to restore");
    restored[restored_count++] = (struct restored){.original = original, .copies = {memory}, .bytes = bytes};
    restored_bytes += bytes;
}

void begin_restoring(const struct launch *sequence, size_t count) {
    rebound = NULL;
    for (const struct restored *one = restored; one < restored + restored_count; one++)
        for (struct binding *binding = bindings; binding; binding = binding->next) {
            if (binding->memory != one->copies[0]) continue;
            bool is_launched = false;
            for (size_t i = 0; i < count; i++) is_launched |= sequence[i].kernel == binding->kernel;
            if (!is_launched) continue;
            binding->restored = one;
            binding->next_rebound = rebound;
            rebound = binding;
        }
}

size_t longest_burst(size_t wanted) {
    if (!restored_count) return wanted;
    size_t most = MAX_COPIED_BYTES / restored_bytes;
    if (most > MAX_COPIES) most = MAX_COPIES;
    if (most < 1) most = 1;
    return wanted < most ? wanted : most;
}

bool restore_copies(size_t burst) {
    if (!restored_count) return true;
    for (size_t copy = burst; copy--;)
        for (struct restored *one = restored; one < restored + restored_count; one++) {
            int code = 0;
            handle *memory = &one->copies[copy];
            if (!*memory) *memory = cl.CreateBuffer(context, CL_MEM_READ_WRITE, one->bytes, NULL, &code);
            if (!code) code = cl.EnqueueCopyBuffer(queue, one->original, *memory, 0, 0, one->bytes, 0, NULL, NULL);
            if (!succeeded(code, "restoring a buffer")) return false;
        }
    return succeeded(cl.Finish(queue), "restoring a buffer");
}

bool use_copy(size_t copy) {
    for (const struct binding *binding = rebound; binding; binding = binding->next_rebound) {
        int code = cl.SetKernelArg(binding->kernel, binding->index, sizeof(handle), &binding->restored->copies[copy]);
        if (!succeeded(code, "setting a kernel's argument")) return false;
    }
    return true;
}

void end_restoring(void) {
    use_copy(0); /* a failure may have ended a burst half way */
    for (struct restored *one = restored; one < restored + restored_count; one++) {
        cl.ReleaseMemObject(one->original);
        for (size_t copy = 1; copy < MAX_COPIES; copy++)
            if (one->copies[copy]) cl.ReleaseMemObject(one->copies[copy]);
    }
    restored_count = restored_bytes = 0;
    rebound = NULL;
}
