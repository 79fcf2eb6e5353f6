/* The sampler runs a command and notes what its threads and children are doing, at intervals of their CPU time.
 * It adds records to a file, which ../sample_file.py reads. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A sample holds this much of the top of the stack. It is compared with the sample before in 64 blocks. */
enum { STACK_BYTES = 16384, BLOCK_BYTES = STACK_BYTES / 64 };

enum record_type { SAMPLE = 1, MAPPING, FORK, EXEC, BINARY, END_OF_RUN };

/* What the kernel agreed to give. */
struct sampling {
    bool sees_kernel, has_stacks;
    /* Whether the times of records are by CLOCK_MONOTONIC. Otherwise they only give an order. */
    bool has_clock;
    int error;
};

/* main.c */
__attribute__((noreturn)) void fail(const char *action, const char *what);

/* events.c */
struct sampling open_events(uint64_t period_ns, uint64_t register_mask);
void keep_period(uint32_t parent);
void wait_for_events(void);
void read_events(void);

/* records.c */
void start_records(const char *path, uint64_t register_mask, unsigned stack_pointer_at, uint32_t stride,
                   uint32_t limit);
void take_event(const void *event, struct sampling sampling);
void write_record(enum record_type type, const void *fields, size_t field_bytes, const void *rest, size_t rest_bytes);
void end_records(uint64_t period_ns, uint64_t user_us, uint64_t system_us, struct sampling sampling);

/* binaries.c */
void start_binaries(const char *folder);
uint32_t hold_binary(uint32_t pid, const char *path, int64_t mapped_ns);
void end_binaries(void);
