/* Device buffers: filling, checking and saving them, a block at a time so that host memory stays small. */
#include "output.h"
#include "plan.h"

#include <string.h>

static struct buffer {
    handle memory;
    size_t bytes;
    /* Allocated after `bytes`, so that a write past the end can be seen. */
    size_t guard_bytes;
    bool in_case;
} buffers[MAX_OBJECTS];

enum { BLOCK = 1 << 20, BLOCK_ELEMENTS = BLOCK / 8 };
static char block[BLOCK], expected[BLOCK];

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static struct buffer *named_buffer(void) {
    struct buffer *buffer = &buffers[number_below(MAX_OBJECTS)];
    if (!buffer->memory) bad_plan("no such buffer");
    return buffer;
}

const handle *buffer_argument(void) { return &named_buffer()->memory; }

void release_case_buffers(void) {
    for (struct buffer *buffer = buffers; buffer < buffers + MAX_OBJECTS; buffer++)
        if (buffer->in_case) {
            if (buffer->memory) cl.ReleaseMemObject(buffer->memory);
            *buffer = (struct buffer){0};
        }
}

static bool write_block(const struct buffer *buffer, size_t at, size_t bytes) {
    int code = cl.EnqueueWriteBuffer(queue, buffer->memory, 1, at, bytes, block, 0, NULL, NULL);
    return succeeded(code, "writing a buffer");
}

static bool read_block(const struct buffer *buffer, size_t at, size_t bytes) {
    int code = cl.EnqueueReadBuffer(queue, buffer->memory, 1, at, bytes, block, 0, NULL, NULL);
    return succeeded(code, "reading a buffer");
}

/* Each buffer's guard zone differs, so a copy from one to another shows.
 * As floats of any size its contents are near 1, so adding to them or scaling them shows too. */
static void guard_pattern(const struct buffer *buffer, char *into) {
    uint32_t state = (uint32_t)(buffer - buffers);
    for (size_t i = 0; i < buffer->guard_bytes; i++) {
        state = state * 1664525u + 1013904223u;
        into[i] = (char)((buffer->bytes + i) % 2 ? 0x3F + (state >> 31) : state >> 24);
    }
}

bool buffer_step(bool in_case) {
    struct buffer *buffer = &buffers[number_below(MAX_OBJECTS)];
    if (buffer->memory) bad_plan("the buffer exists");
    int code;
    buffer->bytes = number_below(SIZE_MAX - BLOCK);
    buffer->guard_bytes = more_words() ? number_below(BLOCK + 1) : 0;
    buffer->in_case = in_case;
    buffer->memory = cl.CreateBuffer(context, CL_MEM_READ_WRITE, buffer->bytes + buffer->guard_bytes, NULL, &code);
    if (!succeeded(code, "allocating a buffer")) return false;
    guard_pattern(buffer, block);
    return !buffer->guard_bytes || write_block(buffer, buffer->bytes, buffer->guard_bytes);
}

bool guard_step(void) {
    const struct buffer *buffer = named_buffer();
    const char *message = rest_of_line();
    if (!buffer->guard_bytes) return true;
    if (!read_block(buffer, buffer->bytes, buffer->guard_bytes)) return false;
    guard_pattern(buffer, expected);
    return !memcmp(block, expected, buffer->guard_bytes) || report_failure("wrong_result", message, "");
}

/* A stretch of a data file that starts again when it runs out. */
struct cycle {
    FILE *file;
    size_t offset, bytes, position;
};

static struct cycle named_cycle(void) {
    struct cycle cycle = {.file = data_file()};
    cycle.offset = number_below(1u << 31);
    cycle.bytes = number_below(1u << 31);
    if (!cycle.bytes) bad_plan("the data is empty");
    return cycle;
}

static void read_cycle(struct cycle *cycle, void *into, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        size_t part = smaller(bytes - done, cycle->bytes - cycle->position);
        if ((!cycle->position && fseek(cycle->file, (long)cycle->offset, SEEK_SET)) ||
            fread((char *)into + done, 1, part, cycle->file) != part)
            bad_plan("a data file is cut short");
        done += part;
        cycle->position = (cycle->position + part) % cycle->bytes;
    }
}

static bool fill(const struct buffer *buffer, struct cycle data) {
    if (data.bytes > buffer->bytes) bad_plan("the data is larger than its buffer");
    bool ok = true;
    for (size_t at = 0; ok && at < buffer->bytes; at += BLOCK) {
        size_t bytes = smaller(BLOCK, buffer->bytes - at);
        read_cycle(&data, block, bytes);
        ok = write_block(buffer, at, bytes);
    }
    return ok;
}

bool load_step(void) {
    const struct buffer *buffer = named_buffer();
    struct cycle data = named_cycle();
    bool ok = fill(buffer, data);
    fclose(data.file);
    return ok;
}

static bool find_change(const struct buffer *buffer, struct cycle data, bool *has_changed) {
    for (size_t at = 0; !*has_changed && at < buffer->bytes; at += BLOCK) {
        size_t bytes = smaller(BLOCK, buffer->bytes - at);
        read_cycle(&data, expected, bytes);
        if (!read_block(buffer, at, bytes)) return false;
        *has_changed = memcmp(block, expected, bytes) != 0;
    }
    return true;
}

bool watch_step(void) {
    const char *label = word();
    const struct buffer *buffer = named_buffer();
    struct cycle data = named_cycle();
    bool has_changed = false, ok = find_change(buffer, data, &has_changed);
    fclose(data.file);
    if (has_changed) {
        begin_record("changed");
        text_field("label", label);
        end_record();
    }
    return ok;
}

static bool keep_original(const struct buffer *buffer, struct cycle data) {
    int code;
    struct buffer original = {.bytes = buffer->bytes};
    original.memory = cl.CreateBuffer(context, CL_MEM_READ_WRITE, original.bytes, NULL, &code);
    if (!succeeded(code, "allocating a copy of a buffer that the kernel changes")) return false;
    restore_before_passes(buffer->memory, original.memory, original.bytes);
    begin_record("restored");
    number_field("id", (double)(buffer - buffers));
    end_record();
    return fill(&original, data);
}

/* A buffer that a pass has left as it was is not restored, and its timing is like any other. */
bool restore_step(void) {
    const struct buffer *buffer = named_buffer();
    struct cycle data = named_cycle();
    bool has_changed = false;
    bool ok = find_change(buffer, data, &has_changed) && (!has_changed || keep_original(buffer, data));
    fclose(data.file);
    return ok;
}

/* The start of a buffer, and the reference that it should come to equal. */
struct check {
    struct type type, reference_type;
    size_t count;
    struct cycle reference;
};

static struct check named_check(const struct buffer *buffer) {
    struct check check = {.type = named_type()};
    check.count = number_below(buffer->bytes / check.type.bytes + 1);
    check.reference_type = named_type();
    check.reference = named_cycle();
    return check;
}

/* Integers have no NaN, so each is set far from its reference. */
static bool poison_integers(const struct buffer *buffer) {
    struct check check = named_check(buffer);
    bool ok = true;
    for (size_t at = 0; ok && at < check.count; at += BLOCK_ELEMENTS) {
        size_t part = smaller(BLOCK_ELEMENTS, check.count - at);
        read_cycle(&check.reference, expected, part * check.reference_type.bytes);
        write_far_from(check.type, block, check.reference_type, expected, part);
        ok = write_block(buffer, at * check.type.bytes, part * check.type.bytes);
    }
    fclose(check.reference.file);
    return ok;
}

bool poison_step(void) {
    const struct buffer *buffer = named_buffer();
    memset(block, 0xFF, BLOCK); /* NaN, as a half, a float and a double */
    for (size_t at = 0; at < buffer->bytes; at += BLOCK)
        if (!write_block(buffer, at, smaller(BLOCK, buffer->bytes - at))) return false;
    return !more_words() || poison_integers(buffer);
}

bool compare_step(void) {
    const char *label = word();
    const struct buffer *buffer = named_buffer();
    struct check check = named_check(buffer);
    double relative = more_words() ? (double)number_below(1000000001) * 1e-9 : 0;
    double worst = 0;
    bool ok = true;
    for (size_t at = 0; ok && at < check.count; at += BLOCK_ELEMENTS) {
        size_t part = smaller(BLOCK_ELEMENTS, check.count - at);
        read_cycle(&check.reference, expected, part * check.reference_type.bytes);
        ok = read_block(buffer, at * check.type.bytes, part * check.type.bytes);
        double distance = largest_distance(check.type, block, check.reference_type, expected, part, relative);
        if (distance > worst) worst = distance;
    }
    fclose(check.reference.file);
    if (!ok) return false;
    begin_record("error");
    text_field("label", label);
    number_field("largest", worst);
    end_record();
    return true;
}

bool save_step(void) {
    const struct buffer *buffer = named_buffer();
    size_t bytes = number_below(buffer->bytes + 1);
    const char *name = word();
    if (strchr(name, '/')) bad_plan("a saved file's name has no folder");
    FILE *file = fopen(name, "ab");
    if (!file) die("cannot write %s", name);
    bool ok = true;
    for (size_t at = 0; ok && at < bytes; at += BLOCK) {
        size_t part = smaller(BLOCK, bytes - at);
        ok = read_block(buffer, at, part);
        if (ok && fwrite(block, 1, part, file) != part) die("cannot write %s: is the disk full?", name);
    }
    if (fclose(file)) die("cannot write %s: is the disk full?", name);
    return ok;
}
