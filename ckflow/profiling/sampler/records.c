/* Turns the kernel's records into the sampler's own, which are far fewer bytes to send to the host. */
#include "sampler.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Linux 3.16 began to tell an exec from a thread's change of name. Before that, new mappings just cover the old. */
enum { COMM_IS_EXEC = 1 << 13 };
enum { SLOTS = 256, MAX_REGISTERS = 64 };

static FILE *file;
static const char *file_path;
static unsigned register_count, stack_pointer_place;
static uint32_t stride, limit, to_skip, kept;
static uint64_t lost, threads;
static bool is_throttled;

/* The stack of the last sample that was written in each slot. A thread keeps to one slot. */
static struct stack {
    uint64_t address, size;
    char bytes[STACK_BYTES];
} *last_stacks[SLOTS];

void start_records(const char *path, uint64_t register_mask, unsigned stack_pointer_at, uint32_t one_in,
                   uint32_t most) {
    if (!(file = fopen(file_path = path, "abe"))) fail("write", path);
    register_count = (unsigned)__builtin_popcountll(register_mask);
    stack_pointer_place = stack_pointer_at;
    stride = one_in;
    limit = most;
    to_skip = (uint32_t)(drand48() * stride);
}

void write_record(enum record_type type, const void *fields, size_t field_bytes, const void *rest, size_t rest_bytes) {
    uint32_t header[] = {type, (uint32_t)(field_bytes + rest_bytes)};
    fwrite(header, sizeof header, 1, file);
    fwrite(fields, field_bytes, 1, file);
    if (rest_bytes) fwrite(rest, rest_bytes, 1, file);
}

/* Of each `stride` samples, one at random stands for all. Returns how many this one stands for, which may be 0. */
static uint32_t weigh_sample(void) {
    static uint32_t place;
    uint32_t weight = place == to_skip ? stride : 0;
    if (++place == stride) {
        if (++kept % limit == 0) stride *= 2;
        place = 0;
        to_skip = (uint32_t)(drand48() * stride);
    }
    return weight;
}

struct sample {
    uint64_t time, ip;
    /* A bit for each block of the stack that is left out, because the slot's last stack had it, `shift` bytes on. */
    uint64_t same_blocks;
    int32_t shift;
    uint32_t pid, weight, stack_bytes;
    uint16_t slot, is_kernel, abi, register_count;
};

/* Copies the blocks that changed to `out`, and returns how many bytes those are. */
static size_t pack_stack(struct sample *sample, uint64_t address, const char *bytes, char *out) {
    struct stack **slot = &last_stacks[sample->slot];
    if (!*slot && !(*slot = calloc(1, sizeof **slot))) fail("allocate", "memory");
    struct stack *last = *slot;
    size_t packed = 0;
    for (size_t start = 0; start < sample->stack_bytes; start += BLOCK_BYTES) {
        size_t size = sample->stack_bytes - start < BLOCK_BYTES ? sample->stack_bytes - start : BLOCK_BYTES;
        uint64_t there = address + start - last->address;
        if (there < last->size && there + size <= last->size && !memcmp(bytes + start, last->bytes + there, size)) {
            sample->same_blocks |= 1ULL << start / BLOCK_BYTES;
            sample->shift = (int32_t)(address - last->address);
        } else {
            memcpy(out + packed, bytes + start, size);
            packed += size;
        }
    }
    last->address = address;
    last->size = sample->stack_bytes;
    memcpy(last->bytes, bytes, sample->stack_bytes);
    return packed;
}

/* The words are: ip, pid and tid, time; then the ABI, the registers, the room for the stack, that, and its size. */
static void take_sample(const struct perf_event_header *header, bool has_stacks) {
    static char rest[MAX_REGISTERS * sizeof(uint64_t) + STACK_BYTES];
    const uint64_t *word = (const uint64_t *)(header + 1);
    const uint32_t *ids = (const uint32_t *)(word + 1);
    struct sample sample = {
        .ip = word[0],
        .pid = ids[0],
        .time = word[2],
        .weight = weigh_sample(),
        .slot = (uint16_t)(ids[1] % SLOTS),
        .is_kernel = (header->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER,
        .abi = has_stacks ? (uint16_t)word[3] : 0,
    };
    if (!sample.weight) return;
    size_t rest_bytes = 0;
    if (sample.abi) {
        const uint64_t *registers = word + 4, *room = registers + register_count;
        sample.register_count = (uint16_t)register_count;
        sample.stack_bytes = *room ? (uint32_t)room[1 + *room / sizeof *room] : 0;
        memcpy(rest, registers, rest_bytes = register_count * sizeof *registers);
        rest_bytes += pack_stack(&sample, registers[stack_pointer_place], (const char *)(room + 1), rest + rest_bytes);
    }
    write_record(SAMPLE, &sample, sizeof sample, rest, rest_bytes);
}

void take_event(const void *event, struct sampling sampling) {
    const struct perf_event_header *header = event;
    const uint64_t *word = (const uint64_t *)(header + 1);
    const uint32_t *ids = (const uint32_t *)word;
    /* Each record but a sample ends with its time. */
    uint64_t time = ((const uint64_t *)event)[header->size / sizeof(uint64_t) - 1];
    if (header->type == PERF_RECORD_SAMPLE) {
        take_sample(header, sampling.has_stacks);
    } else if (header->type == PERF_RECORD_MMAP) {
        const char *path = (const char *)(word + 4);
        uint32_t binary = hold_binary(ids[0], path, sampling.has_clock ? (int64_t)time : 0);
        uint64_t fields[] = {time, ids[0], word[1], word[2], word[3], binary};
        write_record(MAPPING, fields, sizeof fields, path, strlen(path));
    } else if (header->type == PERF_RECORD_FORK) {
        /* The ids are of the new process, its parent, the new thread and its parent. */
        keep_period(ids[3]);
        uint64_t fields[] = {time, ids[0], ids[1]};
        if (ids[0] == ids[1]) threads++;
        else write_record(FORK, fields, sizeof fields, NULL, 0);
    } else if (header->type == PERF_RECORD_COMM && header->misc & COMM_IS_EXEC) {
        uint64_t fields[] = {time, ids[0]};
        write_record(EXEC, fields, sizeof fields, NULL, 0);
    } else if (header->type == PERF_RECORD_LOST) {
        lost += word[1];
    } else if (header->type == PERF_RECORD_THROTTLE) {
        is_throttled = true;
    }
}

void end_records(uint64_t period_ns, uint64_t user_us, uint64_t system_us, struct sampling sampling) {
    uint64_t fields[] = {period_ns, user_us, system_us, lost, is_throttled, sampling.sees_kernel, sampling.has_stacks,
                         threads};
    write_record(END_OF_RUN, fields, sizeof fields, NULL, 0);
    if (ferror(file) || fclose(file)) fail("write", file_path);
}
