/* Reading and comparing numbers of each OpenCL type. Host and device are little-endian. */
#include "plan.h"

#include <math.h>
#include <string.h>

struct type named_type(void) {
    const char *name = word();
    if (strlen(name) != 2 || !strchr("iuf", name[0]) || !strchr(name[0] == 'f' ? "248" : "1248", name[1]))
        bad_plan("unknown type of element");
    return (struct type){name[0], (size_t)(name[1] - '0')};
}

/* Widened to 64 bits, with its sign. */
static uint64_t whole_at(struct type type, const char *place) {
    uint64_t bits = 0, sign = (uint64_t)1 << (8 * type.bytes - 1);
    for (size_t i = 0; i < type.bytes; i++) bits |= (uint64_t)(unsigned char)place[i] << 8 * i;
    return type.kind == 'i' ? (bits ^ sign) - sign : bits;
}

static bool is_negative(struct type type, uint64_t bits) { return type.kind == 'i' && bits >> 63; }

static float from_half(uint16_t half) {
    int exponent = half >> 10 & 31;
    if (exponent == 31) return NAN;
    float fraction = (float)(half & 1023);
    float size = exponent ? (1024 + fraction) * (float)(1u << (exponent - 1)) : fraction;
    return (half >> 15 ? -size : size) * 0x1p-24f;
}

static inline double real_at(struct type type, const char *place) {
    uint16_t half;
    float single;
    double real;
    if (type.kind != 'f') {
        uint64_t bits = whole_at(type, place);
        return is_negative(type, bits) ? -(double)-bits : (double)bits;
    }
    if (type.bytes == 4) return memcpy(&single, place, 4), single;
    if (type.bytes == 2) return memcpy(&half, place, 2), from_half(half);
    return memcpy(&real, place, 8), real;
}

/* Subtracts before it converts, so that the lowest of 64 bits still counts. */
static double whole_distance(struct type a_type, const char *a_place, struct type b_type, const char *b_place) {
    uint64_t a = whole_at(a_type, a_place), b = whole_at(b_type, b_place);
    if (is_negative(a_type, a) == is_negative(b_type, b)) return (double)(a > b ? a - b : b - a);
    return is_negative(a_type, a) ? (double)-a + (double)b : (double)a + (double)-b;
}

static inline __attribute__((always_inline)) double scan(struct type a_type, const char *a, struct type b_type,
                                                         const char *b, size_t count, double relative) {
    bool are_whole = a_type.kind != 'f' && b_type.kind != 'f';
    double largest = 0;
    for (size_t i = 0; i < count; i++, a += a_type.bytes, b += b_type.bytes) {
        double distance = are_whole ? whole_distance(a_type, a, b_type, b) : real_at(a_type, a) - real_at(b_type, b);
        distance = __builtin_fabs(distance);
        if (relative) distance -= relative * __builtin_fabs(real_at(b_type, b));
        if (!(distance <= largest)) largest = isnan(distance) ? INFINITY : distance;
    }
    return largest;
}

double largest_distance(struct type a_type, const char *a, struct type b_type, const char *b, size_t count,
                        double relative) {
    /* Large tensors are mostly floats. With constant types, the compiler makes a faster loop for them. */
    const struct type single = {'f', 4};
    if (a_type.kind == 'f' && a_type.bytes == 4 && b_type.kind == 'f' && b_type.bytes == 4)
        return scan(single, a, single, b, count, relative);
    return scan(a_type, a, b_type, b, count, relative);
}

void write_far_from(struct type type, char *into, struct type reference_type, const char *reference, size_t count) {
    for (size_t i = 0; i < count; i++, into += type.bytes, reference += reference_type.bytes) {
        uint64_t far = whole_at(reference_type, reference) ^ (uint64_t)1 << (8 * type.bytes - 1);
        memcpy(into, &far, type.bytes);
    }
}
